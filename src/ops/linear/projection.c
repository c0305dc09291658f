#include "ops/linear/projection.h"

#include "ops/linear/matmul.h"
#include "runtime/blas.h"

static const cla_choice *panel_kernel(cla_call *call, const cla_projection *projection)
{
    return cla_resolve(call, NULL, &cla_op_linear,
                       (cla_request){.stored_dtype = projection->weights.dtype,
                                     .panel_width = projection->panel_width});
}

cla_projection cla_projection_create(cla_call *call, clattn_engine engine, int32_t dtype,
                                     int64_t inputs, int64_t outputs)
{
    cla_projection made = {.engine = engine, .inputs = inputs, .outputs = outputs};
    if (!cla_ok(call))
        return made;
    cla_tile tile;
    const int64_t padded = ROUND_UP(outputs, CLA_PROJECTION_STEP);
    if (engine == CLATTN_ENGINE_CLBLAST) {
        made.weights = cla_view_create(
            call, dtype, CLA_SHAPE(1, 1, outputs, ROUND_UP(inputs, CLA_BLAS_DEPTH_STEP)), "weight");
        cla_kernel_prepare(call, &cla_source_add_dropout);
    } else if (!cla_can_serve(call->context, &cla_op_linear, &(cla_request){0}, &tile)) {
        made.weights = cla_view_create(call, dtype, CLA_SHAPE(1, 1, outputs, inputs), "weight");
        if (!call->context->compiles_on_use)
            cla_matmul_prepare(call);
    } else {
        made.panel_width = tile.panel_width;
        made.weights = cla_view_create(
            call, dtype, CLA_SHAPE(1, padded / made.panel_width, inputs, made.panel_width),
            "weight");
        if (!call->context->compiles_on_use)
            panel_kernel(call, &made);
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

// `count` panels of `width` outputs of a plain matrix, from output `first`, in the packed order.
static cla_view as_panels(const cla_view *weight, int64_t first, int64_t count, int64_t width)
{
    cla_view panels = cla_transposed(cla_narrow(*weight, 2, first, width));
    panels.shape[1] = count;
    panels.stride[1] = width * weight->stride[2];
    return panels;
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
    const cla_view sources[] = {as_panels(weight, 0, whole, width),
                                as_panels(weight, whole * width, 1, rest)};
    const cla_view targets[] = {cla_narrow(projection->weights, 1, 0, whole),
                                cla_narrow(projection->weights, 1, whole, rest > 0)};
    cla_copy(call, &sources[0], &targets[0]);
    cla_copy(call, &sources[1], &targets[1]);
}

// A tile's rows of x stay in the second-level cache while the panels pass. If few would fit, the
// weights would come from memory too often, and it is better to read x from the third level.
static int64_t rows_per_tile(const clattn_context *context, int64_t rows, int64_t inputs,
                             int64_t panels)
{
    enum { FEW_ROWS = 64, MANY_ROWS = 256, GROUPS_PER_CORE = 4, FEWEST_TILES = 4 };
    const int64_t height = context->tuning.cpu_tile_height,
                  fitting = (int64_t)context->tuning.cpu_linear_kib * 256 / inputs;
    const int64_t for_cache = CEIL_DIV(rows, fitting > FEW_ROWS ? fitting : MANY_ROWS);
    const int64_t for_cores =
        cla_min(CEIL_DIV((int64_t)GROUPS_PER_CORE * context->device.info.compute_units, panels),
                rows / (FEWEST_TILES * height));
    return ROUND_UP(CEIL_DIV(rows, cla_max(for_cache, for_cores)), height);
}

static void project_with_panels(cla_call *call, const cla_projection *projection, const cla_view *x,
                                const cla_view *out, const cla_padding *padding, int64_t item_rows)
{
    const int64_t rows = x->shape[2],
                  panels = CEIL_DIV(projection->outputs, projection->panel_width),
                  tile_rows = rows_per_tile(call->context, rows, projection->inputs, panels);
    const cla_padding none = {0};
    padding = padding ? padding : &none;
    const linear_params params = {cla_view_params(x),
                                  cla_view_params(out),
                                  cla_view_params(&projection->bias),
                                  cla_view_params(&padding->lengths),
                                  .weights_offset = projection->weights.offset,
                                  .m = rows,
                                  .n = projection->outputs,
                                  .k = projection->inputs,
                                  .first_keyed = padding->first_output,
                                  .item_rows = item_rows,
                                  .tile_rows = tile_rows};
    cla_launch(
        call, &(cla_work){
                  cla_use(call, panel_kernel(call, projection)), CEIL_DIV(rows, tile_rows) * panels,
                  2.0 * (double)(tile_rows * projection->inputs * projection->panel_width),
                  CLA_PARAMS(params),
                  CLA_BUFFERS(linear_buffers, .x = x->buffer, .weights = projection->weights.buffer,
                              .bias = projection->bias.buffer, .out = out->buffer,
                              .lengths = padding->lengths.buffer)});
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

void cla_project(cla_call *call, const cla_projection *projection, const cla_view *x,
                 const cla_view *out, const cla_padding *padding)
{
    if (!cla_ok(call) || cla_elements(out->shape) == 0)
        return;
    const int mark = cla_scratch_mark(call);
    // The panel kernel broadcasts x from memory, which only f32 allows.
    cla_view rows =
        cla_input_as(call, x, projection->panel_width ? CLATTN_F32 : x->dtype, CLA_EVEN_ROWS);
    const cla_view written = cla_output_as(call, out, out->dtype, CLA_EVEN_ROWS);
    cla_view results = written;
    cla_flatten_rows(&rows);
    cla_flatten_rows(&results);
    if (projection->panel_width)
        project_with_panels(call, projection, &rows, &results, padding, x->shape[2]);
    else if (projection->engine == CLATTN_ENGINE_CLBLAST)
        project_with_blas(call, projection, &rows, &results);
    else
        cla_matmul_bias(call, &rows, &projection->weights, &projection->bias, &results);
    cla_deliver(call, &written, out);
    cla_scratch_rewind(call, mark);
}

void cla_projection_warm_up(cla_call *call, const cla_projection *projection, int32_t dtype)
{
    for (int64_t rows = 1; rows <= 9; rows += 8) {
        const int mark = cla_scratch_mark(call);
        const cla_view x = cla_view_scratch(call, dtype, CLA_SHAPE(1, 1, rows, projection->inputs),
                                            "x"),
                       out = cla_view_scratch(call, dtype,
                                              CLA_SHAPE(1, 1, rows, projection->outputs), "out");
        cla_zero(call, &x);
        cla_project(call, projection, &x, &out, NULL);
        cla_scratch_rewind(call, mark);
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
                   panels = as_panels(&plain, 0, shape[1], shape[3]);
    cla_copy(call, &projection->weights, &panels);
    return cla_narrow(plain, 2, 0, projection->outputs);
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
    cla_product *product = cla_product_of(projection->engine);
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
