#include "ops/attention/kv_cache.h"

#include "common/q8_rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SIZE = 1 << 29 };

static int64_t batch_of(const clattn_kv_cache *cache)
{
    return cache->k.shape[0];
}

cla_view cla_q8_rows(cla_view words, int64_t size)
{
    words.dtype = CLATTN_Q8_0;
    words.shape[3] = size;
    words.offset *= (int64_t)sizeof(i32);
    for (int axis = 0; axis < 3; axis++)
        words.stride[axis] = cla_times(words.stride[axis], sizeof(i32));
    return words;
}

// All the keys or values in a type that can be copied: themselves, or the words of their blocks.
static cla_view copyable(const cla_view *all)
{
    const int64_t *shape = all->shape;
    return all->dtype != CLATTN_Q8_0 ? *all
                                     : cla_view_packed(all->buffer, CLATTN_I32,
                                                       CLA_SHAPE(shape[0], shape[1], shape[2],
                                                                 Q8_ROW_BYTES(shape[3]) / 4),
                                                       all->name);
}

void cla_set_integers(cla_call *call, cl_mem target, int64_t first, const int32_t *values,
                      int64_t count)
{
    integer_params params = {first};
    memcpy(params.values, values, (size_t)count * sizeof *values);
    cla_launch(call,
               &(cla_work){cla_kernel_plain(call, &cla_source_set_integers), count,
                           CLA_PARAMS(params), CLA_BUFFERS(integer_buffers, .target = target)});
}

// Writes `count` integers to the device; with `second`, pairs from the two arrays.
static void write_integers(cla_call *call, cl_mem target, const int64_t *first,
                           const int64_t *second, int64_t count)
{
    const int64_t total = second ? 2 * count : count;
    for (int64_t done = 0; done < total; done += INTEGER_BATCH) {
        const int64_t now = cla_min(INTEGER_BATCH, total - done);
        int32_t values[INTEGER_BATCH];
        for (int64_t i = 0, at = done; i < now; i++, at++)
            values[i] = (int32_t)(!second ? first[at] : at % 2 ? second[at / 2] : first[at / 2]);
        cla_set_integers(call, target, done, values, now);
    }
}

static void write_spans(cla_call *call, clattn_kv_cache *cache)
{
    if (!cla_ok(call))
        return;
    cache->spans_stale = true;
    cache->end_column = 1;
    write_integers(call, cache->spans.buffer, cache->lengths, cache->pending, batch_of(cache));
}

clattn_status cla_cache_end(cla_call *call, clattn_kv_cache *cache)
{
    if (cla_complete(call) && cache) {
        memcpy(cache->lengths, cache->pending, (size_t)batch_of(cache) * sizeof(int64_t));
        cache->spans_stale = false;
    }
    return cla_unlock(call);
}

void cla_cache_reserve(cla_call *call, clattn_kv_cache *cache, int64_t tokens,
                       const int64_t *counts, bool by_layer)
{
    const int64_t capacity = cache->k.shape[2];
    for (int64_t b = 0; b < batch_of(cache); b++) {
        const int64_t added = counts ? counts[b] : tokens;
        if (!cla_require(call, added >= 0 && added <= tokens,
                         "counts[%" PRId64 "] is %" PRId64 "; expected 0 to the %" PRId64
                         " tokens given",
                         b, added, tokens) ||
            !cla_ensure(call, added <= capacity - cache->lengths[b], CLATTN_KV_CACHE_FULL,
                        "the KV cache is full: item %" PRId64 " has %" PRId64 " tokens of %" PRId64
                        ", and %" PRId64 " more were given",
                        b, cache->lengths[b], capacity, added))
            return;
        cache->pending[b] = cache->lengths[b] + added;
    }
    cache->advances = by_layer && tokens > 0 && !counts && !cache->spans_stale;
    if (cache->advances) {
        cache->end_column = !cache->end_column;
        cache->spans_stale = true;
    } else if (tokens > 0 || cache->spans_stale) {
        write_spans(call, cache);
    }
}

