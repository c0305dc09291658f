// The rotary embedding of config.json, as older and newer transformers write it.
#include "io/config.h"
#include "io/settings.h"

#include <math.h>
#include <string.h>

enum { PHI3_LENGTH = 4096 };

// A rope's own object, with its name for messages, and the file's.
typedef struct {
    cla_call *call;
    const json_t *config, *rope;
    const char *name;
    const cla_family *family;
} source;

static double required_number(const source *from, const char *key)
{
    cla_expect_file(from->call, cla_config_has(from->rope, key), "config.json: %s has no %s",
                    from->name, key);
    return cla_config_number(from->call, from->rope, key, 0);
}

// A setting of the rope's own object, or else of the top level.
static double inherited(const source *from, const char *key, double otherwise)
{
    return cla_config_number(
        from->call, cla_config_has(from->rope, key) ? from->rope : from->config, key, otherwise);
}

static int32_t longest(const source *from)
{
    const int32_t length = cla_config_count(from->call, from->config, "max_position_embeddings", 1,
                                            from->family->traits & CLA_LONGROPE ? PHI3_LENGTH : 0);
    cla_expect_file(from->call, length, "config.json: %s needs max_position_embeddings",
                    from->name);
    return length;
}

// As in transformers, the top level wins here.
static int32_t original_length(const source *from)
{
    static const char key[] = "original_max_position_embeddings";
    if (cla_config_has(from->config, key) || (from->family->traits & CLA_LONGROPE))
        return cla_config_count(from->call, from->config, key, 1, PHI3_LENGTH);
    cla_expect_file(from->call,
                    cla_config_has(from->rope, key) ||
                        cla_config_has(from->config, "max_position_embeddings"),
                    "config.json: %s has no %s", from->name, key);
    return cla_config_has(from->rope, key) ? cla_config_count(from->call, from->rope, key, 1, 0)
                                           : longest(from);
}

static double factor_or_ratio(const source *from, int32_t original)
{
    return cla_config_has(from->rope, "factor") ? required_number(from, "factor")
                                                : (double)longest(from) / fmax(original, 1);
}

// To the library, 0 would mean the default.
static double amplitude(const source *from, double otherwise)
{
    const double value = cla_config_number(from->call, from->rope, "attention_factor", otherwise);
    cla_expect_file(from->call, value > 0,
                    "config.json: attention_factor is %g; expected a positive number", value);
    return value;
}

static void read_yarn(const source *from, clattn_rotary *rotary)
{
    cla_call *call = from->call;
    cla_expect_file(call, json_object_get(from->rope, "factor"),
                    "config.json: %s has the type yarn and no factor", from->name);
    rotary->scaling = CLATTN_ROTARY_SCALING_YARN;
    rotary->original_length = original_length(from);
    rotary->factor = factor_or_ratio(from, rotary->original_length);
    rotary->beta_fast = cla_config_number(call, from->rope, "beta_fast", 0);
    rotary->beta_slow = cla_config_number(call, from->rope, "beta_slow", 0);
    if (json_object_get(from->rope, "truncate") &&
        !cla_config_flag(call, from->rope, "truncate", false))
        rotary->flags |= CLATTN_ROTARY_UNROUNDED_RAMP;
    const double growth = 0.1 * log(fmax(rotary->factor, 1)),
                 above = cla_config_number(call, from->rope, "mscale", 0),
                 below = cla_config_number(call, from->rope, "mscale_all_dim", 0);
    rotary->amplitude = amplitude(
        from, above != 0 && below != 0 ? (1 + above * growth) / (1 + below * growth) : 1 + growth);
}

// Past the original length, the long factors replace the short ones for all tokens at once.
static void read_longrope(const source *from, cla_settings *settings)
{
    const int32_t original = settings->rotary_limit = original_length(from);
    const double factor = factor_or_ratio(from, original);
    settings->rotary.amplitude =
        amplitude(from, factor > 1 ? sqrt(1 + log(factor) / log(fmax(original, 2))) : 1);
    settings->divisors = json_object_get(from->config, from->name);
    settings->divisors = json_object_get(settings->divisors, "short_factor");
    cla_expect_file(from->call, json_array_size(settings->divisors),
                    "config.json: %s has no list short_factor", from->name);
}

static void read_dim(const source *from, bool is_plain, cla_settings *settings)
{
    static const char key[] = "partial_rotary_factor";
    cla_call *call = from->call;
    if (from->family->traits & CLA_ROTARY_DIM) {
        settings->rotary.dim = cla_config_count(call, from->rope, "rotary_dim", 1, 0);
    } else if ((from->family->traits & CLA_PARTIAL_ROTARY) && inherited(from, key, 1) != 1) {
        const int64_t size = settings->head_size
                                 ? settings->head_size
                                 : cla_config_count(call, from->config, "hidden_size", 1, 0) /
                                       cla_max(settings->heads, 1);
        const double share = inherited(from, key, 1), dim = floor((double)size * share);
        if (cla_expect_file(call, share <= 1 && dim >= 2 && fmod(dim, 2) == 0,
                            "config.json: %s is %g, which turns %g of a head's %g columns; "
                            "expected an even number of them",
                            key, share, dim, (double)size))
            settings->rotary.dim = (int64_t)dim;
    } else if (!is_plain || cla_config_sets(from->config, "auto_map")) {
        // The other families rotate whole heads. Only the scaled types, and a model's own code,
        // read it.
        cla_ensure(call, inherited(from, key, 1) == 1, CLATTN_UNSUPPORTED,
                   "config.json sets %s, which is not supported in a %s model", key,
                   from->family->model_type);
    }
}

