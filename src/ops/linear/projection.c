#include "ops/linear/projection.h"

#include "ops/linear/matmul.h"
#include "ops/linear/panels.h"
#include "runtime/blas.h"

#include <inttypes.h>

enum { MAX_INPUTS = 1 << 29 };

cla_projection cla_projection_create(cla_call *call, const cla_projection_kind *kind,
                                     int64_t inputs, int64_t outputs)
{
    cla_projection made = {*kind, inputs, outputs};
    const int32_t dtype = kind->dtype;
    if (!cla_ensure(call, inputs < MAX_INPUTS, CLATTN_UNSUPPORTED,
                    "a weight has %" PRId64 " columns; the limit is 2^29", inputs))
        return made;
    const int64_t padded = ROUND_UP(outputs, CLA_PROJECTION_STEP);
    if (kind->engine == CLATTN_ENGINE_CLBLAST) {
        made.weights = cla_view_create(
            call, dtype, CLA_SHAPE(1, 1, outputs, ROUND_UP(inputs, CLA_BLAS_DEPTH_STEP)), "weight");
        cla_kernel_prepare(call, &cla_source_add_dropout);
    } else {
        made.panel_width = cla_panel_width(call, dtype);
        made.weights = cla_view_create(
            call, dtype,
            CLA_SHAPE(1, padded / made.panel_width, ROUND_UP(inputs, PANEL_STEP), made.panel_width),
            "weight");
        if (!call->context->compiles_on_use)
            cla_panels_prepare(call, &made);
    }
    made.bias = cla_view_create(call, CLATTN_F32, CLA_SHAPE(1, 1, 1, padded), "bias");
    cla_zero(call, &made.weights);
    cla_zero(call, &made.bias);
    return made;
}

void cla_projection_release(const cla_projection *projection)
{
    cla_buffer_release(projection->weights.buffer);
    cla_buffer_release(projection->bias.buffer);
}

cla_projection cla_projection_part(const cla_projection *whole, int64_t first, int64_t outputs)
{
    const int width = whole->panel_width;
    cla_projection part = *whole;
    part.outputs = outputs;
    part.weights = width ? cla_narrow(whole->weights, 1, first / width, CEIL_DIV(outputs, width))
                         : cla_narrow(whole->weights, 2, first, outputs);
    part.bias = cla_narrow(whole->bias, 3, first, outputs);
    return part;
}

void cla_projection_store(cla_call *call, const cla_projection *projection, const cla_view *weight,
                          const cla_view *bias)
{
    const int width = projection->panel_width;
    if (cla_present(bias))
        cla_copy(call, bias, &projection->bias);
    if (!cla_present(weight))
        return;
    if (!width) {
        cla_copy(call, weight, &projection->weights);
        return;
    }
    const int64_t whole = projection->outputs / width, rest = projection->outputs % width;
    const cla_view sources[] = {cla_as_panels(weight, 0, whole, width),
                                cla_as_panels(weight, whole * width, 1, rest)};
    const cla_view targets[] = {cla_narrow(projection->weights, 1, 0, whole),
                                cla_narrow(projection->weights, 1, whole, rest > 0)};
    cla_copy(call, &sources[0], &targets[0]);
    cla_copy(call, &sources[1], &targets[1]);
}

static void project_with_blas(cla_call *call, const cla_projection *projection, const cla_view *x,
                              const cla_view *out)
{
    const cla_view weights = cla_input_as(call, &projection->weights, CLATTN_F32, CLA_PACKED);
    const cla_view bias = cla_narrow(projection->bias, 3, 0, projection->outputs);
    const int64_t rows = x->shape[2], depth = weights.shape[3];
    const int64_t row_bytes =
        (depth + projection->outputs) * (int64_t)sizeof(float) * (1 + cla_blas_may_pad(call));
    const int64_t step =
        cla_clamp(cla_min(cla_scratch_budget(call) / row_bytes,
                          cla_groups_per_launch(call, 2.0 * (double)(depth * projection->outputs))),
                  1, rows);
    const int mark = cla_scratch_mark(call);
    for (int64_t first = 0; first < rows && cla_ok(call); first += step) {
        const int64_t count = cla_min(step, rows - first);
        const cla_view source = cla_narrow(*x, 2, first, count),
                       target = cla_narrow(*out, 2, first, count);
        const cla_view packed = cla_padded_copy(call, &source, count, depth);
        const cla_view product = cla_view_scratch(call, CLATTN_F32, target.shape, "a projection");
        cla_blas_matmul(call, &packed, &weights, &product, false);
        cla_add_dropout(call, &product, &bias, NULL, 0, &target);
        cla_scratch_rewind(call, mark);
    }
}