static void move_tokens(cla_call *call, const cla_view *source, const cla_view *target,
                        cl_mem indices, bool gather, int64_t first_item)
{
    cache_copy_params params = {.source = cla_view_params(source),
                                .target = cla_view_params(target),
                                .gather = gather,
                                .first_item = (i32)first_item};
    cla_launch_grid(call, &params.grid, source->shape,
                    (cla_work){cla_kernel_plain(call, &cla_source_cache_copy), CLA_PARAMS(params),
                               CLA_BUFFERS(cache_copy_buffers, .source = source->buffer,
                                           .target = target->buffer, .indices = indices)});
}

static void append_tokens(cla_call *call, const cla_view *source, const cla_view *target,
                          cl_mem spans, int64_t first_item)
{
    if (target->dtype != CLATTN_Q8_0) {
        move_tokens(call, source, target, spans, false, first_item);
        return;
    }
    const int64_t *shape = source->shape;
    cache_quantize_params params = {.source = cla_view_params(source),
                                    .target = cla_view_params(target),
                                    .size = (i32)shape[3],
                                    .first_item = (i32)first_item};
    cla_launch_grid(call, &params.grid,
                    CLA_SHAPE(shape[0], shape[1], shape[2],
                              CEIL_DIV(shape[3], Q8_BLOCK) * cla_lanes(call->context)),
                    (cla_work){cla_kernel_plain(call, &cla_source_cache_quantize),
                               CLA_PARAMS(params),
                               CLA_BUFFERS(cache_quantize_buffers, .source = source->buffer,
                                           .target = target->buffer, .spans = spans)});
}

void cla_cache_store(cla_call *call, const clattn_kv_cache *cache, int64_t first_item,
                     const cla_view *k, const cla_view *v)
{
    const cla_view keys = cla_narrow(cache->k, 0, first_item, k->shape[0]);
    const cla_view values = cla_narrow(cache->v, 0, first_item, k->shape[0]);
    append_tokens(call, k, &keys, cache->spans.buffer, first_item);
    append_tokens(call, v, &values, cache->spans.buffer, first_item);
}

int64_t cla_cache_longest(const clattn_kv_cache *cache)
{
    int64_t longest = 0;
    for (int64_t b = 0; b < batch_of(cache); b++)
        longest = cla_max(longest, cache->pending[b]);
    return longest;
}

bool cla_cache_is_ragged(const clattn_kv_cache *cache)
{
    for (int64_t b = 1; b < batch_of(cache); b++)
        if (cache->pending[b] != cache->pending[0])
            return true;
    return false;
}

cla_view cla_cache_content(const clattn_kv_cache *cache, cla_view all, int64_t first_item,
                           int64_t items)
{
    return cla_narrow(cla_narrow(all, 0, first_item, items), 2, 0, cla_cache_longest(cache));
}

void cla_cache_bound_keys(const clattn_kv_cache *cache, cla_scores *scores)
{
    scores->params.flags |= SCORE_SPAN_END;
    scores->params.span_end = cache->end_column;
    scores->buffers.spans = cache->spans.buffer;
}

cla_view cla_cache_lengths(const clattn_kv_cache *cache, bool after)
{
    return cla_transposed(
        cla_narrow(cache->spans, 3, after ? cache->end_column : !cache->end_column, 1));
}

cla_view cla_cache_rows(cla_call *call, int32_t dtype, const int64_t shape[4], const char *name)
{
    const cla_view stored =
        copyable(&(cla_view){.shape = {shape[0], shape[1], shape[2], shape[3]}, .dtype = dtype});
    const cla_view rows = cla_view_create(call, stored.dtype, stored.shape, name);
    // Writing makes a lazy driver find the memory now, not in the middle of decoding.
    cla_zero(call, &rows);
    return dtype == CLATTN_Q8_0 ? cla_q8_rows(rows, shape[3]) : rows;
}

