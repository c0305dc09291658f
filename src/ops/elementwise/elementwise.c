#include "ops/elementwise/elementwise.h"

#include <clattn/training.h>

#include <string.h>

void cla_copy(cla_call *call, const cla_view *source, const cla_view *target)
{
    if (!cla_ok(call) || cla_elements(target->shape) == 0)
        return;
    // A CPU's work-item takes one row, which costs more to find than a few elements do to move.
    enum { FEW = 4 };
    const cla_view turned[] = {cla_transposed(*source), cla_transposed(*target)};
    if (call->context->shape == CLATTN_KERNEL_SHAPE_CPU && source->dtype != CLATTN_Q8_0 &&
        target->shape[3] <= FEW && target->shape[2] > FEW) {
        source = &turned[0];
        target = &turned[1];
    }
    copy_params params = {.source = cla_view_params(source), .target = cla_view_params(target)};
    params.source.type = cla_present(source) ? source->dtype : target->dtype;
    if (cla_present(source))
        memcpy(params.source_shape, source->shape, sizeof params.source_shape);
    const cla_source *program =
        params.source.type == CLATTN_Q8_0 ? &cla_source_cache_unpack : &cla_source_copy;
    cla_launch_grid(
        call, &params.grid, target->shape,
        (cla_work){cla_kernel_plain(call, program), CLA_PARAMS(params),
                   CLA_BUFFERS(copy_buffers, .source = source->buffer, .target = target->buffer)});
}

void cla_zero(cla_call *call, const cla_view *target)
{
    // One long row of floats is the fastest to write, and a zero has the same bits in either type.
    cla_view all = cla_is_packed(target)
                       ? cla_reshape(*target, CLA_SHAPE(1, 1, 1, cla_elements(target->shape)))
                       : *target;
    all.dtype = all.dtype == CLATTN_I32 ? CLATTN_F32 : all.dtype;
    cla_copy(call, &(cla_view){0}, &all);
}

void cla_set_integers(cla_call *call, cl_mem target, int64_t first, const int32_t *values,
                      int64_t count)
{
    for (int64_t done = 0; done < count && cla_ok(call); done += INTEGER_BATCH) {
        const int64_t now = cla_min(INTEGER_BATCH, count - done);
        integer_params params = {first + done};
        memcpy(params.values, values + done, (size_t)now * sizeof *values);
        cla_launch(call,
                   &(cla_work){cla_kernel_plain(call, &cla_source_set_integers), now,
                               CLA_PARAMS(params), CLA_BUFFERS(integer_buffers, .target = target)});
    }
}

cla_view cla_upload_integers(cla_call *call, const int32_t *values, int64_t count)
{
    if (count > INTEGER_BATCH) {
        const clattn_tensor host = clattn_host_tensor(values, CLATTN_I32, CLATTN_SHAPE(count));
        return cla_bind(call, &host, "integers", CLA_IN | CLA_INTEGERS);
    }
    // A few travel as a kernel's argument, so that a step of decoding allocates nothing.
    const cla_view view = cla_view_scratch(call, CLATTN_I32, CLA_SHAPE(1, 1, 1, count), "integers");
    cla_set_integers(call, view.buffer, 0, values, count);
    return view;
}

static bool has_layout(cla_view view, cla_layout layout)
{
    switch (layout) {
    case CLA_CONTIGUOUS_ROWS:
        return view.shape[3] <= 1 || view.stride[3] == 1;
    case CLA_EVEN_ROWS:
        return cla_flatten_rows(&view);
    case CLA_PACKED:
        return cla_is_packed(&view);
    default:
        return true;
    }
}

cla_view cla_output_as(cla_call *call, const cla_view *view, int32_t dtype, cla_layout layout)
{
    if (!cla_present(view) || (view->dtype == dtype && has_layout(*view, layout)))
        return *view;
    cla_view temporary = cla_view_scratch(call, dtype, view->shape, view->name);
    temporary.rank = view->rank;
    return temporary;
}

void cla_deliver(cla_call *call, const cla_view *written, const cla_view *view)
{
    if (written->buffer != view->buffer)
        cla_copy(call, written, view);
}

cla_view cla_input_as(cla_call *call, const cla_view *view, int32_t dtype, cla_layout layout)
{
    const cla_view usable = cla_output_as(call, view, dtype, layout);
    cla_deliver(call, view, &usable);
    return usable;
}

cla_host_view cla_fetch(cla_call *call, const clattn_tensor *tensor, const char *name)
{
    const int use = CLA_IN | CLA_OPTIONAL | CLA_ANY_TYPE;
    const cla_view described = cla_describe(call, tensor, name, use);
    if (!cla_ok(call) || !cla_present(&described) || cla_elements(described.shape) == 0)
        return (cla_host_view){0};
    if (tensor->host)
        return (cla_host_view){described, tensor->host};
    const int mark = cla_scratch_mark(call);
    const cla_view bound = cla_bind(call, tensor, name, use);
    cla_view packed = cla_input_as(call, &bound, bound.dtype, CLA_PACKED);
    char *copy = cla_allocate(call, (size_t)cla_bytes(described.dtype, described.shape), 1);
    cla_download(call, &packed, copy);
    cla_scratch_rewind(call, mark);
    packed.offset = 0;
    return (cla_host_view){packed, copy, copy};
}

