#include "cli/session.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct cleanup {
    struct cleanup *next;
    void (*release)(void *);
    void *object;
} cleanup;

void out_of_memory(session *cli)
{
    fputs("clattn: out of host memory\n", stderr);
    finish(cli, EXIT_FAILURE);
}

void at_finish(session *cli, void (*release)(void *), void *object)
{
    cleanup *added = calloc(1, sizeof *added);
    if (!added)
        out_of_memory(cli);
    *added = (cleanup){cli->cleanups, release, object};
    cli->cleanups = added;
}

void release_since(session *cli, const cleanup *mark)
{
    while (cli->cleanups != mark) {
        cleanup *last = cli->cleanups;
        cli->cleanups = last->next;
        last->release(last->object);
        free(last);
    }
}

void finish(session *cli, int exit_status)
{
    json_object_put(cli->report);
    release_since(cli, NULL);
    cli->values = NULL;
    clattn_context_destroy(cli->context);
    clattn_release_clblast_programs();
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("clattn: standard output");
        exit_status = EXIT_FAILURE;
    }
    exit(exit_status);
}

void usage_error(session *cli, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vcomplain(format, arguments);
    va_end(arguments);
    finish(cli, EXIT_BAD_INPUT);
}

// Whether the message has the flag as a word, with underscores for its dashes.
static bool mentions(const char *message, const char *flag)
{
    for (const char *at = message; *at; at++) {
        size_t i = 0;
        while (flag[i] && at[i] == (flag[i] == '-' ? '_' : flag[i]))
            i++;
        if (!flag[i] && (at == message || at[-1] == ' ') && !isalnum((unsigned char)at[i]) &&
            at[i] != '_')
            return true;
    }
    return false;
}

void check(session *cli, clattn_status status, const char *flag)
{
    if (status == CLATTN_OK)
        return;
    const char *message = clattn_last_error();
    if (status == CLATTN_BUILD_FAILED)
        complain_in_lines(message);
    else
        complain("%s%s%s%s%s", flag ? "--" : "", flag ? flag : "", flag ? ": " : "", message,
                 strstr(message, "is a bias") ? "; give it as --bias" : "");
    for (const input_file *input = cli->inputs; input && !flag; input = input->next)
        if (mentions(message, input->flag))
            complain("  where --%s is %s", input->flag, input->spec);
    const bool bad_input = status == CLATTN_INVALID_ARGUMENT || status == CLATTN_UNSUPPORTED ||
                           status == CLATTN_BAD_FILE;
    finish(cli, bad_input ? EXIT_BAD_INPUT : EXIT_FAILURE);
}

void note_input(session *cli, const char *flag, const char *spec)
{
    input_file **end = &cli->inputs;
    while (*end)
        end = &(*end)->next;
    *end = allocate(cli, 1, sizeof **end);
    **end = (input_file){NULL, flag, spec};
}

void *allocate(session *cli, int64_t count, size_t size)
{
    void *memory = (uint64_t)count < PTRDIFF_MAX ? calloc((size_t)count + 1, size) : NULL;
    if (!memory)
        out_of_memory(cli);
    at_finish(cli, free, memory);
    return memory;
}

json_object *report(session *cli)
{
    if (!cli->report)
        cli->report = new_report();
    return cli->report;
}
