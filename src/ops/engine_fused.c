// The fused engine: chooses a kernel, and how to deal rows and keys out to its work-groups.
#include "ops/fused.h"
#include "ops/slices.h"

enum {
    GPU_TILE_WIDTH_LIMIT = 256, // beyond it, the sums no longer fit the registers
    CPU_FEW_ROWS = 8,
    CPU_STRIP_FLOATS = 32768, // of q and the output in one unit, to stay in the second-level cache
    MIN_SPLIT_LENGTH = 128,
    MAX_GPU_UNIT_LENGTH = 65536, // more would make one work-group alone a risk to a watchdog
};

// On a GPU, an option that is off still holds its registers. So each kernel has two forms: one with
// the everyday options, and one with all.
int cla_compiled_options(int flags)
{
    const int rare = (SCORE_PER_ELEMENT & ~SCORE_KEY_MASK) | SCORE_DROPOUT | SCORE_RELATIVE_KEYS |
                     SCORE_RELATIVE_VALUES;
    return flags & rare ? -1 : ~rare;
}

static cla_fused_plan rows_plan(cla_call *call, const clattn_attention_desc *desc, int flags)
{
    const clattn_context *context = call->context;
    if (context->gpu_shape)
        return (cla_fused_plan){cla_kernel_get(call, &cla_source_attention_rows_gpu, 4, 64,
                                               CLA_TYPE_OPTIONS " -DOPTIONS=%d",
                                               CLA_TYPE_VALUES(desc), cla_compiled_options(flags)),
                                FEW_ROWS_GPU, FEW_ROWS_GPU};
    const int rows =
        (int)cla_clamp(CPU_STRIP_FLOATS / (desc->head_size + desc->value_size), 1, CPU_FEW_ROWS);
    return (cla_fused_plan){cla_kernel_get(call, &cla_source_attention_rows_cpu, cla_lanes(context),
                                           1, CLA_TYPE_OPTIONS " -DROWS=%d", CLA_TYPE_VALUES(desc),
                                           rows),
                            rows, rows};
}

// Bytes of local memory that a kernel on gpu_products.cl declares, at most.
static int64_t gpu_tile_bytes(int team, int quads, int depth, int64_t widest)
{
    const int64_t rows = (int64_t)TILE_ROWS(team, quads), columns = (int64_t)TILE_COLUMNS(team);
    const int64_t stage = depth * cla_max(rows + columns + 8, ROUND_UP(widest, columns));
    return (columns * (rows + 4) + stage + cla_max(team + 9 * rows, 13 * columns) + 8) *
               (int64_t)sizeof(float) +
           (int64_t)sizeof(backward_params);
}

int cla_gpu_tile_team(const clattn_context *context, int quads, int64_t widest)
{
    const int64_t local_bytes = (int64_t)context->device.info.local_memory_bytes;
    for (int team = context->tuning.gpu_team; team >= CLA_SMALLEST_TEAM; team /= 2)
        if (widest <= GPU_TILE_WIDTH_LIMIT &&
            gpu_tile_bytes(team, quads, context->tuning.gpu_depth, widest) <= local_bytes)
            return team;
    return 0;
}

static cla_fused_plan gpu_tiles_plan(cla_call *call, const clattn_attention_desc *desc, int flags)
{
    const cla_tuning *tuning = &call->context->tuning;
    const int team =
        cla_gpu_tile_team(call->context, tuning->gpu_attention_quads, desc->value_size);
    if (!team)
        return rows_plan(call, desc, flags);
    const cla_kernel *kernel = cla_kernel_get(
        call, &cla_source_attention_tiles_gpu, 4, team,
        CLA_TYPE_OPTIONS " -DROW_QUADS=%d -DDEPTH=%d -DOPTIONS=%d", CLA_TYPE_VALUES(desc),
        tuning->gpu_attention_quads, tuning->gpu_depth, cla_compiled_options(flags));
    const int rows = TILE_ROWS(kernel ? kernel->team : team, tuning->gpu_attention_quads);
    return (cla_fused_plan){kernel, rows, rows};
}

