#include "ops/known_answer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

double cla_known_value(int salt, int64_t index)
{
    uint32_t bits = ((uint32_t)index + 0x9E3779B9U * (uint32_t)salt) * 0x85EBCA6BU;
    bits = (bits ^ bits >> 15) * 0xC2B2AE35U;
    return (double)(bits >> 25) / 64 - 1;
}

cla_view cla_known_input(cla_call *call, int salt, int32_t dtype, const int64_t shape[4])
{
    float *values = cla_allocate(call, (size_t)cla_elements(shape), sizeof(float));
    for (int64_t i = 0; values && i < cla_elements(shape); i++)
        values[i] = (float)cla_known_value(salt, i);
    const clattn_tensor tensor = clattn_host_tensor(values, CLATTN_F32, 4, shape);
    const cla_view uploaded = cla_bind(call, &tensor, "a known input", CLA_IN);
    free(values);
    return cla_input_as(call, &uploaded, dtype, CLA_PACKED);
}

void cla_expect_answer(cla_call *call, const cla_choice *choice, const cla_view *result,
                       const double *expected)
{
    const int64_t count = cla_elements(result->shape);
    float *got = cla_allocate(call, (size_t)count, sizeof(float));
    cla_cl(call, clEnqueueReadBuffer, call->queue, result->buffer, CL_TRUE, 0,
           (size_t)count * sizeof(float), got, 0, NULL, NULL);
    double largest = 0;
    for (int64_t i = 0; i < count && cla_ok(call); i++)
        largest = fmax(largest, fabs(expected[i]));
    const double tolerance = choice->variant->needs & CLA_FAST_ARITHMETIC ? 1e-2 : 1e-4;
    // Rounding stays far below this, and a misplaced element goes far above it.
    for (int64_t i = 0; i < count && cla_ok(call); i++)
        cla_ensure(call, fabs(got[i] - expected[i]) <= tolerance * largest, CLATTN_WRONG_RESULT,
                   "%s gave %g for element %" PRId64 " of its check on %s; the answer is %g",
                   choice->variant->name, got[i], i, call->context->device.info.name, expected[i]);
    free(got);
}
