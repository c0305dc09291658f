// A paged KV cache for many layers and sequences: which pages each sequence has, and the pools that
// hold them. Layers with one window form a group, and share its page numbers.
#ifndef CLA_PAGES_H
#define CLA_PAGES_H

#include "runtime/view.h"

enum { CLA_NO_WINDOW = -1, CLA_DEFAULT_PAGE_SIZE = 64 };

typedef struct {
    int64_t layers, kv_heads, head_size;
    int64_t value_size;     // default: the head size
    int64_t page_size;      // tokens; default CLA_DEFAULT_PAGE_SIZE
    int64_t max_pages;      // of each pool; default: as many as the device can hold
    const int64_t *windows; // NULL, or for each layer its left window or CLA_NO_WINDOW
    int32_t dtype;
} cla_pages_desc;

// Sequences are numbered from 0, and each starts empty. Pools grow when they must.
typedef struct cla_pages cla_pages;

// Takes no device memory yet. NULL after a failure.
cla_pages *cla_pages_create(cla_call *call, const cla_pages_desc *desc);
void cla_pages_destroy(cla_pages *pages); // accepts NULL

// The tokens that a sequence has been given, with those that a window has dropped.
int64_t cla_pages_length(const cla_pages *pages, int64_t sequence);

// Whether the sequence could go on from `length`, or a window has dropped what it would then see.
bool cla_pages_can_truncate(const cla_pages *pages, int64_t sequence, int64_t length);

// Shortens the sequence to a length that it can go on from. 0 always works, and frees its pages.
void cla_pages_truncate(cla_pages *pages, int64_t sequence, int64_t length);

// Makes `target` a copy of `source` that shares its pages.
void cla_pages_fork(cla_call *call, cla_pages *pages, int64_t source, int64_t target);

// The size of all pools.
int64_t cla_pages_bytes(const cla_pages *pages);

#endif
