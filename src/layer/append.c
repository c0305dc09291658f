// Self-attention's way into a KV cache, in one launch.
#include "layer/layer.h"
#include "ops/attention/kv_cache.h"

void cla_layer_append(cla_call *call, const clattn_layer *layer, const cla_layer_job *job)
{
    const cla_kernel *kernel = cla_kernel_plain(call, cla_append_source(job->cache->k.dtype));
    if (!kernel)
        return;
    const cla_problem *problem = &job->problem;
    const cla_sizes *sizes = &job->sizes;
    const clattn_kv_cache *cache = job->cache;
    const int64_t first_item = problem->scores.params.first_item;
    const cla_view keys = cla_narrow(cache->k, 0, first_item, sizes->items),
                   values = cla_narrow(cache->v, 0, first_item, sizes->items);
    const int64_t width =
        ROUND_UP(CEIL_DIV(cla_max(sizes->head_size, sizes->value_size), 2), kernel->lanes);
    // Heads share their angles as far as that leaves the device enough work-items.
    const int64_t busy = cla_wanted_groups(call->context, kernel->group_size) * kernel->group_size,
                  each_head = cla_max(sizes->items * sizes->queries * width / kernel->lanes, 1),
                  chunk_heads =
                      cla_clamp(cla_times(each_head, sizes->heads) / busy, 1, sizes->heads);
    append_params params = {
        .q = cla_view_params(&problem->q),
        .k = cla_view_params(&problem->k),
        .v = cla_view_params(&problem->v),
        .k_cache = cla_view_params(&keys),
        .v_cache = cla_view_params(&values),
        .positions = cla_view_params(&job->positions),
        .first_item = (i32)first_item,
        .span_end = cache->end_column,
        .advances = cache->advances,
        .heads = (i32)sizes->heads,
        .kv_heads = (i32)sizes->kv_heads,
        .chunk_heads = (i32)chunk_heads,
        .query_chunks = layer->rotation.pairs > 0 ? (i32)CEIL_DIV(sizes->heads, chunk_heads) : 0,
        .head_size = (i32)sizes->head_size,
        .value_size = (i32)sizes->value_size,
        .pairs = (i32)layer->rotation.pairs,
        .interleaved = layer->rotation.interleaved,
        .query_offset = problem->scores.params.offset};
    const int64_t chunks = params.query_chunks + CEIL_DIV(sizes->kv_heads, chunk_heads);
    cla_launch_grid(
        call, &params.grid, CLA_SHAPE(sizes->items, sizes->queries, chunks, width),
        (cla_work){kernel, CLA_PARAMS(params),
                   CLA_BUFFERS(append_buffers, .q = problem->q.buffer, .k = problem->k.buffer,
                               .v = problem->v.buffer, .k_cache = keys.buffer,
                               .v_cache = values.buffer, .spans = cache->spans.buffer,
                               .turns = layer->rotation.frequencies.buffer,
                               .positions = job->positions.buffer)});
}
