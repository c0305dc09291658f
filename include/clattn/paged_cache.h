/** @file
 * One layer's keys and values for many sequences, in one pool of pages.
 *
 * The application numbers its sequences, from 0 to 2^20 - 1; keep the numbers small, since they
 * index a table. Each starts empty, and takes pages as clattn_layer_run() gives it tokens. The pool
 * grows when it must, and never shrinks. With a window, a run first frees the pages that its
 * sequences can no longer see.
 *
 * The lists of pages are kept on the host, so the calls here enqueue nothing. Each call is atomic,
 * but a sequence of them needs the application's own lock.
 */
#ifndef CLATTN_PAGED_CACHE_H
#define CLATTN_PAGED_CACHE_H

#include "context.h"

/** See clattn_layer_create_paged_cache(). */
typedef struct clattn_paged_cache clattn_paged_cache;

/** Flags of clattn_paged_cache_desc. */
enum clattn_paged_cache_flags {
    CLATTN_PAGED_HAS_WINDOW = 1 /**< Use `window` even if it is 0. */
};

/** How to create a paged cache. NULL stands for all defaults. */
typedef struct clattn_paged_cache_desc {
    uint32_t struct_size; /**< `sizeof(clattn_paged_cache_desc)` */
    uint32_t flags;       /**< clattn_paged_cache_flags */
    int64_t page_size;    /**< In tokens, at most 65536. Default 64. */
    int64_t max_pages;    /**< Default, and at most: what the device's largest buffer holds. */
    int64_t first_pages;  /**< Allocated at once. Growing copies the pool, which this can avoid. */
    /** How many tokens before a sequence's end are kept, or -1 for all. No run may look further
     * back. Default: the layer's own `window_left`, or all. */
    int64_t window;
} clattn_paged_cache_desc;

/** The state of a paged cache. */
typedef struct clattn_paged_cache_info {
    uint32_t struct_size; /**< `sizeof(clattn_paged_cache_info)` */
    int32_t dtype;        /**< The layer's `cache_dtype`. */
    int64_t page_size;    /**< In tokens. */
    int64_t window;       /**< -1 if all tokens are kept. */
    int64_t used_pages;   /**< A shared page counts once. */
    int64_t pages;        /**< That the pool has now. */
    int64_t max_pages;    /**< That it can grow to. */
    int64_t bytes;        /**< Of the pool, on the device. */
} clattn_paged_cache_info;

/** Destroys the cache. Work that is already enqueued still completes. */
CLATTN_API void clattn_paged_cache_destroy(clattn_paged_cache *cache);

/** Fills in `info`, whose `struct_size` must be set. */
CLATTN_API clattn_status clattn_paged_cache_describe(clattn_paged_cache *cache,
                                                     clattn_paged_cache_info *info);

/** The number of tokens that a sequence has been given, with those that a window has dropped. */
CLATTN_API clattn_status clattn_paged_cache_length(clattn_paged_cache *cache, int64_t sequence,
                                                   int64_t *length);

/** Replaces sequence `target` by a copy of `source`. The two share their pages; a shared page is
 * copied only when one of them adds a token to it. */
CLATTN_API clattn_status clattn_paged_cache_fork(clattn_paged_cache *cache, int64_t source,
                                                 int64_t target);

/** Shortens a sequence to `length` tokens. That is refused if a window has dropped tokens that the
 * sequence would see again. The tokens of its last run can always be taken back; a run that
 * fails after its checks counts as the last. */
CLATTN_API clattn_status clattn_paged_cache_truncate(clattn_paged_cache *cache, int64_t sequence,
                                                     int64_t length);

/** Empties a sequence, and gives the pool back the pages that no other has. */
CLATTN_API clattn_status clattn_paged_cache_clear(clattn_paged_cache *cache, int64_t sequence);

#endif