void cla_project(cla_call *call, cla_projection *projection, const cla_view *x, const cla_view *out,
                 const cla_padding *padding)
{
    if (!cla_ok(call) || cla_elements(out->shape) == 0)
        return;
    const int mark = cla_scratch_mark(call);
    const cla_view written = cla_output_as(call, out, out->dtype, CLA_EVEN_ROWS);
    cla_view results = written;
    cla_flatten_rows(&results);
    if (projection->panel_width) {
        cla_panels_project(call, projection, x, &results, padding);
    } else {
        cla_view rows = cla_input_as(call, x, x->dtype, CLA_EVEN_ROWS);
        cla_flatten_rows(&rows);
        project_with_blas(call, projection, &rows, &results);
    }
    cla_deliver(call, &written, out);
    cla_scratch_rewind(call, mark);
}

void cla_projection_warm_up(cla_call *call, cla_projection *projection)
{
    const int64_t counts[CLA_ROW_CLASSES] = {1, 2, 9, 65};
    for (int i = 0; i < 2 * CLA_ROW_CLASSES; i++) {
        const int32_t dtype = i % 2 ? projection->kind.x_dtype : CLATTN_F32;
        const cla_view x = cla_view_create(call, dtype,
                                           CLA_SHAPE(1, 1, counts[i / 2], projection->inputs), "x"),
                       out = cla_view_create(
                           call, dtype, CLA_SHAPE(1, 1, counts[i / 2], projection->outputs), "out");
        cla_zero(call, &x);
        cla_project(call, projection, &x, &out, NULL);
        cla_sum(call, &out, &out); // as after a split of k, which these sizes need not have
        cla_buffer_release(x.buffer);
        cla_buffer_release(out.buffer);
    }
}

// The weights as a matrix [outputs, inputs].
static cla_view plain_weights(cla_call *call, const cla_projection *projection)
{
    const int64_t *shape = projection->weights.shape;
    if (!projection->panel_width)
        return cla_narrow(projection->weights, 3, 0, projection->inputs);
    const cla_view matrix = cla_view_scratch(
        call, projection->weights.dtype, CLA_SHAPE(1, 1, shape[2], shape[1] * shape[3]), "weight");
    const cla_view plain = cla_transposed(matrix),
                   panels = cla_as_panels(&plain, 0, shape[1], shape[3]);
    cla_copy(call, &projection->weights, &panels);
    return cla_narrow(cla_narrow(plain, 2, 0, projection->outputs), 3, 0, projection->inputs);
}

void cla_project_backward(cla_call *call, const cla_projection *projection, const cla_view *x,
                          const cla_view *out_grad, const cla_view *x_grad,
                          const cla_view *weight_grad, const cla_view *bias_grad)
{
    if (!cla_ok(call))
        return;
    const int mark = cla_scratch_mark(call);
    cla_view upstream = cla_input_as(call, out_grad, out_grad->dtype, CLA_EVEN_ROWS);
    cla_flatten_rows(&upstream);
    cla_product *product = cla_product_of(projection->kind.engine);
    if (cla_present(x_grad)) {
        const cla_view weights = cla_transposed(plain_weights(call, projection));
        cla_view rows = *x_grad;
        cla_flatten_rows(&rows);
        product(call, &upstream, &weights, &rows, true);
    }
    if (cla_present(weight_grad)) {
        cla_view rows = cla_input_as(call, x, x->dtype, CLA_EVEN_ROWS);
        cla_flatten_rows(&rows);
        const cla_view a = cla_transposed(upstream), b = cla_transposed(rows);
        product(call, &a, &b, weight_grad, true);
    }
    if (cla_present(bias_grad))
        cla_accumulate(call, &upstream, 1, bias_grad);
    cla_scratch_rewind(call, mark);
}
