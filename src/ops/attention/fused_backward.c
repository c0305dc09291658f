// The fused engine's backward pass.
#include "ops/attention/backward.h"
#include "ops/attention/fused.h"

typedef struct {
    cla_problem problem; // with contiguous rows, as has `out_grad`
    cla_view out_grad;
    cla_view terms; // [B, H, Lq, 4]; see row_terms.cl
    backward_params params;
    int64_t pairs, rows; // key heads in the batch, and the rows of each
} backward_job;

// Of the tables' gradients, the kernels make only that of the sinks.
static bool is_covered(const cla_problem *problem, const cla_gradients *grads)
{
    for (int i = 0; i < CLA_TABLE_GRADS; i++)
        if (i != CLA_SINKS_GRAD && cla_present(&grads->tables->sums[i]))
            return false;
    return cla_elements(problem->q.shape) > 0 && problem->k.shape[2] > 0 &&
           !(problem->scores.params.flags & SCORE_UNIFORM);
}

// Works out each row's terms, from the results of the forward pass or by running it again. A bias
// makes that necessary: where it is hugely negative in a whole row, as masks often are, the
// log-sum-exp has no digits left for the sum.
static backward_job begin_job(cla_call *call, const cla_problem *given, const cla_view *out_grad,
                              int32_t grad_dtype)
{
    const int64_t *out = out_grad->shape;
    backward_job job = {
        cla_contiguous_inputs(call, given),
        cla_input_as(call, out_grad, grad_dtype, CLA_CONTIGUOUS_ROWS),
        cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(out[0], out[1], out[2], 4), "row terms"),
        .pairs = given->k.shape[0] * given->k.shape[1],
        .rows = given->scores.params.group * out[2]};
    const int mark = cla_scratch_mark(call);
    cla_problem forward = job.problem;
    cla_view totals = {0};
    if (cla_present(&forward.out) && cla_present(&forward.lse) &&
        !(forward.scores.params.flags & SCORE_BIAS)) {
        forward.out = cla_input_as(call, &forward.out, forward.out.dtype, CLA_CONTIGUOUS_ROWS);
    } else {
        forward.out = cla_view_scratch(call, CLATTN_F32, out, "out");
        forward.lse = (cla_view){0};
        totals = cla_row_totals(call, &forward.out, 1);
        cla_fused_launch(call, cla_fused_choose(call, &forward, CLATTN_MATH_EXACT), &forward,
                         &totals);
    }
    job.params = (backward_params){cla_fused_params(&forward), cla_view_params(&job.out_grad)};
    job.params.forward.aligned &= cla_suits_everyday_form(&job.out_grad);
    job.params.forward.wants_totals = cla_present(&totals);
    cla_launch(call,
               &(cla_work){cla_kernel_plain(call, &cla_source_row_terms),
                           CEIL_DIV(job.pairs * job.rows, TERM_ROWS), CLA_PARAMS(job.params),
                           CLA_BUFFERS(row_terms_buffers, forward.scores.buffers,
                                       .out = forward.out.buffer, .out_grad = job.out_grad.buffer,
                                       .lse = forward.lse.buffer, .totals = totals.buffer,
                                       .terms = job.terms.buffer)});
    cla_scratch_rewind(call, mark);
    return job;
}

// Scratch memory [splits * B, heads, length, pitch] for the splits' shares of a gradient.
static cla_view split_sums(cla_call *call, const cla_view *input, int64_t splits, int64_t pitch)
{
    const int64_t *shape = input->shape;
    return cla_view_scratch(call, CLATTN_F32,
                            CLA_SHAPE(splits * shape[0], shape[1], shape[2], pitch),
                            "the parts of a gradient");
}

static void join_splits(cla_call *call, const cla_view *sums, const cla_view *target)
{
    if (!cla_present(target))
        return;
    const int64_t *shape = target->shape, splits = sums->shape[0] / shape[0];
    const cla_view by_split =
        cla_reshape(*sums, CLA_SHAPE(splits, shape[0] * shape[1], shape[2], sums->shape[3]));
    const cla_view first = cla_narrow(by_split, 0, 0, 1),
                   others = cla_narrow(by_split, 0, 1, splits - 1),
                   total = cla_narrow(*sums, 0, 0, shape[0]);
    if (splits > 1)
        cla_accumulate(call, &others, 1, &first);
    cla_unpad(call, &total, target);
}