static void allocate(cla_call *call, const clattn_kv_cache_desc *desc, clattn_kv_cache *cache)
{
    const int64_t value_size = desc->value_size ? desc->value_size : desc->head_size;
    const int64_t sizes[] = {desc->batch, desc->kv_heads, desc->capacity, desc->head_size,
                             value_size};
    static const char *const names[] = {"batch", "kv_heads", "capacity", "head_size", "value_size"};
    for (size_t i = 0; i < CLA_COUNT(sizes); i++)
        if (!cla_require(call, sizes[i] >= 1 && sizes[i] <= MAX_SIZE,
                         "the cache's %s is %" PRId64 "; it must be from 1 to 2^29", names[i],
                         sizes[i]))
            return;
    cla_expect_cache_type(call, desc->dtype, "the cache's dtype");
    cache->k = cla_cache_rows(call, desc->dtype, sizes, "the cache's keys");
    cache->v =
        cla_cache_rows(call, desc->dtype, CLA_SHAPE(sizes[0], sizes[1], sizes[2], value_size),
                       "the cache's values");
    cache->spans =
        cla_view_create(call, CLATTN_I32, CLA_SHAPE(1, 1, desc->batch, 2), "the cache's lengths");
    cache->lengths = cla_allocate(call, (size_t)desc->batch, sizeof(int64_t));
    cache->pending = cla_allocate(call, (size_t)desc->batch, sizeof(int64_t));
    write_spans(call, cache);
    cla_kernel_prepare(call, &cla_source_cache_copy);
    if (desc->dtype == CLATTN_Q8_0)
        cla_kernel_prepare(call, &cla_source_cache_quantize);
}

clattn_status clattn_kv_cache_create(clattn_context *context, const clattn_kv_cache_desc *desc,
                                     clattn_kv_cache **cache)
{
    cla_call call;
    clattn_kv_cache_desc own;
    cla_begin(&call, context, NULL);
    cla_read(&call, desc, &own);
    clattn_kv_cache *made = cla_given(&call, cache) ? cla_allocate(&call, 1, sizeof *made) : NULL;
    if (made) {
        made->context = cla_context_retain(context);
        allocate(&call, &own, made);
    }
    if (cla_cache_end(&call, made) != CLATTN_OK)
        clattn_kv_cache_destroy(made);
    if (cache)
        *cache = cla_ok(&call) ? made : NULL;
    return call.status;
}

void clattn_kv_cache_destroy(clattn_kv_cache *cache)
{
    if (!cache)
        return;
    cla_buffer_release(cache->k.buffer);
    cla_buffer_release(cache->v.buffer);
    cla_buffer_release(cache->spans.buffer);
    clattn_context_destroy(cache->context);
    free(cache->lengths);
    free(cache->pending);
    free(cache);
}

clattn_status clattn_kv_cache_append(clattn_kv_cache *cache, const clattn_tensor *k,
                                     const clattn_tensor *v, const int64_t *counts,
                                     const clattn_sync *sync)
{
    cla_call call;
    if (cla_begin_on(&call, cache, sync)) {
        const cla_view keys = cla_bind(&call, k, "k", CLA_IN),
                       values = cla_bind(&call, v, "v", CLA_IN);
        const int64_t *held = cache->k.shape, tokens = keys.shape[2];
        cla_expect_shape(&call, &keys, "[B, G, L, D]",
                         CLA_SHAPE(held[0], held[1], tokens, held[3]));
        cla_expect_shape(&call, &values, "[B, G, L, Dv]",
                         CLA_SHAPE(held[0], held[1], tokens, cache->v.shape[3]));
        cla_cache_reserve(&call, cache, tokens, counts, false);
        cla_cache_store(&call, cache, 0, &keys, &values);
    }
    return cla_cache_end(&call, cache);
}

clattn_status clattn_kv_cache_truncate(clattn_kv_cache *cache, const int64_t *lengths,
                                       const clattn_sync *sync)
{
    cla_call call;
    if (cla_begin_on(&call, cache, sync) && cla_given(&call, lengths)) {
        for (int64_t b = 0; b < batch_of(cache); b++)
            if (cla_require(&call, lengths[b] >= 0 && lengths[b] <= cache->lengths[b],
                            "lengths[%" PRId64 "] is %" PRId64 "; expected 0 to the %" PRId64
                            " tokens that the item has",
                            b, lengths[b], cache->lengths[b]))
                cache->pending[b] = lengths[b];
        write_spans(&call, cache);
    }
    return cla_cache_end(&call, cache);
}

