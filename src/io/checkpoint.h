// A checkpoint: a model's files, and the attention modules found in them.
#ifndef CLA_CHECKPOINT_H
#define CLA_CHECKPOINT_H

#include "io/settings.h"

#include <clattn/io.h>

struct clattn_checkpoint {
    cla_model_files files;
    const char **names; // of all tensors, sorted, so that a module's own stand together
    cla_modules modules;
    size_t count; // that of the modules, or 0 if none is whole
};

// Where `start` would stand among the sorted names.
size_t cla_first_name_from(const clattn_checkpoint *checkpoint, const char *start);

const cla_module *cla_module_at(cla_call *call, const clattn_checkpoint *checkpoint, size_t index);

// The module's settings. Fails if it has a tensor too few or too many, or they are not supported.
cla_settings cla_module_settings(cla_call *call, const clattn_checkpoint *checkpoint,
                                 const cla_module *module);

// Likewise for a layer on its own, which has no longest length.
cla_settings cla_layer_settings(cla_call *call, const clattn_checkpoint *checkpoint,
                                const cla_module *module);

#endif
