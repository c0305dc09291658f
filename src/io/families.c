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
    {"llama", MODULES("q_proj", "k_proj", "v_proj", "o_proj"),
     .norms = {"q_norm.weight", "k_norm.weight"}},
    {"phi3", MODULES("qkv_proj", "qkv_proj", "qkv_proj", "o_proj"), .grouped = true},
    {"modernbert", MODULES("Wqkv", "Wqkv", "Wqkv", "Wo")},
    {"gguf", MODULES("attn_q", "attn_k", "attn_v", "attn_output"),
     .norms = {"attn_q_norm.weight", "attn_k_norm.weight"}},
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

#define ROLE(role) [CLATTN_ROLE_##role]

// clang-format off
#define BERT_EMBEDDINGS \
    ROLE(TOKEN_EMBEDDING) = "embeddings.word_embeddings", \
    ROLE(POSITION_EMBEDDING) = "embeddings.position_embeddings", \
    ROLE(EMBEDDING_NORM) = "embeddings.LayerNorm"
#define BERT_MLP \
    ROLE(UP) = "intermediate.dense", ROLE(DOWN) = "output.dense", \
    ROLE(MLP_SUM_NORM) = "output.LayerNorm"
#define BERT_MODULES \
    BERT_EMBEDDINGS, ROLE(TYPE_EMBEDDING) = "embeddings.token_type_embeddings", \
    ROLE(ATTENTION_SUM_NORM) = "attention.output.LayerNorm", BERT_MLP
#define BERT_SETTINGS \
    .pooler_activation = CLATTN_TANH, .biased = true, .activation_key = "hidden_act", \
    .activation = "gelu", .epsilon_key = "layer_norm_eps", .epsilon = 1e-12

static const cla_recipe bert = {
    "encoder.layer", "attention", {BERT_MODULES}, "pooler.dense", "classifier", BERT_SETTINGS};

static const cla_recipe roberta = {
    "encoder.layer", "attention", {BERT_MODULES},
    "classifier.dense", "classifier.out_proj", BERT_SETTINGS, .after_padding = true};

static const cla_recipe mpnet = {
    "encoder.layer", "attention.attn",
    {BERT_EMBEDDINGS, ROLE(ATTENTION_SUM_NORM) = "attention.LayerNorm", BERT_MLP},
    "classifier.dense", "classifier.out_proj", BERT_SETTINGS, .after_padding = true};

static const cla_recipe distilbert = {
    "transformer.layer", "attention",
    {BERT_EMBEDDINGS, ROLE(ATTENTION_SUM_NORM) = "sa_layer_norm", ROLE(UP) = "ffn.lin1",
     ROLE(DOWN) = "ffn.lin2", ROLE(MLP_SUM_NORM) = "output_layer_norm"},
    "pre_classifier", "classifier", CLATTN_RELU, .biased = true, .blocks_key = "n_layers",
    .activation_key = "activation", .activation = "gelu", .epsilon = 1e-12};

static const cla_recipe modernbert = {
    "layers", "attn",
    {ROLE(TOKEN_EMBEDDING) = "embeddings.tok_embeddings", ROLE(EMBEDDING_NORM) = "embeddings.norm",
     ROLE(FINAL_NORM) = "final_norm", ROLE(ATTENTION_NORM) = "attn_norm",
     ROLE(MLP_NORM) = "mlp_norm", ROLE(GATE) = "mlp.Wi", ROLE(UP) = "mlp.Wi", ROLE(DOWN) = "mlp.Wo"},
    .activation_key = "hidden_activation", .activation = "gelu", .epsilon_key = "norm_eps",
    .epsilon = 1e-5};

static const cla_recipe gpt2 = {
    "h", "attn",
    {ROLE(TOKEN_EMBEDDING) = "wte", ROLE(POSITION_EMBEDDING) = "wpe", ROLE(FINAL_NORM) = "ln_f",
     ROLE(OUTPUT) = "lm_head", ROLE(ATTENTION_NORM) = "ln_1", ROLE(MLP_NORM) = "ln_2",
     ROLE(UP) = "mlp.c_fc", ROLE(DOWN) = "mlp.c_proj"},
    .biased = true, .tied = true, .blocks_key = "n_layer", .activation_key = "activation_function",
    .activation = "gelu_new", .epsilon_key = "layer_norm_epsilon", .epsilon = 1e-5};

