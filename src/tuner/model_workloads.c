#include "tuner/model_workloads.h"

#include "runtime/arithmetic.h"
#include "runtime/system/system.h"

#include <math.h>

enum { LONGEST = 512, PROMPT = 0 };

// A decoder's short steps come after the prompt.
static const struct {
    unsigned workloads;
    int64_t rows;
} steps[] = {{CLA_PREFILL_NARROW | CLA_PREFILL_WIDE | CLA_LAYER_MANY, LONGEST},
             {CLA_DECODE_NARROW | CLA_DECODE_WIDE | CLA_LAYER_ONE, 1},
             {CLA_LAYER_FEW, 6},
             {CLA_LAYER_SOME, 40}};

typedef struct {
    clattn_model *model;
    clattn_model_info info;
    clattn_sequence *sequence; // of a decoder with a language head
    int32_t tokens[LONGEST];
    float *out;
} runner;

static void release_sequence(void *sequence)
{
    clattn_sequence_destroy(sequence);
}

static double time_step(cla_trial *trial, const runner *own, int64_t before, int64_t rows)
{
    if (own->sequence)
        cla_try(trial, clattn_sequence_truncate(own->sequence, before));
    const clattn_model_args args = {
        sizeof args, .pooling = CLATTN_POOL_MEAN,
        .tokens = clattn_host_tensor(own->tokens, CLATTN_I32, CLATTN_SHAPE(1, rows)),
        .out = clattn_host_tensor(own->out, CLATTN_F32, CLATTN_SHAPE(1, own->info.width))};
    const double start = cla_seconds();
    cla_try(trial, own->sequence ? clattn_sequence_feed(own->sequence, own->tokens, rows, own->out)
                                 : clattn_model_run(own->model, &args, NULL));
    return cla_seconds() - start;
}

// The first run may compile.
static double least_time(cla_trial *trial, const runner *own, int64_t before, int64_t rows)
{
    double least = time_step(trial, own, before, rows);
    const double deadline = cla_seconds() + 0.15;
    do
        least = fmin(least, time_step(trial, own, before, rows));
    while (cla_seconds() < deadline);
    return least;
}

void cla_time_model(cla_trial *trial, const void *spec)
{
    const cla_model_workloads *wanted = spec;
    runner own = {wanted->model, {sizeof own.info}};
    cla_try(trial, clattn_model_describe(own.model, &own.info));
    own.out = cla_trial_memory(trial, cla_max(own.info.vocabulary, own.info.width), sizeof(float));
    for (int i = 0; i < LONGEST; i++)
        own.tokens[i] = (int32_t)cla_trial_below(trial, own.info.vocabulary);
    if (own.info.is_decoder && own.info.head == CLATTN_HEAD_LANGUAGE) {
        cla_try(trial, clattn_sequence_create(own.model, &own.sequence));
        cla_trial_defer(trial, release_sequence, own.sequence);
    }
    const int64_t prompt =
        cla_clamp(own.info.max_length / 2, 1, wanted->is_cpu ? LONGEST / 4 : LONGEST);
    if (own.sequence && !(wanted->workloads & steps[PROMPT].workloads))
        time_step(trial, &own, 0, prompt);
    double logarithms = 0;
    int count = 0;
    for (size_t i = 0; i < CLA_COUNT(steps); i++) {
        if (wanted->workloads & steps[i].workloads) {
            logarithms += log(
                least_time(trial, &own, i == PROMPT ? 0 : prompt, cla_min(steps[i].rows, prompt)));
            count++;
        }
    }
    *wanted->seconds = exp(logarithms / count);
}
