#include "io/config.h"

#include <math.h>

// No JSON file has this key, since it is not UTF-8.
static const char source_key[] = "\xff";

void cla_config_name(cla_call *call, json_t *object, const char *source)
{
    cla_json_put(call, object, source_key, json_string_nocheck(source));
}

bool cla_config_has(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return value && !json_is_null(value);
}

bool cla_config_sets(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
           json_array_size(value) || json_object_size(value);
}

// The value, or NULL if there is none or it is not what was expected.
static const json_t *typed(cla_call *call, const json_t *object, const char *key, bool fits,
                           const char *expected)
{
    const json_t *value = json_object_get(object, key);
    if (!cla_config_has(object, key))
        return NULL;
    if (fits)
        return value;
    const char *source = json_string_value(json_object_get(object, source_key));
    source = source ? source : "config.json";
    if (json_is_number(value))
        cla_fail(call, CLATTN_BAD_FILE, "%s: %s is %.15g; expected %s", source, key,
                 json_number_value(value), expected);
    else if (cla_json_is_python_constant(value))
        cla_fail(call, CLATTN_BAD_FILE, "%s: %s is %s; expected %s", source, key,
                 json_string_value(value), expected);
    else if (json_is_string(value))
        cla_fail(call, CLATTN_BAD_FILE, "%s: %s is the string '%.100s'; expected %s", source, key,
                 json_string_value(value), expected);
    else
        cla_fail(call, CLATTN_BAD_FILE, "%s: %s is %s; expected %s", source, key,
                 json_is_array(value)    ? "a list"
                 : json_is_object(value) ? "an object"
                 : json_is_true(value)   ? "true"
                                         : "false",
                 expected);
    return NULL;
}

double cla_config_number(cla_call *call, const json_t *object, const char *key, double otherwise)
{
    const json_t *value = json_object_get(object, key);
    value = typed(call, object, key, json_is_number(value), "a finite number");
    return value ? json_number_value(value) : otherwise;
}

int32_t cla_config_count(cla_call *call, const json_t *object, const char *key, int32_t lowest,
                         int32_t otherwise)
{
    const json_t *value = json_object_get(object, key);
    const double count = json_number_value(value);
    char expected[64];
    snprintf(expected, sizeof expected, "a whole number from %d to %d", lowest, INT32_MAX);
    const bool fits =
        json_is_number(value) && count >= lowest && count <= INT32_MAX && count == floor(count);
    return typed(call, object, key, fits, expected) ? (int32_t)count : otherwise;
}

bool cla_config_flag(cla_call *call, const json_t *object, const char *key, bool otherwise)
{
    const json_t *value = json_object_get(object, key);
    value = typed(call, object, key, json_is_boolean(value), "true or false");
    return value ? json_is_true(value) : otherwise;
}

const char *cla_config_text(cla_call *call, const json_t *object, const char *key,
                            const char *otherwise)
{
    const json_t *value = json_object_get(object, key);
    value = typed(call, object, key, json_is_string(value), "a string");
    return value ? json_string_value(value) : otherwise;
}
