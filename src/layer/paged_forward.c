// The layer's forward pass through a paged cache.
#include "layer/paged_cache.h"
#include "ops/attention/page_lists.h"

#include <inttypes.h>

// Plans the step, and returns its sizes as the caller's tensors have them.
static cla_sizes plan_step(cla_call *call, const clattn_layer *layer, const clattn_layer_args *args,
                           const cla_view *x)
{
    cla_batch *batch = args->paged_cache->batch;
    const int64_t items = x->shape[1], tokens = x->shape[2],
                  count = args->sequence_count ? args->sequence_count : items;
    if (args->cache_counts)
        cla_require(
            call, items == 1,
            "with a paged cache, cache_counts says that x is packed, [T, E]; it has shape %s",
            CLA_SHAPE_OF(x));
    else
        cla_require(call, count == items,
                    "sequence_count is %" PRId64 " and x has %" PRId64
                    " items; packed tokens need cache_counts",
                    count, items);
    cla_batch_plan(call, batch, count, args->sequences, args->cache_counts, tokens);
    cla_sizes sizes = cla_multihead_sizes(&layer->multihead, batch);
    cla_require(call, sizes.items * sizes.queries == items * tokens,
                "cache_counts add up to %" PRId64 ", and x has %" PRId64 " tokens",
                sizes.items * sizes.queries, tokens);
    sizes.items = items;
    sizes.queries = tokens;
    sizes.sequences = 0;
    return sizes;
}

static void check_options(cla_call *call, const clattn_layer_args *args,
                          const clattn_scores *options, const cla_problem *problem)
{
    const cla_scores *scores = &problem->scores;
    const int64_t kept = args->paged_cache->pages->groups->window, seen = cla_window_of(options);
    cla_refuse_options(call, scores, SCORE_OFFSET_END | SCORE_UNIFORM, "with a paged cache");
    if (args->cache_counts) {
        cla_refuse_options(call, scores, CLA_BY_KEY | SCORE_LENGTHS | SCORE_DROPOUT,
                           "with tokens packed by cache_counts");
        cla_require(call, !cla_present(&problem->weights),
                    "there is no output of weights with tokens packed by cache_counts");
    }
    if (kept == CLA_NO_WINDOW)
        return;
    cla_require(call, seen != CLA_NO_WINDOW && seen <= kept,
                "the paged cache keeps a window of %" PRId64
                " tokens, and window_left lets the run see further back",
                kept);
    cla_refuse_options(call, scores, SCORE_LENGTHS | SCORE_DROPOUT,
                       "with a cache that drops tokens");
    cla_require(call, !cla_present(&problem->weights),
                "there is no output of weights with a cache that drops tokens");
    if (!cla_batch_step(args->paged_cache->batch).aligned)
        cla_refuse_options(call, scores, CLA_BY_KEY,
                           "with a cache that drops tokens, on sequences of different lengths");
}

// Packed sequences of one length run as items: this cuts a view's tokens into the step's items.
static cla_view as_items(cla_view view, int token_axis, int item_axis, const cla_step *step)
{
    if (view.shape[item_axis] == step->items)
        return view;
    view.shape[item_axis] = step->items;
    view.stride[item_axis] = step->queries * view.stride[token_axis];
    view.shape[token_axis] = step->queries;
    return view;
}

static void run_step(cla_call *call, clattn_layer *layer, cla_batch *batch,
                     const cla_layer_job *job)
{
    cla_multihead *multihead = &layer->multihead;
    cla_projection *output = &layer->projections[CLA_O];
    const cla_step step = cla_batch_step(batch);
    cla_view heads[CLA_O] = {0};
    cla_layer_project_inputs(call, layer, job, false, heads);
    const cla_view merged = cla_view_scratch(
                       call, multihead->cached.desc.dtype,
                       CLA_SHAPE(1, job->sizes.items, job->sizes.queries, output->inputs),
                       "the heads' output"),
                   positions = as_items(job->positions, 3, 2, &step);
    cla_problem problem = job->problem;
    problem.q = as_items(heads[CLA_Q], 2, 0, &step);
    problem.k = as_items(heads[CLA_K], 2, 0, &step);
    problem.v = as_items(heads[CLA_V], 2, 0, &step);
    problem.out = as_items(cla_heads(merged, multihead->heads), 2, 0, &step);
    problem.lse = as_items(problem.lse, 2, 0, &step);
    problem.scores.params.items = (i32)step.items;
    problem.scores.params.queries = (i32)step.queries;
    cla_batch_start(call, batch);
    cla_multihead_attend(call, multihead, batch, 0, &positions, problem);
    cla_project(call, output, &merged, &job->out, NULL);
}

clattn_status cla_layer_run_paged(cla_call *call, clattn_layer *layer,
                                  const clattn_layer_args *args, const clattn_scores *scores)
{
    clattn_paged_cache *cache = args->paged_cache;
    if (!cla_expect_fitting_cache(call, layer, cache) ||
        !cla_require(call,
                     !args->cache && !args->flags && cla_is_absent(&args->key) &&
                         cla_is_absent(&args->value),
                     "a paged cache is for self-attention, and goes with no key, value, flags or "
                     "other cache"))
        return cla_end(call);
    cla_layer_job job = cla_layer_bind_inputs(call, layer, args);
    job.sizes = plan_step(call, layer, args, &job.inputs[CLA_Q]);
    const clattn_scores options = cla_layer_merge_scores(call, &layer->multihead.scores, scores);
    job.problem.scores = cla_scores_bind(call, &options, &job.sizes);
    cla_layer_bind_outputs(call, layer, args, &job);
    check_options(call, args, &options, &job.problem);
    if (cla_ok(call) && job.sizes.items * job.sizes.queries > 0)
        run_step(call, layer, cache->batch, &job);
    cla_complete(call);
    cla_batch_end(call, cache->batch);
    return cla_unlock(call);
}
