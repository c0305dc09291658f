// The device that the options choose: its context, engine and type, and timing on it.
#ifndef CLI_DEVICE_H
#define CLI_DEVICE_H

#include "cli/options.h"

// Created at first use, from the options.
clattn_context *context(session *cli);
const char *device_name(session *cli);

// The engine option. CLBlast gets its tuned parameters here, if it will run.
clattn_engine engine_option(session *cli);
const char *running_engine(session *cli, clattn_engine engine); // the name of what it stands for
clattn_dtype dtype_option(session *cli);
clattn_dtype stored_dtype_option(session *cli, const char *flag); // by default that of --dtype
clattn_math math_option(session *cli);

// With --repeat, times that many more calls of `run`, each to the end of its work.
void time_repeats(session *cli, void (*run)(session *, void *), void *state);

// Adds the device and the context's counts to the report.
void report_device(session *cli, const char *engine);

#endif
