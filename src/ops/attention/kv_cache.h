// The KV cache, as attention and the layer use it.
#ifndef CLA_KV_CACHE_H
#define CLA_KV_CACHE_H

#include "ops/elementwise/elementwise.h"

#include <clattn/kv_cache.h>

struct clattn_kv_cache {
    clattn_context *context;
    cla_view k, v;  // [B, G, capacity, size]
    cla_view spans; // i32 [B, 2]: each item's length before and after the last change
    int end_column; // of the spans; it alternates, so that a step reads one and writes the other
    bool advances;  // the present change leaves the new lengths for its kernel to write
    // A change works on `pending`, which replaces `lengths` once the whole call has worked.
    int64_t *lengths, *pending;
    bool spans_stale; // a failed change left its own there
};

// Starts a change that appends `tokens` to each item, or counts[b]. Appending 0 only reads.
// `by_layer` says that cla_layer_append() will store the tokens.
void cla_cache_reserve(cla_call *call, clattn_kv_cache *cache, int64_t tokens,
                       const int64_t *counts, bool by_layer);

// Stores the reserved keys and values of the items from `first_item` on.
void cla_cache_store(cla_call *call, const clattn_kv_cache *cache, int64_t first_item,
                     const cla_view *k, const cla_view *v);

// The longest pending length.
int64_t cla_cache_longest(const clattn_kv_cache *cache);

// The lengths on the device, [B], before the last change or `after` it.
cla_view cla_cache_lengths(const clattn_kv_cache *cache, bool after);

// cla_end() for a call that may have changed `cache`, which may be NULL.
clattn_status cla_cache_end(cla_call *call, clattn_kv_cache *cache);

#endif
