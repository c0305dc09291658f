// A key is read only for the families in which transformers reads it.
#include "io/settings.h"

#include "io/config.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define unsupported(call, ...) cla_fail(call, CLATTN_UNSUPPORTED, __VA_ARGS__)

// These change attention in any family.
static const char *const refused_keys[] = {"per_layer_config", "pruned_heads",
                                           "quantization_config"};

// transformers ignores these in the families here, but a model that brings its own code may not.
static const char *const foreign_keys[] = {"alibi",
                                           "attention_chunk_size",
                                           "attention_multiplier",
                                           "attn_logit_softcapping",
                                           "clip_qkv",
                                           "dual_chunk_attention_config",
                                           "no_rope_layers",
                                           "qk_layernorm",
                                           "query_pre_attn_scalar",
                                           "rope_interleaved",
                                           "use_bidirectional_attention",
                                           "use_qk_norm"};

const cla_family *cla_read_family(cla_call *call, const cla_model_files *files)
{
    const char *model_type = cla_config_text(call, files->config, "model_type", NULL);
    const cla_family *family = model_type ? cla_family_of(model_type, files->is_gguf) : NULL;
    if (files->is_gguf && !family)
        unsupported(call,
                    "the file's general.architecture is '%s'; llama, qwen2 and qwen3 are supported",
                    model_type ? model_type : "");
    if (!model_type)
        unsupported(call, "config.json has no model_type, so its attention is not known");
    else if (!family)
        unsupported(call, "config.json has the model_type '%s', which is not supported",
                    model_type);
    return family;
}

static void refuse_unsupported(cla_call *call, const json_t *config, const cla_family *family)
{
    const bool own_code = cla_config_sets(config, "auto_map");
    for (size_t i = 0; i < CLA_COUNT(refused_keys); i++)
        if (cla_config_sets(config, refused_keys[i]))
            unsupported(call, "config.json sets %s, which changes attention and is not supported",
                        refused_keys[i]);
    for (size_t i = 0; own_code && i < CLA_COUNT(foreign_keys); i++)
        if (cla_config_sets(config, foreign_keys[i]))
            unsupported(call,
                        "config.json sets %s for the model's own code (auto_map), which is not "
                        "supported",
                        foreign_keys[i]);
    // BERT had relative positions before transformers 5.
    const char *positions =
        own_code || (family->traits & CLA_BERT_OPTIONS)
            ? cla_config_text(call, config, "position_embedding_type", "absolute")
            : "absolute";
    if (strcmp(positions, "absolute") != 0)
        unsupported(
            call, "config.json sets position_embedding_type to '%s'; only 'absolute' is supported",
            positions);
}

static bool has_part(const char *module, const char *part)
{
    for (const char *at = strstr(module, part); at; at = strstr(at + 1, part))
        if ((at == module || at[-1] == '.') && at[strlen(part)] == '.')
            return true;
    return false;
}

// A stack that was saved alone has neither "encoder" nor "decoder" in its names.
static bool is_in_decoder(cla_call *call, const json_t *config, const cla_family *family,
                          const cla_module *module)
{
    if (family->traits & CLA_BERT_OPTIONS)
        return cla_config_flag(call, config, "is_decoder", false);
    if (family->traits & CLA_GEMMA)
        return !cla_config_flag(call, config, "use_bidirectional_attention", false);
    if (!(family->traits & CLA_TWO_STACKS))
        return family->traits & CLA_DECODER_ONLY;
    if (module->beside_cross || has_part(module->name, "decoder"))
        return true;
    if (has_part(module->name, "encoder"))
        return false;
    if (family->traits & CLA_T5_POSITIONS)
        return cla_config_flag(call, config, "is_decoder", false);
    const char *architecture =
        json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
    return architecture && cla_ends_with(architecture, "Decoder");
}

// The last number in a module's name, which the setting `key` depends on.
static long depth_of(cla_call *call, const char *module, const char *key)
{
    long depth = -1;
    for (const char *at = module; *at; at++)
        if ((at == module || at[-1] == '.') && *at >= '0' && *at <= '9')
            depth = (long)cla_min(strtol(at, NULL, 10), INT32_MAX - 1);
    if (depth < 0)
        unsupported(call, "config.json sets %s, and the name '%s' does not say which layer it is",
                    key, module);
    return depth;
}

