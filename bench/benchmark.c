// Measures the device's ceilings, then a suite of workloads, each checked before it is timed.
#include "precision.h"

#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum { ATTENTION, TRAINING, LAYER } workload_kind;

typedef struct {
    const char *name;
    workload_kind kind;
    cla_attention_case size; // a layer's width is heads * head_size
} workload;

static const double padded_lengths[] = {128, 112, 96, 80, 64, 48, 32, 16};

static const workload suite[] = {
    {"layer 32x64x512", LAYER, {32, 8, 8, 64, 64, 64, 64}},
    {"BERT layer 8x128x768", LAYER, {8, 12, 12, 128, 128, 64, 64}},
    {"BERT layer, padded",
     LAYER,
     {8, 12, 12, 128, 128, 64, 64, CLA_WITH_LENGTHS, .lengths = padded_lengths}},
    {"ViT layer 4x197x768", LAYER, {4, 12, 12, 197, 197, 64, 64}},
    {"Whisper layer 1x1500x384", LAYER, {1, 6, 6, 1500, 1500, 64, 64}},
    {"Llama layer 1x256x2048", LAYER, {1, 32, 8, 256, 256, 64, 64, CLA_WITH_CAUSAL}},
    {"Llama layer, f16", LAYER, {1, 32, 8, 256, 256, 64, 64, CLA_WITH_CAUSAL, CLATTN_F16}},
    {"tiny layer 1x32x384", LAYER, {1, 12, 12, 32, 32, 32, 32}},
    {"H8 L1024 D64", ATTENTION, {1, 8, 8, 1024, 1024, 64, 64}},
    {"H8 L1024 D64, causal", ATTENTION, {1, 8, 8, 1024, 1024, 64, 64, CLA_WITH_CAUSAL}},
    {"H8 L1024 D64, f16", ATTENTION, {1, 8, 8, 1024, 1024, 64, 64, 0, CLATTN_F16}},
    {"H2 L4096 D128, causal", ATTENTION, {1, 2, 2, 4096, 4096, 128, 128, CLA_WITH_CAUSAL}},
    {"B8 H8 L77 D40", ATTENTION, {8, 8, 8, 77, 77, 40, 40}},
    {"B4 H16 L197 D80", ATTENTION, {4, 16, 16, 197, 197, 80, 80}},
    {"B4 H5 L512 D20", ATTENTION, {4, 5, 5, 512, 512, 20, 20}},
    {"H8 L4096 D64", ATTENTION, {1, 8, 8, 4096, 4096, 64, 64}},
    {"decode H32 G8 L4096 D128", ATTENTION, {1, 32, 8, 1, 4096, 128, 128}},
    {"decode H32 G8 L32768 D128", ATTENTION, {1, 32, 8, 1, 32768, 128, 128}},
    {"decode H32 G8 L32768, f16", ATTENTION, {1, 32, 8, 1, 32768, 128, 128, 0, CLATTN_F16}},
    {"training H8 L1024 D64", TRAINING, {1, 8, 8, 1024, 1024, 64, 64}},
    {"training H8 L1024, causal", TRAINING, {1, 8, 8, 1024, 1024, 64, 64, CLA_WITH_CAUSAL}},
};

typedef struct {
    const char *device, *only, *engine;
    double seconds;
    bool json, stock_clblast, list, kernels, precision;
} settings;

// The work that the result needs: hidden scores and padded keys do not count.
static double needed_flops(const workload *work)
{
    const cla_attention_case *size = &work->size;
    double keys = 0; // over the batch
    for (int64_t b = 0; b < size->items; b++)
        keys += size->lengths ? size->lengths[b] : (double)size->keys;
    const double width = (double)(size->heads * size->head_size), queries = (double)size->queries;
    const double attention = 4 * width * queries * keys *
                             (size->options & CLA_WITH_CAUSAL ? (queries + 1) / (2 * queries) : 1);
    const double projections =
        4 * width *
        (width * (double)size->items * queries + (double)(size->kv_heads * size->head_size) * keys);
    return work->kind == LAYER      ? attention + projections
           : work->kind == TRAINING ? 3.5 * attention
                                    : attention;
}

