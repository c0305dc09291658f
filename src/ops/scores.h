// Score options, checked and in the form that score.cl reads.
#ifndef CLA_SCORES_H
#define CLA_SCORES_H

#include "ops/elementwise.h"

#include <clattn/scores.h>

typedef struct {
    int64_t items, heads, kv_heads, queries, keys;
    int64_t head_size, value_size; // 0 for a softmax on its own
} cla_sizes;

// The order of SCORE_BUFFERS in score.cl.
enum {
    CLA_LENGTHS,
    CLA_SPANS,
    CLA_KEY_MASK,
    CLA_KEEP,
    CLA_IGNORE,
    CLA_BIAS,
    CLA_SLOPES,
    CLA_T5_BY_DISTANCE,
    CLA_RELATIVE_KEYS,
    CLA_RELATIVE_VALUES,
    CLA_SINKS
};

typedef struct {
    score_params params;
    cl_mem buffers[CLA_SCORE_BUFFERS];
    cla_view item_lengths;                                   // i32 [B], if each item has one length
    cla_view bias;                                           // as given
    cla_view t5_bias, relative_keys, relative_values, sinks; // packed f32
    t5_params t5;
} cla_scores;

// Checks the sizes against the limits, and the options against the sizes.
cla_scores cla_scores_bind(cla_call *call, const clattn_scores *options, const cla_sizes *sizes);

// The options of some of the batch items.
cla_scores cla_scores_narrow(cla_scores scores, int64_t first_item, int64_t items);

#endif
