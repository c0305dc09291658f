// A seeded random walk of the small layer through a paged cache: append, fork, truncate, free, save
// and restore. A dense cache says what each step must give.
#ifndef TEST_PAGED_WALK_H
#define TEST_PAGED_WALK_H

#include "small_layer.h"

typedef struct {
    int seed, steps;
    int64_t page_size, window; // -1 for no window
} walk_spec;

typedef struct paged_walk paged_walk;

// Chooses the steps, and runs them on a dense cache. The caller frees the result.
paged_walk *plan_walk(clattn_layer *layer, walk_spec spec);

// Takes the steps, and a failed one a second time. It asserts nothing, so that fault tests can call
// it. Returns the first failure, and leaves in `wrong` what was not as it must be, or else NULL.
clattn_status take_walk(clattn_layer *layer, paged_walk *walk, const char **wrong);

#endif
