// The backward pass of attention.
#ifndef CLA_BACKWARD_H
#define CLA_BACKWARD_H

#include "ops/attention/attention.h"

#include <clattn/training.h>

enum {
    CLA_BIAS_GRAD,
    CLA_T5_GRAD,
    CLA_RELATIVE_KEYS_GRAD,
    CLA_RELATIVE_VALUES_GRAD,
    CLA_SINKS_GRAD,
    CLA_TABLE_GRADS
};

// The gradients of the score options: where they go, and the f32 sums on the way there.
typedef struct {
    cla_view targets[CLA_TABLE_GRADS];
    cla_view sums[CLA_TABLE_GRADS]; // T5's is by distance, [H, 2 * reach + 1]
} cla_table_grads;

cla_table_grads cla_table_grads_bind(cla_call *call, const clattn_score_grads *score_grads,
                                     const cla_scores *scores);
void cla_table_grads_deliver(cla_call *call, const cla_table_grads *tables,
                             const cla_scores *scores);

typedef struct {
    cla_view out, q, k, v; // any but `out` may be absent
    const cla_table_grads *tables;
} cla_gradients;

// Overwrites q, k and v, and adds to the tables' sums. The problem's out and lse may be absent.
void cla_attend_backward(cla_call *call, const cla_problem *problem, const cla_gradients *grads);

// Returns false, having done nothing, if the fused kernels do not cover the problem.
bool cla_fused_backward(cla_call *call, const cla_problem *problem, const cla_gradients *grads);

#endif
