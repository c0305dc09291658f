// The gradients that --grad-output asks for, and their files in --grads-out.
#ifndef CLI_GRADIENTS_H
#define CLI_GRADIENTS_H

#include "cli/tensors.h"

#include <clattn/io.h>

#include <limits.h>

enum { MAX_GRADIENT_FILES = 8 };

// What a run has asked for so far. It starts zeroed.
typedef struct {
    struct {
        char path[PATH_MAX];
        clattn_tensor tensor;
    } files[MAX_GRADIENT_FILES];
    int count;
    struct {
        clattn_checkpoint *checkpoint;
        size_t index;
        char path[PATH_MAX];
        clattn_layer_weights weights;
        clattn_tensor t5_bias;
    } model;
} gradient_set;

bool wants_gradients(session *cli);

// A device tensor shaped as `input`, to be written as FLAG.npy. Absent if `input` is.
clattn_tensor gradient_for(session *cli, gradient_set *set, const char *flag, clattn_tensor input);

clattn_score_grads score_gradients(session *cli, gradient_set *set, const clattn_scores *scores);

// Device tensors for a layer's parameters, to be written as weights.safetensors. The gradient of
// the model's own T5 table is added to `score_grads`.
clattn_layer_weights weight_gradients(session *cli, gradient_set *set,
                                      clattn_checkpoint *checkpoint, size_t index,
                                      clattn_score_grads *score_grads);

// Writes all of the above.
void write_gradients(session *cli, gradient_set *set);

#endif
