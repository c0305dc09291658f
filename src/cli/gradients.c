#include "cli/gradients.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WEIGHT_COUNT = 8 };

static void make_folder(session *cli, const char *path)
{
    char parents[PATH_MAX];
    snprintf(parents, sizeof parents, "%s/", path);
    for (char *slash = strchr(parents + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(parents, S_IRWXU | S_IRWXG | S_IRWXO); // most exist already; the check below decides
        *slash = '/';
    }
    if (!*path || access(parents, W_OK) != 0)
        usage_error(cli, "--grads-out: '%s' is no folder that can be written: %s", path,
                    strerror(*path ? errno : ENOENT));
}

bool wants_gradients(session *cli)
{
    needs(cli, "grad-output", "grads-out");
    needs(cli, "grads-out", "grad-output");
    if (given(cli, "grads-out"))
        make_folder(cli, text_option(cli, "grads-out"));
    return given(cli, "grad-output");
}

static clattn_tensor like(session *cli, clattn_tensor tensor)
{
    return tensor.rank ? device_output(cli, CLATTN_F32, tensor.rank, tensor.shape) : tensor;
}

clattn_tensor gradient_for(session *cli, gradient_set *set, const char *flag, clattn_tensor input)
{
    if (input.rank == 0)
        return input;
    snprintf(set->files[set->count].path, PATH_MAX, "%s/%s.npy", text_option(cli, "grads-out"),
             flag);
    protect_inputs(cli, "grads-out", set->files[set->count].path);
    return set->files[set->count++].tensor = like(cli, input);
}

clattn_score_grads score_gradients(session *cli, gradient_set *set, const clattn_scores *scores)
{
    clattn_score_grads grads = {sizeof grads};
    grads.bias = gradient_for(cli, set, "bias", scores->bias);
    grads.t5_bias = gradient_for(cli, set, "t5-bias", scores->t5_bias);
    grads.relative_keys = gradient_for(cli, set, "relative-keys", scores->relative_keys);
    grads.relative_values = gradient_for(cli, set, "relative-values", scores->relative_values);
    grads.sinks = gradient_for(cli, set, "sinks", scores->sinks);
    return grads;
}

static void change_each(session *cli, clattn_layer_weights *weights,
                        clattn_tensor (*change)(session *, clattn_tensor))
{
    clattn_tensor *const all[WEIGHT_COUNT] = {
        &weights->q_weight, &weights->k_weight, &weights->v_weight, &weights->out_weight,
        &weights->q_bias,   &weights->k_bias,   &weights->v_bias,   &weights->out_bias};
    for (int i = 0; i < WEIGHT_COUNT; i++)
        *all[i] = change(cli, *all[i]);
}

// Only the shape of a parameter is wanted.
static clattn_tensor gradient_instead(session *cli, clattn_tensor parameter)
{
    const clattn_tensor gradient = like(cli, parameter);
    clattn_io_free(&parameter);
    return gradient;
}

clattn_layer_weights weight_gradients(session *cli, gradient_set *set,
                                      clattn_checkpoint *checkpoint, size_t index,
                                      clattn_score_grads *score_grads)
{
    set->model.checkpoint = checkpoint;
    set->model.index = index;
    snprintf(set->model.path, sizeof set->model.path, "%s/weights.safetensors",
             text_option(cli, "grads-out"));
    protect_inputs(cli, "grads-out", set->model.path);
    set->model.weights.struct_size = sizeof set->model.weights;
    check(cli,
          clattn_checkpoint_read_weights(checkpoint, index, &set->model.weights,
                                         given(cli, "t5-bias") ? NULL : &set->model.t5_bias),
          "model");
    change_each(cli, &set->model.weights, gradient_instead);
    if (set->model.t5_bias.rank != 0)
        score_grads->t5_bias = set->model.t5_bias = gradient_instead(cli, set->model.t5_bias);
    return set->model.weights;
}

void write_gradients(session *cli, gradient_set *set)
{
    for (int i = 0; i < set->count; i++) {
        const clattn_tensor host = download(cli, set->files[i].tensor);
        check(cli, clattn_io_write(set->files[i].path, 1, NULL, &host), "grads-out");
    }
    if (!set->model.checkpoint)
        return;
    const clattn_tensor t5_bias = download(cli, set->model.t5_bias);
    change_each(cli, &set->model.weights, download);
    check(cli,
          clattn_checkpoint_write_weights(set->model.checkpoint, set->model.index,
                                          &set->model.weights, &t5_bias, set->model.path),
          "grads-out");
}
