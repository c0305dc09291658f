// The layer's forward pass.
#include "layer/append.h"
#include "layer/paged_cache.h"
#include "ops/attention/kv_cache.h"

#include <inttypes.h>

static void bind_inputs(cla_call *call, const clattn_layer *layer, const clattn_layer_args *args,
                        cla_layer_job *job)
{
    static const char *const axes[] = {"[B, Lq, E]", "[B, Lk, Ek]", "[B, Lk, Ev]"};
    cla_view *inputs = job->inputs;
    inputs[CLA_Q] = cla_bind(call, &args->x, "x", CLA_IN);
    inputs[CLA_K] = cla_bind(call, &args->key, "key", CLA_IN | CLA_OPTIONAL);
    inputs[CLA_V] = cla_bind(call, &args->value, "value", CLA_IN | CLA_OPTIONAL);
    if (!(args->flags & CLATTN_LAYER_REUSE_CACHE)) {
        job->self_attention = !cla_present(&inputs[CLA_K]);
        for (int i = CLA_K; i <= CLA_V; i++)
            inputs[i] = cla_present(&inputs[i]) ? inputs[i] : inputs[i - 1];
    } else if (!args->cache || cla_present(&inputs[CLA_K]) || cla_present(&inputs[CLA_V])) {
        cla_fail(call, CLATTN_INVALID_ARGUMENT,
                 "CLATTN_LAYER_REUSE_CACHE needs a cache, and neither key nor value");
    }
    for (int i = CLA_Q; i <= CLA_V; i++) {
        cla_expect_rank(call, &inputs[i], axes[i], 2, 3);
        cla_expect_shape(call, &inputs[i], axes[i],
                         CLA_SHAPE(1, inputs[CLA_Q].shape[1],
                                   inputs[i == CLA_Q ? CLA_Q : CLA_K].shape[2],
                                   layer->projections[i].inputs));
    }
    job->sizes = (cla_sizes){inputs[CLA_Q].shape[1],
                             layer->multihead.heads,
                             layer->multihead.kv_heads,
                             inputs[CLA_Q].shape[2],
                             inputs[CLA_K].shape[2],
                             layer->multihead.cached.desc.head_size,
                             layer->multihead.cached.desc.value_size};
}

static void reserve_cache(cla_call *call, const clattn_layer *layer, const clattn_layer_args *args,
                          cla_layer_job *job)
{
    clattn_kv_cache *cache = args->cache;
    const cla_sizes *sizes = &job->sizes;
    const int64_t capacity = cache->k.shape[2];
    if (!cla_require(call, cache->context == layer->context,
                     "the cache and the layer belong to different contexts") ||
        !cla_expect_shape(call, &cache->k, "[B, G, capacity, D]",
                          CLA_SHAPE(sizes->items, sizes->kv_heads, capacity, sizes->head_size)) ||
        !cla_expect_shape(call, &cache->v, "[B, G, capacity, Dv]",
                          CLA_SHAPE(sizes->items, sizes->kv_heads, capacity, sizes->value_size)))
        return;
    cla_cache_reserve(call, cache, sizes->keys, args->cache_counts, job->self_attention);
    job->sizes.keys = cla_cache_longest(cache);
    job->cache = cache;
}

cla_layer_job cla_layer_bind_inputs(cla_call *call, const clattn_layer *layer,
                                    const clattn_layer_args *args)
{
    cla_layer_job job = {0};
    cla_known_flags(call, args->flags, CLATTN_LAYER_REUSE_CACHE, "args->flags");
    bind_inputs(call, layer, args, &job);
    job.positions = cla_bind_positions(call, &args->positions, job.sizes.items, job.sizes.queries);
    if (cla_present(&job.positions) &&
        (layer->multihead.rotation.pairs == 0 || !job.self_attention))
        cla_fail(call, CLATTN_INVALID_ARGUMENT,
                 "positions are for self-attention in a layer with a rotary embedding");
    return job;
}

void cla_layer_bind_outputs(cla_call *call, const clattn_layer *layer,
                            const clattn_layer_args *args, cla_layer_job *job)
{
    job->out = cla_bind(call, &args->out, "out", CLA_OUT);
    cla_expect_shape(
        call, &job->out, "[B, Lq, Eo]",
        CLA_SHAPE(1, job->sizes.items, job->sizes.queries, layer->projections[CLA_O].outputs));
    cla_bind_extra_outputs(call, &args->weights, &args->lse, &job->sizes, &job->problem);
}

