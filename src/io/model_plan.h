// Which stored tensor plays each role of a whole model. Making a plan reads headers only, and
// accounts for every tensor of the checkpoint.
#ifndef CLA_MODEL_PLAN_H
#define CLA_MODEL_PLAN_H

#include "io/checkpoint.h"

typedef struct {
    const char *name;   // the checkpoint's own string; NULL if there is no such tensor
    clattn_tensor view; // into the stored tensor, without memory
} cla_part;

typedef struct {
    const cla_module *attention;
    cla_settings settings;
    cla_part weights[CLA_ROLES], biases[CLA_ROLES]; // the first block's hold the model's own too
} cla_block_plan;

typedef struct {
    const cla_family *family;
    clattn_model_head head;
    int64_t count;
    cla_block_plan *blocks; // to be freed, even after a failure
} cla_model_plan;

cla_model_plan cla_plan_model(cla_call *call, clattn_checkpoint *checkpoint, const char *path);

#endif