static bool slides_by_default(cla_call *call, const json_t *config, const cla_family *family,
                              const char *module)
{
    enum { QWEN_FULL_LAYERS = 28, GEMMA_PERIOD = 6, MODERNBERT_PERIOD = 3 };
    static const char gemma[] = "sliding_window_pattern", modern[] = "global_attn_every_n_layers";
    if (family->traits & CLA_GEMMA)
        return (depth_of(call, module, gemma) + 1) %
                   cla_config_count(call, config, gemma, 1, GEMMA_PERIOD) !=
               0;
    if (family->traits & CLA_MODERNBERT)
        return depth_of(call, module, modern) %
                   cla_config_count(call, config, modern, 1, MODERNBERT_PERIOD) !=
               0;
    return !(family->traits & CLA_OPTIONAL_WINDOW) ||
           depth_of(call, module, "use_sliding_window") >=
               cla_config_count(call, config, "max_window_layers", 0, QWEN_FULL_LAYERS);
}

static bool slides(cla_call *call, const json_t *config, const cla_family *family,
                   const char *module)
{
    if (family->traits & CLA_OPTIONAL_WINDOW
            ? !cla_config_flag(call, config, "use_sliding_window", false)
            : !(family->traits & (CLA_WINDOW | CLA_GEMMA | CLA_MODERNBERT)))
        return false;
    if (!(family->traits & CLA_LAYER_TYPES) || !cla_config_has(config, "layer_types"))
        return slides_by_default(call, config, family, module);
    const long depth = depth_of(call, module, "layer_types");
    const char *type =
        json_string_value(json_array_get(json_object_get(config, "layer_types"), (size_t)depth));
    if (!cla_expect_file(call, type, "config.json: layer_types has no name for layer %ld", depth))
        return false;
    if (strcmp(type, "full_attention") != 0 && strcmp(type, "sliding_attention") != 0)
        unsupported(call, "config.json: layer_types has '%s', which is not supported", type);
    return strcmp(type, "sliding_attention") == 0;
}

static void read_window(cla_call *call, const json_t *config, const cla_family *family,
                        clattn_scores *scores)
{
    if (family->traits & CLA_MODERNBERT) {
        const int32_t whole =
            cla_config_count(call, config, "local_attention", 0, family->default_window);
        scores->flags |= CLATTN_HAS_WINDOW_LEFT | CLATTN_HAS_WINDOW_RIGHT;
        scores->window_left = scores->window_right =
            cla_config_count(call, config, "sliding_window", 0, whole / 2);
        return;
    }
    // An explicit null turns the window off.
    const int32_t window =
        cla_config_count(call, config, "sliding_window", 1,
                         json_object_get(config, "sliding_window") ? 0 : family->default_window);
    if (window == 0)
        return;
    scores->flags |= CLATTN_HAS_WINDOW_LEFT;
    scores->window_left = window - 1; // transformers counts the query's own key
    if ((family->traits & CLA_GEMMA) && !(scores->flags & CLATTN_CAUSAL)) {
        scores->flags |= CLATTN_HAS_WINDOW_RIGHT;
        scores->window_left = scores->window_right = window / 2;
    }
}

const char *cla_key_in_use(const json_t *config, const char *own, const char *common)
{
    return !own || cla_config_has(config, common) ? common : own;
}

static void read_heads(cla_call *call, const json_t *config, const cla_family *family,
                       bool in_decoder, cla_settings *settings)
{
    const char *key = in_decoder && family->decoder_heads_key
                          ? family->decoder_heads_key
                          : cla_key_in_use(config, family->heads_key, "num_attention_heads");
    settings->heads = cla_config_count(call, config, key, 1, 0);
    cla_expect_file(call, settings->heads, "config.json does not give %s", key);
    if ((family->traits & CLA_ROTARY) && (family->traits & CLA_DECODER_ONLY)) {
        settings->kv_heads = cla_config_count(call, config, "num_key_value_heads", 1, 0);
        settings->head_size = cla_config_count(call, config, "head_dim", 1, 0);
    }
    if (family->traits & CLA_T5_POSITIONS)
        settings->head_size =
            cla_config_count(call, config, cla_key_in_use(config, "d_kv", "head_dim"), 1, 0);
    if ((family->traits & CLA_KV_HEADS_ALIAS) && !in_decoder &&
        cla_config_count(call, config, "num_key_value_heads", 1, (int32_t)settings->heads) !=
            settings->heads)
        unsupported(call, "config.json: num_key_value_heads and %s differ, and name one setting",
                    key);
}

static void read_gpt2_scale(cla_call *call, const json_t *config, const char *module,
                            cla_settings *settings)
{
    static const char by_depth[] = "scale_attn_by_inverse_layer_idx";
    const int32_t width =
        cla_config_count(call, config, cla_key_in_use(config, "n_embd", "hidden_size"), 1, 768);
    settings->head_size = width / cla_max(settings->heads, 1);
    double scale = cla_config_flag(call, config, "scale_attn_weights", true)
                       ? sqrt((double)settings->heads / width)
                       : 1;
    if (cla_config_flag(call, config, by_depth, false))
        scale /= fmax((double)depth_of(call, module, by_depth) + 1, 1);
    settings->scores.scale = (float)scale;
}