cla_layer_job cla_layer_bind(cla_call *call, clattn_layer *layer, const clattn_layer_args *args,
                             const clattn_scores *scores)
{
    cla_layer_job job = cla_layer_bind_inputs(call, layer, args);
    job.problem.plan = args->cache ? &layer->multihead.cached : &layer->multihead.uncached;
    cla_require(call, !args->sequences && !args->sequence_count,
                "sequences and sequence_count are for a paged cache");
    if (args->cache)
        reserve_cache(call, layer, args, &job);
    else if (args->cache_counts)
        cla_fail(call, CLATTN_INVALID_ARGUMENT, "cache_counts is given without a cache");

    const clattn_scores options = cla_layer_merge_scores(call, &layer->multihead.scores, scores);
    job.problem.scores = cla_scores_bind(call, &options, &job.sizes);
    if (job.cache) {
        if (options.flags & (CLATTN_OFFSET_END | CLATTN_UNIFORM_EMPTY_ROWS))
            cla_fail(call, CLATTN_INVALID_ARGUMENT,
                     "with a KV cache, each item's queries continue from its own length and its "
                     "keys end there, "
                     "so neither an offset of 'end' nor uniform empty rows apply");
        cla_cache_bound_keys(job.cache, &job.problem.scores);
        job.problem.scores.params.flags |= job.self_attention ? SCORE_SPAN_START : 0;
    }
    return job;
}

cla_layer_job cla_layer_narrow(const cla_layer_job *job, int64_t first_item, int64_t items)
{
    cla_layer_job part = *job;
    for (int i = CLA_Q; i <= CLA_V; i++)
        part.inputs[i] = cla_narrow(job->inputs[i], 1, first_item, items);
    part.out = cla_narrow(job->out, 1, first_item, items);
    part.positions = cla_narrow(job->positions, 2, first_item, items);
    part.problem.weights = cla_narrow(job->problem.weights, 0, first_item, items);
    part.problem.lse = cla_narrow(job->problem.lse, 0, first_item, items);
    part.problem.scores = cla_scores_narrow(job->problem.scores, first_item, items);
    part.sizes.items = items;
    return part;
}

int64_t cla_layer_items_per_slice(const cla_call *call, const clattn_layer *layer,
                                  const cla_layer_job *job, int copies)
{
    const int64_t length = cla_max(job->sizes.queries, job->inputs[CLA_K].shape[2]);
    int64_t width = layer->projections[CLA_O].inputs;
    for (int i = CLA_Q; i <= CLA_V; i++)
        width += ROUND_UP(layer->projections[i].outputs, CLA_PROJECTION_STEP);
    width += cla_present(&layer->multihead.q_norm) * layer->projections[CLA_Q].outputs +
             cla_present(&layer->multihead.k_norm) * layer->projections[CLA_K].outputs;
    const int64_t item_bytes =
        cla_bytes(CLATTN_F32, CLA_SHAPE(1, copies, cla_max(length, 1), width));
    // Under a limit, half is left for the steps inside the slice.
    const int64_t fitting =
        cla_max(cla_min(cla_scratch_budget(call), cla_scratch_room(call) / 2) / item_bytes, 1);
    const int64_t items = cla_max(job->sizes.items, 1);
    return CEIL_DIV(items, CEIL_DIV(items, fitting));
}

cla_rotation cla_layer_rotation(const clattn_layer *layer, const cla_layer_job *job, int which)
{
    const score_params *score = &job->problem.scores.params;
    cla_rotation rotation = layer->multihead.rotation;
    rotation.positions = job->positions;
    if (cla_present(&job->positions))
        return rotation;
    rotation.max_start = score->keys;
    if (job->cache && which == CLA_K)
        rotation.starts =
            cla_narrow(cla_cache_lengths(job->cache, false), 3, score->first_item, score->items);
    if (which == CLA_Q && (score->flags & SCORE_OFFSET_END)) {
        rotation.starts = job->problem.scores.item_lengths;
        rotation.offset = (cla_present(&rotation.starts) ? 0 : score->keys) - score->queries;
    } else if (which == CLA_Q) {
        rotation.offset = score->offset;
    }
    return rotation;
}

static cla_view project_to_scratch(cla_call *call, cla_projection *projection, const cla_view *x,
                                   int32_t dtype, const cla_padding *padding)
{
    const cla_view out = cla_view_scratch(
        call, dtype, CLA_SHAPE(1, x->shape[1], x->shape[2], projection->outputs), "q, k and v");
    cla_project(call, projection, x, &out, padding);
    return out;
}