// Inputs, weights and outputs, once each.
static double needed_bytes(const workload *work)
{
    const cla_attention_case *size = &work->size;
    const int64_t width = size->heads * size->head_size,
                  kv_width = size->kv_heads * size->head_size;
    const int64_t others =
        work->kind == LAYER ? width * (width + kv_width) : size->items * size->keys * kv_width;
    return (double)((work->kind == TRAINING ? 4 : 2) *
                    (size->items * size->queries * width + others)) *
           (double)clattn_dtype_size(size->dtype);
}

static void describe(json_object *row, const workload *work)
{
    static const char *const kinds[] = {"attention", "training", "layer"};
    const cla_attention_case *size = &work->size;
    add_text(row, "name", work->name);
    add_text(row, "kind", kinds[work->kind]);
    add_integer(row, "batch", size->items);
    add_integer(row, "heads", size->heads);
    add_integer(row, "kv_heads", size->kv_heads);
    add_integer(row, "queries", size->queries);
    add_integer(row, "keys", size->keys);
    add_integer(row, "head_size", size->head_size);
    add_flag(row, "causal", (size->options & CLA_WITH_CAUSAL) != 0);
    add_text(row, "dtype", clattn_dtype_name(size->dtype));
    json_object *lengths = add_list(row, "lengths");
    for (int64_t b = 0; size->lengths && b < size->items; b++)
        add_integer(lengths, NULL, (int64_t)size->lengths[b]);
}

static void measure(json_object *row, clattn_context *context, const workload *work,
                    clattn_engine engine, const machine_peaks *peaks, const settings *chosen)
{
    cla_trial_body *const bodies[] = {cla_attention_trial, cla_attention_backward_trial,
                                      cla_layer_trial};
    cla_timing timing = {chosen->seconds};
    cla_layer_case spec = {work->size, {work->size.heads * work->size.head_size}, true};
    spec.attention.timer = chosen->kernels ? profiling_timer(&timing) : cla_timer_for(&timing);
    clattn_context_stats stats = {sizeof stats};
    double error = 0;
    require(clattn_context_release_scratch(context));
    require(cla_trial_run((cla_trial_setup){context, engine, 1}, bodies[work->kind],
                          work->kind == LAYER ? (const void *)&spec : &spec.attention, &error));
    require(clattn_context_get_stats(context, &stats));

    const double gflops = needed_flops(work) / timing.median_ms / 1e6;
    const double floor_ms =
        fmax(needed_flops(work) / peaks->gflops, needed_bytes(work) / peaks->gigabytes) / 1e6;
    if (!chosen->json)
        printf("%-28s %-8s %9.3f %8.1f %8.0f%% %8.1f %8.1e\n", work->name,
               clattn_engine_name(engine), timing.median_ms, gflops,
               100 * floor_ms / timing.median_ms, (double)stats.scratch_bytes * 0x1p-20, error);
    describe(row, work);
    report_kernels(add_list(row, "kernels"), chosen->json);
    fflush(stdout);
    add_text(row, "engine", clattn_engine_name(engine));
    add_real(row, "median_ms", timing.median_ms);
    add_real(row, "min_ms", timing.least_ms);
    add_real(row, "gflops", gflops);
    add_real(row, "floor_ms", floor_ms);
    add_integer(row, "scratch_bytes", (int64_t)stats.scratch_bytes);
    add_real(row, "error", error);
}

static settings parse(int count, char **words)
{
    static const struct option options[] = {
        {"device", 1, NULL, 'd'},    {"only", 1, NULL, 'o'},
        {"engine", 1, NULL, 'e'},    {"seconds", 1, NULL, 's'},
        {"json", 0, NULL, 'j'},      {"stock-clblast", 0, NULL, 'c'},
        {"list", 0, NULL, 'l'},      {"kernels", 0, NULL, 'k'},
        {"precision", 0, NULL, 'p'}, {0}};
    settings chosen = {.only = "", .seconds = 0.5};
    bool valid = true;
    for (int option; (option = getopt_long(count, words, "", options, NULL)) != -1;) {
        chosen.device = option == 'd' ? optarg : chosen.device;
        chosen.only = option == 'o' ? optarg : chosen.only;
        chosen.engine = option == 'e' ? optarg : chosen.engine;
        chosen.seconds = option == 's' ? strtod(optarg, NULL) : chosen.seconds;
        chosen.json |= option == 'j';
        chosen.stock_clblast |= option == 'c';
        chosen.list |= option == 'l';
        chosen.kernels |= option == 'k';
        chosen.precision |= option == 'p';
        valid &= option != '?';
    }
    if (!valid || optind < count || !(chosen.seconds > 0) ||
        (chosen.engine && strcmp(chosen.engine, "fused") != 0 &&
         strcmp(chosen.engine, "clblast") != 0)) {
        fputs("Usage: clattn-bench [--device SPEC] [--only NAME] [--engine fused|clblast] "
              "[--seconds S]\n"
              "                    [--stock-clblast] [--kernels] [--precision] [--json] [--list]\n"
              "NAME is a workload's whole name, or else a part of several.\n",
              stderr);
        exit(2);
    }
    return chosen;
}

