// The public attention plan: checks, and the choice of engine.
#include "ops/attention.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_HEAD_SIZE = 16384 };

struct clattn_attention {
    clattn_context *context;
    clattn_attention_desc desc;
};

static bool check_head_size(cla_call *call, int64_t size, const char *name)
{
    return cla_ensure(call, size >= 1 && size <= MAX_HEAD_SIZE, size < 1 ? CLATTN_INVALID_ARGUMENT : CLATTN_UNSUPPORTED,
                      "%s is %" PRId64 "; it must be from 1 to %d", name, size, MAX_HEAD_SIZE);
}

void cla_attention_prepare(cla_call *call, clattn_attention_desc *desc)
{
    desc->value_size = desc->value_size ? desc->value_size : desc->head_size;
    desc->engine = (int32_t)cla_choose_engine(call, desc->engine);
    cla_expect_float_type(call, desc->dtype, "dtype");
    cla_expect_float_type(call, desc->kv_dtype, "the dtype of keys and values");
    if (!check_head_size(call, desc->head_size, "the head size") || !check_head_size(call, desc->value_size, "the value size"))
        return;
    if (desc->engine == CLATTN_ENGINE_FUSED)
        cla_fused_prepare(call, desc);
    else
        cla_clblast_prepare(call);
}

cla_view cla_per_row(cla_view view)
{
    return cla_permute(view, CLA_ORDER(1, 2, 3, 0));
}

void cla_bind_extra_outputs(cla_call *call, const clattn_tensor *weights, const clattn_tensor *lse,
                            const cla_sizes *sizes, cla_problem *problem)
{
    problem->weights = cla_bind(call, weights, "weights", CLA_OUT | CLA_OPTIONAL);
    const cla_view totals = cla_bind(call, lse, "lse", CLA_OUT | CLA_OPTIONAL);
    cla_expect_shape(call, &problem->weights, "[B, H, Lq, Lk]", CLA_SHAPE(sizes->items, sizes->heads, sizes->queries, sizes->keys));
    cla_expect_shape(call, &totals, "[B, H, Lq]", CLA_SHAPE(1, sizes->items, sizes->heads, sizes->queries));
    if (cla_require(call, totals.dtype == CLATTN_F32, "lse is %s; expected f32", clattn_dtype_name(totals.dtype)))
        problem->lse = cla_per_row(totals);
}

void cla_attend(cla_call *call, clattn_engine engine, const cla_problem *problem)
{
    if (!cla_ok(call) || cla_elements(problem->out.shape) == 0)
        return;
    const int mark = cla_scratch_mark(call);
    if (engine == CLATTN_ENGINE_CLBLAST) {
        cla_clblast_attend(call, problem);
    } else {
        cla_problem contiguous = *problem;
        contiguous.q = cla_input_as(call, &problem->q, problem->q.dtype, CLA_CONTIGUOUS_ROWS);
        contiguous.k = cla_input_as(call, &problem->k, problem->k.dtype, CLA_CONTIGUOUS_ROWS);
        contiguous.v = cla_input_as(call, &problem->v, problem->v.dtype, CLA_CONTIGUOUS_ROWS);
        contiguous.out = cla_output_as(call, &problem->out, problem->out.dtype, CLA_CONTIGUOUS_ROWS);
        cla_fused_attend(call, &contiguous);
        cla_deliver(call, &contiguous.out, &problem->out);
    }
    cla_scratch_rewind(call, mark);
}

clattn_status clattn_attention_create(clattn_context *context, const clattn_attention_desc *desc, clattn_attention **plan)
{
    cla_call call;
    clattn_attention_desc own;
    if (plan)
        *plan = NULL;
    cla_lock(&call, context);
    cla_read(&call, desc, &own);
    if (cla_given(&call, plan))
        cla_attention_prepare(&call, &own);
    clattn_attention *made = cla_allocate(&call, 1, sizeof *made);
    if (made && plan) {
        *made = (clattn_attention){cla_context_retain(context), own};
        *plan = made;
    }
    return cla_unlock(&call);
}

void clattn_attention_destroy(clattn_attention *plan)
{
    if (plan)
        clattn_context_destroy(plan->context);
    free(plan);
}

clattn_engine clattn_attention_engine(const clattn_attention *plan)
{
    return plan ? (clattn_engine)plan->desc.engine : CLATTN_ENGINE_FUSED;
}

