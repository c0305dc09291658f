// A trial runs the library on random data and compares with the float64 reference. The self-test,
// the demo, the tuner, the benchmark and the tests are all made of trials.
//
// Everything in this folder uses the public API only. A failure jumps back to cla_trial_run(),
// which frees what the trial made, so the steps of a trial check nothing.
#ifndef CLA_TRIAL_H
#define CLA_TRIAL_H

#include <clattn/clattn.h>

#include <stdbool.h>

typedef struct cla_trial cla_trial;
typedef void cla_trial_body(cla_trial *trial, const void *spec);

typedef struct {
    clattn_context *context;
    clattn_engine engine;
    uint64_t seed;
} cla_trial_setup;

// CLATTN_WRONG_RESULT if a comparison failed. `error`, if given, receives the largest one seen.
clattn_status cla_trial_run(cla_trial_setup setup, cla_trial_body *body, const void *spec,
                            double *error);

clattn_context *cla_trial_context(const cla_trial *trial);
clattn_engine cla_trial_engine(const cla_trial *trial);

// Ends the trial unless the library call worked.
void cla_try(cla_trial *trial, clattn_status status);

// Zeroed memory, and clean-ups, that last until the trial ends.
void *cla_trial_memory(cla_trial *trial, int64_t count, size_t size);
void cla_trial_defer(cla_trial *trial, void (*release)(void *), void *object);

double cla_trial_uniform(cla_trial *trial); // in [0, 1)
int64_t cla_trial_below(cla_trial *trial, int64_t limit);

// Packed float64 values with four axes. Absent if `data` is NULL.
typedef struct {
    double *data;
    int64_t shape[4];
} cla_array;

#define CLA_AXES(a, b, c, d) ((const int64_t[4]){a, b, c, d})

cla_array cla_array_zeros(cla_trial *trial, const int64_t shape[4]);
int64_t cla_array_size(const cla_array *array);

// Axes of size 1 are broadcast.
double *cla_at(const cla_array *array, int64_t i0, int64_t i1, int64_t i2, int64_t i3);

// A tensor on the device and its values on the host. It lies at an offset, amid guard bytes that
// read as NaN, so a stray read spoils the result and a stray write is found.
typedef struct {
    cla_array values;
    clattn_tensor tensor;
    clattn_tensor whole; // the buffer, as bytes
} cla_operand;

typedef struct {
    clattn_dtype dtype;
    int32_t rank;
    const int64_t *shape; // four axes, of which the last `rank` count
    bool gaps;            // leave guard bytes between the rows too
} cla_operand_spec;

// Rounds `values` to the type, in place, and uploads them. Without data it is an output.
cla_operand cla_operand_of(cla_trial *trial, cla_operand_spec spec, double *values);
cla_operand cla_operand_output(cla_trial *trial, cla_operand_spec spec);

// Uniform values with mean 0 and this standard deviation.
cla_array cla_array_random(cla_trial *trial, const int64_t shape[4], double deviation);
cla_operand cla_operand_random(cla_trial *trial, cla_operand_spec spec, double deviation);

// Downloads the operand into its values, and checks the guard bytes.
void cla_operand_fetch(cla_trial *trial, cla_operand *operand, const char *name);

// The largest difference, relative to the largest expected value or `floor`, must be within the
// tolerance. NaN never is. An expected -inf must be met exactly.
void cla_trial_compare(cla_trial *trial, const char *name, const double *got,
                       const double *expected, int64_t count, double tolerance, double floor);

// Fetches an operand and compares all of it, to the tolerance of its type.
void cla_operand_expect(cla_trial *trial, cla_operand *operand, const char *name,
                        const cla_array *expected);

double cla_tolerance(clattn_dtype dtype);

// Ends the trial as CLATTN_WRONG_RESULT.
_Noreturn void cla_trial_wrong(cla_trial *trial, const char *message);

#endif
