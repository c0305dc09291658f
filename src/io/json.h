// JSON from files, within limits that bound what Jansson allocates for it.
#ifndef CLA_JSON_H
#define CLA_JSON_H

#include "io/archive.h"

// Jansson takes up to 250 bytes for a value that is three in the file, so values are counted too.
typedef struct {
    int64_t bytes, values;
} cla_json_limits;

// The object in `text`, which is changed. `what` names it in messages.
json_t *cla_json_parse(cla_call *call, const char *what, char *text, size_t size,
                       int64_t max_values, size_t flags);

// The object in a file as Python or an editor wrote it. All numbers are reals, and NaN and the
// infinities are strings that spell them.
json_t *cla_json_read(cla_call *call, const char *path, cla_json_limits limits);

bool cla_json_is_python_constant(const json_t *value);

// Jansson reports a failed allocation as bad JSON, or not at all. Clear errno before its call, and
// call this after it.
void cla_check_json_memory(cla_call *call, const char *what);

// For objects that serve as hash tables. Takes `value`; the key need not be UTF-8.
void cla_json_put(cla_call *call, json_t *object, const char *key, json_t *value);

#endif