cla_view cla_zeroed_sum(cla_call *call, const cla_view *view)
{
    const cla_view sum = cla_output_as(call, view, CLATTN_F32, CLA_EVEN_ROWS);
    cla_zero(call, &sum);
    return sum;
}

void cla_accumulate(cla_call *call, const cla_view *source, float scale, const cla_view *target)
{
    accumulate_params params = {
        .source = cla_view_params(source), .target = cla_view_params(target), .scale = scale};
    for (int axis = 0; axis < 4; axis++)
        params.summed[axis] = target->shape[axis] == 1 ? source->shape[axis] : 1;
    cla_launch_grid(call, &params.grid, target->shape,
                    (cla_work){cla_kernel_plain(call, &cla_source_accumulate), CLA_PARAMS(params),
                               CLA_BUFFERS(accumulate_buffers, .source = source->buffer,
                                           .target = target->buffer)});
}

cla_view cla_padded_copy(cla_call *call, const cla_view *view, int64_t rows, int64_t columns)
{
    const cla_view copy = cla_view_scratch(
        call, CLATTN_F32, CLA_SHAPE(view->shape[0], view->shape[1], rows, columns), view->name);
    cla_copy(call, view, &copy);
    return copy;
}

void cla_unpad(cla_call *call, const cla_view *array, const cla_view *target)
{
    if (cla_present(target))
        cla_copy(call, array, target);
}

cla_view cla_owned_copy(cla_call *call, const cla_view *view, int32_t dtype)
{
    cla_view copy = cla_view_create(call, dtype, view->shape, view->name);
    copy.rank = view->rank;
    cla_copy(call, view, &copy);
    return copy;
}

dropout_params cla_dropout_params(cla_call *call, const clattn_dropout_pattern *pattern)
{
    const double probability = pattern->probability;
    if (!cla_require(call, probability >= 0 && probability < 1,
                     "the dropout probability is %g; it must be at least 0 and below 1",
                     probability))
        return (dropout_params){0};
    return (dropout_params){pattern->seed, pattern->stream, (u32)(probability * 0x1p32),
                            (float)(1 / (1 - probability))};
}

void cla_add_dropout(cla_call *call, const cla_view *x, const cla_view *addend,
                     const dropout_params *dropout, int64_t first_row, const cla_view *out)
{
    const cla_view repeated = addend ? cla_broadcast(*addend, out->shape) : (cla_view){0};
    add_dropout_params params = {.x = cla_view_params(x),
                                 .addend = cla_view_params(&repeated),
                                 .out = cla_view_params(out),
                                 .dropout = dropout ? *dropout : (dropout_params){0},
                                 .first_row = first_row};
    cla_launch_grid(call, &params.grid, out->shape,
                    (cla_work){cla_kernel_plain(call, &cla_source_add_dropout), CLA_PARAMS(params),
                               CLA_BUFFERS(add_dropout_buffers, .x = x->buffer,
                                           .addend = repeated.buffer, .out = out->buffer)});
}

bool cla_expect_like(cla_call *call, const cla_view *view, const cla_view *model)
{
    return cla_require(
        call, !cla_present(view) || memcmp(view->shape, model->shape, sizeof view->shape) == 0,
        "%s has shape %s; expected that of %s, %s", view->name, CLA_SHAPE_OF(view), model->name,
        CLA_SHAPE_OF(model));
}

clattn_status clattn_dropout(clattn_context *context, const clattn_tensor *x,
                             const clattn_dropout_pattern *pattern, const clattn_tensor *out,
                             const clattn_sync *sync)
{
    cla_call call;
    cla_begin(&call, context, sync);
    const cla_view input = cla_bind(&call, x, "x", CLA_IN),
                   output = cla_bind(&call, out, "out", CLA_OUT);
    if (cla_given(&call, pattern) && cla_expect_like(&call, &output, &input)) {
        const dropout_params dropout = cla_dropout_params(&call, pattern);
        cla_add_dropout(&call, &input, NULL, &dropout, 0, &output);
    }
    return cla_end(&call);
}

clattn_status clattn_accumulate(clattn_context *context, const clattn_tensor *source, float scale,
                                const clattn_tensor *target, const clattn_sync *sync)
{
    cla_call call;
    cla_begin(&call, context, sync);
    const cla_view from = cla_bind(&call, source, "source", CLA_IN),
                   to = cla_bind(&call, target, "target", CLA_IN | CLA_OUT);
    const cla_view spread = cla_broadcast(to, from.shape);
    if (cla_require(&call, memcmp(spread.shape, from.shape, sizeof from.shape) == 0,
                    "target has shape %s, which does not broadcast to that of source, %s",
                    CLA_SHAPE_OF(&to), CLA_SHAPE_OF(&from)))
        cla_accumulate(&call, &from, scale, &to);
    return cla_end(&call);
}
