// The tuner. It changes one thing at a time, and keeps a change that is right and clearly faster.
#include "cli/commands.h"
#include "cli/device.h"
#include "trials/timing.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { MAX_NAMES = 5, MAX_CANDIDATES = 8, BAR_WIDTH = 30 };
enum { PREFILL = 1, DECODE = 2, LAYER = 4 };

// Less than this is taken for noise.
#define CLEAR_GAIN 0.97

// Parameters that change together, what they affect, and their candidates up to a row of -1.
typedef struct {
    const char *names[MAX_NAMES];
    int shape; // AUTO for both
    clattn_engine engine;
    unsigned workloads;
    int64_t candidates[MAX_CANDIDATES][MAX_NAMES];
} experiment;

static const experiment experiments[] = {
    {{"cpu_vector_width", "cpu_tile_height"},
     CLATTN_KERNEL_SHAPE_CPU,
     CLATTN_ENGINE_FUSED,
     PREFILL | LAYER,
     {{8, 6}, {16, 12}, {16, 8}, {4, 12}, {8, 12}, {8, 4}, {-1}}},
    {{"cpu_key_block"},
     CLATTN_KERNEL_SHAPE_CPU,
     CLATTN_ENGINE_FUSED,
     PREFILL,
     {{48}, {64}, {96}, {144}, {-1}}},
    {{"cpu_strips"}, CLATTN_KERNEL_SHAPE_CPU, CLATTN_ENGINE_FUSED, PREFILL, {{4}, {8}, {16}, {-1}}},
    {{"cpu_linear_kib"},
     CLATTN_KERNEL_SHAPE_CPU,
     CLATTN_ENGINE_FUSED,
     LAYER,
     {{64}, {128}, {256}, {512}, {1024}, {-1}}},
    {{"gpu_team", "gpu_attention_quads"},
     CLATTN_KERNEL_SHAPE_GPU,
     CLATTN_ENGINE_FUSED,
     PREFILL | LAYER,
     {{256, 1}, {256, 2}, {128, 1}, {128, 2}, {64, 1}, {64, 2}, {-1}}},
    {{"gpu_matmul_quads"}, CLATTN_KERNEL_SHAPE_GPU, CLATTN_ENGINE_FUSED, LAYER, {{1}, {2}, {-1}}},
    {{"gpu_depth"},
     CLATTN_KERNEL_SHAPE_GPU,
     CLATTN_ENGINE_FUSED,
     PREFILL | LAYER,
     {{8}, {16}, {-1}}},
    {{"gpu_groups_per_unit"},
     CLATTN_KERNEL_SHAPE_GPU,
     CLATTN_ENGINE_FUSED,
     PREFILL | DECODE,
     {{1}, {2}, {4}, {8}, {16}, {-1}}},
    {{"clblast_tile", "clblast_team_side", "clblast_vector_m", "clblast_vector_n", "clblast_kreg"},
     CLATTN_KERNEL_SHAPE_AUTO,
     CLATTN_ENGINE_CLBLAST,
     PREFILL | LAYER,
     {{32, 4, 8, 4, 4},
      {64, 16, 4, 4, 0},
      {64, 8, 4, 4, 0},
      {64, 8, 8, 4, 4},
      {128, 16, 4, 4, 0},
      {-1}}},
    {{"engine"},
     CLATTN_KERNEL_SHAPE_AUTO,
     CLATTN_ENGINE_AUTO,
     PREFILL | DECODE | LAYER,
     {{CLATTN_ENGINE_FUSED}, {CLATTN_ENGINE_CLBLAST}, {-1}}},
};

enum { EXPERIMENT_COUNT = sizeof experiments / sizeof experiments[0] };

typedef struct {
    double start, budget;
    int done, total, rejected;
    bool finished;
    int64_t scale; // larger work for devices with many compute units
} progress;

static void show_progress(const progress *state, const char *name)
{
    if (!isatty(STDERR_FILENO))
        return;
    const double share = fmin(1, fmax((cla_seconds() - state->start) / state->budget,
                                      (double)state->done / state->total));
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    fprintf(stderr, "\r[%-*s] %3.0f%% %-24s%s", BAR_WIDTH, bar, 100 * share, name,
            state->finished ? "\n" : "");
}

static bool out_of_time(const progress *state)
{
    return cla_seconds() - state->start > state->budget;
}

// The geometric mean of the workloads' times; infinite if one fails or is wrong.
static double measure(session *cli, const experiment *which, int64_t scale)
{
    cla_timing timing = {0.25};
    const cla_timer timer = cla_timer_for(&timing);
    const struct {
        unsigned workload;
        cla_trial_body *body;
        const void *spec;
    } runs[] = {
        // Not timed: edges and masks, where a bad tile goes wrong.
        {0, cla_attention_trial,
         &(cla_attention_case){2, 2, 1, 77, 197, 64, 64,
                               CLA_WITH_LENGTHS | CLA_WITH_CAUSAL | CLA_WITH_OFFSET_END}},
        {0, cla_linear_trial, &(cla_linear_case){77, 66, 197}},
        {PREFILL, cla_attention_trial,
         &(cla_attention_case){scale, 4, 4, 1024, 1024, 64, 64, .timer = timer}},
        {PREFILL, cla_attention_trial,
         &(cla_attention_case){scale, 4, 1, 1024, 1024, 128, 128, CLA_WITH_CAUSAL, .timer = timer}},
        {DECODE, cla_attention_trial,
         &(cla_attention_case){1, 32, 8, 1, 4096, 128, 128, .timer = timer}},
        {LAYER, cla_layer_trial,
         &(cla_layer_case){{2 * scale, 8, 8, 128, 128, 64, 64, .timer = timer}, {512}, true}},
    };
    double logarithms = 0;
    int timed = 0;
    for (size_t i = 0; i < sizeof runs / sizeof runs[0]; i++) {
        if (runs[i].workload && !(runs[i].workload & which->workloads))
            continue;
        const clattn_status status = cla_trial_run(
            (cla_trial_setup){context(cli), which->engine, i}, runs[i].body, runs[i].spec, NULL);
        if (status == CLATTN_DEVICE_LOST)
            check(cli, status, NULL);
        if (status != CLATTN_OK)
            return INFINITY;
        logarithms += runs[i].workload ? log(timing.least_ms) : 0;
        timed += runs[i].workload != 0;
    }
    return exp(logarithms / timed);
}

