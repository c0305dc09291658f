#include "io/gguf_config.h"

#include "io/config.h"
#include "io/families.h"

#include <string.h>

typedef enum {
    COUNT,  // a whole number from 1
    NUMBER, // at least `bound`
    TEXT,
    ONLY,   // must be `bound`
    IGNORED // the shapes say it, or it changes no result
} rule;

// Under the architecture's name. Any other key there is refused.
static const struct {
    const char *name, *config_name;
    rule rule;
    bool required, in_rope;
    double bound;
} known_keys[] = {
    {"block_count", "num_hidden_layers", COUNT, true},
    {"embedding_length", "hidden_size", COUNT, true},
    {"context_length", "max_position_embeddings", COUNT},
    {"attention.head_count", "num_attention_heads", COUNT, true},
    {"attention.head_count_kv", "num_key_value_heads", COUNT},
    {"attention.key_length", "head_dim", COUNT},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps", NUMBER, true},
    {"rope.dimension_count", "rotary_dim", COUNT, false, true},
    {"rope.freq_base", "rope_theta", NUMBER, false, true, 1},
    {"rope.scale_linear", "factor", NUMBER, false, true},
    {"rope.scaling.factor", "factor", NUMBER, false, true},
    {"rope.scaling.type", "rope_type", TEXT, false, true},
    {"rope.scaling.original_context_length", "original_max_position_embeddings", COUNT, false,
     true},
    {"rope.scaling.yarn_beta_fast", "beta_fast", NUMBER, false, true},
    {"rope.scaling.yarn_beta_slow", "beta_slow", NUMBER, false, true},
    {"rope.scaling.attn_factor", NULL, ONLY, .bound = 1},
    {"attention.causal", NULL, ONLY, .bound = 1},
    {"attention.sliding_window", NULL, ONLY},
    {"expert_count", NULL, ONLY},
    {"expert_used_count", NULL, ONLY},
    {"attention.value_length", NULL, IGNORED},
    {"feed_forward_length", NULL, IGNORED},
    {"vocab_size", NULL, IGNORED},
    {"pooling_type", NULL, IGNORED},
    {"rope.scaling.finetuned", NULL, IGNORED},
    {"tensor_data_layout", NULL, IGNORED},
};

static void refuse_unknown_keys(cla_call *call, const cla_archive *archive, const char *start)
{
    json_t *keys = archive->gguf_keys;
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at)) {
        const char *key = json_object_iter_key(at);
        bool known = strncmp(key, start, strlen(start)) != 0;
        for (size_t i = 0; !known && i < CLA_COUNT(known_keys); i++)
            known = strcmp(key + strlen(start), known_keys[i].name) == 0;
        cla_ensure(call, known, CLATTN_UNSUPPORTED,
                   "%s sets %s, which may change the result and is not supported", archive->path,
                   key);
    }
}

static void copy_key(cla_call *call, const cla_archive *archive, const char *start, size_t row,
                     json_t *target)
{
    char key[96];
    snprintf(key, sizeof key, "%s%s", start, known_keys[row].name);
    const json_t *keys = archive->gguf_keys;
    json_t *value = json_object_get(keys, key);
    const double bound = known_keys[row].bound;
    if (!cla_expect_file(call, value || !known_keys[row].required, "%s does not give %s",
                         archive->path, key) ||
        !value)
        return;
    switch (known_keys[row].rule) {
    case COUNT:
        cla_config_count(call, keys, key, 1, 0);
        break;
    case NUMBER:
        cla_expect_file(call, cla_config_number(call, keys, key, 0) >= bound,
                        "%s: %s is %g; expected at least %g", archive->path, key,
                        json_number_value(value), bound);
        break;
    case TEXT:
        cla_config_text(call, keys, key, NULL);
        break;
    case ONLY:
        cla_ensure(call,
                   (json_is_boolean(value) ? json_is_true(value)
                                           : cla_config_number(call, keys, key, 0)) == bound,
                   CLATTN_UNSUPPORTED,
                   "%s sets %s to another value than %g, which is not supported", archive->path,
                   key, bound);
        return;
    case IGNORED:
        return;
    }
    cla_json_put(call, target, known_keys[row].config_name, json_incref(value));
}

// As in llama.cpp, a factor without a type is linear, and a factor of 0 is none.
static void settle_scaling(cla_call *call, const cla_archive *archive, json_t *rope)
{
    const char *type = cla_config_text(call, rope, "rope_type", "linear");
    const bool is_none = strcmp(type, "none") == 0, is_yarn = strcmp(type, "yarn") == 0;
    cla_ensure(call, is_none || is_yarn || strcmp(type, "linear") == 0, CLATTN_UNSUPPORTED,
               "%s has the rope.scaling.type '%s'; none, linear and yarn are supported",
               archive->path, type);
    cla_json_put(call, rope, "rope_type",
                 json_string(is_none || !cla_config_sets(rope, "factor") ? "default"
                             : is_yarn                                   ? "yarn"
                                                                         : "linear"));
}

static json_t *end_tokens(cla_call *call, const json_t *keys)
{
    static const char *const names[] = {"tokenizer.ggml.eos_token_id",
                                        "tokenizer.ggml.eot_token_id",
                                        "tokenizer.ggml.eom_token_id"};
    json_t *tokens = json_array();
    for (size_t i = 0; i < CLA_COUNT(names); i++) {
        // Writers store -1, for none, without its sign.
        const double token = cla_config_number(call, keys, names[i], -1);
        if (token >= 0 && token <= INT32_MAX &&
            json_array_append_new(tokens,
                                  json_real(cla_config_count(call, keys, names[i], 0, 0))) != 0)
            cla_fail(call, CLATTN_OUT_OF_MEMORY, "no memory for the end tokens");
    }
    return tokens;
}

json_t *cla_gguf_config(cla_call *call, cla_archive *archive)
{
    json_t *keys = archive->gguf_keys, *config = json_object();
    cla_config_name(call, keys, archive->path);
    cla_ensure(call, cla_config_number(call, keys, "split.count", 1) <= 1, CLATTN_UNSUPPORTED,
               "%s is one of several parts (split.count); join them with llama-gguf-split --merge",
               archive->path);
    const char *architecture = cla_config_text(call, keys, "general.architecture", NULL);
    if (!cla_expect_file(call, architecture, "%s does not give general.architecture",
                         archive->path))
        return config;
    cla_json_put(call, config, "model_type", json_string_nocheck(architecture));
    if (!cla_family_of(architecture, true))
        return config;
    char start[32];
    snprintf(start, sizeof start, "%s.", architecture);
    refuse_unknown_keys(call, archive, start);
    json_t *rope = json_object();
    for (size_t row = 0; row < CLA_COUNT(known_keys); row++)
        copy_key(call, archive, start, row, known_keys[row].in_rope ? rope : config);
    settle_scaling(call, archive, rope);
    cla_json_put(call, config, "rope_parameters", rope);
    cla_json_put(call, config, "eos_token_id", end_tokens(call, keys));
    return config;
}
