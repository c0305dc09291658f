#include "io/families.h"

#include "runtime/arithmetic.h"

#include <string.h>

#define MODULES(q, k, v, out)                                                                      \
    {                                                                                              \
        q ".weight", k ".weight", v ".weight", out ".weight", q ".bias", k ".bias", v ".bias",     \
            out ".bias"                                                                            \
    }

// The first whose weights are all there is taken.
static const cla_naming namings[] = {
    {"bert", MODULES("self.query", "self.key", "self.value", "output.dense")},
    {"vit", MODULES("attention.query", "attention.key", "attention.value", "output.dense")},
    {"distilbert", MODULES("q_lin", "k_lin", "v_lin", "out_lin")},
    {"gpt2", MODULES("q_attn", "c_attn", "c_attn", "c_proj"), true},
    {"gpt2", MODULES("c_attn", "c_attn", "c_attn", "c_proj"), true},
    {"llama", MODULES("q_proj", "k_proj", "v_proj", "o_proj")},
    {"bart", MODULES("q_proj", "k_proj", "v_proj", "out_proj")},
    {"t5", MODULES("q", "k", "v", "o")},
    {"d2l", MODULES("W_q", "W_k", "W_v", "W_o")},
    {"q_linear", MODULES("q_linear", "k_linear", "v_linear", "out")},
    {"nn.MultiheadAttention",
     {"in_proj_weight", "in_proj_weight", "in_proj_weight", "out_proj.weight", "in_proj_bias",
      "in_proj_bias", "in_proj_bias", "out_proj.bias"}},
    {"nn.MultiheadAttention",
     {"q_proj_weight", "k_proj_weight", "v_proj_weight", "out_proj.weight", "in_proj_bias",
      "in_proj_bias", "in_proj_bias", "out_proj.bias"}},
};

#define HEADS "num_attention_heads", NULL
#define HEADS_BY_STACK "encoder_attention_heads", "decoder_attention_heads"
#define LLAMA (CLA_DECODER_ONLY | CLA_ROTARY)

static const cla_family families[] = {
    {"bert", HEADS, CLA_BERT_OPTIONS},
    {"roberta", HEADS, CLA_BERT_OPTIONS},
    {"xlm-roberta", HEADS, CLA_BERT_OPTIONS},
    {"camembert", HEADS, CLA_BERT_OPTIONS},
    {"electra", HEADS, CLA_BERT_OPTIONS},
    {"distilbert", "n_heads"},
    {"vit", HEADS, 0, CLA_BY_QKV_BIAS},
    {"deit", HEADS, 0, CLA_BY_QKV_BIAS},
    {"gpt2", "n_head", NULL, CLA_DECODER_ONLY | CLA_GPT2_SCALES},
    {"llama", HEADS, LLAMA, CLA_BY_ATTENTION_BIAS, 1e4},
    // With layer_types, transformers' Auto classes load it as a Ministral.
    {"mistral", HEADS, LLAMA | CLA_WINDOW | CLA_LAYER_TYPES, CLA_NO_BIASES, 1e4, 4096},
    {"mixtral", HEADS, LLAMA | CLA_WINDOW, CLA_NO_BIASES, 1e6},
    {"qwen2", HEADS, LLAMA | CLA_OPTIONAL_WINDOW | CLA_LAYER_TYPES, CLA_INPUT_BIASES, 1e4, 4096},
    {"t5", "num_heads", NULL, CLA_TWO_STACKS | CLA_T5_POSITIONS, CLA_NO_BIASES},
    {"mt5", "num_heads", NULL, CLA_TWO_STACKS | CLA_T5_POSITIONS, CLA_NO_BIASES},
    {"whisper", HEADS_BY_STACK, CLA_TWO_STACKS | CLA_KV_HEADS_ALIAS},
    {"bart", HEADS_BY_STACK, CLA_TWO_STACKS},
    {"mbart", HEADS_BY_STACK, CLA_TWO_STACKS},
    {"marian", HEADS_BY_STACK, CLA_TWO_STACKS},
};

const cla_naming *cla_naming_at(size_t index)
{
    return index < CLA_COUNT(namings) ? &namings[index] : NULL;
}

const cla_family *cla_family_of(const char *model_type)
{
    for (size_t i = 0; i < CLA_COUNT(families); i++)
        if (strcmp(families[i].model_type, model_type) == 0)
            return &families[i];
    return NULL;
}

bool cla_is_harmless(const char *tensor, bool has_config)
{
    static const struct {
        const char *start;
        bool needs_config; // it is a saved copy of what config.json says
    } harmless[] = {{"output.LayerNorm."},
                    {"layer_norm."},
                    {"norm."},
                    {"masked_bias", true},
                    {"rotary_emb.inv_freq", true}};
    for (size_t i = 0; i < CLA_COUNT(harmless); i++)
        if (strncmp(tensor, harmless[i].start, strlen(harmless[i].start)) == 0)
            return has_config || !harmless[i].needs_config;
    return has_config && strcmp(tensor, "bias") == 0; // GPT-2's causal mask
}