static void read_biases(cla_call *call, const json_t *config, const cla_family *family,
                        cla_settings *settings)
{
    const cla_biases biases = family->biases;
    bool inputs = biases != CLA_NO_BIASES, output = inputs && biases != CLA_INPUT_BIASES;
    if (biases == CLA_BY_ATTENTION_BIAS) {
        settings->bias_key = "attention_bias";
        inputs = output = cla_config_flag(call, config, settings->bias_key, false);
    } else if (biases == CLA_BY_QKV_BIAS) {
        settings->bias_key = "qkv_bias";
        inputs = cla_config_flag(call, config, settings->bias_key, true);
    }
    for (int i = 0; i < CLA_PROJECTIONS; i++)
        settings->lacks_bias[i] = !(i == CLA_PROJECTIONS - 1 ? output : inputs);
}

// What is_causal does depends on transformers' implementation of attention, unless it agrees.
static void set_causality(cla_call *call, const json_t *config, bool causal, clattn_scores *scores)
{
    scores->flags |= causal ? CLATTN_CAUSAL : 0;
    if (json_object_get(config, "is_causal") && cla_config_sets(config, "is_causal") != causal)
        unsupported(call, "config.json sets is_causal to %s, which is not supported in a %s layer",
                    causal ? "false" : "true", causal ? "causal" : "non-causal");
}

static float gemma_scale(cla_call *call, const json_t *config)
{
    const double scalar = cla_config_number(call, config, "query_pre_attn_scalar", 256);
    return cla_expect_file(call, scalar >= 1e-30 && scalar <= 1e30,
                           "config.json: query_pre_attn_scalar is %g; expected a positive number",
                           scalar)
               ? (float)(1 / sqrt(scalar))
               : 0;
}

// transformers uses 32 buckets whatever the table's size.
static void check_mpnet_buckets(cla_call *call, const json_t *config)
{
    static const char key[] = "relative_attention_num_buckets";
    if (cla_config_count(call, config, key, 1, 32) != 32)
        unsupported(call, "config.json sets %s to another number than 32, which is not supported",
                    key);
}

float cla_read_epsilon(cla_call *call, const json_t *config, const cla_recipe *recipe)
{
    const double epsilon =
        recipe->epsilon_key ? cla_config_number(call, config, recipe->epsilon_key, recipe->epsilon)
                            : recipe->epsilon;
    return cla_expect_file(call, epsilon >= 0 && epsilon <= 1e30,
                           "config.json: %s is %g; expected a small number that is not negative",
                           recipe->epsilon_key, epsilon)
               ? (float)epsilon
               : 0;
}

cla_settings cla_read_settings(cla_call *call, const cla_model_files *files,
                               const cla_module *module)
{
    const json_t *config = files->config;
    cla_settings settings = {.scores.struct_size = sizeof settings.scores};
    const cla_family *family = config ? cla_read_family(call, files) : NULL;
    if (!family)
        return settings;
    refuse_unsupported(call, config, family);
    const bool in_decoder = is_in_decoder(call, config, family, module);
    read_heads(call, config, family, in_decoder, &settings);
    read_biases(call, config, family, &settings);
    set_causality(call, config, in_decoder && !module->is_cross, &settings.scores);
    const bool local = slides(call, config, family, module->name);
    if (local)
        read_window(call, config, family, &settings.scores);
    if (family->traits & CLA_ROTARY)
        cla_read_rotary(call, config, family, local, &settings);
    if (family->traits & CLA_QK_NORMS) {
        settings.has_norms = true;
        settings.norms_plus_one = family->traits & CLA_GEMMA;
        settings.epsilon = cla_read_epsilon(call, config, family->recipe);
    }
    if (family->traits & CLA_GEMMA)
        settings.scores.scale = gemma_scale(call, config);
    if (family->traits & CLA_MPNET) {
        settings.has_t5_table = true;
        check_mpnet_buckets(call, config);
    }
    if (family->traits & CLA_T5_POSITIONS) {
        settings.has_t5_table = !module->is_cross;
        settings.scores.scale = 1;
        settings.scores.t5_max_distance =
            cla_config_count(call, config, "relative_attention_max_distance", 1, 0);
    }
    if (family->traits & CLA_GPT2_SCALES)
        read_gpt2_scale(call, config, module->name, &settings);
    return settings;
}