#define LLAMA_MODULES(gate, up) \
    ROLE(TOKEN_EMBEDDING) = "embed_tokens", ROLE(FINAL_NORM) = "norm", ROLE(OUTPUT) = "lm_head", \
    ROLE(ATTENTION_NORM) = "input_layernorm", ROLE(GATE) = (gate), ROLE(UP) = (up), \
    ROLE(DOWN) = "mlp.down_proj"
#define LLAMA_SETTINGS \
    .norm = CLATTN_NORM_RMS, .activation_key = "hidden_act", .activation = "silu", \
    .epsilon_key = "rms_norm_eps"

static const cla_recipe llama = {
    "layers", "self_attn",
    {LLAMA_MODULES("mlp.gate_proj", "mlp.up_proj"),
     ROLE(MLP_NORM) = "post_attention_layernorm"},
    LLAMA_SETTINGS, .epsilon = 1e-6};

static const cla_recipe phi3 = {
    "layers", "self_attn",
    {LLAMA_MODULES("mlp.gate_up_proj", "mlp.gate_up_proj"),
     ROLE(MLP_NORM) = "post_attention_layernorm"},
    LLAMA_SETTINGS, .epsilon = 1e-5};

static const cla_recipe gemma3 = {
    "layers", "self_attn",
    {LLAMA_MODULES("mlp.gate_proj", "mlp.up_proj"),
     ROLE(ATTENTION_OUT_NORM) = "post_attention_layernorm",
     ROLE(MLP_NORM) = "pre_feedforward_layernorm",
     ROLE(MLP_OUT_NORM) = "post_feedforward_layernorm"},
    .norm = CLATTN_NORM_RMS, .tied = true, .activation_key = "hidden_activation",
    .activation = "gelu_pytorch_tanh", .epsilon_key = "rms_norm_eps", .epsilon = 1e-6};

static const cla_recipe gguf = {
    "blk", "",
    {ROLE(TOKEN_EMBEDDING) = "token_embd", ROLE(FINAL_NORM) = "output_norm",
     ROLE(OUTPUT) = "output", ROLE(ATTENTION_NORM) = "attn_norm", ROLE(MLP_NORM) = "ffn_norm",
     ROLE(GATE) = "ffn_gate", ROLE(UP) = "ffn_up", ROLE(DOWN) = "ffn_down"},
    LLAMA_SETTINGS, .tied = true};
// clang-format on

#define HEADS "num_attention_heads", NULL
#define HEADS_BY_STACK "encoder_attention_heads", "decoder_attention_heads"
#define LLAMA (CLA_DECODER_ONLY | CLA_ROTARY)
#define QWEN (LLAMA | CLA_OPTIONAL_WINDOW | CLA_LAYER_TYPES)

