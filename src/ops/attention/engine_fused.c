// The fused engine: chooses a kernel, and how to deal rows and keys out to its work-groups.
#include "ops/attention/fused.h"
#include "ops/attention/slices.h"

enum {
    MIN_SPLIT_LENGTH = 128,
    MAX_KEY_STRIDE = 1 << 21, // 512 keys of f32 at this stride span 4 GiB
    MAX_GPU_WALK = 65536,     // more would make one work-group alone a risk to a watchdog
};

bool cla_suits_everyday_form(const cla_view *view)
{
    return view->dtype == CLATTN_Q8_0 ||
           view->shape[3] * (int64_t)clattn_dtype_size(view->dtype) % 16 != 0 ||
           cla_is_aligned(view);
}

static bool inputs_are_aligned(const cla_problem *problem)
{
    return cla_suits_everyday_form(&problem->q) && cla_suits_everyday_form(&problem->k) &&
           cla_suits_everyday_form(&problem->v);
}

cla_request cla_request_of(const cla_problem *problem)
{
    const int flags = problem->scores.params.flags;
    return (cla_request){problem->q.dtype, problem->k.dtype, (int32_t)problem->q.shape[3],
                         (int32_t)problem->v.shape[3],
                         .form = flags & SCORE_SHAW ? CLA_GENERAL_FORM | CLA_SHAW_FORM
                                 : flags & SCORE_RARE || !inputs_are_aligned(problem)
                                     ? CLA_GENERAL_FORM
                                     : 0};
}

// The kernel for `rows` rows of each key head.
static const cla_choice *choose(cla_call *call, cla_attention_plan *plan, cla_request request,
                                int64_t rows)
{
    cla_tile tile;
    const bool can_prefill = cla_can_serve(call->context, &cla_op_prefill, &request, &tile);
    if ((!can_prefill || rows < tile.fewest_rows) &&
        cla_can_serve(call->context, &cla_op_decode, &request, NULL))
        return cla_resolve(call, &plan->decode[request.form], &cla_op_decode, request);
    return can_prefill ? cla_resolve(call, &plan->prefill[request.form], &cla_op_prefill, request)
                       : NULL;
}

void cla_fused_prepare(cla_call *call, cla_attention_plan *plan)
{
    const clattn_attention_desc *desc = &plan->desc;
    const cla_request request = {desc->dtype, desc->kv_dtype, (int32_t)desc->head_size,
                                 (int32_t)desc->value_size, .fast = desc->math};
    choose(call, plan, request, INT64_MAX);
    choose(call, plan, request, 1);
    cla_kernel_prepare(call, &cla_source_combine_splits);
}

const cla_choice *cla_fused_choose(cla_call *call, const cla_problem *problem, clattn_math math)
{
    cla_request request = cla_request_of(problem);
    request.fast = math;
    return choose(call, problem->plan, request, problem->scores.params.group * problem->q.shape[2]);
}

int32_t cla_rows_per_tile(const cla_call *call, const cla_tile *tile, const cla_problem *problem)
{
    const int64_t rows = problem->scores.params.group * problem->q.shape[2],
                  pairs = problem->k.shape[0] * problem->k.shape[1];
    const int64_t tiles =
        cla_max(CEIL_DIV(rows, tile->tile_rows),
                CEIL_DIV(cla_wanted_groups(call->context, tile->group_size), pairs));
    return (int32_t)ROUND_UP(CEIL_DIV(rows, tiles), tile->row_step);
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
                              .value_size = (i32)problem->v.shape[3],
                              .aligned = inputs_are_aligned(problem)};
}

static cla_view readable_keys(cla_call *call, const cla_view *keys)
{
    const bool far = keys->stride[2] >= MAX_KEY_STRIDE;
    return cla_input_as(call, keys, keys->dtype, far ? CLA_PACKED : CLA_CONTIGUOUS_ROWS);
}

cla_problem cla_contiguous_inputs(cla_call *call, const cla_problem *problem)
{
    cla_problem contiguous = *problem;
    contiguous.q = cla_input_as(call, &problem->q, problem->q.dtype, CLA_CONTIGUOUS_ROWS);
    contiguous.k = readable_keys(call, &problem->k);
    contiguous.v = readable_keys(call, &problem->v);
    return contiguous;
}