static bool apply(session *cli, const experiment *which, const int64_t *values)
{
    for (int i = 0; i < MAX_NAMES && which->names[i]; i++)
        check(cli, clattn_tuning_set(context(cli), which->names[i], values[i]), NULL);
    return which->engine != CLATTN_ENGINE_CLBLAST ||
           clattn_tuning_apply_to_clblast(context(cli)) == CLATTN_OK;
}

static void run_experiment(session *cli, const experiment *which, progress *state)
{
    int64_t best[MAX_NAMES] = {0};
    for (int i = 0; i < MAX_NAMES && which->names[i]; i++)
        check(cli, clattn_tuning_get(context(cli), which->names[i], &best[i]), NULL);
    show_progress(state, which->names[0]);
    double best_time = apply(cli, which, best) ? measure(cli, which, state->scale) : INFINITY;
    for (int c = 0; which->candidates[c][0] >= 0 && !out_of_time(state); c++, state->done++) {
        const int64_t *values = which->candidates[c];
        if (memcmp(values, best, sizeof best) == 0)
            continue;
        show_progress(state, which->names[0]);
        const double time =
            apply(cli, which, values) ? measure(cli, which, state->scale) : INFINITY;
        state->rejected += isinf(time) != 0;
        if (isinf(time) && given(cli, "verbose"))
            fprintf(stderr, "\nclattn: rejected %s %d: %s\n", which->names[0], (int)values[0],
                    clattn_last_error());
        // The best is timed again, so that a busy moment cannot have flattered the candidate.
        if (time < CLEAR_GAIN * best_time &&
            (isinf(best_time) || !apply(cli, which, best) ||
             time < CLEAR_GAIN * measure(cli, which, state->scale))) {
            best_time = time;
            memcpy(best, values, sizeof best);
        }
    }
    apply(cli, which, best);
}

static bool applies(const experiment *which, int shape, clattn_engine engine)
{
    return (which->shape == CLATTN_KERNEL_SHAPE_AUTO || which->shape == shape) &&
           (engine == CLATTN_ENGINE_AUTO || which->engine == engine) &&
           (which->engine == CLATTN_ENGINE_FUSED || clattn_engine_available(CLATTN_ENGINE_CLBLAST));
}

static void save_and_report(session *cli, const progress *state, const int64_t *before)
{
    char path[4096];
    json_t *values = json_object();
    json_object_set_new(report(cli), "parameters", values);
    check(cli, clattn_tuning_save(context(cli), path, sizeof path), NULL);
    for (size_t i = 0; clattn_tuning_name(i); i++) {
        int64_t value = 0;
        check(cli, clattn_tuning_get(context(cli), clattn_tuning_name(i), &value), NULL);
        json_object_set_new(values, clattn_tuning_name(i), json_integer(value));
        if (value != before[i] && !given(cli, "json"))
            printf("%s %d (was %d)\n", clattn_tuning_name(i), (int)value, (int)before[i]);
    }
    json_object_update_new(report(cli), json_pack("{s:o, s:i, s:i, s:i}", "path", json_text(path),
                                                  "candidates", state->total, "tried", state->done,
                                                  "rejected", state->rejected));
    if (!given(cli, "json"))
        printf("%s: tried %d of %d candidates and rejected %d%s.\nSaved %s\n", device_name(cli),
               state->done, state->total, state->rejected,
               state->done < state->total ? "; more --seconds would try the rest" : "", path);
    report_device(cli, running_engine(cli, CLATTN_ENGINE_AUTO));
}

void tune_command(session *cli)
{
    const clattn_engine engine = engine_option(cli);
    clattn_context_stats stats = {sizeof stats};
    clattn_device_info info = {sizeof info};
    check(cli, clattn_context_get_stats(context(cli), &stats), NULL);
    check(cli, clattn_device_describe(clattn_context_device(context(cli)), &info), NULL);
    size_t names = 0;
    while (clattn_tuning_name(names))
        names++;
    int64_t *before = allocate(cli, (int64_t)names, sizeof *before);
    for (size_t i = 0; i < names; i++)
        check(cli, clattn_tuning_get(context(cli), clattn_tuning_name(i), &before[i]), NULL);

    progress state = {cla_seconds(), (double)integer_option(cli, "seconds", 120, 1, INT32_MAX),
                      .scale = (int64_t)fmin(1 + info.compute_units / 16.0, 8)};
    for (int i = 0; i < EXPERIMENT_COUNT; i++)
        for (int c = 0; applies(&experiments[i], stats.kernel_shape, engine) &&
                        experiments[i].candidates[c][0] >= 0;
             c++)
            state.total++;
    for (int i = 0; i < EXPERIMENT_COUNT && !out_of_time(&state); i++)
        if (applies(&experiments[i], stats.kernel_shape, engine))
            run_experiment(cli, &experiments[i], &state);
    state.finished = true;
    show_progress(&state, "");
    save_and_report(cli, &state, before);
}
