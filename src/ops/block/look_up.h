// Embedding lookup, and with it the gathering and scattering of rows.
#ifndef CLA_LOOK_UP_H
#define CLA_LOOK_UP_H

#include "ops/linear/projection.h"

// out[targets[i]] = scale * table[ids[i]]
typedef struct {
    cla_view table;                // floats [1, 1, V, E]
    const cla_projection *weights; // in its place
    // Integers shaped as `out` with a last axis of 1. Default: every row of the table.
    cla_view ids;
    // Optional i32 [1, 1, rows, 1]: item * L + row, of an `out` [1, B, L, E].
    cla_view targets;
    cla_view out;
    float scale; // 0 stands for 1
    bool adds;   // to `out`
} cla_look_up_job;

void cla_look_up(cla_call *call, const cla_look_up_job *job);

// Builds the kernel for these weights, or for a matrix if NULL.
void cla_look_up_prepare(cla_call *call, const cla_projection *weights);

#endif
