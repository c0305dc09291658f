// The CLBlast engine: for each slice, pack the heads, batched SGEMM, masked softmax with dropout,
// batched SGEMM, and unpack the heads.
#include "ops/slices.h"

void cla_clblast_prepare(cla_call *call)
{
    cla_kernel_plain(call, &cla_source_copy);
    cla_kernel_reducing(call, &cla_source_softmax);
    cla_kernel_plain(call, &cla_source_clear_unseen);
}

static void attend_slice(cla_call *call, const cla_slice *slice, const void *user)
{
    (void)user;
    const cla_problem *part = &slice->part;
    const cla_view weights = cla_slice_weights(call, slice);
    cla_slice_apply(call, slice, &weights, &part->v, &part->scores.relative_values, &part->out);
}

void cla_clblast_attend(cla_call *call, const cla_problem *problem)
{
    cla_for_each_slice(call, problem, &(cla_slicing){cla_blas_matmul, 1, 1, 1, 1, attend_slice});
}
