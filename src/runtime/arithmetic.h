// Arithmetic on sizes.
#ifndef CLA_ARITHMETIC_H
#define CLA_ARITHMETIC_H

#include <stdint.h>

#define CLA_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t cla_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t cla_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t cla_clamp(int64_t value, int64_t low, int64_t high)
{
    return cla_max(low, cla_min(value, high));
}

// The product of two sizes, or INT64_MAX if it does not fit.
static inline int64_t cla_times(int64_t a, int64_t b)
{
    return b != 0 && a > INT64_MAX / b ? INT64_MAX : a * b;
}

#endif
