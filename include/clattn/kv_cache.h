/** @file
 * Keys and values kept on the device between decoding steps, with a length for each batch item.
 *
 * All memory is allocated at creation. Lengths are tracked on the host, so no call waits for its
 * own work. Each call is atomic, but a sequence of them needs the application's own lock.
 *
 * A q8_0 cache rounds each head of each token as GGUF does, in blocks of 32 that are padded with
 * zeros. A block takes 34 bytes, and a head a multiple of 4. A block that is given NaN or infinity
 * reads as NaN, and values must stay below 8.3e6.
 */
#ifndef CLATTN_KV_CACHE_H
#define CLATTN_KV_CACHE_H

#include "tensor.h"

/** See clattn_kv_cache_create() and clattn_layer_create_cache(). */
typedef struct clattn_kv_cache clattn_kv_cache;

/** The size of a cache. */
typedef struct clattn_kv_cache_desc {
    uint32_t struct_size; /**< `sizeof(clattn_kv_cache_desc)` */
    int32_t dtype;        /**< How keys and values are kept: a float type, or CLATTN_Q8_0. */
    int64_t batch;        /**< `B` */
    int64_t kv_heads;     /**< `G` */
    int64_t capacity;     /**< Most tokens of one batch item. */
    int64_t head_size;    /**< `D` */
    int64_t value_size;   /**< `Dv`. Default `D`. */
} clattn_kv_cache_desc;

/** Creates an empty cache. */
CLATTN_API clattn_status clattn_kv_cache_create(clattn_context *context,
                                                const clattn_kv_cache_desc *desc,
                                                clattn_kv_cache **cache);

/** Destroys the cache. Work that is already enqueued still completes. */
CLATTN_API void clattn_kv_cache_destroy(clattn_kv_cache *cache);

/** Appends `k` `[B, G, L, D]` and `v` `[B, G, L, Dv]`, each item after its own tokens. `counts` is
 * NULL, or `[B]`: how many of the `L` tokens each item takes. Gives CLATTN_KV_CACHE_FULL, and
 * appends nothing, if any item would pass the capacity. */
CLATTN_API clattn_status clattn_kv_cache_append(clattn_kv_cache *cache, const clattn_tensor *k,
                                                const clattn_tensor *v, const int64_t *counts,
                                                const clattn_sync *sync);

/** Shortens item `b` to `lengths[b]` tokens, which must not be more than it has. */
CLATTN_API clattn_status clattn_kv_cache_truncate(clattn_kv_cache *cache, const int64_t *lengths,
                                                  const clattn_sync *sync);

/** Empties every item. */
CLATTN_API clattn_status clattn_kv_cache_reset(clattn_kv_cache *cache, const clattn_sync *sync);

/** For beam search: item `b` becomes what item `sources[b]` was. Sources may repeat. */
CLATTN_API clattn_status clattn_kv_cache_reorder(clattn_kv_cache *cache, const int64_t *sources,
                                                 const clattn_sync *sync);

/** Writes each item's number of tokens to `lengths` `[B]`. */
CLATTN_API clattn_status clattn_kv_cache_lengths(clattn_kv_cache *cache, int64_t *lengths);

/** Views of the content for clattn_attention_run(): `k` `[B, G, Lk, D]` and `v` `[B, G, Lk, Dv]`
 * with `Lk` the longest length, and `valid_lens` `[B]`. Add CLATTN_OFFSET_END for causal decoding.
 * They belong to the cache, and describe it until it next changes. A q8_0 cache has no views and
 * gives CLATTN_UNSUPPORTED; pass it as clattn_attention_args::cache. */
CLATTN_API clattn_status clattn_kv_cache_view(clattn_kv_cache *cache, clattn_tensor *k,
                                              clattn_tensor *v, clattn_tensor *valid_lens);

#endif
