/** @file
 * What happens between the products and the weights: masks, biases, relative positions and dropout.
 *
 * `B` is the batch, `H` the query heads, `Lq` and `Lk` the lengths, `D` and `Dv` the head sizes.
 * Query `i` stands at position `p = i + query_offset`, and key `j` at position `j`.
 *
 * The order is: `q . (k + relative key)`, times the scale, soft cap, plus the biases, masks,
 * softmax, dropout, times `(v + relative value)`. All options combine.
 *
 * A key hidden by a length, a mask, causality or a window has no effect even if its `k` is NaN or
 * infinite. The same holds for its `v` if no query of that batch item sees it.
 */
#ifndef CLATTN_SCORES_H
#define CLATTN_SCORES_H

#include "dropout.h"

/** Flags of clattn_scores. */
enum clattn_scores_flags {
    CLATTN_CAUSAL = 1,           /**< Only keys `j <= p` are visible. */
    CLATTN_HAS_SCALE = 2,        /**< Use `scale` even if it is 0. */
    CLATTN_HAS_WINDOW_LEFT = 4,  /**< Use `window_left` even if it is 0. */
    CLATTN_HAS_WINDOW_RIGHT = 8, /**< Use `window_right` even if it is 0. */
    /** The last query stands on the last valid key of its batch item. Not with `query_offset`, nor
     * with a length for each query. */
    CLATTN_OFFSET_END = 16,
    /** A row that sees no key weighs all `Lk` keys equally, as filling hidden scores with -1e9
     * does. Without this flag it gives zeros. */
    CLATTN_UNIFORM_EMPTY_ROWS = 32
};

/** Score options; every one is off by default, and NULL stands for all defaults.
 *
 * Masks may have any type; lengths any integer type; the rest any float type. Bool masks, i32
 * lengths and f32 for the rest are read in place, and other types are converted on each call. */
typedef struct clattn_scores {
    uint32_t struct_size;           /**< `sizeof(clattn_scores)` */
    uint32_t flags;                 /**< clattn_scores_flags */
    float scale;                    /**< Default `1 / sqrt(D)`. */
    float softcap;                  /**< `softcap * tanh(score / softcap)` */
    int64_t query_offset;           /**< May be negative. */
    int64_t window_left;            /**< Only keys `j >= p - window_left` are visible. */
    int64_t window_right;           /**< Only keys `j <= p + window_right` are visible. */
    int64_t t5_max_distance;        /**< Where T5's buckets end. Default 128. */
    clattn_dropout_pattern dropout; /**< On the weights. */
    /** `[B]` or `[B, Lq]`: only keys `j < length` are visible. A negative length is refused in host
     * memory, and counts as 0 on the device. */
    clattn_tensor valid_lens;
    clattn_tensor key_mask;     /**< `[B, Lk]`: non-zero is visible. */
    clattn_tensor keep_mask;    /**< Broadcast to `[B, H, Lq, Lk]`: non-zero is visible. */
    clattn_tensor ignore_mask;  /**< Broadcast likewise: non-zero is hidden. */
    clattn_tensor bias;         /**< Broadcast likewise, and added. Only -inf hides a key. */
    clattn_tensor alibi_slopes; /**< `[H]`: adds `-slope * abs(p - j)`. */
    /** `[buckets, H]`, bucketed as T5 does: one-sided with CLATTN_CAUSAL, else two-sided. */
    clattn_tensor t5_bias;
    clattn_tensor relative_keys;   /**< Shaw's `[2c+1, D]`, row `clip(j - p, -c, c) + c`. */
    clattn_tensor relative_values; /**< Shaw's `[2c+1, Dv]`, likewise. */
    clattn_tensor sinks;           /**< `[H]`: one more logit in each row, with no value. */
} clattn_scores;

/** Masked softmax over the last axis of `x`, which is `[B, H, Lq, Lk]` or its trailing axes. Takes
 * every option but the relative keys and values; the scale defaults to 1. Works in place. */
CLATTN_API clattn_status clattn_softmax(clattn_context *context, const clattn_tensor *x,
                                        const clattn_scores *scores, const clattn_tensor *out,
                                        const clattn_sync *sync);

#endif
