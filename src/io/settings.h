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
    bool has_t5_table;
    bool lacks_bias[CLA_PROJECTIONS];
    const char *bias_key; // the setting that would give those a bias, or NULL
} cla_settings;

// Fails, and gives NULL, unless the model_type is supported.
const cla_family *cla_read_family(cla_call *call, const json_t *config);

// `config` may be NULL.
cla_settings cla_read_settings(cla_call *call, const json_t *config, const cla_module *module);

clattn_rotary cla_read_rotary(cla_call *call, const json_t *config, const cla_family *family);

#endif
