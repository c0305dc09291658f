// What config.json says about one attention module.
#ifndef CLA_SETTINGS_H
#define CLA_SETTINGS_H

#include "io/modules.h"

#include <clattn/layer.h>

typedef struct {
    int64_t heads, kv_heads, head_size; // 0 where it does not say
    clattn_scores scores;
    bool is_rotary;
    clattn_rotary rotary;
    // For scalings that change with the length: the most tokens that `rotary` is right for.
    int32_t rotary_limit;

    const json_t *divisors; // of the frequencies, where config.json lists them
    bool has_t5_table, has_norms, norms_plus_one;
    float epsilon; // of those norms
    bool lacks_bias[CLA_PROJECTIONS];
    const char *bias_key; // the setting that would give those a bias, or NULL
} cla_settings;

// Fails, and gives NULL, unless the model_type is supported.
const cla_family *cla_read_family(cla_call *call, const cla_model_files *files);

// All zeros without a config.json.
cla_settings cla_read_settings(cla_call *call, const cla_model_files *files,
                               const cla_module *module);

float cla_read_epsilon(cla_call *call, const json_t *config, const cla_recipe *recipe);

// transformers takes a common name, such as hidden_size, for the family's own, and it wins.
const char *cla_key_in_use(const json_t *config, const char *own, const char *common);

// Needs the heads in `settings`. `local` says that the layer is of the sliding kind.
void cla_read_rotary(cla_call *call, const json_t *config, const cla_family *family, bool local,
                     cla_settings *settings);

#endif
