/** @file
 * Inverted dropout with a counter-based generator.
 *
 * The pattern is part of the API, and the same on every device and engine. With Philox4x32-10 as
 * `philox(counter, key)`, and 64-bit numbers split into words low first:
 *
 *     key  = the first two words of philox({stream, 0, 0}, seed)
 *     bits = philox({d / 4, c, b, a}, key)[d % 4]
 *
 * The element at `[a, b, c, d]` is dropped if `bits < floor(probability * 2^32)`. A tensor of lower
 * rank has zeros for its missing leading coordinates. For attention weights the coordinates are
 * the batch item, the head, the query's position and the key's.
 */
#ifndef CLATTN_DROPOUT_H
#define CLATTN_DROPOUT_H

#include "tensor.h"

/** A dropout pattern. This struct never grows. All zeros drops nothing. */
typedef struct clattn_dropout_pattern {
    double probability; /**< Of dropping, in [0, 1). What is kept is scaled by 1 / (1 - p). */
    uint64_t seed;      /**< Chooses the pattern. */
    uint64_t stream;    /**< Gives independent patterns from one seed: one a layer and step. */
} clattn_dropout_pattern;

/** `out = dropout(x)`, for float tensors of one shape. Works in place. With the same pattern on the
 * output's gradient, it is also its own backward pass. */
CLATTN_API clattn_status clattn_dropout(clattn_context *context, const clattn_tensor *x,
                                        const clattn_dropout_pattern *pattern,
                                        const clattn_tensor *out, const clattn_sync *sync);

#endif