// All but those of the gradients.
static backward_buffers input_buffers(const backward_job *job)
{
    const cla_problem *problem = &job->problem;
    return (backward_buffers){problem->scores.buffers,          .q = problem->q.buffer,
                              .k = problem->k.buffer,           .v = problem->v.buffer,
                              .out_grad = job->out_grad.buffer, .terms = job->terms.buffer};
}

// The kernel that makes the gradients in `which`.
static const cla_choice *resolve(cla_call *call, const backward_job *job,
                                 const cla_operation *operation, int which)
{
    cla_request request = cla_request_of(&job->problem);
    request.form |= which * CLA_GRADS_FORM | (job->params.forward.aligned ? 0 : CLA_GENERAL_FORM);
    return cla_resolve(call, &job->problem.plan->backward[request.form], operation, request);
}

static void backward_by_rows(cla_call *call, const backward_job *job, const cla_gradients *grads)
{
    const cla_problem *problem = &job->problem;
    const cla_choice *choice =
        resolve(call, job, &cla_op_backward_by_rows, GRAD_Q | GRAD_K | GRAD_V);
    if (!choice)
        return;
    const int64_t keys = problem->k.shape[2],
                  head_pitch = ROUND_UP(problem->k.shape[3], choice->tile.row_step),
                  value_pitch = ROUND_UP(problem->v.shape[3], choice->tile.row_step);
    const int32_t tile_rows = cla_rows_per_tile(call, &choice->tile, problem);
    const int64_t split_bytes =
        cla_bytes(CLATTN_F32, CLA_SHAPE(1, job->pairs, keys, head_pitch + value_pitch));
    const int64_t splits =
        cla_clamp(cla_most_splits(call, &choice->tile, job->pairs, job->rows, split_bytes), 1,
                  CEIL_DIV(job->rows, tile_rows));

    const cla_view q_grad = cla_output_as(call, &grads->q, grads->q.dtype, CLA_CONTIGUOUS_ROWS),
                   k_sums = split_sums(call, &problem->k, splits, head_pitch),
                   v_sums = split_sums(call, &problem->v, splits, value_pitch);
    cla_zero(call, &k_sums);
    cla_zero(call, &v_sums);
    backward_params params = job->params;
    params.forward.tile_rows = tile_rows;
    params.forward.splits = (i32)splits;
    params.head_grad = cla_view_params(&q_grad);
    backward_buffers buffers = input_buffers(job);
    buffers.q_grad = q_grad.buffer;
    buffers.k_grad = k_sums.buffer;
    buffers.v_grad = v_sums.buffer;
    const double flops =
        5.0 * (double)job->rows * (double)keys * (double)(head_pitch + value_pitch);
    cla_launch(call, &(cla_work){cla_use(call, choice), splits * job->pairs, flops / (double)splits,
                                 CLA_PARAMS(params), &buffers, sizeof buffers});
    cla_deliver(call, &q_grad, &grads->q);
    join_splits(call, &k_sums, &grads->k);
    join_splits(call, &v_sums, &grads->v);
}

