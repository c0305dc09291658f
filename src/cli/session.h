// What every subcommand shares: the context, errors, timing and the report.
// A failure ends the process, after releasing whatever was handed to at_finish().
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "cli/options.h"

#include <clattn/clattn.h>

#include <jansson.h>

enum { EXIT_BAD_INPUT = 2 };

void at_finish(void (*release)(void *), void *object);
_Noreturn void finish(int exit_status);
_Noreturn void usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Exits unless the library call worked. `flag` is the option that it was about, or NULL.
void check(clattn_status status, const char *flag);

// Zeroed, and freed at the finish.
void *allocate(int64_t count, size_t size);

// Created at first use, from the options.
clattn_context *context(void);
const char *device_name(void);

// The engine option. CLBlast gets its tuned parameters here, if it will run.
clattn_engine engine_option(void);
const char *running_engine(clattn_engine engine); // the name of what it stands for
clattn_dtype dtype_option(void);

// With --repeat, times that many more calls of `run`, each to the end of its work.
void time_repeats(void (*run)(void *), void *state);

// The object that --json prints at a successful finish.
json_t *report(void);
void report_device(const char *engine);

// A JSON string, even if the text is not UTF-8.
json_t *json_text(const char *text);

#endif
