// What is known about models, as tables: how attention tensors are named, what each model_type does
// with them, and what its blocks have besides.
#ifndef CLA_FAMILIES_H
#define CLA_FAMILIES_H

#include <clattn/model.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The weights of q, k, v and the output, then their biases.
enum { CLA_PROJECTIONS = 4, CLA_LAYER_TENSORS = 2 * CLA_PROJECTIONS };

#define CLA_T5_TABLE "relative_attention_bias.weight"

typedef struct {
    const char *style;
    // Under the module's name. Entries that share a name are parts of one tensor, in order.
    const char *tensors[CLA_LAYER_TENSORS];
    bool transposed; // weights are [inputs, outputs]
    bool grouped;    // q is as wide as the output's input, and k and v share the rest of one tensor
    const char *norms[2]; // the weights of q's and k's, for families that have them
} cla_naming;

// NULL past the last.
const cla_naming *cla_naming_at(size_t index);

// Whether a tensor of an attention module, such as its LayerNorm, is no part of attention.
bool cla_is_beside_attention(const char *tensor);

// Whether it is a saved copy of what config.json says.
bool cla_is_saved_setting(const char *tensor);

// Whether a tensor of a model is a head for another task, or a saved copy of what is computed anew.
bool cla_is_spare(const char *tensor);

enum {
    CLA_DECODER_ONLY = 1, // self-attention is always causal
    CLA_ROTARY = 2,
    CLA_T5_POSITIONS = 4,     // and no scale
    CLA_GPT2_SCALES = 8,      // the scale can be off, or fall with depth
    CLA_WINDOW = 16,          // sliding_window applies to every layer
    CLA_OPTIONAL_WINDOW = 32, // it applies if use_sliding_window, from max_window_layers on
    CLA_LAYER_TYPES = 64,     // layer_types, if given, says where it applies instead
    CLA_BERT_OPTIONS = 128,   // is_decoder and position_embedding_type
    CLA_TWO_STACKS = 256,     // an encoder and a causal decoder
    CLA_KV_HEADS_ALIAS = 512, // num_key_value_heads is another name for the encoder's heads
    CLA_QK_NORMS = 1 << 10,
    CLA_PARTIAL_ROTARY = 1 << 11, // partial_rotary_factor counts
    CLA_INTERLEAVED = 1 << 12,    // the rows of q and k are in pairs
    CLA_GEMMA = 1 << 13,          // its own scales, windows and bases, and norms by 1 + weight
    CLA_MODERNBERT = 1 << 14, // its own windows and bases, and no norm before the first attention
    CLA_MPNET = 1 << 15,      // one of T5's tables for all layers, and the padding token 1
    CLA_LONGROPE = 1 << 16,   // "su" and "yarn" are earlier names of longrope
    CLA_MLP_BIAS_OPTION = 1 << 17, // mlp_bias counts
    CLA_ROTARY_DIM = 1 << 18,      // the columns that turn are given by their number
};

// Which projections have a bias.
typedef enum {
    CLA_ALL_BIASES,
    CLA_NO_BIASES,
    CLA_INPUT_BIASES,      // q, k and v
    CLA_BY_ATTENTION_BIAS, // all if attention_bias, else none
    CLA_BY_QKV_BIAS,       // the output, and the inputs unless qkv_bias is false
    CLA_STORED_BIASES,     // those that the file has
} cla_biases;

enum { CLA_ROLES = CLATTN_ROLE_MLP_SUM_NORM + 1 };

// A whole model. Modules are named under the model's prefix, or under their block.
typedef struct {
    const char *blocks;    // followed by a block's number
    const char *attention; // the module whose naming gives the roles from q to the output
    // The other roles. A gate and an up of one name are the halves of one tensor.
    const char *modules[CLA_ROLES];
    const char *pooler, *classifier; // of ...ForSequenceClassification
    clattn_activation pooler_activation;
    clattn_norm norm;
    bool biased;        // its norms and its MLP are, unless an option says otherwise
    bool tied;          // the default of tie_word_embeddings
    bool after_padding; // how its positions are counted
    const char *blocks_key, *activation_key, *activation, *epsilon_key;
    double epsilon;
} cla_recipe;

typedef struct {
    const char *model_type;
    const char *heads_key, *decoder_heads_key;
    int traits;
    cla_biases biases;
    const cla_recipe *recipe; // NULL if only its attention layers are supported
    // What transformers assumes when config.json is silent.
    double default_base;
    int32_t default_window;
} cla_family;

// NULL if it is not supported.
const cla_family *cla_family_of(const char *model_type, bool in_gguf);

#endif
