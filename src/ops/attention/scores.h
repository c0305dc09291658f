// Score options, checked and in the form that score.cl reads.
#ifndef CLA_SCORES_H
#define CLA_SCORES_H

#include "attention/params.h"
#include "ops/elementwise/elementwise.h"

#include <clattn/scores.h>

typedef struct {
    int64_t items, heads, kv_heads, queries, keys;
    int64_t head_size, value_size; // 0 for a softmax on its own
    int64_t sequences;             // that are packed into the one item, or 0
} cla_sizes;

typedef struct {
    score_params params;
    score_buffers buffers;
    cla_view item_lengths;                                   // i32 [B], if each item has one length
    cla_view bias;                                           // as given
    cla_view t5_bias, relative_keys, relative_values, sinks; // packed f32
    t5_params t5;
    // Of packed sequences: their starts and those of their keys, where the host knows them.
    const int32_t *starts, *key_starts;
    int64_t dropped; // as in append_params
} cla_scores;

// Checks the sizes against the limits, and the options against the sizes.
cla_scores cla_scores_bind(cla_call *call, const clattn_scores *options, const cla_sizes *sizes);

// Refuses the options that are on among these SCORE_ flags. `reason` ends "... cannot be used".
bool cla_refuse_options(cla_call *call, const cla_scores *scores, int flags, const char *reason);
enum { CLA_BY_KEY = SCORE_KEY_MASK | SCORE_KEEP | SCORE_IGNORE | SCORE_BIAS };

// Has the masks and the bias start at another query and key.
void cla_scores_shift(cla_scores *scores, int64_t first_query, int64_t first_key);

// The options of some of the batch items.
cla_scores cla_scores_narrow(cla_scores scores, int64_t first_item, int64_t items);

#endif
