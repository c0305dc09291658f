/** @file
 * Backward passes, and updating weights on the device.
 *
 * A gradient has the shape of its tensor and any float type. It is overwritten, not added to, and
 * one that is left absent is not computed. Give the options of the forward pass again: dropout is
 * regenerated from its seed. No atomics are used, so two runs give the same bits. The kernels of a
 * backward pass compile at its first use. clattn_dropout() is its own backward pass.
 */
#ifndef CLATTN_TRAINING_H
#define CLATTN_TRAINING_H

#include "layer.h"
#include "linear.h"

/** Gradients of the tensors of the same names in clattn_scores. */
typedef struct clattn_score_grads {
    uint32_t struct_size;          /**< `sizeof(clattn_score_grads)` */
    uint32_t flags;                /**< Zero. */
    clattn_tensor bias;            /**< Summed over the axes that the bias broadcasts. */
    clattn_tensor t5_bias;         /**< `[buckets, H]` */
    clattn_tensor relative_keys;   /**< `[2c+1, D]` */
    clattn_tensor relative_values; /**< `[2c+1, Dv]` */
    clattn_tensor sinks;           /**< `[H]` */
} clattn_score_grads;

/** Gradients of attention. */
typedef struct clattn_attention_grads {
    uint32_t struct_size; /**< `sizeof(clattn_attention_grads)` */
    uint32_t flags;       /**< Zero. */
    clattn_tensor out;    /**< The input: the gradient of the output. */
    clattn_tensor q;      /**< `[B, H, Lq, D]` */
    clattn_tensor k;      /**< `[B, G, Lk, D]`, summed over each group of heads. */
    clattn_tensor v;      /**< `[B, G, Lk, Dv]`, likewise. */
} clattn_attention_grads;

/** The backward pass of clattn_attention_run(). Here `args->out` and `args->lse` are inputs: what
 * the forward pass wrote. Without them they are computed again. `score_grads` may be NULL. */
CLATTN_API clattn_status clattn_attention_backward(clattn_attention *plan,
                                                   const clattn_attention_args *args,
                                                   const clattn_scores *scores,
                                                   const clattn_attention_grads *grads,
                                                   const clattn_score_grads *score_grads,
                                                   const clattn_sync *sync);

/** Gradients of a layer's inputs. */
typedef struct clattn_layer_grads {
    uint32_t struct_size; /**< `sizeof(clattn_layer_grads)` */
    uint32_t flags;       /**< Zero. */
    clattn_tensor out;    /**< The input: the gradient of the output. */
    clattn_tensor x;      /**< With the share of `key` and `value`, where they default to it. */
    clattn_tensor key;    /**< Likewise with that of `value`. */
    clattn_tensor value;  /**< Only if the run has a `value`. */
} clattn_layer_grads;

/** The backward pass of clattn_layer_run(), without a KV cache or norms of q and k. It computes the
 * layer's inner activations again, so nothing is kept between the passes and the outputs in `args`
 * are not read. `weight_grads` and `score_grads` may be NULL. */
CLATTN_API clattn_status clattn_layer_backward(clattn_layer *layer, const clattn_layer_args *args,
                                               const clattn_scores *scores,
                                               const clattn_layer_grads *grads,
                                               const clattn_layer_weights *weight_grads,
                                               const clattn_score_grads *score_grads,
                                               const clattn_sync *sync);

/** Replaces those of the layer's parameters that are present in `weights`. With device tensors,
 * nothing passes through the host. To train a table of the scores, give it with each run. */
CLATTN_API clattn_status clattn_layer_set_weights(clattn_layer *layer,
                                                  const clattn_layer_weights *weights,
                                                  const clattn_sync *sync);

/** Gradients of a linear layer. */
typedef struct clattn_linear_grads {
    uint32_t struct_size; /**< `sizeof(clattn_linear_grads)` */
    uint32_t flags;       /**< Zero. */
    clattn_tensor out;    /**< The input: the gradient of the output, `[..., N]`. */
    clattn_tensor x;      /**< `[..., K]` */
    clattn_tensor weight; /**< `[N, K]` */
    clattn_tensor bias;   /**< `[N]` */
} clattn_linear_grads;

/** The backward pass of clattn_linear_run() on `x`. */
CLATTN_API clattn_status clattn_linear_backward(clattn_linear *linear, const clattn_tensor *x,
                                                const clattn_linear_grads *grads,
                                                const clattn_sync *sync);

/** Replaces the weight, the bias, or both; either may be NULL. */
CLATTN_API clattn_status clattn_linear_set_weights(clattn_linear *linear,
                                                   const clattn_tensor *weight,
                                                   const clattn_tensor *bias,
                                                   const clattn_sync *sync);

/** The backward pass of clattn_rope(), which is the opposite rotation: `args->x` is the gradient of
 * the output, and `args->out` receives that of the input. */
CLATTN_API clattn_status clattn_rope_backward(clattn_context *context, const clattn_rope_args *args,
                                              const clattn_rotary *rotary, const clattn_sync *sync);

/** The backward pass of clattn_encode(). Each tensor of `grads` is the gradient of the one of its
 * name: `out` is read, and `x` and `table` are written if present. */
CLATTN_API clattn_status clattn_encode_backward(clattn_context *context,
                                                const clattn_encode_args *grads,
                                                const clattn_sync *sync);

/** `target += scale * source`, summed over the axes where `target` has size 1. With a negative
 * scale it is a step of gradient descent; with 1, a residual connection. */
CLATTN_API clattn_status clattn_accumulate(clattn_context *context, const clattn_tensor *source,
                                           float scale, const clattn_tensor *target,
                                           const clattn_sync *sync);

#endif