static bool is_chosen(const workload *work, const char *only)
{
    for (size_t i = 0; i < sizeof suite / sizeof suite[0]; i++)
        if (strcmp(suite[i].name, only) == 0)
            return work == &suite[i];
    return strstr(work->name, only) != NULL;
}

static json_object *run_suite(const settings *chosen)
{
    clattn_context *context = NULL;
    clattn_device_info info = {sizeof info};
    machine_peaks peaks;
    if (chosen->kernels)
        context = create_profiled_context(chosen->device);
    else
        require(clattn_context_create(
            &(clattn_context_desc){sizeof(clattn_context_desc), .device = chosen->device},
            &context));
    require(clattn_device_describe(clattn_context_device(context), &info));
    if (!chosen->stock_clblast)
        require(clattn_tuning_apply_to_clblast(context));
    require(cla_trial_run((cla_trial_setup){context}, measure_peaks, &peaks, NULL));
    if (!chosen->json)
        printf("%s (%s %s): FMA peak %.1f GFLOP/s, dot-product peak %.1f Gop/s, bandwidth %.1f "
               "GB/s\n\n",
               info.name, info.platform, info.driver, peaks.gflops, peaks.dot_gops,
               peaks.gigabytes);
    if (!chosen->json && !chosen->precision)
        printf("%-28s %-8s %9s %8s %9s %8s %8s\n", "workload", "engine", "ms", "GFLOP/s",
               "of floor", "MiB", "error");
    json_object *report = new_report();
    add_text(report, "device", info.name);
    add_flag(report, "is_gpu", info.type == CLATTN_DEVICE_GPU);
    add_integer(report, "compute_units", info.compute_units);
    add_real(report, "peak_gflops", peaks.gflops);
    add_real(report, "peak_dot_gops", peaks.dot_gops);
    add_real(report, "bandwidth_gb_s", peaks.gigabytes);
    json_object *rows = add_list(report, "rows");
    if (chosen->precision)
        measure_precision((cla_trial_setup){context,
                                            chosen->engine && !strcmp(chosen->engine, "clblast")
                                                ? CLATTN_ENGINE_CLBLAST
                                                : CLATTN_ENGINE_FUSED,
                                            1},
                          &peaks, chosen->only, chosen->seconds, chosen->json, rows);
    for (size_t i = 0; !chosen->precision && i < sizeof suite / sizeof suite[0]; i++)
        for (clattn_engine engine = CLATTN_ENGINE_FUSED; engine <= CLATTN_ENGINE_CLBLAST; engine++)
            if (is_chosen(&suite[i], chosen->only) &&
                (chosen->engine ? !strcmp(chosen->engine, clattn_engine_name(engine))
                                : clattn_engine_available(engine)))
                measure(add_object(rows, NULL), context, &suite[i], engine, &peaks, chosen);
    clattn_context_destroy(context);
    return report;
}

int main(int count, char **words)
{
    const settings chosen = parse(count, words);
    for (size_t i = 0; chosen.list && i < sizeof suite / sizeof suite[0]; i++)
        if (is_chosen(&suite[i], chosen.only))
            puts(suite[i].name);
    json_object *report = chosen.list ? NULL : run_suite(&chosen);
    if (report && chosen.json)
        print_report(report);
    json_object_put(report);
    return EXIT_SUCCESS;
}
