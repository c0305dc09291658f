// Pooling the rows of sequences.
#ifndef CLA_POOL_H
#define CLA_POOL_H

#include "ops/elementwise/elementwise.h"

#include <clattn/block.h>

typedef struct {
    clattn_pooling pooling;
    bool unit_length;
    cla_view x;      // [1, B, L, E]; with starts, packed as [1, 1, rows, E]
    cla_view mask;   // optional [1, 1, B, L]
    cla_view starts; // optional i32 [1, 1, 1, B + 1]
    cla_view out;    // [1, 1, B, E]
} cla_pool_job;

void cla_pool(cla_call *call, const cla_pool_job *job);

// Checks the API's clattn_pooling, which may be CLATTN_POOL_NONE, and its clattn_pool_flags.
bool cla_expect_pooling(cla_call *call, int32_t pooling, uint32_t flags);

#endif
