#include "cli/commands.h"
#include "cli/session.h"

#include <stdio.h>
#include <stdlib.h>

static void note_check(void *list, const char *name, clattn_status status, double error)
{
    json_array_append_new(list, json_pack("{s:s, s:f}", "name", name, "error", error));
    if (status != CLATTN_OK)
        fprintf(stderr, "  FAILED  %s: %s\n", name, clattn_last_error());
    else if (!given("json"))
        printf("  ok      %-34s error %.1e\n", name, error);
    fflush(stdout);
}

void selftest_command(void)
{
    const clattn_engine engine = engine_option();
    json_t *list = json_array();
    json_object_set_new(report(), "checks", list);
    if (!given("json"))
        printf("%s, engine %s\n", device_name(), running_engine(engine));
    check(clattn_selftest(context(), engine, note_check, list), NULL);
    report_device(running_engine(engine));
}
