// What the tuner times. Like the self-test, it uses only the public API.
#ifndef CLA_WORKLOADS_H
#define CLA_WORKLOADS_H

#include "selftest/cases.h"

// Each stands for a class of shapes. Those of attention come with narrow heads and with wide ones.
enum {
    CLA_PREFILL_NARROW = 1 << 0,
    CLA_PREFILL_WIDE = 1 << 1,
    CLA_DECODE_NARROW = 1 << 2,
    CLA_DECODE_WIDE = 1 << 3,
    CLA_BACKWARD_NARROW = 1 << 4,
    CLA_BACKWARD_WIDE = 1 << 5,
    CLA_LAYER_ONE = 1 << 6, // a step of decoding through a layer and its cache
    CLA_LAYER_FEW = 1 << 7, // the same for a small batch
    CLA_LAYER_SOME = 1 << 8,
    CLA_LAYER_MANY = 1 << 9,
    CLA_WORKLOADS = 10
};

typedef struct {
    unsigned workloads;
    clattn_dtype dtype; // a layer in q4_0 has the other types and the arithmetic of a model
    int64_t scale;      // larger work for devices with many compute units
    double *seconds;    // receives the geometric mean of their times
} cla_workloads;

// For a cla_workloads. Each is first checked against the reference at a small, ragged size.
cla_trial_body cla_time_workloads;

#endif
