// The fused engine's backward pass.
#include "ops/backward.h"
#include "ops/fused.h"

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
static bool is_covered(const cla_call *call, const cla_problem *problem, const cla_gradients *grads)
{
    for (int i = 0; i < CLA_TABLE_GRADS; i++)
        if (i != CLA_SINKS_GRAD && cla_present(&grads->tables->sums[i]))
            return false;
    const bool fits = call->context->gpu_shape
                          ? cla_gpu_tile_team(call->context, 1, widest_head(problem)) > 0
                          : widest_head(problem) <= CLA_CPU_TILE_HEAD_LIMIT;
    return fits && cla_elements(problem->q.shape) > 0 && problem->k.shape[2] > 0 &&
           !(problem->scores.params.flags &
             (SCORE_RELATIVE_KEYS | SCORE_RELATIVE_VALUES | SCORE_UNIFORM));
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
        cla_fused_launch(call, &forward, &totals);
    }
    job.params = (backward_params){cla_fused_params(&forward), cla_view_params(&job.out_grad)};
    job.params.forward.wants_totals = cla_present(&totals);
    cla_launch(call, &(cla_work){cla_kernel_plain(call, &cla_source_row_terms),
                                 CEIL_DIV(job.pairs * job.rows, TERM_ROWS),
                                 CLA_PARAMS(job.params),
                                 forward.scores.buffers,
                                 {forward.out.buffer, job.out_grad.buffer, forward.lse.buffer,
                                  totals.buffer, job.terms.buffer}});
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

static cla_work backward_work(const backward_job *job, const cla_kernel *kernel,
                              const backward_params *params, cl_mem first, cl_mem second)
{
    const cla_problem *problem = &job->problem;
    return (cla_work){kernel,
                      CLA_PARAMS(*params),
                      problem->scores.buffers,
                      {problem->q.buffer, problem->k.buffer, problem->v.buffer,
                       job->out_grad.buffer, job->terms.buffer, first, second}};
}

static void backward_on_cpu(cla_call *call, const backward_job *job, const cla_gradients *grads)
{
    const cla_problem *problem = &job->problem;
    const clattn_attention_desc desc = cla_desc_of(problem);
    const cla_fused_plan plan = cla_strip_plan(call, &cla_source_attention_backward_cpu, &desc);
    const int64_t keys = problem->k.shape[2], head_pitch = ROUND_UP(desc.head_size, plan.row_step),
                  value_pitch = ROUND_UP(desc.value_size, plan.row_step);
    const int32_t unit_rows = cla_rows_per_unit(call, &plan, problem);
    const int64_t split_bytes =
        cla_bytes(CLATTN_F32, CLA_SHAPE(1, job->pairs, keys, head_pitch + value_pitch));
    const int64_t splits = cla_clamp(cla_most_splits(call, job->pairs, job->rows, split_bytes), 1,
                                     CEIL_DIV(job->rows, unit_rows));

    const cla_view q_grad = cla_output_as(call, &grads->q, grads->q.dtype, CLA_CONTIGUOUS_ROWS),
                   k_sums = split_sums(call, &problem->k, splits, head_pitch),
                   v_sums = split_sums(call, &problem->v, splits, value_pitch);
    cla_zero(call, &k_sums);
    cla_zero(call, &v_sums);
    backward_params params = job->params;
    params.forward.unit_rows = unit_rows;
    params.forward.splits = (i32)splits;
    params.head_grad = cla_view_params(&q_grad);
    cla_work work = backward_work(job, plan.kernel, &params, k_sums.buffer, v_sums.buffer);
    work.buffers[7] = q_grad.buffer;
    work.units = splits * job->pairs;
    work.unit_flops = 5.0 * (double)job->rows * (double)keys * (double)(head_pitch + value_pitch) /
                      (double)splits;
    cla_launch(call, &work);
    cla_deliver(call, &q_grad, &grads->q);
    join_splits(call, &k_sums, &grads->k);
    join_splits(call, &v_sums, &grads->v);
}

// One run of attention_backward_gpu, if any of the gradients in `which` is asked for.
static void gpu_pass(cla_call *call, const backward_job *job, const cla_gradients *grads, int which)
{
    const cla_view absent = {0}, *targets[] = {which & GRAD_Q   ? &grads->q
                                               : which & GRAD_K ? &grads->k
                                                                : &absent,
                                               which & GRAD_V ? &grads->v : &absent};
    if (!cla_present(targets[0]) && !cla_present(targets[1]))
        return;
    const cla_problem *problem = &job->problem;
    const clattn_attention_desc desc = cla_desc_of(problem);
    const cla_kernel *kernel = cla_kernel_get(
        call, &cla_source_attention_backward_gpu, 4,
        cla_gpu_tile_team(call->context, 1, widest_head(problem)),
        CLA_TYPE_OPTIONS " -DGRAD_TYPE=%d -DGRADS=%d -DROW_QUADS=1 -DDEPTH=%d -DOPTIONS=%d",
        CLA_TYPE_VALUES(&desc), job->out_grad.dtype, which, call->context->tuning.gpu_depth,
        cla_compiled_options(problem->scores.params.flags));
    if (!kernel)
        return;

    // A work-group owns a tile of the rows and walks the keys, or the other way round.
    const int64_t keys = problem->k.shape[2], owned = which == GRAD_Q ? job->rows : keys,
                  walked = which == GRAD_Q ? keys : job->rows,
                  width = desc.head_size + desc.value_size;
    backward_params params = job->params;
    params.forward.unit_rows = TILE_ROWS(kernel->team, 1);
    const int64_t units = job->pairs * CEIL_DIV(owned, params.forward.unit_rows),
                  split_bytes = cla_bytes(CLATTN_F32, CLA_SHAPE(1, job->pairs, owned, width));
    const int32_t splits = params.forward.splits =
        cla_splits_worth_making(cla_most_splits(call, units, walked, split_bytes), walked);

    const int mark = cla_scratch_mark(call);
    cla_view written[2];
    for (int i = 0; i < 2; i++)
        written[i] = splits > 1 && cla_present(targets[i])
                         ? split_sums(call, targets[i], splits, targets[i]->shape[3])
                         : cla_output_as(call, targets[i], targets[i]->dtype, CLA_CONTIGUOUS_ROWS);
    params.head_grad = cla_view_params(&written[0]);
    params.v_grad = cla_view_params(&written[1]);
    cla_work work = backward_work(job, kernel, &params, written[0].buffer, written[1].buffer);
    work.units = units * splits;
    work.unit_flops = 4.0 * params.forward.unit_rows * (double)walked * (double)width / splits;
    cla_launch(call, &work);
    for (int i = 0; i < 2; i++)
        (splits > 1 ? join_splits : cla_deliver)(call, &written[i], targets[i]);
    cla_scratch_rewind(call, mark);
}

static void backward_on_gpu(cla_call *call, const backward_job *job, const cla_gradients *grads)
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
    if (!is_covered(call, problem, grads))
        return false;
    const backward_job job = begin_job(call, problem, &grads->out);
    (call->context->gpu_shape ? backward_on_gpu : backward_on_cpu)(call, &job, grads);
    const cla_view shares = cla_narrow(job.terms, 3, 3, 1),
                   sinks = cla_permute(grads->tables->sums[CLA_SINKS_GRAD], CLA_ORDER(0, 3, 1, 2));
    if (cla_present(&sinks))
        cla_accumulate(call, &shares, 1, &sinks);
    return true;
}