static void read_rope(const source *from, double base, cla_settings *settings)
{
    cla_call *call = from->call;
    clattn_rotary *rotary = &settings->rotary;
    settings->is_rotary = true;
    *rotary = (clattn_rotary){
        sizeof *rotary, from->family->traits & CLA_INTERLEAVED ? CLATTN_ROTARY_INTERLEAVED : 0,
        .base = cla_config_number(call, from->rope, "rope_theta", base)};
    cla_expect_file(call, rotary->base >= 1, "config.json: rope_theta is %g; expected at least 1",
                    rotary->base);
    const char *type =
        cla_config_text(call, from->rope,
                        cla_config_has(from->rope, "rope_type") ? "rope_type" : "type", "default");
    if ((from->family->traits & CLA_LONGROPE) && (!strcmp(type, "su") || !strcmp(type, "yarn")))
        type = "longrope";
    if (strcmp(type, "linear") == 0) {
        rotary->scaling = CLATTN_ROTARY_SCALING_LINEAR;
        rotary->factor = required_number(from, "factor");
    } else if (strcmp(type, "llama3") == 0) {
        rotary->scaling = CLATTN_ROTARY_SCALING_LLAMA3;
        rotary->factor = required_number(from, "factor");
        rotary->low_freq_factor = required_number(from, "low_freq_factor");
        rotary->high_freq_factor = required_number(from, "high_freq_factor");
        rotary->original_length = original_length(from);
    } else if (strcmp(type, "yarn") == 0) {
        read_yarn(from, rotary);
    } else if (strcmp(type, "longrope") == 0) {
        read_longrope(from, settings);
    } else if (strcmp(type, "dynamic") == 0) { // it scales only past this length
        settings->rotary_limit = longest(from);
    } else {
        cla_ensure(
            call, strcmp(type, "default") == 0, CLATTN_UNSUPPORTED,
            "config.json: %s has the rope_type '%s'; default, linear, llama3, yarn, longrope "
            "and dynamic are supported",
            from->name, type);
    }
    read_dim(from, strcmp(type, "default") == 0, settings);
}

static json_t *object_at(cla_call *call, const json_t *parent, const char *key)
{
    json_t *value = json_object_get(parent, key);
    cla_expect_file(call, !cla_config_has(parent, key) || json_is_object(value),
                    "config.json: %s is not an object", key);
    return json_is_object(value) ? value : NULL;
}

// Gemma and ModernBERT have a rope for each kind of layer, which a rope_scaling adds to.
static void read_rope_of_kind(source from, bool local, cla_settings *settings)
{
    cla_call *call = from.call;
    const bool is_gemma = from.family->traits & CLA_GEMMA;
    const json_t *kinds = object_at(call, from.config, "rope_parameters");
    cla_ensure(call, !json_object_get(kinds, "rope_theta") && !json_object_get(kinds, "rope_type"),
               CLATTN_UNSUPPORTED,
               "config.json: a %s model needs rope_parameters for each kind of layer",
               from.family->model_type);
    json_t *own = object_at(call, kinds, local ? "sliding_attention" : "full_attention"),
           *scaling = is_gemma && local ? NULL : object_at(call, from.config, "rope_scaling"),
           *merged = json_object();
    // Earlier transformers scale by it, and later ones do not.
    cla_ensure(call, !cla_config_has(scaling, "type") || cla_config_has(scaling, "rope_type"),
               CLATTN_UNSUPPORTED,
               "config.json: the rope_scaling of a %s model needs rope_type in place of type",
               from.family->model_type);
    if (!merged || (own && json_object_update(merged, own) != 0) ||
        (scaling && json_object_update(merged, scaling) != 0))
        cla_fail(call, CLATTN_OUT_OF_MEMORY, "no memory for the rotary settings");
    const double global =
        cla_config_number(call, from.config, is_gemma ? "rope_theta" : "global_rope_theta",
                          from.family->default_base);
    const char *key = is_gemma ? "rope_local_base_freq" : "local_rope_theta";
    from.rope = merged;
    from.name = scaling ? "rope_scaling" : "rope_parameters";
    read_rope(&from,
              local ? cla_config_number(call, from.config, key,
                                        json_object_get(from.config, key) ? global : 1e4)
                    : global,
              settings);
    json_decref(merged);
}

void cla_read_rotary(cla_call *call, const json_t *config, const cla_family *family, bool local,
                     cla_settings *settings)
{
    source from = {call, config, .family = family};
    if (family->traits & (CLA_GEMMA | CLA_MODERNBERT)) {
        read_rope_of_kind(from, local, settings);
        return;
    }
    // A rope_scaling that is not empty replaces rope_parameters whole, the base with it.
    from.name = cla_config_sets(config, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    from.rope = object_at(call, config, from.name);
    cla_ensure(call,
               !json_object_get(from.rope, "full_attention") &&
                   !json_object_get(from.rope, "sliding_attention"),
               CLATTN_UNSUPPORTED,
               "config.json has %s for each kind of layer, which is not supported in a %s model",
               from.name, family->model_type);
    read_rope(&from, inherited(&from, "rope_theta", family->default_base), settings);
}
