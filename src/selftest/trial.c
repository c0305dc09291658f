#include "selftest/trial.h"

#include <inttypes.h>
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct cleanup {
    struct cleanup *next;
    void (*release)(void *);
    void *object;
} cleanup;

struct cla_trial {
    cla_trial_setup setup; // its seed is the generator's state
    jmp_buf exit;
    clattn_status status;
    double error;
    cleanup *cleanups;
};

// Apart from the caller, whose locals a jump would leave undefined.
static void run_body(cla_trial *trial, cla_trial_body *body, const void *spec)
{
    if (setjmp(trial->exit) == 0)
        body(trial, spec);
}

clattn_status cla_trial_run(cla_trial_setup setup, cla_trial_body *body, const void *spec,
                            double *error)
{
    cla_trial trial = {.setup = setup};
    run_body(&trial, body, spec);
    while (trial.cleanups) {
        cleanup *last = trial.cleanups;
        trial.cleanups = last->next;
        last->release(last->object);
        free(last);
    }
    if (error)
        *error = trial.error;
    return trial.status;
}

clattn_context *cla_trial_context(const cla_trial *trial)
{
    return trial->setup.context;
}

clattn_engine cla_trial_engine(const cla_trial *trial)
{
    return trial->setup.engine;
}

static _Noreturn void end(cla_trial *trial, clattn_status status, const char *message)
{
    if (message)
        clattn_set_last_error(message);
    trial->status = status;
    longjmp(trial->exit, 1);
}

void cla_try(cla_trial *trial, clattn_status status)
{
    if (status != CLATTN_OK)
        end(trial, status, NULL);
}

void cla_trial_wrong(cla_trial *trial, const char *message)
{
    end(trial, CLATTN_WRONG_RESULT, message);
}

void cla_trial_defer(cla_trial *trial, void (*release)(void *), void *object)
{
    cleanup *added = object ? calloc(1, sizeof *added) : NULL;
    if (!added) {
        release(object);
        end(trial, CLATTN_OUT_OF_MEMORY, "no host memory for the reference");
    }
    *added = (cleanup){trial->cleanups, release, object};
    trial->cleanups = added;
}

void *cla_trial_memory(cla_trial *trial, int64_t count, size_t size)
{
    void *memory = calloc((size_t)count + 1, size);
    cla_trial_defer(trial, free, memory);
    return memory;
}

// SplitMix64.
double cla_trial_uniform(cla_trial *trial)
{
    uint64_t bits = trial->setup.seed += 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBU;
    return (double)((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

int64_t cla_trial_below(cla_trial *trial, int64_t limit)
{
    return (int64_t)(cla_trial_uniform(trial) * (double)limit);
}

int64_t cla_array_size(const cla_array *array)
{
    return array->shape[0] * array->shape[1] * array->shape[2] * array->shape[3];
}

cla_array cla_array_zeros(cla_trial *trial, const int64_t shape[4])
{
    cla_array array = {NULL, {shape[0], shape[1], shape[2], shape[3]}};
    array.data = cla_trial_memory(trial, cla_array_size(&array), sizeof(double));
    return array;
}

cla_array cla_array_random(cla_trial *trial, const int64_t shape[4], double deviation)
{
    const cla_array array = cla_array_zeros(trial, shape);
    for (int64_t i = 0; i < cla_array_size(&array); i++)
        array.data[i] = (cla_trial_uniform(trial) - 0.5) * sqrt(12) * deviation;
    return array;
}

double *cla_at(const cla_array *array, int64_t i0, int64_t i1, int64_t i2, int64_t i3)
{
    const int64_t index[4] = {i0, i1, i2, i3};
    int64_t at = 0;
    for (int axis = 0; axis < 4; axis++)
        at = at * array->shape[axis] + (array->shape[axis] == 1 ? 0 : index[axis]);
    return array->data + at;
}

double cla_tolerance(clattn_dtype dtype)
{
    return dtype == CLATTN_BF16 ? 1.5e-2 : dtype == CLATTN_F16 ? 2e-3 : 2e-5;
}

void cla_trial_compare(cla_trial *trial, const char *name, const double *got,
                       const double *expected, int64_t count, double tolerance, double floor)
{
    double scale = floor;
    for (int64_t i = 0; i < count; i++)
        scale = isfinite(expected[i]) ? fmax(scale, fabs(expected[i])) : scale;
    for (int64_t i = 0; i < count; i++) {
        const double error = got[i] == expected[i] ? 0 : fabs(got[i] - expected[i]) / scale;
        if (!(error <= tolerance)) {
            char message[256];
            snprintf(message, sizeof message,
                     "%s: element %" PRId64
                     " is %.9g, expected %.9g (relative error %.2g, tolerance %.2g)",
                     name, i, got[i], expected[i], error, tolerance);
            cla_trial_wrong(trial, message);
        }
        trial->error = fmax(trial->error, error);
    }
}
