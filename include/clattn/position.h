/** @file
 * Absolute and rotary position encodings. Schemes that act on scores are in scores.h.
 *
 * Angles are reduced in 64-bit fixed point, so sines are right to 2e-6 at every position that a
 * 32-bit integer holds. Positions and offsets must lie within 2^40 of zero.
 */
#ifndef CLATTN_POSITION_H
#define CLATTN_POSITION_H

#include "dropout.h"

/** Arguments of clattn_encode(). */
typedef struct clattn_encode_args {
    uint32_t struct_size; /**< `sizeof(clattn_encode_args)` */
    uint32_t flags;       /**< Zero. */
    int64_t offset;       /**< The position of the first row. */
    double base;          /**< Of the sinusoids, at least 1. Default 10000. */
    /** Applied to the sum. Rows are counted from `offset`, so steps drop what one pass would. */
    clattn_dropout_pattern dropout;
    clattn_tensor x;     /**< Shaped as `out`, and may be `out`. Absent: the table alone. */
    clattn_tensor table; /**< A learned table `[max_len, E]`. Absent: sinusoids. */
    clattn_tensor out;   /**< `[L, E]` or `[B, L, E]`. */
} clattn_encode_args;

/** `out = dropout(x + table[offset : offset + L])`. In the sinusoidal table, column `2j` of
 * position `p` is `sin(p / base^(2j/E))` and column `2j+1` its cosine; `E` may be odd. */
CLATTN_API clattn_status clattn_encode(clattn_context *context, const clattn_encode_args *args,
                                       const clattn_sync *sync);

/** Turns sinusoidal encodings `[..., E]` of any positions `p` into those of `p + shift`, by
 * rotating each pair of columns. `E` must be even; a `base` of 0 means 10000. Works in place. */
CLATTN_API clattn_status clattn_encode_shift(clattn_context *context, const clattn_tensor *x,
                                             int64_t shift, double base, const clattn_tensor *out,
                                             const clattn_sync *sync);

/** Flags of clattn_rotary. */
enum clattn_rotary_flags {
    CLATTN_ROTARY_INTERLEAVED = 1, /**< Pairs are `(2j, 2j+1)`, not `(j, j + R/2)`. */
    /** YaRN's ramp may start and end between two pairs: transformers' `truncate: false`. */
    CLATTN_ROTARY_UNROUNDED_RAMP = 2
};

/** How rotary frequencies are stretched for longer contexts. */
typedef enum clattn_rotary_scaling {
    CLATTN_ROTARY_SCALING_NONE = 0,   /**< Not at all. */
    CLATTN_ROTARY_SCALING_LINEAR = 1, /**< All are divided by `factor`. */
    CLATTN_ROTARY_SCALING_LLAMA3 = 2, /**< Low ones are, high ones are not, with a ramp between. */
    /** Likewise, with a ramp that is linear in `j`. It needs a `base` above 1, not `frequencies`.
     */
    CLATTN_ROTARY_SCALING_YARN = 3
} clattn_rotary_scaling;

/** A rotary embedding: pair `j` at position `p` turns by `p * frequency[j]` radians. */
typedef struct clattn_rotary {
    uint32_t struct_size;      /**< `sizeof(clattn_rotary)` */
    uint32_t flags;            /**< clattn_rotary_flags */
    int64_t dim;               /**< `R`, the leading columns that turn; even. Default: all. */
    double base;               /**< `frequency[j] = base^(-2j/R)`; at least 1. Default 10000. */
    clattn_tensor frequencies; /**< `[R/2]`, instead of `base`. */
    int32_t scaling;           /**< A clattn_rotary_scaling. */
    int32_t original_length;   /**< Llama 3 and YaRN: the context length before scaling. */
    double factor;             /**< With any scaling; at least 1. */
    double low_freq_factor;    /**< Llama 3: pairs with fewer turns in that length are scaled. */
    double high_freq_factor;   /**< Llama 3: pairs with more turns are not. */
    double beta_slow;          /**< YaRN: as `low_freq_factor`. Default 1. */
    double beta_fast;          /**< YaRN: as `high_freq_factor`. Default 32. */
    /** Multiplies the columns that turn: transformers' `attention_factor`. Default 1, and with YaRN
     * `1 + 0.1 ln(factor)`. */
    double amplitude;
    /** Optional `[R/2]`, positive: each frequency is divided by its own, before any `scaling`.
     * These are GGUF's `rope_freqs`, and LongRoPE's short or long factors. */
    clattn_tensor divisors;
} clattn_rotary;

/** Arguments of clattn_rope(). */
typedef struct clattn_rope_args {
    uint32_t struct_size; /**< `sizeof(clattn_rope_args)` */
    uint32_t flags;       /**< Zero. */
    int64_t offset;       /**< Added to every position. */
    clattn_tensor x;      /**< `[B, H, L, D]` */
    clattn_tensor out;    /**< `[B, H, L, D]`; may be `x`. */
    /** Integers `[B, L]` or `[L]`. Default: 0 to `L - 1`. On the device, positions beyond a given
     * table are clamped to it; in host memory they are refused. */
    clattn_tensor positions;
    /** Given tables instead of frequencies: `[max_len, R/2]` by position, or `[B, L, R/2]`. */
    clattn_tensor cos;
    clattn_tensor sin; /**< Shaped as `cos`. */
} clattn_rope_args;

/** Applies a rotary embedding. `rotary` may be NULL. */
CLATTN_API clattn_status clattn_rope(clattn_context *context, const clattn_rope_args *args,
                                     const clattn_rotary *rotary, const clattn_sync *sync);

#endif
