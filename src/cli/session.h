// One run of the command: its arguments, what it owns, its report, and how it ends.
// A failure ends the process, after releasing whatever was handed to at_finish().
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "cli/terminal/report.h"
#include "cli/terminal/text.h"

#include <clattn/clattn.h>

enum { EXIT_BAD_INPUT = 2 };

typedef struct input_file {
    struct input_file *next;
    const char *flag, *spec;
} input_file;

// It starts zeroed.
typedef struct {
    const struct subcommand *command;
    const char **values; // by row of the table of options; NULL where absent
    const char *operand;
    input_file *inputs;
    struct output *outputs;
    clattn_context *context; // NULL until a device is needed
    clattn_device_info device;
    json_object *report;
    struct cleanup *cleanups;
} session;

void at_finish(session *cli, void (*release)(void *), void *object);

// Releases early what was handed over since `cleanups` was `mark`, the last first.
void release_since(session *cli, const struct cleanup *mark);

_Noreturn void finish(session *cli, int exit_status);
_Noreturn void out_of_memory(session *cli);
_Noreturn void usage_error(session *cli, const char *format, ...) CLA_PRINTF(2);

// Exits unless the library call worked. `flag` is the option that it was about, or NULL.
void check(session *cli, clattn_status status, const char *flag);

// Lets check() say which file a tensor in a message of the library came from.
void note_input(session *cli, const char *flag, const char *spec);

// Zeroed, and freed at the finish.
void *allocate(session *cli, int64_t count, size_t size);

// The object that --json prints.
json_object *report(session *cli);

#endif
