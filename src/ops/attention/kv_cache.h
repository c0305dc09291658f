// The KV cache, as attention and the layer use it.
#ifndef CLA_KV_CACHE_H
#define CLA_KV_CACHE_H

#include "ops/attention/scores.h"

#include <clattn/kv_cache.h>

struct clattn_kv_cache {
    clattn_context *context;
    cla_view k, v;  // [B, G, capacity, size]; in q8_0, as common/q8_rows.h says
    cla_view spans; // i32 [B, 2]: each item's length before and after the last change
    int end_column; // of the spans; it alternates, so that a step reads one and writes the other
    bool advances;  // the present change leaves the new lengths for its kernel to write
    // A change works on `pending`, which replaces `lengths` once the whole call has worked.
    int64_t *lengths, *pending;
    bool spans_stale; // a failed change left its own there
};

// Starts a change that appends `tokens` to each item, or counts[b]. Appending 0 only reads.
// `by_layer` says that cla_append() will store the tokens.
void cla_cache_reserve(cla_call *call, clattn_kv_cache *cache, int64_t tokens,
                       const int64_t *counts, bool by_layer);

// The kernel of cla_append() for a cache of this type.
static inline const cla_source *cla_append_source(int32_t dtype)
{
    return dtype == CLATTN_Q8_0 ? &cla_source_rotate_and_quantize : &cla_source_rotate_and_append;
}

// Stores the reserved keys and values of the items from `first_item` on.
void cla_cache_store(cla_call *call, const clattn_kv_cache *cache, int64_t first_item,
                     const cla_view *k, const cla_view *v);

// The keys or values that some items will hold after the present change.
cla_view cla_cache_content(const clattn_kv_cache *cache, cla_view all, int64_t first_item,
                           int64_t items);

// Ends each item's keys at its length in the cache.
void cla_cache_bound_keys(const clattn_kv_cache *cache, cla_scores *scores);

// Whether the pending lengths differ.
bool cla_cache_is_ragged(const clattn_kv_cache *cache);

// The longest pending length.
int64_t cla_cache_longest(const clattn_kv_cache *cache);

// The lengths on the device, [B], before the last change or `after` it.
cla_view cla_cache_lengths(const clattn_kv_cache *cache, bool after);

// Zeroed memory for keys or values of any cache type, which the caller releases.
cla_view cla_cache_rows(cla_call *call, int32_t dtype, const int64_t shape[4], const char *name);

// Writes up to INTEGER_BATCH integers to target[first], with no wait.
void cla_set_integers(cla_call *call, cl_mem target, int64_t first, const int32_t *values,
                      int64_t count);

// q8_0 rows of `size` elements that lie in an i32 view, one in each of its rows.
cla_view cla_q8_rows(cla_view words, int64_t size);

// cla_end() for a call that may have changed `cache`, which may be NULL.
clattn_status cla_cache_end(cla_call *call, clattn_kv_cache *cache);

#endif
