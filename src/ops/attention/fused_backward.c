// The fused engine's backward pass.
#include "ops/attention/backward.h"
#include "ops/attention/fused.h"

// Up to this many columns, the sums of k's gradient and of v's fit a GPU's registers together.
enum { GPU_JOINT_WIDTH = 128 };

typedef struct {
    cla_problem problem; // with contiguous rows, as has `out_grad`
    cla_view out_grad;
    cla_view terms; // [B, H, Lq, 4]; see row_terms.cl
    backward_params params;
    int64_t pairs, rows; // key heads in the batch, and the rows of each
} backward_job;

static int64_t widest_head(const cla_problem *problem)
{
    return cla_max(problem->q.shape[3], problem->v.shape[3]);
}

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
static backward_job begin_job(cla_call *call, const cla_problem *given, const cla_view *out_grad)
{
    const int64_t *out = out_grad->shape;
    backward_job job = {
        cla_contiguous_inputs(call, given),
        cla_input_as(call, out_grad, out_grad->dtype, CLA_CONTIGUOUS_ROWS),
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
        cla_fused_launch(call, cla_fused_choose(call, &forward), &forward, &totals);
    }
    job.params = (backward_params){cla_fused_params(&forward), cla_view_params(&job.out_grad)};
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
    request.form += which * CLA_GRADS_FORM;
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
    const int64_t splits = cla_clamp(cla_most_splits(call, job->pairs, job->rows, split_bytes), 1,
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

// One run of backward_gpu, if any of the gradients in `which` is asked for.
static void gpu_pass(cla_call *call, const backward_job *job, const cla_gradients *grads, int which)
{
    const cla_view absent = {0}, *targets[] = {which & GRAD_Q   ? &grads->q
                                               : which & GRAD_K ? &grads->k
                                                                : &absent,
                                               which & GRAD_V ? &grads->v : &absent};
    if (!cla_present(targets[0]) && !cla_present(targets[1]))
        return;
    const cla_problem *problem = &job->problem;
    const cla_choice *choice = resolve(call, job, &cla_op_backward_by_keys, which);
    if (!choice)
        return;

    // A work-group owns a tile of the rows and walks the keys, or the other way round.
    const int64_t keys = problem->k.shape[2], owned = which == GRAD_Q ? job->rows : keys,
                  walked = which == GRAD_Q ? keys : job->rows,
                  width = problem->k.shape[3] + problem->v.shape[3];
    backward_params params = job->params;
    params.forward.tile_rows = choice->tile.tile_rows;
    const int64_t groups = job->pairs * CEIL_DIV(owned, params.forward.tile_rows),
                  split_bytes = cla_bytes(CLATTN_F32, CLA_SHAPE(1, job->pairs, owned, width));
    const int32_t splits = params.forward.splits =
        cla_splits_worth_making(cla_most_splits(call, groups, walked, split_bytes), walked);

    const int mark = cla_scratch_mark(call);
    cla_view written[2];
    for (int i = 0; i < 2; i++)
        written[i] = splits > 1 && cla_present(targets[i])
                         ? split_sums(call, targets[i], splits, targets[i]->shape[3])
                         : cla_output_as(call, targets[i], targets[i]->dtype, CLA_CONTIGUOUS_ROWS);
    params.head_grad = cla_view_params(&written[0]);
    params.v_grad = cla_view_params(&written[1]);
    backward_buffers buffers = input_buffers(job);
    buffers.q_grad = buffers.k_grad = written[0].buffer;
    buffers.v_grad = written[1].buffer;
    cla_work work = {cla_use(call, choice), groups * splits, CLA_PARAMS(params), &buffers,
                     sizeof buffers};
    work.group_flops = 4.0 * params.forward.tile_rows * (double)walked * (double)width / splits;
    cla_launch(call, &work);
    for (int i = 0; i < 2; i++)
        (splits > 1 ? join_splits : cla_deliver)(call, &written[i], targets[i]);
    cla_scratch_rewind(call, mark);
}

static void backward_by_keys(cla_call *call, const backward_job *job, const cla_gradients *grads)
{
    const cla_problem *problem = &job->problem;
    gpu_pass(call, job, grads, GRAD_Q);
    if (cla_present(&grads->k) && cla_present(&grads->v) &&
        2 * widest_head(problem) <= GPU_JOINT_WIDTH &&
        !(problem->scores.params.flags & (SCORE_SOFTCAP | SCORE_DROPOUT))) {
        gpu_pass(call, job, grads, GRAD_K | GRAD_V);
    } else {
        gpu_pass(call, job, grads, GRAD_K);
        gpu_pass(call, job, grads, GRAD_V);
    }
}

bool cla_fused_backward(cla_call *call, const cla_problem *problem, const cla_gradients *grads)
{
    const cla_request request = cla_request_of(problem);
    const bool by_rows = cla_can_serve(call->context, &cla_op_backward_by_rows, &request, NULL);
    if (!is_covered(problem, grads) ||
        (!by_rows && !cla_can_serve(call->context, &cla_op_backward_by_keys, &request, NULL)))
        return false;
    const backward_job job = begin_job(call, problem, &grads->out);
    (by_rows ? backward_by_rows : backward_by_keys)(call, &job, grads);
    const cla_view shares = cla_narrow(job.terms, 3, 3, 1),
                   sinks = cla_permute(grads->tables->sums[CLA_SINKS_GRAD], CLA_ORDER(0, 3, 1, 2));
    if (cla_present(&sinks))
        cla_accumulate(call, &shares, 1, &sinks);
    return true;
}
