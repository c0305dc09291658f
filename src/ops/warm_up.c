// The runs that between them launch every kernel of the forward pass.
#include "ops/attention.h"

#include <stdlib.h>

enum { MANY_QUERIES = 32, T5_BUCKETS = 4 };

clattn_status cla_warm_up(clattn_status (*run)(void *object, const cla_warm_run *), void *object,
                          const clattn_attention_desc *desc, int64_t heads, int64_t width)
{
    cla_call call = {0};
    float *zeros = cla_allocate(&call, (size_t)(CLA_WARM_KEYS * width), sizeof(float));
    float *results = cla_allocate(&call, (size_t)(CLA_WARM_KEYS * width), sizeof(float));
    float *weights = cla_allocate(&call, (size_t)(CLA_WARM_KEYS * heads), sizeof(float));
    const cla_warm_run runs[] = {
        {MANY_QUERIES, zeros, results, .scores = {sizeof(clattn_scores)}},
        {MANY_QUERIES, zeros, results, .scores = {sizeof(clattn_scores), .softcap = 1}},
        {1, zeros, results, .scores = {sizeof(clattn_scores)}},
        {1, zeros, results,
         clattn_host_tensor(weights, CLATTN_F32, CLATTN_SHAPE(1, heads, 1, CLA_WARM_KEYS)),
         .scores = {sizeof(clattn_scores), CLATTN_UNIFORM_EMPTY_ROWS,
                    .t5_bias =
                        clattn_host_tensor(zeros, CLATTN_F32, CLATTN_SHAPE(T5_BUCKETS, heads)),
                    .relative_keys =
                        clattn_host_tensor(zeros, CLATTN_F32, CLATTN_SHAPE(1, desc->head_size)),
                    .relative_values =
                        clattn_host_tensor(zeros, CLATTN_F32, CLATTN_SHAPE(1, desc->value_size))}},
    };
    for (size_t i = 0; i < CLA_COUNT(runs) && cla_ok(&call); i++)
        call.status = run(object, &runs[i]);
    free(zeros);
    free(results);
    free(weights);
    return call.status;
}
