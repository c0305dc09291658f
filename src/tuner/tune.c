// The tuner. It changes one thing at a time, and keeps a change that is right and clearly faster.
#include "model/model.h"
#include "runtime/system/system.h"
#include "tuner/experiments.h"
#include "tuner/model_workloads.h"

#include <clattn/variants.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

// Less than this is taken for noise.
#define CLEAR_GAIN 0.97

typedef struct {
    cla_call call; // it holds no lock, since it goes through the public API
    clattn_context *context;
    clattn_tune_desc desc;
    clattn_tune_result result;
    double start, longest; // the second is the time that one candidate has taken
    bool stopped;
} search;

static bool goes_on(search *state, const cla_experiment *which)
{
    const double share = fmax((cla_seconds() - state->start) / state->desc.seconds,
                              (double)state->result.tried / state->result.candidates);
    state->stopped = state->stopped || share >= 1 ||
                     cla_seconds() + state->longest > state->start + state->desc.seconds ||
                     !cla_ok(&state->call) ||
                     (state->desc.progress &&
                      state->desc.progress(state->desc.progress_user, which->names[0], share));
    return !state->stopped;
}

static bool apply(search *state, const cla_experiment *which, const int64_t *values)
{
    clattn_status status = CLATTN_OK;
    for (int i = 0; i < CLA_MAX_NAMES && which->names[i][0] && status == CLATTN_OK; i++)
        status = clattn_tuning_set(state->context, which->names[i], values[i]);
    return status == CLATTN_OK && (which->engine != CLATTN_ENGINE_CLBLAST ||
                                   clattn_tuning_apply_to_clblast(state->context) == CLATTN_OK);
}

// How often the variants that a candidate asks for have been launched.
static uint64_t uses_of(clattn_context *context, const cla_experiment *which, int64_t number)
{
    const char *operation = which->operation;
    for (size_t i = 0; operation && i < clattn_variant_count(); i++) {
        clattn_variant_info info = {sizeof info};
        if (clattn_variant_describe(context, i, &info) == CLATTN_OK && info.number == number &&
            strcmp(info.operation, operation) == 0)
            return context->variants[i].uses;
    }
    return cla_uses_of_capability(context, which->switched);
}

static clattn_status time_workloads(const search *state, const cla_experiment *which,
                                    double *seconds)
{
    enum { LANES_PER_SCALE = 1024 };
    clattn_context *context = state->context;
    const cla_trial_setup setup = {context, which->engine, 1};
    if (state->desc.model)
        return cla_trial_run(setup, cla_time_model,
                             &(cla_model_workloads){state->desc.model, which->workloads,
                                                    context->device.info.type == CLATTN_DEVICE_CPU,
                                                    seconds},
                             NULL);
    const int64_t scale =
        cla_min(1 + context->device.size.units * context->device.size.lanes / LANES_PER_SCALE, 8);
    return cla_trial_run(setup, cla_time_workloads,
                         &(cla_workloads){which->workloads, which->dtype, scale, seconds}, NULL);
}

// Takes the model through steps of every size, so that all its plans follow the present tuning.
static void run_model(search *state)
{
    if (state->desc.model && cla_ok(&state->call))
        state->call.status =
            time_workloads(state, &(cla_experiment){.workloads = ~0U}, &(double){0});
}

// The time with these values; infinite if a run fails or is wrong.
static double measure(search *state, const cla_experiment *which, const int64_t *values)
{
    double seconds = INFINITY;
    const uint64_t uses = uses_of(state->context, which, values[0]);
    if (apply(state, which, values) && time_workloads(state, which, &seconds) == CLATTN_DEVICE_LOST)
        state->call.status = CLATTN_DEVICE_LOST;
    // A variant that does not build, or fails its known answer, has another standing in for it.
    if ((which->operation || which->switched) && values[0] && isfinite(seconds) &&
        uses_of(state->context, which, values[0]) == uses) {
        clattn_set_last_error("another variant ran in its place");
        return INFINITY;
    }
    return seconds;
}

