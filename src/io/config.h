// Typed values of config.json. A key that is absent or null gives `otherwise`; one of another type
// fails, with its name and value.
#ifndef CLA_CONFIG_H
#define CLA_CONFIG_H

#include "io/json.h"

// For settings from another file: messages then name that.
void cla_config_name(cla_call *call, json_t *object, const char *source);

bool cla_config_has(const json_t *object, const char *key);

// Whether Python would take the value as true: it is not null, false, zero or empty.
bool cla_config_sets(const json_t *object, const char *key);

double cla_config_number(cla_call *call, const json_t *object, const char *key, double otherwise);
int32_t cla_config_count(cla_call *call, const json_t *object, const char *key, int32_t lowest,
                         int32_t otherwise);
bool cla_config_flag(cla_call *call, const json_t *object, const char *key, bool otherwise);
const char *cla_config_text(cla_call *call, const json_t *object, const char *key,
                            const char *otherwise);

#endif
