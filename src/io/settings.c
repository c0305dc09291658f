// Reads config.json, as older and newer transformers write it.
#include "io/families.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define unsupported(call, ...) cla_fail(call, CLATTN_UNSUPPORTED, __VA_ARGS__)

// Each changes attention in some model, so it must be absent, null, false or empty.
static const char *const refused_keys[] = {"alibi",
                                           "attention_chunk_size",
                                           "attention_multiplier",
                                           "attn_logit_softcapping",
                                           "clip_qkv",
                                           "dual_chunk_attention_config",
                                           "no_rope_layers",
                                           "pruned_heads",
                                           "qk_layernorm",
                                           "quantization_config",
                                           "query_pre_attn_scalar",
                                           "rope_interleaved",
                                           "use_bidirectional_attention",
                                           "use_qk_norm"};

static bool is_set(const json_t *value)
{
    return value && !json_is_null(value);
}

static double number(cla_call *call, const json_t *object, const char *key, double otherwise)
{
    const json_t *value = json_object_get(object, key);
    return is_set(value) && cla_expect_file(call, json_is_number(value),
                                            "config.json: %s is not a number", key)
               ? json_number_value(value)
               : otherwise;
}

static double required_number(cla_call *call, const json_t *object, const char *name,
                              const char *key)
{
    cla_expect_file(call, is_set(json_object_get(object, key)), "config.json: %s has no %s", name,
                    key);
    return number(call, object, key, 0);
}

static int32_t count(cla_call *call, const json_t *object, const char *key, double otherwise)
{
    const double value = number(call, object, key, otherwise);
    return cla_expect_file(call, value >= 0 && value <= INT32_MAX && value == floor(value),
                           "config.json: %s is %g; expected a whole number", key, value)
               ? (int32_t)value
               : 0;
}

static bool flag(cla_call *call, const json_t *object, const char *key, bool otherwise)
{
    const json_t *value = json_object_get(object, key);
    return is_set(value) && cla_expect_file(call, json_is_boolean(value),
                                            "config.json: %s is neither true nor false", key)
               ? json_is_true(value)
               : otherwise;
}

static const char *text(cla_call *call, const json_t *object, const char *key,
                        const char *otherwise)
{
    const json_t *value = json_object_get(object, key);
    return is_set(value) && cla_expect_file(call, json_is_string(value),
                                            "config.json: %s is not a string", key)
               ? json_string_value(value)
               : otherwise;
}

static void refuse_unsupported(cla_call *call, const json_t *config)
{
    for (size_t i = 0; i < CLA_COUNT(refused_keys); i++) {
        const json_t *value = json_object_get(config, refused_keys[i]);
        const bool empty = (json_is_object(value) && !json_object_size(value)) ||
                           (json_is_array(value) && !json_array_size(value));
        if (is_set(value) && !json_is_false(value) && !empty)
            unsupported(call, "config.json sets %s, which changes attention and is not supported",
                        refused_keys[i]);
    }
    const char *positions = text(call, config, "position_embedding_type", "absolute");
    if (strcmp(positions, "absolute") != 0)
        unsupported(
            call, "config.json sets position_embedding_type to '%s'; only 'absolute' is supported",
            positions);
}

static void read_rotary(cla_call *call, const json_t *config, const cla_family *family,
                        cla_settings *settings)
{
    const char *key =
        is_set(json_object_get(config, "rope_scaling")) ? "rope_scaling" : "rope_parameters";
    const json_t *rope = json_object_get(config, key);
    if (is_set(rope) && !json_is_object(rope))
        cla_fail(call, CLATTN_BAD_FILE, "config.json: %s is not an object", key);
    if (json_object_get(rope, "full_attention") || json_object_get(rope, "sliding_attention"))
        unsupported(call, "config.json has %s for each kind of layer, which is not supported", key);
    const double base = number(call, json_object_get(config, "rope_parameters"), "rope_theta",
                               number(call, config, "rope_theta", family->default_base));
    clattn_rotary *rotary = &settings->rotary;
    *rotary = (clattn_rotary){sizeof *rotary, .base = number(call, rope, "rope_theta", base)};
    settings->is_rotary = true;
    if (number(call, rope, "partial_rotary_factor",
               number(call, config, "partial_rotary_factor", 1)) != 1)
        unsupported(call,
                    "config.json sets partial_rotary_factor, which transformers does not apply to "
                    "a %s model",
                    family->model_type);
    cla_expect_file(call, rotary->base >= 1, "config.json: rope_theta is %g; expected at least 1",
                    rotary->base);

    const char *type = text(call, rope, "rope_type", text(call, rope, "type", "default"));
    if (strcmp(type, "default") == 0)
        return;
    if (strcmp(type, "linear") != 0 && strcmp(type, "llama3") != 0)
        unsupported(
            call,
            "config.json: %s has the rope_type '%s'; default, linear and llama3 are supported", key,
            type);
    rotary->scaling =
        strcmp(type, "linear") == 0 ? CLATTN_ROTARY_SCALING_LINEAR : CLATTN_ROTARY_SCALING_LLAMA3;
    rotary->factor = required_number(call, rope, key, "factor");
    if (rotary->scaling == CLATTN_ROTARY_SCALING_LINEAR)
        return;
    rotary->low_freq_factor = required_number(call, rope, key, "low_freq_factor");
    rotary->high_freq_factor = required_number(call, rope, key, "high_freq_factor");
    rotary->original_length = count(call, config, "original_max_position_embeddings",
                                    number(call, rope, "original_max_position_embeddings",
                                           number(call, config, "max_position_embeddings", 0)));
}