static bool is_clblasts_own(const cla_experiment *which, const int64_t *values)
{
    return which->engine == CLATTN_ENGINE_CLBLAST && values[0] == 0;
}

static void run_experiment(search *state, const cla_experiment *which)
{
    int64_t best[CLA_MAX_NAMES] = {0};
    for (int i = 0; i < CLA_MAX_NAMES && which->names[i][0]; i++)
        clattn_tuning_get(state->context, which->names[i], &best[i]);
    // CLBlast's own parameters cannot come back in this process, so their time is not taken again.
    double best_time = measure(state, which, best);
    int64_t fastest[CLA_MAX_NAMES] = {0};
    double fastest_time = INFINITY;
    for (int c = 0; c < cla_candidate_count(which) && goes_on(state, which); c++) {
        const int64_t *values = which->candidates[c];
        state->result.tried++;
        if (memcmp(values, best, sizeof best) == 0)
            continue;
        const double start = cla_seconds(), time = measure(state, which, values);
        if (isinf(time)) {
            state->result.rejected++;
            cla_log(state->context, "tuning: rejected %s %d: %s", which->names[0], (int)values[0],
                    clattn_last_error());
        }
        if (time < fastest_time) {
            fastest_time = time;
            memcpy(fastest, values, sizeof fastest);
        }
        // The best is timed again, so that a busy moment cannot have flattered the candidate.
        if (time < CLEAR_GAIN * best_time &&
            (is_clblasts_own(which, best) || time < CLEAR_GAIN * measure(state, which, best))) {
            best_time = time;
            memcpy(best, values, sizeof best);
        }
        state->longest = fmax(state->longest, cla_seconds() - start);
    }
    if (is_clblasts_own(which, best)) // the last candidate may have been wrong
        apply(state, which, fastest);
    apply(state, which, best);
}

clattn_status clattn_tune(clattn_context *context, const clattn_tune_desc *desc,
                          clattn_tune_result *result)
{
    enum {
        DEFAULT_SECONDS = 30,
        KNOWN_FLAGS = CLATTN_TUNE_SKIP_F32 | CLATTN_TUNE_SKIP_16_BIT | CLATTN_TUNE_CLBLAST
    };
    search state = {.context = context, .result = {sizeof state.result}, .start = cla_seconds()};
    cla_call *call = &state.call;
    if (cla_lock(call, context) && cla_read(call, desc, &state.desc))
        cla_choose_engine(call, state.desc.engine);
    cla_unlock(call);
    cla_known_flags(call, state.desc.flags, KNOWN_FLAGS, "desc->flags");
    cla_require(call, state.desc.seconds >= 0, "seconds is %g; it cannot be negative",
                state.desc.seconds);
    cla_require(call, !state.desc.model || state.desc.model->context == context,
                "desc->model belongs to another context");
    if (result)
        cla_write(call, &state.result, result);
    if (!cla_ok(call))
        return call->status;
    state.desc.seconds = state.desc.seconds > 0 ? state.desc.seconds : DEFAULT_SECONDS;

    context->rechooses = state.desc.model != NULL;
    memset(context->uses_case, 0, sizeof context->uses_case);
    run_model(&state);
    cla_experiment *list = cla_allocate(call, CLA_MAX_EXPERIMENTS, sizeof *list);
    const int count = list ? cla_list_experiments(context, &state.desc, list) : 0;
    for (int i = 0; i < count; i++)
        state.result.candidates += (uint32_t)cla_candidate_count(&list[i]);
    for (int i = 0; i < count && goes_on(&state, &list[i]); i++)
        run_experiment(&state, &list[i]);
    free(list);
    run_model(&state);
    context->rechooses = false;
    if (result)
        cla_write(call, &state.result, result);
    return call->status;
}
