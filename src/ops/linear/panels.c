#include "ops/linear/panels.h"

#include "ops/linear/blocks.h"

enum { MIN_SPLIT_DEPTH = 256 };

static const int64_t most_rows[CLA_ROW_CLASSES] = {1, 8, 64, INT64_MAX};

int cla_panel_width(cla_call *call, int32_t dtype)
{
    cla_tile tile = {.panel_width = CLA_PROJECTION_STEP};
    cla_ensure(call,
               cla_can_serve(call->context, &cla_op_linear,
                             &(cla_request){CLATTN_F32, dtype, .form = CLA_MANY_ROWS}, &tile),
               CLATTN_UNSUPPORTED, "%s is too small for every linear kernel",
               call->context->device.info.name);
    return tile.panel_width;
}

cla_view cla_as_panels(const cla_view *weight, int64_t first, int64_t count, int64_t width)
{
    cla_view panels = cla_transposed(cla_narrow(*weight, 2, first, width));
    panels.shape[1] = count;
    panels.stride[1] = width * weight->stride[2];
    return panels;
}

// Of an image from the start of the buffer to the end of these weights, which are in blocks.
static int64_t texels_of(const cla_projection *projection)
{
    return (projection->weights.offset + cla_elements(projection->weights.shape)) / 4;
}

static cla_request request_for(const cla_call *call, const cla_projection *projection,
                               int32_t x_dtype, int64_t rows)
{
    cla_request request = {x_dtype, projection->kind.dtype, .panel_width = projection->panel_width,
                           .fast = projection->kind.math};
    while (rows > most_rows[request.form])
        request.form++;
    if (request.form == CLA_ONE_ROW && projection->inputs > STAGED_INPUTS &&
        call->context->shape == CLATTN_KERNEL_SHAPE_CPU)
        request.form = CLA_FEW_ROWS;
    request.fits_image =
        cla_in_blocks(request.stored_dtype) && request.form == CLA_ONE_ROW &&
        call->context->shape == CLATTN_KERNEL_SHAPE_GPU &&
        texels_of(projection) <= cla_min((int64_t)call->context->device.image_texels, INT32_MAX);
    return request;
}

// Kernels read x as f32, or as the projection's own type if they can. Any other is converted.
static const cla_choice *choose(cla_call *call, cla_projection *projection, int32_t x_dtype,
                                int64_t rows)
{
    cla_request request = request_for(call, projection, x_dtype, rows);
    if (cla_in_blocks(request.stored_dtype)) {
        request.dtype = CLATTN_F32;
        return cla_resolve(call, &projection->kernels[0][request.form], &cla_op_block_linear,
                           request);
    }
    if (x_dtype != CLATTN_F32 && (x_dtype != projection->kind.x_dtype ||
                                  !cla_can_serve(call->context, &cla_op_linear, &request, NULL)))
        request.dtype = CLATTN_F32;
    return cla_resolve(call, &projection->kernels[request.dtype != CLATTN_F32][request.form],
                       &cla_op_linear, request);
}

const cla_choice *cla_panels_choose(cla_call *call, cla_projection *projection, int64_t rows)
{
    return choose(call, projection, CLATTN_F32, rows);
}

const cla_choice *cla_panels_staging(cla_call *call, cla_projection *projection)
{
    const cla_choice *choice = choose(call, projection, CLATTN_F32, 1);
    return choice && choice->tile.stages_x ? choice : NULL;
}

// A kernel for one row rounds it by itself, and matrix units take f16.
static bool takes_integers(const cla_choice *choice)
{
    return choice->operation == &cla_op_block_linear && choice->variant->needs &&
           choice->tile.tile_rows != 1 && choice->variant->source != &cla_source_linear_matrix;
}

bool cla_kernel_normalizes(const cla_choice *choice, int64_t rows, int64_t inputs)
{
    // See one_row_gpu.cl.
    return takes_integers(choice) ||
           (rows == 1 &&
            (choice->tile.stages_x || (choice->tile.tile_rows == 1 && inputs % 4 == 0)));
}

bool cla_panels_normalize(cla_call *call, cla_projection *projection, int64_t rows)
{
    const cla_choice *choice = choose(call, projection, CLATTN_F32, rows);
    return choice && cla_kernel_normalizes(choice, rows, projection->inputs);
}

void cla_panels_prepare(cla_call *call, cla_projection *projection)
{
    for (int form = 0; form < CLA_ROW_CLASSES; form++)
        choose(call, projection, projection->kind.x_dtype, most_rows[form]);
    if (call->context->shape == CLATTN_KERNEL_SHAPE_GPU)
        cla_kernel_prepare(call, &cla_source_finish_projection);
}