void cla_layer_project_inputs(cla_call *call, clattn_layer *layer, const cla_layer_job *job,
                              bool skip_padding, cla_view heads[CLA_O])
{
    const cla_multihead *multihead = &layer->multihead;
    const int32_t dtype = multihead->cached.desc.dtype;
    const bool in_one_pass = layer->joint.outputs && job->self_attention &&
                             cla_same_view(&job->inputs[CLA_Q], &job->inputs[CLA_V]);
    const cla_padding padding = {job->problem.scores.item_lengths,
                                 in_one_pass ? layer->first_output[CLA_K] : 0};
    const cla_padding *skipped = skip_padding ? &padding : NULL;

    const cla_view joint =
        in_one_pass ? project_to_scratch(call, &layer->joint, &job->inputs[CLA_Q], dtype, skipped)
                    : (cla_view){0};
    for (int i = CLA_Q; i <= CLA_V && cla_present(&job->inputs[i]); i++) {
        cla_projection *projection = &layer->projections[i];
        const cla_view wide =
            in_one_pass ? cla_narrow(joint, 3, layer->first_output[i], projection->outputs)
                        : project_to_scratch(call, projection, &job->inputs[i], dtype,
                                             i == CLA_Q ? NULL : skipped);
        heads[i] = cla_heads(wide, i == CLA_Q ? multihead->heads : multihead->kv_heads);
    }
}

// The norm and the rotation of q or k alone, for what cla_append() does not cover.
static cla_view prepare_heads(cla_call *call, const clattn_layer *layer, const cla_layer_job *job,
                              int which, cla_view heads)
{
    const cla_multihead *multihead = &layer->multihead;
    if (!cla_present(&heads))
        return heads;
    heads = cla_normalized_heads(call, multihead, &heads,
                                 which == CLA_Q ? &multihead->q_norm : &multihead->k_norm);
    if (multihead->rotation.pairs > 0) {
        const cla_rotation rotation = cla_layer_rotation(layer, job, which);
        cla_rotate(call, &rotation, &heads, &heads);
    }
    return heads;
}

void cla_layer_project(cla_call *call, clattn_layer *layer, cla_layer_job *job, bool skip_padding)
{
    cla_problem *problem = &job->problem;
    clattn_kv_cache *cache = job->cache;
    const int64_t first_item = problem->scores.params.first_item;
    const bool appends = cache && job->self_attention;
    cla_view heads[CLA_O] = {0};
    cla_layer_project_inputs(call, layer, job, skip_padding, heads);
    for (int i = CLA_Q; i <= CLA_K && !appends; i++)
        heads[i] = prepare_heads(call, layer, job, i, heads[i]);
    problem->q = heads[CLA_Q];
    problem->k =
        cache ? cla_cache_content(cache, cache->k, first_item, job->sizes.items) : heads[CLA_K];
    problem->v =
        cache ? cla_cache_content(cache, cache->v, first_item, job->sizes.items) : heads[CLA_V];
    if (appends)
        cla_append(call, &layer->multihead, heads, &job->positions, cache->advances, problem);
    else if (cache && cla_present(&heads[CLA_K]))
        cla_cache_store(call, cache, first_item, &heads[CLA_K], &heads[CLA_V]);
}

static void run_items(cla_call *call, clattn_layer *layer, cla_layer_job *job)
{
    cla_projection *output = &layer->projections[CLA_O];
    // A cache keeps its keys for later runs, and uniform rows read all values.
    cla_layer_project(call, layer, job,
                      !job->cache && !(job->problem.scores.params.flags & SCORE_UNIFORM));
    const cla_view merged = cla_view_scratch(
        call, layer->multihead.cached.desc.dtype,
        CLA_SHAPE(1, job->sizes.items, job->sizes.queries, output->inputs), "the heads' output");
    job->problem.out = cla_heads(merged, layer->multihead.heads);
    cla_attend(call, &job->problem);
    cla_project(call, output, &merged, &job->out, NULL);
}

clattn_status clattn_layer_run(clattn_layer *layer, const clattn_layer_args *args,
                               const clattn_scores *scores, const clattn_sync *sync)
{
    cla_call call;
    clattn_layer_args own;
    if (!cla_begin_on(&call, layer, sync) || !cla_read(&call, args, &own))
        return cla_end(&call);
    if (own.paged_cache)
        return cla_layer_run_paged(&call, layer, &own, scores);
    cla_layer_job job = cla_layer_bind(&call, layer, &own, scores);
    cla_layer_bind_outputs(&call, layer, &own, &job);

    const int64_t step = cla_layer_items_per_slice(&call, layer, &job, 1);
    const int mark = cla_scratch_mark(&call);
    for (int64_t first = 0; first < job.sizes.items && cla_ok(&call); first += step) {
        cla_layer_job part = cla_layer_narrow(&job, first, cla_min(step, job.sizes.items - first));
        run_items(&call, layer, &part);
        cla_scratch_rewind(&call, mark);
    }
    return cla_cache_end(&call, job.cache);
}