cla_fused_plan cla_strip_plan(cla_call *call, const cla_source *source,
                              const clattn_attention_desc *desc)
{
    const clattn_context *context = call->context;
    const cla_tuning *tuning = &context->tuning;
    const int strip = 2 * cla_lanes(context);
    const int strips = (int)cla_clamp(
        CPU_STRIP_FLOATS / (strip * (desc->head_size + desc->value_size)), 1, tuning->cpu_strips);
    return (cla_fused_plan){cla_kernel_get(call, source, cla_lanes(context), 1,
                                           CLA_TYPE_OPTIONS
                                           " -DSTRIPS=%d -DKEY_BLOCK=%d -DTILE_HEIGHT=%d",
                                           CLA_TYPE_VALUES(desc), strips, tuning->cpu_key_block,
                                           tuning->cpu_tile_height),
                            strip, strips * strip};
}

static cla_fused_plan tiles_plan(cla_call *call, const clattn_attention_desc *desc, int flags)
{
    if (call->context->gpu_shape)
        return gpu_tiles_plan(call, desc, flags);
    if (cla_max(desc->head_size, desc->value_size) > CLA_CPU_TILE_HEAD_LIMIT)
        return rows_plan(call, desc, flags);
    return cla_strip_plan(call, &cla_source_attention_tiles_cpu, desc);
}

clattn_attention_desc cla_desc_of(const cla_problem *problem)
{
    return (clattn_attention_desc){.dtype = problem->q.dtype,
                                   .kv_dtype = problem->k.dtype,
                                   .head_size = problem->q.shape[3],
                                   .value_size = problem->v.shape[3]};
}

void cla_fused_prepare(cla_call *call, const clattn_attention_desc *desc)
{
    tiles_plan(call, desc, 0);
    rows_plan(call, desc, 0);
    cla_kernel_plain(call, &cla_source_combine_splits);
}

static cla_fused_plan choose_plan(cla_call *call, const cla_problem *problem)
{
    const score_params *score = &problem->scores.params;
    const clattn_attention_desc desc = cla_desc_of(problem);
    const int few = call->context->gpu_shape ? 2 * FEW_ROWS_GPU : cla_lanes(call->context);
    const bool relative = score->flags & (SCORE_RELATIVE_KEYS | SCORE_RELATIVE_VALUES);
    return relative || score->group * score->queries <= few ? rows_plan(call, &desc, score->flags)
                                                            : tiles_plan(call, &desc, score->flags);
}

int64_t cla_wanted_units(const clattn_context *context)
{
    return (int64_t)context->device.info.compute_units *
           (context->gpu_shape ? context->tuning.gpu_groups_per_unit : 2);
}

int32_t cla_rows_per_unit(const cla_call *call, const cla_fused_plan *plan,
                          const cla_problem *problem)
{
    const int64_t rows = problem->scores.params.group * problem->q.shape[2],
                  pairs = problem->k.shape[0] * problem->k.shape[1];
    const int64_t tiles =
        cla_max(CEIL_DIV(rows, plan->max_rows), CEIL_DIV(cla_wanted_units(call->context), pairs));
    return (int32_t)ROUND_UP(CEIL_DIV(rows, tiles), plan->row_step);
}

attention_params cla_fused_params(const cla_problem *problem)
{
    return (attention_params){problem->scores.params,
                              cla_view_params(&problem->q),
                              cla_view_params(&problem->k),
                              cla_view_params(&problem->v),
                              cla_view_params(&problem->out),
                              cla_view_params(&problem->lse),
                              .splits = 1,
                              .value_size = (i32)problem->v.shape[3]};
}

cla_problem cla_contiguous_inputs(cla_call *call, const cla_problem *problem)
{
    cla_problem contiguous = *problem;
    contiguous.q = cla_input_as(call, &problem->q, problem->q.dtype, CLA_CONTIGUOUS_ROWS);
    contiguous.k = cla_input_as(call, &problem->k, problem->k.dtype, CLA_CONTIGUOUS_ROWS);
    contiguous.v = cla_input_as(call, &problem->v, problem->v.dtype, CLA_CONTIGUOUS_ROWS);
    return contiguous;
}

int64_t cla_most_splits(const cla_call *call, int64_t units, int64_t length, int64_t split_bytes)
{
    const int64_t for_watchdog =
        call->context->gpu_shape ? CEIL_DIV(length, MAX_GPU_UNIT_LENGTH) : 1;
    return cla_min(cla_max(CEIL_DIV(cla_wanted_units(call->context), units), for_watchdog),
                   cla_scratch_budget(call) / split_bytes);
}

