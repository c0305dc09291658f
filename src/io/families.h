// What is known about models, as two tables: how attention tensors are named, and what each
// model_type does with them.
#ifndef CLA_FAMILIES_H
#define CLA_FAMILIES_H

#include "io/model_files.h"

#include <clattn/layer.h>

enum { CLA_LAYER_TENSORS = 8 }; // the weights of q, k, v and the output, then their biases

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
    CLA_T5_POSITIONS = 4,  // and no scale
    CLA_GPT2_SCALES = 8,   // the scale can be off, or fall with depth
    CLA_WINDOW = 16,       // sliding_window applies to every layer
    CLA_LAYER_WINDOW = 32, // it applies if use_sliding_window, and then to some layers
};

typedef struct {
    const char *model_type;
    const char *heads_key, *decoder_heads_key;
    int traits;
    double default_base, default_window; // what transformers assumes when config.json is silent
} cla_family;

// NULL if it is not supported.
const cla_family *cla_family_of(const char *model_type);

// What config.json says about one layer.
typedef struct {
    int64_t heads, kv_heads; // 0 where it does not say
    clattn_scores scores;
    bool is_rotary;
    clattn_rotary rotary;
    bool has_t5_table;
} cla_settings;

bool cla_is_cross_attention(const char *module);
cla_settings cla_read_settings(cla_call *call, const json_t *config, const char *module);

#endif
