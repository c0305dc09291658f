// LayerNorm and RMSNorm.
#ifndef CLA_NORM_H
#define CLA_NORM_H

#include "ops/elementwise/elementwise.h"

typedef struct {
    int32_t kind; // NORM_NONE, NORM_LAYER or NORM_RMS
    float epsilon;
    float weight_offset;   // added to the weight
    cla_view weight, bias; // contiguous; either may be absent
} cla_norm;

// From the API's clattn_norm and epsilon, which it checks.
cla_norm cla_norm_of(cla_call *call, int32_t norm, float epsilon);

// NULL stands for no norm.
norm_params cla_norm_params(const cla_norm *norm);

// sum = x + residual, and out = norm(sum) + addend. All have one shape and evenly spaced rows, and
// only x and out are required.
typedef struct {
    cla_view x, out, residual, sum, addend;
} cla_norm_operands;
void cla_normalize(cla_call *call, const cla_norm *norm, cla_norm_operands operands);

#endif
