// Tensors of a trial: their storage types on the host, and their guard bytes.
#include "selftest/trial.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { GUARD = 48, GAP = 3, GUARD_BYTE = 0xff }; // the first two in elements

typedef union {
    float value;
    uint32_t bits;
} float_bits;

static double from_half(uint16_t bits)
{
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double size = exponent == 31
                            ? (fraction ? NAN : INFINITY)
                            : ldexp(exponent ? fraction + 1024 : 2 * fraction, exponent - 25);
    return bits >> 15 ? -size : size;
}

// Rounds towards zero: any nearby value serves as a random input.
static uint16_t to_half(double value)
{
    const double size = fabs(value);
    int exponent = 0;
    frexp(fmax(size, 0x1p-14), &exponent);
    const int bits = isnan(size)    ? 0x7e00
                     : size > 65504 ? 0x7c00
                                    : ((exponent + 13) << 10) + (int)ldexp(size, 11 - exponent);
    return (uint16_t)(bits | (value < 0) << 15);
}

static double load(clattn_dtype dtype, const void *data, int64_t at)
{
    switch (dtype) {
    case CLATTN_F32:
        return ((const float *)data)[at];
    case CLATTN_F16:
        return from_half(((const uint16_t *)data)[at]);
    case CLATTN_BF16:
        return (float_bits){.bits = (uint32_t)((const uint16_t *)data)[at] << 16}.value;
    case CLATTN_BOOL:
        return ((const uint8_t *)data)[at];
    case CLATTN_I32:
        return ((const int32_t *)data)[at];
    default:
        return (double)((const int64_t *)data)[at];
    }
}

static void store(clattn_dtype dtype, void *data, int64_t at, double value)
{
    if (dtype == CLATTN_F32)
        ((float *)data)[at] = (float)value;
    else if (dtype == CLATTN_F16 || dtype == CLATTN_BF16)
        ((uint16_t *)data)[at] = dtype == CLATTN_F16
                                     ? to_half(value)
                                     : (uint16_t)((float_bits){(float)value}.bits >> 16);
    else if (dtype == CLATTN_BOOL)
        ((uint8_t *)data)[at] = (uint8_t)value;
    else if (dtype == CLATTN_I32)
        ((int32_t *)data)[at] = (int32_t)value;
    else
        ((int64_t *)data)[at] = (int64_t)value;
}

// Where element `index` lies in the buffer.
static int64_t place(const cla_operand *operand, int64_t index)
{
    const int64_t width = operand->values.shape[3];
    const clattn_tensor *tensor = &operand->tensor;
    return tensor->offset +
           index / width * (tensor->rank > 1 ? tensor->strides[tensor->rank - 2] : 0) +
           index % width;
}

static void release_tensor(void *tensor)
{
    clattn_tensor_destroy(tensor);
}

cla_operand cla_operand_of(cla_trial *trial, cla_operand_spec spec, double *values)
{
    const int64_t *shape = spec.shape;
    cla_operand operand = {
        {values, {shape[0], shape[1], shape[2], shape[3]}},
        clattn_device_tensor(NULL, spec.dtype, spec.rank, shape + 4 - spec.rank)};
    int64_t extent = 1;
    for (int axis = spec.rank - 1; axis >= 0; axis--) {
        operand.tensor.strides[axis] = extent;
        extent *= operand.tensor.shape[axis] + (spec.gaps && axis == spec.rank - 1 ? GAP : 0);
    }
    operand.tensor.offset = GUARD + spec.gaps;
    const int64_t bytes =
        (operand.tensor.offset + extent + GUARD) * (int64_t)clattn_dtype_size(spec.dtype);
    void *image = memset(cla_trial_memory(trial, bytes, 1), GUARD_BYTE, (size_t)bytes);
    for (int64_t i = 0; values && i < cla_array_size(&operand.values); i++) {
        store(spec.dtype, image, place(&operand, i), values[i]);
        values[i] = load(spec.dtype, image, place(&operand, i));
    }

    clattn_tensor *whole = cla_trial_memory(trial, 1, sizeof *whole);
    const clattn_tensor source = clattn_host_tensor(image, CLATTN_BOOL, 1, &bytes);
    cla_trial_defer(trial, release_tensor, whole);
    cla_try(trial, clattn_tensor_upload(cla_trial_context(trial), &source, CLATTN_BOOL, whole));
    operand.whole = *whole;
    operand.tensor.buffer = whole->buffer;
    return operand;
}

cla_operand cla_operand_output(cla_trial *trial, cla_operand_spec spec)
{
    return cla_operand_of(trial, spec, NULL);
}

cla_operand cla_operand_random(cla_trial *trial, cla_operand_spec spec, double deviation)
{
    return cla_operand_of(trial, spec, cla_array_random(trial, spec.shape, deviation).data);
}

void cla_operand_fetch(cla_trial *trial, cla_operand *operand, const char *name)
{
    const int64_t bytes = operand->whole.shape[0];
    const clattn_dtype dtype = operand->tensor.dtype;
    const int64_t size = (int64_t)clattn_dtype_size(dtype);
    unsigned char *image = cla_trial_memory(trial, bytes, 1);
    const clattn_tensor target = clattn_host_tensor(image, CLATTN_BOOL, 1, &bytes);
    cla_try(trial, clattn_copy(cla_trial_context(trial), &operand->whole, &target, NULL));
    operand->values = cla_array_zeros(trial, operand->values.shape);
    for (int64_t i = 0; i < cla_array_size(&operand->values); i++) {
        operand->values.data[i] = load(dtype, image, place(operand, i));
        memset(image + place(operand, i) * size, GUARD_BYTE, (size_t)size);
    }
    for (int64_t i = 0; i < bytes; i++) {
        if (image[i] != GUARD_BYTE) {
            char message[128];
            snprintf(message, sizeof message,
                     "%s: byte %lld of its buffer, outside the tensor, was written", name,
                     (long long)i);
            cla_trial_wrong(trial, message);
        }
    }
}

void cla_operand_expect(cla_trial *trial, cla_operand *operand, const char *name,
                        const cla_array *expected)
{
    cla_operand_fetch(trial, operand, name);
    cla_trial_compare(trial, name, operand->values.data, expected->data,
                      cla_array_size(&operand->values), cla_tolerance(operand->tensor.dtype), 1e-2);
}
