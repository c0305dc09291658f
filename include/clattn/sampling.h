/** @file
 * Choosing the next token from logits, on the device.
 */
#ifndef CLATTN_SAMPLING_H
#define CLATTN_SAMPLING_H

#include "tensor.h"

/** How to choose. The steps apply in the order of the fields. NULL, like all zeros, takes the
 * largest logit, and the first of several. Tokens that tie with the last one kept are kept too. */
typedef struct clattn_sampling {
    uint32_t struct_size; /**< `sizeof(clattn_sampling)` */
    uint32_t flags;       /**< Zero. */
    double temperature;   /**< Divides the logits. Default: take the largest. */
    int64_t top_k;        /**< Keep this many of the likeliest tokens. Default: all. */
    double top_p;         /**< Keep the fewest whose probability reaches this. Default 1. */
    uint64_t seed;        /**< A draw depends on this, the row and the step alone. */
} clattn_sampling;

/** Chooses `tokens` `[B]`, of an integer type, from `logits` `[B, V]`. Count `step` up from 0 for
 * new draws from one seed. A logit of NaN counts as -inf; a row with no other gives token 0. */
CLATTN_API clattn_status clattn_sample(clattn_context *context, const clattn_tensor *logits,
                                       const clattn_sampling *sampling, uint64_t step,
                                       const clattn_tensor *tokens, const clattn_sync *sync);

#endif