static const cla_family families[] = {
    {"bert", HEADS, CLA_BERT_OPTIONS, CLA_ALL_BIASES, &bert},
    {"roberta", HEADS, CLA_BERT_OPTIONS, CLA_ALL_BIASES, &roberta},
    {"xlm-roberta", HEADS, CLA_BERT_OPTIONS, CLA_ALL_BIASES, &roberta},
    {"camembert", HEADS, CLA_BERT_OPTIONS, CLA_ALL_BIASES, &roberta},
    {"electra", HEADS, CLA_BERT_OPTIONS},
    {"distilbert", "n_heads", NULL, 0, CLA_ALL_BIASES, &distilbert},
    {"mpnet", HEADS, CLA_MPNET, CLA_ALL_BIASES, &mpnet},
    {"modernbert", HEADS, CLA_ROTARY | CLA_MODERNBERT | CLA_LAYER_TYPES | CLA_MLP_BIAS_OPTION,
     CLA_BY_ATTENTION_BIAS, &modernbert, 16e4, 128},
    {"vit", HEADS, 0, CLA_BY_QKV_BIAS},
    {"deit", HEADS, 0, CLA_BY_QKV_BIAS},
    {"gpt2", "n_head", NULL, CLA_DECODER_ONLY | CLA_GPT2_SCALES, CLA_ALL_BIASES, &gpt2},
    {"llama", HEADS, LLAMA | CLA_MLP_BIAS_OPTION, CLA_BY_ATTENTION_BIAS, &llama, 1e4},
    // With layer_types, transformers' Auto classes load it as a Ministral.
    {"mistral", HEADS, LLAMA | CLA_WINDOW | CLA_LAYER_TYPES, CLA_NO_BIASES, &llama, 1e4, 4096},
    {"mixtral", HEADS, LLAMA | CLA_WINDOW, CLA_NO_BIASES, NULL, 1e6},
    {"qwen2", HEADS, QWEN, CLA_INPUT_BIASES, &llama, 1e4, 4096},
    {"qwen3", HEADS, QWEN | CLA_QK_NORMS, CLA_BY_ATTENTION_BIAS, &llama, 1e4, 4096},
    {"gemma3_text", HEADS, LLAMA | CLA_GEMMA | CLA_LAYER_TYPES | CLA_QK_NORMS,
     CLA_BY_ATTENTION_BIAS, &gemma3, 1e6, 4096},
    {"phi3", HEADS, LLAMA | CLA_WINDOW | CLA_PARTIAL_ROTARY | CLA_LONGROPE, CLA_NO_BIASES, &phi3,
     1e4},
    {"t5", "num_heads", NULL, CLA_TWO_STACKS | CLA_T5_POSITIONS, CLA_NO_BIASES},
    {"mt5", "num_heads", NULL, CLA_TWO_STACKS | CLA_T5_POSITIONS, CLA_NO_BIASES},
    {"whisper", HEADS_BY_STACK, CLA_TWO_STACKS | CLA_KV_HEADS_ALIAS},
    {"bart", HEADS_BY_STACK, CLA_TWO_STACKS},
    {"mbart", HEADS_BY_STACK, CLA_TWO_STACKS},
    {"marian", HEADS_BY_STACK, CLA_TWO_STACKS},
};

// By general.architecture. A Mistral is a llama there.
static const cla_family gguf_families[] = {
    {"llama", HEADS, LLAMA | CLA_ROTARY_DIM | CLA_INTERLEAVED, CLA_STORED_BIASES, &gguf, 1e4},
    {"qwen2", HEADS, LLAMA | CLA_ROTARY_DIM, CLA_STORED_BIASES, &gguf, 1e4},
    {"qwen3", HEADS, LLAMA | CLA_ROTARY_DIM | CLA_QK_NORMS, CLA_STORED_BIASES, &gguf, 1e4},
};

const cla_naming *cla_naming_at(size_t index)
{
    return index < CLA_COUNT(namings) ? &namings[index] : NULL;
}

const cla_family *cla_family_of(const char *model_type, bool in_gguf)
{
    const cla_family *rows = in_gguf ? gguf_families : families;
    for (size_t i = 0; i < (in_gguf ? CLA_COUNT(gguf_families) : CLA_COUNT(families)); i++)
        if (strcmp(rows[i].model_type, model_type) == 0)
            return &rows[i];
    return NULL;
}

static bool starts_with_any(const char *tensor, const char *const *starts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strncmp(tensor, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

bool cla_is_beside_attention(const char *tensor)
{
    static const char *const starts[] = {"output.LayerNorm.", "layer_norm.", "norm.", "attn_norm.",
                                         "ffn_"};
    return starts_with_any(tensor, starts, CLA_COUNT(starts));
}

bool cla_is_saved_setting(const char *tensor)
{
    static const char *const starts[] = {"masked_bias", "rotary_emb.inv_freq"};
    return starts_with_any(tensor, starts, CLA_COUNT(starts)) ||
           strcmp(tensor, "bias") == 0; // GPT-2's causal mask
}

bool cla_is_spare(const char *tensor)
{
    static const char *const starts[] = {"cls.",
                                         "lm_head.",
                                         "pooler.",
                                         "classifier.",
                                         "pre_classifier.",
                                         "qa_outputs.",
                                         "score.",
                                         "head.",
                                         "decoder.",
                                         "multiple_choice_head.",
                                         "vocab_transform.",
                                         "vocab_layer_norm.",
                                         "vocab_projector.",
                                         "embeddings.position_ids",
                                         "embeddings.token_type_ids",
                                         "rotary_emb.inv_freq"};
    return starts_with_any(tensor, starts, CLA_COUNT(starts));
}
