// What is known about models, as two tables: how attention tensors are named, and what each
// model_type does with them.
#ifndef CLA_FAMILIES_H
#define CLA_FAMILIES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The weights of q, k, v and the output, then their biases.
enum { CLA_PROJECTIONS = 4, CLA_LAYER_TENSORS = 2 * CLA_PROJECTIONS };

#define CLA_T5_TABLE "relative_attention_bias.weight"

typedef struct {
    const char *style;
    // Under the module's name. Entries that share a name are equal parts of one tensor, in order.
    const char *tensors[CLA_LAYER_TENSORS];
    bool transposed; // weights are [inputs, outputs]
} cla_naming;

// NULL past the last.
const cla_naming *cla_naming_at(size_t index);

// Whether a tensor of an attention module, such as its LayerNorm, is no part of attention.
bool cla_is_harmless(const char *tensor, bool has_config);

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
};

// Which projections have a bias.
typedef enum {
    CLA_ALL_BIASES,
    CLA_NO_BIASES,
    CLA_INPUT_BIASES,      // q, k and v
    CLA_BY_ATTENTION_BIAS, // all if attention_bias, else none
    CLA_BY_QKV_BIAS,       // the output, and the inputs unless qkv_bias is false
} cla_biases;

typedef struct {
    const char *model_type;
    const char *heads_key, *decoder_heads_key;
    int traits;
    cla_biases biases;
    // What transformers assumes when config.json is silent.
    double default_base;
    int32_t default_window;
} cla_family;

// NULL if it is not supported.
const cla_family *cla_family_of(const char *model_type);

#endif
