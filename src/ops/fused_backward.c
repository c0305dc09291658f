// The fused engine's backward pass.
#include "ops/backward.h"
#include "ops/fused.h"

// The kernels make no gradients of tables. With a bias they would be wrong in a row whose scores
// are all hugely negative, since its log-sum-exp has no digits left for the sum.
static bool is_covered(const cla_call *call, const cla_problem *problem, const cla_gradients *grads)
{
    for (int i = 0; i < CLA_TABLE_GRADS; i++)
        if (cla_present(&grads->tables->sums[i]))
            return false;
    return !(problem->scores.params.flags &
             (SCORE_BIAS | SCORE_RELATIVE_KEYS | SCORE_RELATIVE_VALUES | SCORE_UNIFORM)) &&
           cla_max(problem->q.shape[3], problem->v.shape[3]) <= CLA_CPU_TILE_HEAD_LIMIT &&
           cla_elements(problem->q.shape) > 0 && !call->context->gpu_shape;
}

// The problem with contiguous rows, and with the results of its forward pass.
static cla_problem with_results(cla_call *call, const cla_problem *problem, const int64_t out[4])
{
    cla_problem full = cla_contiguous_inputs(call, problem);
    if (cla_present(&full.out) && cla_present(&full.lse)) {
        full.out = cla_input_as(call, &full.out, full.out.dtype, CLA_CONTIGUOUS_ROWS);
    } else {
        full.out = cla_view_scratch(call, CLATTN_F32, out, "out");
        full.lse = cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(out[0], out[1], out[2], 1), "lse");
        cla_fused_attend(call, &full);
    }
    return full;
}

// Adds up sums [parts, B * G, Lk, padded size] into a gradient.
static void join_parts(cla_call *call, const cla_view *sums, const cla_view *target)
{
    const cla_view first = cla_narrow(*sums, 0, 0, 1),
                   others = cla_narrow(*sums, 0, 1, sums->shape[0] - 1);
    const cla_view total = cla_reshape(
        first, CLA_SHAPE(target->shape[0], target->shape[1], target->shape[2], sums->shape[3]));
    if (cla_present(target) && others.shape[0] > 0)
        cla_accumulate(call, &others, 1, &first);
    cla_unpad(call, &total, target);
}

static void backward_on_cpu(cla_call *call, const cla_problem *problem, const cla_gradients *grads)
{
    const clattn_attention_desc desc = cla_desc_of(problem);
    const cla_fused_plan plan = cla_strip_plan(call, &cla_source_attention_backward_cpu, &desc);
    backward_params params = {cla_fused_params(problem), cla_view_params(&grads->out),
                              cla_view_params(&grads->q)};
    params.forward.unit_rows = cla_rows_per_unit(call, &plan, problem);

    const score_params *score = &params.forward.score;
    const int64_t pairs = problem->k.shape[0] * problem->k.shape[1],
                  rows = (int64_t)score->group * score->queries;
    const int64_t head_pitch = ROUND_UP(desc.head_size, plan.row_step),
                  value_pitch = ROUND_UP(desc.value_size, plan.row_step);
    const int64_t part_bytes = cla_bytes(
        CLATTN_F32, CLA_SHAPE(1, pairs, cla_max(score->keys, 1), head_pitch + value_pitch));
    params.parts = cla_clamp(cla_min(CEIL_DIV(cla_wanted_units(call->context), pairs),
                                     cla_scratch_budget(call) / part_bytes),
                             1, CEIL_DIV(rows, params.forward.unit_rows));
    const cla_view k_sums =
        cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(params.parts, pairs, score->keys, head_pitch),
                         "the gradient of k");
    const cla_view v_sums =
        cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(params.parts, pairs, score->keys, value_pitch),
                         "the gradient of v");
    cla_zero(call, &k_sums);
    cla_zero(call, &v_sums);
    cla_launch(call, &(cla_work){plan.kernel,
                                 params.parts * pairs,
                                 5.0 * (double)rows * score->keys *
                                     (double)(head_pitch + value_pitch) / (double)params.parts,
                                 CLA_PARAMS(params),
                                 problem->scores.buffers,
                                 {problem->q.buffer, problem->k.buffer, problem->v.buffer,
                                  problem->out.buffer, problem->lse.buffer, grads->out.buffer,
                                  grads->q.buffer, k_sums.buffer, v_sums.buffer}});
    join_parts(call, &k_sums, &grads->k);
    join_parts(call, &v_sums, &grads->v);
}

bool cla_fused_backward(cla_call *call, const cla_problem *problem, const cla_gradients *grads)
{
    if (!is_covered(call, problem, grads))
        return false;
    const cla_problem full = with_results(call, problem, grads->out.shape);
    cla_gradients contiguous = *grads;
    contiguous.out = cla_input_as(call, &grads->out, grads->out.dtype, CLA_CONTIGUOUS_ROWS);
    contiguous.q = cla_output_as(call, &grads->q, grads->q.dtype, CLA_CONTIGUOUS_ROWS);
    backward_on_cpu(call, &full, &contiguous);
    cla_deliver(call, &contiguous.q, &grads->q);
    return true;
}
