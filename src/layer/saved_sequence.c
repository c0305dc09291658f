// Saving a sequence of a paged cache, and restoring it for the same layer.
#include "layer/append.h"
#include "layer/paged_cache.h"
#include "ops/attention/page_lists.h"
#include "ops/attention/saved_pages.h"

#include <inttypes.h>
#include <stdlib.h>

// Far enough for slow frequencies to have turned. It and the token are part of the format.
enum { PROBE_POSITION = 1000 };

static cla_view probe_token(cla_call *call, int64_t width)
{
    float *values = cla_allocate(call, (size_t)width, sizeof *values);
    for (int64_t i = 0; values && i < width; i++)
        values[i] = (float)((uint32_t)((i + 1) * 2654435761) >> 24) / 128 - 1;
    const clattn_tensor token = clattn_host_tensor(values, CLATTN_F32, CLATTN_SHAPE(1, width));
    const cla_view bound = cla_bind(call, &token, "the probe", CLA_IN);
    free(values);
    return bound;
}

// See saved_pages.h. The caller frees it.
static float *probe_of(cla_call *call, clattn_layer *layer, const cla_pages *pages)
{
    const cla_multihead *multihead = &layer->multihead;
    const cla_view token = probe_token(call, layer->projections[CLA_Q].inputs);
    const int64_t size = cla_probe_size(pages), keys = layer->projections[CLA_K].outputs;
    const cla_view both = cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(1, 1, 1, size), "the probe"),
                   key = cla_heads(cla_narrow(both, 3, 0, keys), multihead->kv_heads),
                   value = cla_heads(cla_narrow(both, 3, keys, size - keys), multihead->kv_heads);
    if (!cla_ok(call))
        return NULL;
    cla_view heads[CLA_O] = {0};
    cla_layer_project_inputs(
        call, layer, &(cla_layer_job){{token, token, token}, .self_attention = true}, false, heads);
    const cla_view normalized =
        cla_normalized_heads(call, multihead, &heads[CLA_K], &multihead->k_norm);
    cla_copy(call, &normalized, &key);
    cla_copy(call, &heads[CLA_V], &value);
    cla_rotation rotation = multihead->rotation;
    rotation.offset = PROBE_POSITION;
    if (rotation.pairs > 0)
        cla_rotate(call, &rotation, &key, &key);
    float *probe = cla_allocate(call, (size_t)size, sizeof *probe);
    cla_finish(call);
    cla_cl(call, clEnqueueReadBuffer, call->queue, both.buffer, CL_TRUE, 0,
           (size_t)size * sizeof *probe, probe, 0, NULL, NULL);
    return probe;
}

static bool begin(cla_call *call, clattn_layer *layer, const clattn_paged_cache *cache,
                  int64_t sequence)
{
    return cla_begin_on(call, layer, NULL) && cla_given(call, cache) &&
           cla_expect_fitting_cache(call, layer, cache) && cla_expect_sequence(call, sequence);
}

clattn_status clattn_layer_save_sequence(clattn_layer *layer, clattn_paged_cache *cache,
                                         int64_t sequence, void *data, size_t capacity,
                                         size_t *size)
{
    cla_call call;
    if (!begin(&call, layer, cache, sequence) || !cla_given(&call, size))
        return cla_end(&call);
    *size = (size_t)cla_saved_bytes(cache->pages, sequence);
    if (data && cla_require(&call, capacity >= *size,
                            "sequence %" PRId64 " takes %zu bytes, and capacity is %zu", sequence,
                            *size, capacity)) {
        float *probe = probe_of(&call, layer, cache->pages);
        cla_pages_save(&call, cache->pages, sequence, probe, data);
        free(probe);
    }
    return cla_end(&call);
}

clattn_status clattn_layer_restore_sequence(clattn_layer *layer, clattn_paged_cache *cache,
                                            int64_t sequence, const void *data, size_t size)
{
    cla_call call;
    if (begin(&call, layer, cache, sequence) && cla_given(&call, data)) {
        float *probe = probe_of(&call, layer, cache->pages);
        cla_pages_restore(&call, cache->pages, sequence, probe, data, size);
        free(probe);
    }
    return cla_end(&call);
}