// One run of a kernel whose work-groups own keys, if any of the gradients in `which` is asked for.
static void key_pass(cla_call *call, const backward_job *job, const cla_gradients *grads, int which)
{
    const cla_view absent = {0}, *q_grad = which & GRAD_Q ? &grads->q : &absent,
                   *targets[] = {which & GRAD_K ? &grads->k : &absent,
                                 which & GRAD_V ? &grads->v : &absent};
    const cla_choice *choice =
        cla_present(q_grad) || cla_present(targets[0]) || cla_present(targets[1])
            ? resolve(call, job, &cla_op_backward_by_keys, which)
            : NULL;
    if (!choice)
        return;
    const cla_problem *problem = &job->problem;
    const cla_tile *tile = &choice->tile;
    const int64_t keys = problem->k.shape[2], pitch = ROUND_UP(problem->q.shape[3], 4),
                  width = problem->q.shape[3] + problem->v.shape[3],
                  key_tiles = CEIL_DIV(keys, tile->tile_columns);
    const int mark = cla_scratch_mark(call);

    // A launch has as many tiles of keys as fill the device, and as q's gradient can have copies.
    const int64_t copies = cla_min(
                      CEIL_DIV(cla_wanted_groups(call->context, tile->group_size), job->pairs),
                      cla_scratch_budget(call) /
                          cla_bytes(CLATTN_F32, CLA_SHAPE(1, job->pairs, job->rows, pitch))),
                  at_once = which & GRAD_Q ? cla_clamp(copies, 1, key_tiles) : key_tiles;
    const cla_view q_sums = which & GRAD_Q ? split_sums(call, &problem->q, at_once, pitch) : absent;
    cla_zero(call, &q_sums);

    backward_params params = job->params;
    const int32_t splits = params.forward.splits = cla_splits_worth_making(
        problem,
        cla_most_splits(call, tile, job->pairs * at_once, job->rows,
                        cla_bytes(CLATTN_F32, CLA_SHAPE(1, job->pairs, keys, width))),
        job->rows);
    cla_view written[2];
    for (int i = 0; i < 2; i++)
        written[i] = splits > 1 && cla_present(targets[i])
                         ? split_sums(call, targets[i], splits, targets[i]->shape[3])
                         : cla_output_as(call, targets[i], targets[i]->dtype, CLA_CONTIGUOUS_ROWS);
    params.head_grad = cla_view_params(&written[0]);
    params.v_grad = cla_view_params(&written[1]);
    backward_buffers buffers = input_buffers(job);
    buffers.q_grad = q_sums.buffer;
    buffers.k_grad = written[0].buffer;
    buffers.v_grad = written[1].buffer;
    for (int64_t first = 0; first < key_tiles && cla_ok(call); first += at_once) {
        params.first_key = (i32)(first * tile->tile_columns);
        params.key_tiles = (i32)cla_min(at_once, key_tiles - first);
        cla_launch(
            call, &(cla_work){cla_use(call, choice), job->pairs * splits * params.key_tiles,
                              5.0 * tile->tile_columns * (double)job->rows * (double)width / splits,
                              CLA_PARAMS(params), &buffers, sizeof buffers});
    }
    join_splits(call, &q_sums, q_grad);
    for (int i = 0; i < 2; i++)
        (splits > 1 ? join_splits : cla_deliver)(call, &written[i], targets[i]);
    cla_scratch_rewind(call, mark);
}

const int *cla_key_passes(const cla_tile *tile, const cla_request *request)
{
    static const int together[] = {GRAD_Q | GRAD_K | GRAD_V, 0},
                     apart[] = {GRAD_Q | GRAD_K, GRAD_V, 0};
    // Each of these is 16 registers of sums. A tile has fewer rows where registers are short.
    const int widths = CEIL_DIV(request->head_size, tile->tile_columns) +
                       CEIL_DIV(request->value_size, tile->tile_columns);
    return widths <= tile->item_rows ? together : apart;
}

bool cla_fused_backward(cla_call *call, const cla_problem *problem, const cla_gradients *grads)
{
    const cla_request request = cla_request_of(problem);
    cla_tile tile;
    const bool by_rows = cla_can_serve(call->context, &cla_op_backward_by_rows, &request, NULL);
    if (!is_covered(problem, grads) ||
        (!by_rows && !cla_can_serve(call->context, &cla_op_backward_by_keys, &request, &tile)))
        return false;
    // This kernel sums q's gradient in memory, and reads an f32 copy of the output's. Slices need
    // less.
    const int64_t *rows = problem->q.shape,
                  copied = grads->out.dtype == CLATTN_F32 ? 0 : request.value_size;
    const int64_t bytes = cla_bytes(
        CLATTN_F32, CLA_SHAPE(rows[0], rows[1], rows[2], ROUND_UP(rows[3], 4) + copied + 4));
    if (!by_rows && (bytes > cla_scratch_room(call) ||
                     (uint64_t)bytes > call->context->device.info.max_allocation_bytes))
        return false;
    const backward_job job =
        begin_job(call, problem, &grads->out, by_rows ? grads->out.dtype : CLATTN_F32);
    if (by_rows)
        backward_by_rows(call, &job, grads);
    else
        for (const int *which = cla_key_passes(&tile, &request); *which; which++)
            key_pass(call, &job, grads, *which);
    const cla_view shares = cla_narrow(job.terms, 3, 3, 1),
                   sinks = cla_permute(grads->tables->sums[CLA_SINKS_GRAD], CLA_ORDER(0, 3, 1, 2));
    if (cla_present(&sinks))
        cla_accumulate(call, &shares, 1, &sinks);
    return true;
}
