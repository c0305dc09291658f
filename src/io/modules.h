// The attention modules of a model, found by the names of its tensors.
#ifndef CLA_MODULES_H
#define CLA_MODULES_H

#include "io/families.h"
#include "io/model_files.h"

enum { CLA_NAME_SIZE = 512 };

typedef struct {
    char text[CLA_NAME_SIZE];
} cla_name;

typedef struct {
    char *name; // "" if the state dict is the module's own
    const cla_naming *naming;
    const char *missing; // a weight of the naming that it lacks, or NULL
    bool is_cross;
    bool beside_cross; // its stack has cross-attention, and so is a decoder
} cla_module;

typedef struct {
    cla_module *items; // in the model's order
    size_t count;
} cla_modules;

// Free them even after a failure.
cla_modules cla_modules_find(cla_call *call, const cla_model_files *files);
void cla_modules_free(cla_modules *modules);

// The full name of a module's tensor.
cla_name cla_tensor_name(const char *module, const char *tensor);

// Whether `name` is `end`, or ends in a dot and `end`.
bool cla_ends_in_part(const char *name, const char *end);

#endif
