// The operations that the back end claims. Each has a test of a node, and a function that runs it.
// A test may take for granted that all the node's tensors are viewable and fit a buffer.
#ifndef BACKEND_OPERATIONS_H
#define BACKEND_OPERATIONS_H

#include "memory/views.h"

typedef struct step step;
typedef bool operation_test(const device *own, const ggml_tensor *node);
typedef void operation_run(job *work, const step *own);

// One node, or several that a kernel does as one.
struct step {
    operation_run *run;
    const ggml_tensor *node;
    const ggml_tensor *out; // `node`, or the last node that is fused with it
    int followers;          // the next steps, which this one runs too

    const ggml_tensor *input_norm; // the norm that a projection applies to its input, or NULL
    const ggml_tensor *norm_weight, *norm_bias; // of that norm, or of `node` if that is one
    // A projection's: out = activation(node) * factor + addend. A short convolution adds first.
    clattn_activation activation;
    const ggml_tensor *factor, *addend;
    // For storing heads, where `node` rotates the keys: a ROPE node or NULL, and two SET_ROWS
    // nodes.
    const ggml_tensor *rotated_queries, *stored_keys, *stored_values;
    const ggml_tensor *stored_state; // the CPY node of the delta rule's new state, or NULL
};

// The places in the src of a GATED_DELTA_NET.
enum { DELTA_Q, DELTA_K, DELTA_V, DELTA_GATE, DELTA_BETA, DELTA_STATE };

// Views and empty tensors need no work.
bool is_idle(const ggml_tensor *node);
bool is_supported(const device *own, const ggml_tensor *node);

// For a node that is supported and not idle.
step step_of(const ggml_tensor *node);

// Such as "MUL_MAT", or NULL for an operation that is never claimed.
const char *claimed_name(enum ggml_op op);

// arithmetic.c
operation_test accepts_binary, accepts_floats, accepts_activation, accepts_repeat;
operation_run run_binary, run_scale, run_clamp, run_square, run_unary, run_gate, run_repeat;
// Of a UNARY, GLU or SQRT node. It is CLATTN_IDENTITY for one that clattn lacks.
clattn_activation activation_of(const ggml_tensor *node);

// copies.c
operation_test accepts_fill, accepts_copy, accepts_concat, accepts_get_rows, accepts_set_rows;
operation_run run_fill, run_copy, run_concat, run_get_rows, run_set_rows;
// Converts a view of floats or stored blocks into packed floats in scratch memory.
clattn_tensor converted(job *work, scratch_slot slot, clattn_tensor view, const ggml_tensor *tensor,
                        clattn_dtype dtype);

// norms.c
operation_test accepts_norm, accepts_softmax;
operation_run run_norm, run_softmax;
clattn_norm norm_of(const ggml_tensor *node);

// products.c. A projection is a MUL_MAT by a matrix of weights.
enum { MOST_PROJECTIONS = 16 };
operation_test accepts_product;
operation_run run_product, run_projections;
bool is_projection(const ggml_tensor *node);
clattn_math math_of(const ggml_tensor *node);

// rotary.c
operation_test accepts_rope;
operation_run run_rope, run_store_heads;
bool rotate_alike(const ggml_tensor *a, const ggml_tensor *b);

// attention.c
operation_test accepts_attention;
operation_run run_attention;

// experts.c. To mix is to run a MUL of the experts' results by their weights, with the sum over
// them.
operation_test accepts_ranking, accepts_row_sums, accepts_experts, accepts_expert_biases;
operation_run run_ranking, run_row_sums, run_experts, run_expert_biases, run_mixing;

// recurrent.c
operation_test accepts_scan, accepts_delta_rule;
operation_run run_scan, run_delta_rule;

// convolutions.c
operation_test accepts_padding, accepts_patches;
operation_run run_short_convolution, run_padding, run_patches;

#endif