static cla_view bind_input(cla_call *call, const clattn_tensor *tensor, const char *name, const char *axes, int32_t dtype)
{
    const cla_view view = cla_bind(call, tensor, name, CLA_IN);
    cla_expect_rank(call, &view, axes, 4, 4);
    if (cla_ok(call) && view.dtype != dtype)
        cla_fail(call, CLATTN_INVALID_ARGUMENT, "%s is %s, and the plan was made for %s", name,
                 clattn_dtype_name(view.dtype), clattn_dtype_name(dtype));
    return view;
}

// Binds q, k and v, and returns the sizes that they agree on.
static cla_sizes bind_inputs(cla_call *call, const clattn_attention_desc *desc, const clattn_attention_args *args,
                             cla_problem *problem)
{
    cla_known_flags(call, args->flags, 0, "args->flags");
    problem->q = bind_input(call, &args->q, "q", "[B, H, Lq, D]", desc->dtype);
    problem->k = bind_input(call, &args->k, "k", "[B, G, Lk, D]", desc->kv_dtype);
    problem->v = bind_input(call, &args->v, "v", "[B, G, Lk, Dv]", desc->kv_dtype);
    const int64_t *q = problem->q.shape, *k = problem->k.shape;
    cla_expect_shape(call, &problem->q, "[B, H, Lq, D]", CLA_SHAPE(q[0], q[1], q[2], desc->head_size));
    cla_expect_shape(call, &problem->k, "[B, G, Lk, D]", CLA_SHAPE(q[0], k[1], k[2], desc->head_size));
    cla_expect_shape(call, &problem->v, "[B, G, Lk, Dv]", CLA_SHAPE(q[0], k[1], k[2], desc->value_size));
    if (cla_ok(call) && (k[1] < 1 || q[1] % k[1] != 0))
        cla_fail(call, CLATTN_INVALID_ARGUMENT,
                 "q has %" PRId64 " heads and k has %" PRId64 "; the key heads must divide the query heads", q[1], k[1]);
    return (cla_sizes){q[0], q[1], k[1], q[2], k[2], desc->head_size, desc->value_size};
}

clattn_status clattn_attention_run(clattn_attention *plan, const clattn_attention_args *args, const clattn_scores *scores,
                                   const clattn_sync *sync)
{
    cla_call call;
    clattn_attention_args own;
    clattn_scores options;
    if (cla_begin_on(&call, plan, sync) && cla_read(&call, args, &own) && cla_read(&call, scores, &options)) {
        cla_problem problem = {0};
        const cla_sizes sizes = bind_inputs(&call, &plan->desc, &own, &problem);
        problem.out = cla_bind(&call, &own.out, "out", CLA_OUT);
        cla_expect_shape(&call, &problem.out, "[B, H, Lq, Dv]", CLA_SHAPE(sizes.items, sizes.heads, sizes.queries, sizes.value_size));
        cla_bind_extra_outputs(&call, &own.weights, &own.lse, &sizes, &problem);
        problem.scores = cla_scores_bind(&call, &options, &sizes);
        cla_attend(&call, plan->desc.engine, &problem);
    }
    return cla_end(&call);
}

static clattn_status warm_run(void *object, const cla_warm_run *run)
{
    clattn_attention *plan = object;
    const clattn_attention_desc *desc = &plan->desc;
    const clattn_attention_args args = {
        sizeof args,
        .q = clattn_host_tensor(run->zeros, desc->dtype, CLATTN_SHAPE(1, 1, run->queries, desc->head_size)),
        .k = clattn_host_tensor(run->zeros, desc->kv_dtype, CLATTN_SHAPE(1, 1, CLA_WARM_KEYS, desc->head_size)),
        .v = clattn_host_tensor(run->zeros, desc->kv_dtype, CLATTN_SHAPE(1, 1, CLA_WARM_KEYS, desc->value_size)),
        .out = clattn_host_tensor(run->results, CLATTN_F32, CLATTN_SHAPE(1, 1, run->queries, desc->value_size)),
        .weights = run->weights};
    return clattn_attention_run(plan, &args, &run->scores, NULL);
}

clattn_status clattn_attention_warm_up(clattn_attention *plan)
{
    cla_call call = {0};
    if (!cla_given(&call, plan))
        return call.status;
    return cla_warm_up(warm_run, plan, &plan->desc, 1, cla_max(plan->desc.head_size, plan->desc.value_size));
}
