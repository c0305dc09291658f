// The rotary embedding of config.json, as older and newer transformers write it.
#include "io/config.h"
#include "io/settings.h"

#include <string.h>

static double required_number(cla_call *call, const json_t *rope, const char *name, const char *key)
{
    cla_expect_file(call, cla_config_has(rope, key), "config.json: %s has no %s", name, key);
    return cla_config_number(call, rope, key, 0);
}

// As in transformers, the top level wins here.
static int32_t original_length(cla_call *call, const json_t *config, const json_t *rope,
                               const char *name)
{
    static const char key[] = "original_max_position_embeddings";
    if (cla_config_has(config, key) || cla_config_has(rope, key))
        return cla_config_count(call, cla_config_has(config, key) ? config : rope, key, 1, 0);
    const int32_t length = cla_config_count(call, config, "max_position_embeddings", 1, 0);
    cla_expect_file(call, length, "config.json: %s has no %s", name, key);
    return length;
}

// A setting of the rope's own object, or else of the top level.
static double inherited(cla_call *call, const json_t *config, const json_t *rope, const char *key,
                        double otherwise)
{
    return cla_config_number(call, cla_config_has(rope, key) ? rope : config, key, otherwise);
}

clattn_rotary cla_read_rotary(cla_call *call, const json_t *config, const cla_family *family)
{
    // A rope_scaling that is not empty replaces rope_parameters whole, the base with it.
    const char *name = cla_config_sets(config, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    const json_t *rope = json_object_get(config, name);
    cla_expect_file(call, !cla_config_has(config, name) || json_is_object(rope),
                    "config.json: %s is not an object", name);
    cla_ensure(call,
               !json_object_get(rope, "full_attention") &&
                   !json_object_get(rope, "sliding_attention"),
               CLATTN_UNSUPPORTED,
               "config.json has %s for each kind of layer, which is not supported", name);
    clattn_rotary rotary = {
        sizeof rotary, .base = inherited(call, config, rope, "rope_theta", family->default_base)};
    cla_expect_file(call, rotary.base >= 1, "config.json: rope_theta is %g; expected at least 1",
                    rotary.base);

    const char *type = cla_config_text(
        call, rope, cla_config_has(rope, "rope_type") ? "rope_type" : "type", "default");
    const bool is_plain = strcmp(type, "default") == 0, is_linear = strcmp(type, "linear") == 0;
    cla_ensure(call, is_plain || is_linear || strcmp(type, "llama3") == 0, CLATTN_UNSUPPORTED,
               "config.json: %s has the rope_type '%s'; default, linear and llama3 are supported",
               name, type);
    // These families rotate whole heads. Only the scaled types, and a model's own code, read it.
    if (!is_plain || cla_config_sets(config, "auto_map"))
        cla_ensure(call, inherited(call, config, rope, "partial_rotary_factor", 1) == 1,
                   CLATTN_UNSUPPORTED,
                   "config.json sets partial_rotary_factor, which is not supported in a %s model",
                   family->model_type);
    if (is_plain)
        return rotary;
    rotary.scaling = is_linear ? CLATTN_ROTARY_SCALING_LINEAR : CLATTN_ROTARY_SCALING_LLAMA3;
    rotary.factor = required_number(call, rope, name, "factor");
    if (is_linear)
        return rotary;
    rotary.low_freq_factor = required_number(call, rope, name, "low_freq_factor");
    rotary.high_freq_factor = required_number(call, rope, name, "high_freq_factor");
    rotary.original_length = original_length(call, config, rope, name);
    return rotary;
}