// The first number in a module's name, or -1.
static long depth_of(const char *module)
{
    for (const char *at = module; *at; at++)
        if ((at == module || at[-1] == '.') && *at >= '0' && *at <= '9')
            return strtol(at, NULL, 10);
    return -1;
}

static bool slides(cla_call *call, const json_t *config, const cla_family *family, long depth)
{
    enum { DEFAULT_FULL_LAYERS = 28 };
    const char *type =
        json_string_value(json_array_get(json_object_get(config, "layer_types"), (size_t)depth));
    if (type && strcmp(type, "full_attention") != 0 && strcmp(type, "sliding_attention") != 0)
        unsupported(call, "config.json: layer_types has '%s', which is not supported", type);
    if (!(family->traits & CLA_LAYER_WINDOW ? flag(call, config, "use_sliding_window", false)
                                            : family->traits & CLA_WINDOW))
        return false;
    if (type)
        return strcmp(type, "sliding_attention") == 0;
    return (family->traits & CLA_WINDOW) ||
           depth >= count(call, config, "max_window_layers", DEFAULT_FULL_LAYERS);
}

static void read_scores(cla_call *call, const json_t *config, const cla_family *family, long depth,
                        cla_settings *settings)
{
    clattn_scores *scores = &settings->scores;
    // An explicit null turns the window off.
    const int32_t window =
        slides(call, config, family, depth)
            ? count(call, config, "sliding_window",
                    json_object_get(config, "sliding_window") ? 0 : family->default_window)
            : 0;
    if (window > 0) {
        scores->flags |= CLATTN_HAS_WINDOW_LEFT;
        scores->window_left = window - 1; // transformers counts the query's own key
    }
    if (family->traits & CLA_T5_POSITIONS) {
        scores->scale = 1;
        scores->t5_max_distance = count(call, config, "relative_attention_max_distance", 0);
    }
    if (family->traits & CLA_GPT2_SCALES) {
        const double width =
            number(call, config, "n_embd", number(call, config, "hidden_size", 768));
        const double by_size = flag(call, config, "scale_attn_weights", true)
                                   ? sqrt((double)settings->heads / width)
                                   : 1;
        scores->scale = (float)(flag(call, config, "scale_attn_by_inverse_layer_idx", false)
                                    ? by_size / (double)(depth + 1)
                                    : by_size);
    }
}

bool cla_is_cross_attention(const char *module)
{
    return cla_ends_with(module, "crossattention") || cla_ends_with(module, "EncDecAttention") ||
           cla_ends_with(module, "encoder_attn") || cla_ends_with(module, "multihead_attn");
}

cla_settings cla_read_settings(cla_call *call, const json_t *config, const char *module)
{
    cla_settings settings = {.scores.struct_size = sizeof settings.scores};
    if (!config)
        return settings;
    const char *model_type = text(call, config, "model_type", "");
    const cla_family *family = cla_family_of(model_type);
    if (!family) {
        unsupported(call, "config.json has the model_type '%s', whose attention is not supported",
                    model_type);
        return settings;
    }
    refuse_unsupported(call, config);

    const bool in_decoder = strncmp(module, "decoder.", 8) == 0 || strstr(module, ".decoder.");
    const char *heads_key =
        in_decoder && family->decoder_heads_key ? family->decoder_heads_key : family->heads_key;
    settings.heads = count(call, config, heads_key, number(call, config, "num_attention_heads", 0));
    if (settings.heads == 0)
        cla_fail(call, CLATTN_BAD_FILE, "config.json does not give %s", heads_key);
    if (family->traits & CLA_ROTARY) {
        settings.kv_heads = count(call, config, "num_key_value_heads", 0);
        read_rotary(call, config, family, &settings);
    }
    read_scores(call, config, family, depth_of(module), &settings);

    const bool stacked = family->decoder_heads_key || (family->traits & CLA_T5_POSITIONS);
    const bool causal =
        stacked ? in_decoder
                : (family->traits & CLA_DECODER_ONLY) || flag(call, config, "is_decoder", false);
    if (!cla_is_cross_attention(module)) {
        settings.scores.flags |= causal ? CLATTN_CAUSAL : 0;
        settings.has_t5_table = family->traits & CLA_T5_POSITIONS;
    }
    if (causal && !flag(call, config, "is_causal", true))
        unsupported(call, "config.json sets is_causal to false, which is not supported");
    return settings;
}
