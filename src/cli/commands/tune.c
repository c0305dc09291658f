// Runs the library's tuner with a progress bar, and saves what it found.
#include "cli/commands/commands.h"
#include "cli/device.h"
#include "cli/inputs/model.h"
#include "cli/system/system.h"

#include <stdio.h>
#include <string.h>

enum { BAR_WIDTH = 30 };

static int show_search(void *user, const char *parameter, double share)
{
    (void)user;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    fprintf(stderr, "\r[%-*s] %3.0f%% %-32s", BAR_WIDTH, bar, 100 * share, parameter);
    return 0;
}

static void save_and_report(session *cli, const clattn_tune_result *result, const int64_t *before)
{
    char path[4096];
    json_object *values = add_object(report(cli), "parameters");
    check(cli, clattn_tuning_save(context(cli), path, sizeof path), NULL);
    for (size_t i = 0; clattn_tuning_name(i); i++) {
        int64_t value = 0;
        check(cli, clattn_tuning_get(context(cli), clattn_tuning_name(i), &value), NULL);
        add_integer(values, clattn_tuning_name(i), value);
        if (value != before[i] && !given(cli, "json"))
            printf("%s %d (was %d)\n", clattn_tuning_name(i), (int)value, (int)before[i]);
    }
    add_text(report(cli), "path", path);
    add_integer(report(cli), "candidates", result->candidates);
    add_integer(report(cli), "tried", result->tried);
    add_integer(report(cli), "rejected", result->rejected);
    if (!given(cli, "json"))
        printf("%s: tried %u of %u candidates and rejected %u%s.\nSaved %s\n", device_name(cli),
               result->tried, result->candidates, result->rejected,
               result->tried < result->candidates ? "; more --seconds would try the rest" : "",
               path);
    report_device(cli, running_engine(cli, CLATTN_ENGINE_AUTO));
}

void tune_command(session *cli)
{
    const uint32_t skipped = !given(cli, "dtype")              ? 0
                             : dtype_option(cli) == CLATTN_F32 ? CLATTN_TUNE_SKIP_16_BIT
                                                               : CLATTN_TUNE_SKIP_F32;
    const clattn_tune_desc desc = {
        sizeof desc,
        CLATTN_TUNE_CLBLAST | skipped,
        engine_option(cli),
        .seconds = (double)integer_option(cli, "seconds", cli->operand ? 45 : 120, 1, INT32_MAX),
        .progress = stderr_is_terminal() ? show_search : NULL,
        .model = cli->operand ? open_model(cli, cli->operand) : NULL};
    size_t names = 0;
    while (clattn_tuning_name(names))
        names++;
    int64_t *before = allocate(cli, (int64_t)names, sizeof *before);
    for (size_t i = 0; i < names; i++)
        check(cli, clattn_tuning_get(context(cli), clattn_tuning_name(i), &before[i]), NULL);

    clattn_tune_result result = {sizeof result};
    const clattn_status status = clattn_tune(context(cli), &desc, &result);
    if (desc.progress) {
        show_search(NULL, "", 1);
        fputc('\n', stderr);
    }
    check(cli, status, NULL);
    save_and_report(cli, &result, before);
}