// For a variant that leaves it to the host: a tile's rows of x stay in a CPU's second-level cache
// while the panels pass. If few would fit, the weights would come from memory too often, and it is
// better to read x from the third level.
static int64_t rows_per_tile(const clattn_context *context, const cla_tile *tile, int64_t rows,
                             int64_t inputs, int64_t panels)
{
    enum { FEW_ROWS = 64, MANY_ROWS = 256, GROUPS_PER_CORE = 4, FEWEST_TILES = 4 };
    const int64_t height = tile->item_rows,
                  fitting = (int64_t)context->tuning.cpu_linear_kib * 256 / inputs;
    const int64_t for_cache = CEIL_DIV(rows, fitting > FEW_ROWS ? fitting : MANY_ROWS);
    const int64_t for_cores =
        cla_min(CEIL_DIV((int64_t)GROUPS_PER_CORE * context->device.info.compute_units, panels),
                rows / (FEWEST_TILES * height));
    return ROUND_UP(CEIL_DIV(rows, cla_max(for_cache, for_cores)), height);
}

// Too few tiles would leave a GPU idle, so they split k. Decoding's kernels do that inside a
// work-group, which saves the launch that adds the splits up.
static int64_t splits_of_k(const cla_call *call, const cla_choice *choice, int64_t tiles,
                           int64_t inputs, const int64_t sums[4])
{
    if (!choice->tile.tile_rows || sums[2] <= most_rows[CLA_FEW_ROWS])
        return 1;
    const int64_t fitting = cla_scratch_budget(call) / cla_bytes(CLATTN_F32, sums);
    return cla_max(cla_min(cla_wanted_groups(call->context, choice->tile.group_size) / tiles,
                           cla_min(inputs / MIN_SPLIT_DEPTH, fitting)),
                   1);
}

static int64_t step_of_k(const cla_choice *choice)
{
    return cla_max(choice->tile.alignment / (int64_t)clattn_dtype_size(choice->request.dtype), 1);
}

static bool reads_in_place(const cla_choice *choice, cla_view x)
{
    const int64_t step = step_of_k(choice);
    if (choice->tile.stages_x)
        return cla_flatten_rows(&x);
    return !takes_integers(choice) && x.dtype == choice->request.dtype && cla_flatten_rows(&x) &&
           x.shape[3] % step == 0 && (step == 1 || cla_is_aligned(&x));
}

// x as [1, 1, rows, k] in the kernel's type and alignment, with zeros up to that.
static cla_view readable_rows(cla_call *call, const cla_choice *choice, const cla_view *x,
                              const cla_norm *norm)
{
    if (takes_integers(choice))
        return cla_quantise_rows(call, x, norm, choice);
    const int64_t *shape = x->shape;
    cla_view rows = *x;
    if (!reads_in_place(choice, rows)) {
        rows = cla_view_scratch(
            call, choice->request.dtype,
            CLA_SHAPE(shape[0], shape[1], shape[2], ROUND_UP(shape[3], step_of_k(choice))),
            x->name);
        cla_copy(call, x, &rows);
    }
    cla_flatten_rows(&rows);
    return rows;
}

// A kernel that stages x does that once for a run of panels, so there are few runs. An even count
// fills both of its streams.
int64_t cla_panels_per_run(const clattn_context *context, const cla_tile *tile, int64_t panels)
{
    enum { RUNS_PER_CORE = 4 };
    const int64_t runs = (int64_t)RUNS_PER_CORE * context->device.info.compute_units;
    return tile->stages_x ? ROUND_UP(CEIL_DIV(panels, runs), 2) : 1;
}

