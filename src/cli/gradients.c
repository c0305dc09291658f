#include "cli/gradients.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_FILES = 8, WEIGHT_COUNT = 8 };

static struct {
    char path[PATH_MAX];
    clattn_tensor tensor;
} files[MAX_FILES];
static int file_count;

static struct {
    clattn_checkpoint *checkpoint;
    size_t index;
    char path[PATH_MAX];
    clattn_layer_weights weights;
    clattn_tensor t5_bias;
} model;

static void make_folder(const char *path)
{
    char parents[PATH_MAX];
    snprintf(parents, sizeof parents, "%s/", path);
    for (char *slash = strchr(parents + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(parents, S_IRWXU | S_IRWXG | S_IRWXO); // most exist already; the check below decides
        *slash = '/';
    }
    if (!*path || access(parents, W_OK) != 0)
        usage_error("--grads-out: '%s' is no folder that can be written: %s", path,
                    strerror(*path ? errno : ENOENT));
}

bool wants_gradients(void)
{
    needs("grad-output", "grads-out");
    needs("grads-out", "grad-output");
    if (given("grads-out"))
        make_folder(text_option("grads-out"));
    return given("grad-output");
}

static clattn_tensor like(clattn_tensor tensor)
{
    return tensor.rank ? device_output(CLATTN_F32, tensor.rank, tensor.shape) : tensor;
}

clattn_tensor gradient_for(const char *flag, clattn_tensor input)
{
    if (input.rank == 0)
        return input;
    snprintf(files[file_count].path, PATH_MAX, "%s/%s.npy", text_option("grads-out"), flag);
    protect_inputs("grads-out", files[file_count].path);
    return files[file_count++].tensor = like(input);
}

clattn_score_grads score_gradients(const clattn_scores *scores)
{
    clattn_score_grads grads = {sizeof grads};
    grads.bias = gradient_for("bias", scores->bias);
    grads.t5_bias = gradient_for("t5-bias", scores->t5_bias);
    grads.relative_keys = gradient_for("relative-keys", scores->relative_keys);
    grads.relative_values = gradient_for("relative-values", scores->relative_values);
    grads.sinks = gradient_for("sinks", scores->sinks);
    return grads;
}

static void change_each(clattn_layer_weights *weights, clattn_tensor (*change)(clattn_tensor))
{
    clattn_tensor *const all[WEIGHT_COUNT] = {
        &weights->q_weight, &weights->k_weight, &weights->v_weight, &weights->out_weight,
        &weights->q_bias,   &weights->k_bias,   &weights->v_bias,   &weights->out_bias};
    for (int i = 0; i < WEIGHT_COUNT; i++)
        *all[i] = change(*all[i]);
}

// Only the shape of a parameter is wanted.
static clattn_tensor gradient_instead(clattn_tensor parameter)
{
    const clattn_tensor gradient = like(parameter);
    clattn_io_free(&parameter);
    return gradient;
}

clattn_layer_weights weight_gradients(clattn_checkpoint *checkpoint, size_t index,
                                      clattn_score_grads *score_grads)
{
    model.checkpoint = checkpoint;
    model.index = index;
    snprintf(model.path, sizeof model.path, "%s/weights.safetensors", text_option("grads-out"));
    protect_inputs("grads-out", model.path);
    model.weights.struct_size = sizeof model.weights;
    check(clattn_checkpoint_read_weights(checkpoint, index, &model.weights,
                                         given("t5-bias") ? NULL : &model.t5_bias),
          "model");
    change_each(&model.weights, gradient_instead);
    if (model.t5_bias.rank != 0)
        score_grads->t5_bias = model.t5_bias = gradient_instead(model.t5_bias);
    return model.weights;
}

void write_gradients(void)
{
    for (int i = 0; i < file_count; i++) {
        const clattn_tensor host = download(files[i].tensor);
        check(clattn_io_write(files[i].path, 1, NULL, &host), "grads-out");
    }
    if (!model.checkpoint)
        return;
    const clattn_tensor t5_bias = download(model.t5_bias);
    change_each(&model.weights, download);
    check(clattn_checkpoint_write_weights(model.checkpoint, model.index, &model.weights, &t5_bias,
                                          model.path),
          "grads-out");
}