int32_t cla_splits_worth_making(int64_t most, int64_t length)
{
    return (int32_t)cla_max(cla_min(most, length / MIN_SPLIT_LENGTH), 1);
}

cla_view cla_row_totals(cla_call *call, const cla_view *out, int64_t splits)
{
    return cla_view_scratch(call, CLATTN_F32,
                            CLA_SHAPE(splits, out->shape[0], out->shape[1], 2 * out->shape[2]),
                            "row totals");
}

void cla_fused_launch(cla_call *call, const cla_problem *problem, const cla_view *totals)
{
    const cla_fused_plan plan = choose_plan(call, problem);
    attention_params params = cla_fused_params(problem);
    params.wants_totals = cla_present(totals);
    const score_params *score = &params.score;
    const int64_t *out = problem->out.shape;
    const int64_t rows = (int64_t)score->group * score->queries,
                  pairs = score->items * problem->k.shape[1];
    params.unit_rows = cla_rows_per_unit(call, &plan, problem);
    const int64_t units = pairs * CEIL_DIV(rows, params.unit_rows),
                  most = cla_most_splits(
                      call, units, score->keys,
                      cla_bytes(CLATTN_F32, CLA_SHAPE(out[0], out[1], out[2], out[3] + 2)));
    cla_view parts = {0}, part_totals = {0};
    if (most > 1) {
        parts = cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(most * out[0], out[1], out[2], out[3]),
                                 "partial results");
        part_totals = cla_row_totals(call, &problem->out, most);
    }
    params.splits = cla_splits_worth_making(most, score->keys);

    const double flops =
        2.0 * params.unit_rows * score->keys * (double)(problem->q.shape[3] + out[3]);
    cla_work work = {plan.kernel,
                     units * params.splits,
                     flops / params.splits,
                     CLA_PARAMS(params),
                     problem->scores.buffers,
                     {problem->q.buffer, problem->k.buffer, problem->v.buffer, problem->out.buffer,
                      problem->lse.buffer, totals->buffer}};
    if (params.splits == 1) {
        cla_launch(call, &work);
        return;
    }
    // Each split is a whole attention without the sinks, which count once, when the splits join.
    attention_params partial = params;
    partial.score.flags &= ~SCORE_SINKS;
    partial.out = cla_view_params(&parts);
    partial.lse.type = TYPE_ABSENT;
    partial.split_stride = cla_elements(out);
    partial.wants_totals = true;
    work.params = &partial;
    work.buffers[3] = parts.buffer;
    work.buffers[5] = part_totals.buffer;
    cla_launch(call, &work);
    cla_launch(call, &(cla_work){cla_kernel_plain(call, &cla_source_combine_splits),
                                 out[0] * out[1] * out[2],
                                 CLA_PARAMS(params),
                                 problem->scores.buffers,
                                 {parts.buffer, part_totals.buffer, problem->out.buffer,
                                  problem->lse.buffer, totals->buffer}});
}

void cla_fused_attend(cla_call *call, const cla_problem *given)
{
    const int mark = cla_scratch_mark(call);
    cla_problem contiguous = cla_contiguous_inputs(call, given);
    contiguous.out = cla_output_as(call, &given->out, given->out.dtype, CLA_CONTIGUOUS_ROWS);
    const cla_problem *problem = &contiguous;
    const int64_t *out = problem->out.shape;
    const bool uniform = problem->scores.params.flags & SCORE_UNIFORM;
    const attention_params params = cla_fused_params(problem);
    const cla_view totals = uniform ? cla_row_totals(call, &problem->out, 1) : (cla_view){0};
    cla_fused_launch(call, problem, &totals);
    if (uniform)
        cla_launch(call, &(cla_work){cla_kernel_plain(call, &cla_source_fill_empty_rows),
                                     out[0] * out[1] * out[2],
                                     2.0 * params.score.keys * params.value_size,
                                     CLA_PARAMS(params),
                                     problem->scores.buffers,
                                     {problem->v.buffer, problem->out.buffer, totals.buffer}});
    cla_deliver(call, &problem->out, &given->out);
    cla_scratch_rewind(call, mark);
    if (cla_present(&given->weights))
        cla_weights_in_slices(call, given);
}