clattn_status clattn_kv_cache_reset(clattn_kv_cache *cache, const clattn_sync *sync)
{
    cla_call call;
    if (cla_begin_on(&call, cache, sync)) {
        memset(cache->pending, 0, (size_t)batch_of(cache) * sizeof(int64_t));
        write_spans(&call, cache);
    }
    return cla_cache_end(&call, cache);
}

// Items may swap, so the tokens pass through scratch memory, a bounded run of them at a time.
static void gather_items(cla_call *call, const clattn_kv_cache *cache, cl_mem sources)
{
    const cla_view k = copyable(&cache->k), v = copyable(&cache->v);
    const int64_t *shape = k.shape, longest = cla_cache_longest(cache);
    const int64_t *token = CLA_SHAPE(shape[0], shape[1], 1, cla_max(shape[3], v.shape[3]));
    const int64_t step =
        cla_clamp(cla_scratch_budget(call) / cla_bytes(k.dtype, token), 1, shape[2]);
    const cla_view scratch = cla_view_scratch(
        call, k.dtype, CLA_SHAPE(token[0], token[1], step, token[3]), "reordering");
    for (int64_t first = 0; first < longest; first += step) {
        for (int which = 0; which < 2; which++) {
            const cla_view run =
                cla_narrow(which ? v : k, 2, first, cla_min(step, longest - first));
            const cla_view gathered = cla_reshape(scratch, run.shape);
            move_tokens(call, &run, &gathered, sources, true, 0);
            cla_copy(call, &gathered, &run);
        }
    }
}

clattn_status clattn_kv_cache_reorder(clattn_kv_cache *cache, const int64_t *sources,
                                      const clattn_sync *sync)
{
    cla_call call;
    if (cla_begin_on(&call, cache, sync) && cla_given(&call, sources)) {
        const int64_t batch = batch_of(cache);
        for (int64_t b = 0; b < batch; b++)
            if (cla_require(&call, sources[b] >= 0 && sources[b] < batch,
                            "sources[%" PRId64 "] is %" PRId64 ", and the cache has %" PRId64
                            " items",
                            b, sources[b], batch))
                cache->pending[b] = cache->lengths[sources[b]];
        cl_mem indices = cla_scratch_take(&call, batch * (int64_t)sizeof(i32), "sources");
        write_integers(&call, indices, sources, NULL, batch);
        gather_items(&call, cache, indices);
        write_spans(&call, cache);
    }
    return cla_cache_end(&call, cache);
}

clattn_status clattn_kv_cache_lengths(clattn_kv_cache *cache, int64_t *lengths)
{
    cla_call call = {0};
    if (cla_given(&call, cache) && cla_given(&call, lengths) && cla_lock(&call, cache->context))
        memcpy(lengths, cache->lengths, (size_t)batch_of(cache) * sizeof(int64_t));
    return cla_unlock(&call);
}

clattn_status clattn_kv_cache_view(clattn_kv_cache *cache, clattn_tensor *k, clattn_tensor *v,
                                   clattn_tensor *valid_lens)
{
    cla_call call;
    if (cla_begin_on(&call, cache, NULL) && cla_given(&call, k) && cla_given(&call, v) &&
        cla_given(&call, valid_lens) &&
        cla_ensure(&call, cache->k.dtype != CLATTN_Q8_0, CLATTN_UNSUPPORTED,
                   "the cache is q8_0, and a tensor cannot hold blocks; give attention the cache "
                   "itself, in args->cache")) {
        cla_cache_reserve(&call, cache, 0, NULL, false);
        const int64_t longest = cla_cache_longest(cache);
        const cla_view keys = cla_narrow(cache->k, 2, 0, longest),
                       values = cla_narrow(cache->v, 2, 0, longest);
        const cla_view ends = cla_cache_lengths(cache, true);
        *k = cla_view_tensor(&keys, 4);
        *v = cla_view_tensor(&values, 4);
        *valid_lens = cla_view_tensor(&ends, 1);
    }
    return cla_cache_end(&call, cache);
}
