// A checkpoint: a model's files, and the attention modules found in them.
#ifndef CLA_CHECKPOINT_H
#define CLA_CHECKPOINT_H

#include "io/families.h"

#include <clattn/io.h>

enum { CLA_NAME_SIZE = 512 };

typedef struct {
    char *name; // "" if the state dict is the module's own
    const cla_naming *naming;
} cla_module;

struct clattn_checkpoint {
    cla_model_files files;
    cla_module *modules;
    size_t count;
};

typedef struct {
    char text[CLA_NAME_SIZE];
} cla_name;

// The full name of a module's tensor.
cla_name cla_tensor_name(const char *module, const char *tensor);

#endif
