// A small causal layer with rotary positions, for tests of what surrounds the arithmetic.
#ifndef TEST_SMALL_LAYER_H
#define TEST_SMALL_LAYER_H

#include "support.h"

enum { SMALL_WIDTH = 24 };

// Asserts nothing, so that threads and fault tests can call it.
clattn_status create_small_layer(clattn_context *context, clattn_layer **layer);

// x and out are [items, length, SMALL_WIDTH] in host memory.
clattn_layer_args small_args(const float *x, float *out, int64_t items, int64_t length);

#endif
