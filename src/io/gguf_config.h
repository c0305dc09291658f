// A GGUF file's keys as the config.json that says the same, so that one reader serves both.
#ifndef CLA_GGUF_CONFIG_H
#define CLA_GGUF_CONFIG_H

#include "io/archive.h"

#define CLA_GGUF_DIVISORS "rope_freqs.weight"

// Values are checked here, under GGUF's names. For an architecture that is not supported it has
// only the model_type.
json_t *cla_gguf_config(cla_call *call, cla_archive *archive);

#endif
