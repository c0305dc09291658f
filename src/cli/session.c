#include "cli/session.h"

#include "cli/tensors.h"
#include "trials/timing.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct cleanup {
    struct cleanup *next;
    void (*release)(void *);
    void *object;
} cleanup;

static cleanup *cleanups;
static clattn_context *the_context;
static clattn_device_info device = {sizeof device};
static json_t *the_report;

static _Noreturn void out_of_memory(void)
{
    fputs("clattn: out of host memory\n", stderr);
    finish(EXIT_FAILURE);
}

void at_finish(void (*release)(void *), void *object)
{
    cleanup *added = calloc(1, sizeof *added);
    if (!added)
        out_of_memory();
    *added = (cleanup){cleanups, release, object};
    cleanups = added;
}

void finish(int exit_status)
{
    if (exit_status == EXIT_SUCCESS && the_report && given("json")) {
        json_dumpf(the_report, stdout, JSON_REAL_PRECISION(6));
        putchar('\n');
    }
    json_decref(the_report);
    while (cleanups) {
        cleanup *last = cleanups;
        cleanups = last->next;
        last->release(last->object);
        free(last);
    }
    clattn_context_destroy(the_context);
    clattn_release_clblast_programs();
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("clattn: standard output");
        exit_status = EXIT_FAILURE;
    }
    exit(exit_status);
}

void usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("clattn: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    finish(EXIT_BAD_INPUT);
}

void check(clattn_status status, const char *flag)
{
    if (status == CLATTN_OK)
        return;
    const char *message = clattn_last_error();
    fprintf(stderr, "clattn: %s%s%s%s%s\n", flag ? "--" : "", flag ? flag : "", flag ? ": " : "",
            message, strstr(message, "is a bias") ? "; give it as --bias" : "");
    if (!flag)
        name_inputs_in(message);
    const bool input = status == CLATTN_INVALID_ARGUMENT || status == CLATTN_UNSUPPORTED ||
                       status == CLATTN_BAD_FILE;
    finish(input ? EXIT_BAD_INPUT : EXIT_FAILURE);
}

void *allocate(int64_t count, size_t size)
{
    void *memory = (uint64_t)count < PTRDIFF_MAX ? calloc((size_t)count + 1, size) : NULL;
    if (!memory)
        out_of_memory();
    at_finish(free, memory);
    return memory;
}

static void log_line(void *user, const char *message)
{
    (void)user;
    if (given("verbose") || strncmp(message, "warning", 7) == 0)
        fprintf(stderr, "clattn: %s\n", message);
}

clattn_context *context(void)
{
    if (the_context)
        return the_context;
    const clattn_context_desc desc = {
        sizeof desc, CLATTN_CONTEXT_COMPILE_ON_USE,
        .scratch_limit = (uint64_t)integer_option("scratch-limit", 0, 1, INT32_MAX) << 20,
        .device = text_option("device"), .log = log_line};
    check(clattn_context_create(&desc, &the_context), NULL);
    check(clattn_device_describe(clattn_context_device(the_context), &device), NULL);
    return the_context;
}

const char *device_name(void)
{
    context();
    return device.name;
}

const char *running_engine(clattn_engine engine)
{
    int64_t running = engine;
    if (engine == CLATTN_ENGINE_AUTO)
        check(clattn_tuning_get(context(), "engine", &running), NULL);
    return clattn_engine_name(engine == CLATTN_ENGINE_AUTO && !clattn_engine_available(running)
                                  ? CLATTN_ENGINE_FUSED
                                  : running);
}

clattn_engine engine_option(void)
{
    const clattn_engine engine =
        choice_option("engine", (const char *[]){"auto", "fused", "clblast", NULL});
    if (strcmp(running_engine(engine), "clblast") == 0 &&
        clattn_tuning_apply_to_clblast(context()) != CLATTN_OK)
        fprintf(stderr, "clattn: warning: CLBlast keeps its own parameters: %s\n",
                clattn_last_error());
    return engine;
}

clattn_dtype dtype_option(void)
{
    return choice_option("dtype", (const char *[]){"f32", "f16", "bf16", NULL});
}

void time_repeats(void (*run)(void *), void *state)
{
    const int64_t count = integer_option("repeat", 0, 0, INT32_MAX);
    double *times = allocate(count, sizeof *times);
    check(clattn_context_finish(context()), NULL);
    for (int64_t i = 0; i < count; i++) {
        const double start = cla_seconds();
        run(state);
        check(clattn_context_finish(context()), NULL);
        times[i] = 1e3 * (cla_seconds() - start);
    }
    if (count == 0)
        return;
    const double middle = cla_median(times, count);
    json_object_set_new(report(), "median_ms", json_real(middle));
    json_object_set_new(report(), "min_ms", json_real(times[0]));
    if (!given("json"))
        printf("%s: median %.3f ms, least %.3f ms\n", device_name(), middle, times[0]);
}

json_t *report(void)
{
    if (!the_report)
        the_report = json_object();
    if (!the_report)
        out_of_memory();
    return the_report;
}

void report_device(const char *engine)
{
    clattn_context_stats stats = {sizeof stats};
    check(clattn_context_get_stats(context(), &stats), NULL);
    json_object_set_new(report(), "device", json_text(device_name()));
    json_object_set_new(report(), "engine", json_string(engine));
    json_object_set_new(report(), "programs_compiled",
                        json_integer((json_int_t)stats.programs_compiled));
    json_object_set_new(report(), "programs_from_cache",
                        json_integer((json_int_t)stats.programs_from_cache));
    json_object_set_new(report(), "scratch_bytes", json_integer((json_int_t)stats.scratch_bytes));
}

json_t *json_text(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    char *plain = allocate((int64_t)strlen(text), 1);
    for (size_t i = 0; text[i]; i++)
        plain[i] = (char)(text[i] & 0x80 ? '?' : text[i]);
    return json_string(plain);
}