int64_t cla_most_splits(const cla_call *call, const cla_tile *tile, int64_t groups, int64_t length,
                        int64_t split_bytes)
{
    const int64_t for_watchdog =
        call->context->shape == CLATTN_KERNEL_SHAPE_GPU ? CEIL_DIV(length, MAX_GPU_WALK) : 1;
    return cla_min(
        cla_max(CEIL_DIV(cla_wanted_groups(call->context, tile->group_size), groups), for_watchdog),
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

void cla_fused_launch(cla_call *call, const cla_choice *choice, const cla_problem *problem,
                      const cla_view *totals)
{
    if (!cla_ok(call))
        return;
    attention_params params = cla_fused_params(problem);
    params.wants_totals = cla_present(totals);
    const score_params *score = &params.score;
    const int64_t *out = problem->out.shape;
    const int64_t rows = (int64_t)score->group * score->queries,
                  pairs = score->items * problem->k.shape[1];
    params.tile_rows = cla_rows_per_tile(call, &choice->tile, problem);
    const int64_t groups = pairs * CEIL_DIV(rows, params.tile_rows),
                  most = cla_most_splits(
                      call, &choice->tile, groups, score->keys,
                      cla_bytes(CLATTN_F32, CLA_SHAPE(out[0], out[1], out[2], out[3] + 2)));
    cla_view parts = {0}, part_totals = {0};
    if (most > 1) {
        parts = cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(most * out[0], out[1], out[2], out[3]),
                                 "partial results");
        part_totals = cla_row_totals(call, &problem->out, most);
    }
    params.splits = cla_splits_worth_making(most, score->keys);

    const double flops =
        2.0 * params.tile_rows * score->keys * (double)(problem->q.shape[3] + out[3]);
    attention_buffers buffers = {problem->scores.buffers,    .q = problem->q.buffer,
                                 .k = problem->k.buffer,     .v = problem->v.buffer,
                                 .out = problem->out.buffer, .lse = problem->lse.buffer,
                                 .totals = totals->buffer};
    cla_work work = {cla_use(call, choice),
                     groups * params.splits,
                     flops / params.splits,
                     CLA_PARAMS(params),
                     &buffers,
                     sizeof buffers};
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
    buffers.out = parts.buffer;
    buffers.totals = part_totals.buffer;
    cla_launch(call, &work);
    cla_launch(
        call,
        &(cla_work){cla_kernel_plain(call, &cla_source_combine_splits), out[0] * out[1] * out[2],
                    CLA_PARAMS(params),
                    CLA_BUFFERS(combine_buffers, problem->scores.buffers, .parts = parts.buffer,
                                .part_totals = part_totals.buffer, .out = problem->out.buffer,
                                .lse = problem->lse.buffer, .totals = totals->buffer)});
}

void cla_fused_attend(cla_call *call, const cla_problem *given)
{
    const int mark = cla_scratch_mark(call);
    cla_problem contiguous = cla_contiguous_inputs(call, given);
    const cla_choice *choice = cla_fused_choose(call, &contiguous, given->plan->desc.math);
    if (!choice) {
        cla_scratch_rewind(call, mark);
        cla_attend_in_slices(call, given, cla_matmul);
        return;
    }
    contiguous.out = cla_output_as(call, &given->out, given->out.dtype, CLA_CONTIGUOUS_ROWS);
    const cla_problem *problem = &contiguous;
    const int64_t *out = problem->out.shape;
    const bool uniform = problem->scores.params.flags & SCORE_UNIFORM;
    const attention_params params = cla_fused_params(problem);
    const cla_view totals = uniform ? cla_row_totals(call, &problem->out, 1) : (cla_view){0};
    cla_fused_launch(call, choice, problem, &totals);
    if (uniform)
        cla_launch(call,
                   &(cla_work){cla_kernel_plain(call, &cla_source_fill_empty_rows),
                               out[0] * out[1] * out[2],
                               2.0 * params.score.keys * params.value_size, CLA_PARAMS(params),
                               CLA_BUFFERS(empty_rows_buffers, problem->scores.buffers,
                                           .v = problem->v.buffer, .out = problem->out.buffer,
                                           .totals = totals.buffer)});
    cla_deliver(call, &problem->out, &given->out);
    cla_scratch_rewind(call, mark);
    if (cla_present(&given->weights))
        cla_weights_in_slices(call, given);
}