static void launch(cla_call *call, const cla_choice *choice, const cla_projection *projection,
                   const cla_view *x, const cla_norm *norm, const cla_results *results,
                   const cla_padding *padding, cla_routes routes)
{
    const cla_tile *tile = &choice->tile;
    const cla_view rows = readable_rows(call, choice, x, norm);
    norm = takes_integers(choice) ? NULL : norm; // rounding x has applied it
    const bool is_routed = routes.params.kind != ROUTE_NONE;
    const int64_t m = is_routed ? routes.task_rows : results->out.shape[2],
                  n = projection->outputs / cla_max(routes.params.experts, 1),
                  k = ROUND_UP(x->shape[3], step_of_k(choice)),
                  panels = CEIL_DIV(n, tile->tile_columns),
                  run = cla_min(cla_panels_per_run(call->context, tile, panels * routes.tasks),
                                ROUND_UP(panels, 2)),
                  tile_rows = tile->tile_rows ? tile->tile_rows
                              : is_routed     ? m
                                              : rows_per_tile(call->context, tile, m, k, panels),
                  tiles = CEIL_DIV(m, tile_rows) * CEIL_DIV(panels, run),
                  splits =
                      is_routed ? 1 : splits_of_k(call, choice, tiles, k, CLA_SHAPE(1, 1, m, n));
    routes.params.groups = (u32)tiles;
    routes.params.first_x = rows.offset;
    routes.params.first_weight = projection->weights.offset;
    cla_ensure(call, !is_routed || cla_times(routes.tasks, tiles) <= UINT32_MAX, CLATTN_UNSUPPORTED,
               "the experts need more than 2^32 work-groups");
    const cla_results written =
        splits == 1 ? *results
                    : (cla_results){cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(1, splits, m, n),
                                                     "the parts of a projection")};
    const linear_params params = {cla_view_params(&rows),
                                  cla_view_params(&projection->bias),
                                  cla_view_params(&padding->lengths),
                                  cla_epilogue_params(&written),
                                  cla_norm_params(norm),
                                  routes.params,
                                  .weights_offset = projection->weights.offset,
                                  .m = m,
                                  .n = n,
                                  .k = k,
                                  .first_keyed = padding->first_output,
                                  .item_rows = x->shape[2],
                                  .inputs = (i32)x->shape[3],
                                  .tile_rows = (i32)tile_rows,
                                  .run_panels = (i32)run,
                                  .splits = (i32)splits};
    cl_mem image = choice->variant->needs & CLA_IMAGES
                       ? cla_buffer_image(call, projection->weights.buffer, texels_of(projection))
                       : NULL;
    cla_launch(
        call,
        &(cla_work){
            cla_use(call, choice), routes.tasks * tiles * splits,
            2.0 * (double)(tile_rows * k * tile->tile_columns * run) / (double)splits,
            CLA_PARAMS(params),
            CLA_BUFFERS(linear_buffers, .x = rows.buffer, .weights = projection->weights.buffer,
                        .bias = projection->bias.buffer, .lengths = padding->lengths.buffer,
                        .routes = routes.buffer, .norm_weight = norm ? norm->weight.buffer : NULL,
                        .norm_bias = norm ? norm->bias.buffer : NULL, .out = written.out.buffer,
                        .factor = written.factor.buffer, .residual = written.residual.buffer),
            .image = image});
    cla_buffer_release(image);
    if (splits > 1)
        cla_finish_projection(call, &written.out, &(cla_view){0}, results);
}

void cla_panels_launch(cla_call *call, const cla_choice *choice, const cla_projection *projection,
                       const cla_view *x, const cla_norm *norm, const cla_results *results,
                       const cla_padding *padding)
{
    launch(call, choice, projection, x, norm, results, padding, (cla_routes){.tasks = 1});
}

void cla_panels_route(cla_call *call, const cla_choice *choice, const cla_projection *projection,
                      const cla_view *x, const cla_results *results, const cla_routes *routes)
{
    launch(call, choice, projection, x, NULL, results, &(cla_padding){0}, *routes);
}

void cla_panels_project(cla_call *call, cla_projection *projection, const cla_view *x,
                        const cla_norm *norm, const cla_results *results,
                        const cla_padding *padding)
{
    const int64_t m = results->out.shape[2];
    const cla_choice *choice = choose(call, projection, x->dtype, m);
    if (!choice)
        return;
    // A copy of x may have to be made in runs of rows.
    const int64_t step = cla_max(
        cla_scratch_budget(call) / (ROUND_UP(x->shape[3], PANEL_STEP) * (int64_t)sizeof(float)), 1);
    cla_view rows = *x;
    if (step >= m || reads_in_place(choice, rows) || !cla_flatten_rows(&rows)) {
        cla_panels_launch(call, choice, projection, x, norm, results, padding);
        return;
    }
    const int mark = cla_scratch_mark(call);
    for (int64_t first = 0; first < m && cla_ok(call); first += step) {
        const cla_view source = cla_narrow(rows, 2, first, cla_min(step, m - first));
        const cla_results target = cla_result_rows(*results, first, source.shape[2]);
        cla_panels_launch(call, choice, projection, &source, norm, &target, &(cla_padding){0});
        cla_scratch_rewind(call, mark);
    }
}
