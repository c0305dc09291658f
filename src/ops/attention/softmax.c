// The public masked softmax.
#include "ops/attention/slices.h"

static bool suits_kernel(const cla_view *view)
{
    return view->dtype == CLATTN_F32 && cla_is_packed(view) && view->buffer;
}

static void softmax_slice(cla_call *call, const cla_slice *slice, const void *user)
{
    const cla_view x = cla_slice_rows(slice, *(const cla_view *)user);
    if (suits_kernel(&x) && suits_kernel(&slice->part.weights)) {
        cla_slice_softmax(call, slice, &x, &slice->part.weights);
        return;
    }
    const cla_view scores = cla_padded_copy(call, &x, slice->params.rows, slice->params.pitch);
    cla_slice_softmax(call, slice, &scores, &scores);
    cla_unpad(call, &scores, &slice->part.weights);
}

clattn_status clattn_softmax(clattn_context *context, const clattn_tensor *x,
                             const clattn_scores *scores, const clattn_tensor *out,
                             const clattn_sync *sync)
{
    cla_call call;
    clattn_scores options;
    cla_begin(&call, context, sync);
    cla_read(&call, scores, &options);
    const cla_view input = cla_bind(&call, x, "x", CLA_IN);
    cla_problem problem = {.weights = cla_bind(&call, out, "out", CLA_OUT)};
    const int64_t *shape = input.shape;
    if (cla_expect_like(&call, &problem.weights, &input) &&
        cla_require(
            &call, options.relative_keys.rank == 0 && options.relative_values.rank == 0,
            "relative_keys and relative_values need q and v; a softmax alone cannot apply them")) {
        problem.scores = cla_scores_bind(
            &call, &options, &(cla_sizes){shape[0], shape[1], shape[1], shape[2], shape[3]});
        cla_for_each_slice(
            &call, &problem,
            &(cla_slicing){
                .score_arrays = 1, .row_step = 1, .visit = softmax_slice, .user = &input});
    }
    return cla_end(&call);
}
