// The runs that between them launch every kernel of the forward pass. Some drivers compile again at
// a kernel's first launch, so building it is not enough.
#include "ops/attention/attention.h"

#include "common/q8_rows.h"

#include <stdlib.h>

// Enough for the prefill kernel, and for the keys to be split.
enum { MANY_QUERIES = 40, KEYS = 256, T5_BUCKETS = 4 };

static void warm_run(cla_call *call, cla_attention_plan *plan, int64_t queries,
                     const clattn_scores *options)
{
    const clattn_attention_desc *desc = &plan->desc;
    // Every row is the same zeros, so that the largest heads need little memory.
    const int64_t *row =
        CLA_SHAPE(1, 1, 1, ROUND_UP(cla_max(desc->head_size, desc->value_size), Q8_BLOCK));
    const cla_view zeros = cla_view_create(call, CLATTN_F32, row, "zeros");
    cla_zero(call, &zeros);
    const int mark = cla_scratch_mark(call);
    const cla_sizes sizes = {1, 1, 1, queries, KEYS, desc->head_size, desc->value_size};
    cla_problem problem = {
        .out = cla_view_create(call, CLATTN_F32, CLA_SHAPE(1, 1, queries, desc->value_size), "out"),
        .scores = cla_scores_bind(call, options, &sizes),
        .plan = plan};
    cla_view *const inputs[] = {&problem.q, &problem.k, &problem.v};
    for (int i = 0; i < 3; i++) {
        const int64_t size = i < 2 ? desc->head_size : desc->value_size;
        *inputs[i] =
            cla_broadcast(cla_narrow(zeros, 3, 0, size), CLA_SHAPE(1, 1, i ? KEYS : queries, size));
        inputs[i]->dtype = i ? desc->kv_dtype : desc->dtype;
        inputs[i]->stride[3] = 1;
    }
    if (options->flags & CLATTN_UNIFORM_EMPTY_ROWS)
        problem.weights =
            cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(1, 1, queries, KEYS), "weights");
    cla_attend(call, &problem);
    cla_scratch_rewind(call, mark);
    cla_buffer_release(zeros.buffer);
    cla_buffer_release(problem.out.buffer);
}

void cla_attention_warm_up(cla_call *call, cla_attention_plan *plan)
{
    const clattn_attention_desc *desc = &plan->desc;
    float *zeros = cla_allocate(call, (size_t)(desc->head_size + desc->value_size + T5_BUCKETS),
                                sizeof(float));
    const clattn_scores everyday = {0},
                        general = {.t5_bias = clattn_host_tensor(zeros, CLATTN_F32,
                                                                 CLATTN_SHAPE(T5_BUCKETS, 1))},
                        rest = {.flags = CLATTN_UNIFORM_EMPTY_ROWS,
                                .relative_keys = clattn_host_tensor(
                                    zeros, CLATTN_F32, CLATTN_SHAPE(1, desc->head_size)),
                                .relative_values = clattn_host_tensor(
                                    zeros, CLATTN_F32, CLATTN_SHAPE(1, desc->value_size))};
    for (int64_t queries = 1; queries <= MANY_QUERIES; queries += MANY_QUERIES - 1) {
        warm_run(call, plan, queries, &everyday);
        warm_run(call, plan, queries, &general);
    }
    warm_run(call, plan, 1, &rest);
    warm_run(call, plan, 1, &(clattn_scores){.flags = CLATTN_UNIFORM_EMPTY_ROWS});
    free(zeros);
}
