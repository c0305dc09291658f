// One sequence of a paged cache as bytes in host memory. docs/caches.md gives the format.
#ifndef CLA_SAVED_PAGES_H
#define CLA_SAVED_PAGES_H

#include "ops/attention/pages.h"

// What a layer makes of one fixed token: its key [G * D], then its value [G * Dv]. Layers of one
// shape differ in it, and devices do so only by rounding.
int64_t cla_probe_size(const cla_pages *pages);

int64_t cla_saved_bytes(const cla_pages *pages, int64_t sequence);

// Both wait for the queue. After a failure, a sequence is as it was.
void cla_pages_save(cla_call *call, const cla_pages *pages, int64_t sequence, const float *probe,
                    void *saved);
void cla_pages_restore(cla_call *call, cla_pages *pages, int64_t sequence, const float *probe,
                       const void *saved, size_t size);

#endif
