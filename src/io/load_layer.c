// Between one attention module of a checkpoint and a layer's weights.
#include "io/checkpoint.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char t5_table[] = "relative_attention_bias.weight";

// A module's tensors as stored, and the layer's weights as views of them.
typedef struct {
    const cla_module *module;
    clattn_tensor stored[CLA_LAYER_TENSORS]; // one for the first of the entries that share a name
    clattn_tensor views[CLA_LAYER_TENSORS];
} module_tensors;

static const cla_module *module_at(cla_call *call, const clattn_checkpoint *checkpoint,
                                   size_t index)
{
    return cla_given(call, checkpoint) &&
                   cla_require(call, index < checkpoint->count,
                               "there is no layer %zu; the checkpoint has %zu", index,
                               checkpoint->count)
               ? &checkpoint->modules[index]
               : NULL;
}

static void refuse_other_tensors(cla_call *call, const cla_model_files *files,
                                 const cla_module *module, bool has_t5_table)
{
    const cla_name start = cla_tensor_name(module->name, "");
    for (void *at = json_object_iter(files->tensors); at;
         at = json_object_iter_next(files->tensors, at)) {
        const char *name = json_object_iter_key(at);
        if (strncmp(name, start.text, strlen(start.text)) != 0)
            continue;
        const char *rest = name + strlen(start.text);
        // Early T5 checkpoints have a table in cross-attention too, which nothing reads.
        bool known =
            cla_is_harmless(rest, files->config != NULL) ||
            (strcmp(rest, t5_table) == 0 && (has_t5_table || cla_is_cross_attention(module->name)));
        for (int i = 0; i < CLA_LAYER_TENSORS; i++)
            known |= strcmp(rest, module->naming->tensors[i]) == 0;
        if (!known)
            cla_fail(call, CLATTN_UNSUPPORTED,
                     "the tensor '%s' may change attention and is not supported%s", name,
                     files->config ? "" : " without a config.json");
    }
}

static cla_settings settings_of(cla_call *call, const cla_model_files *files,
                                const cla_module *module)
{
    // Both are checked, and a tensor is named first: it says more than an unknown model_type does.
    cla_call config = {0};
    const cla_settings settings = cla_read_settings(&config, files->config, module->name);
    char cause[CLA_MESSAGE_SIZE / 2];
    snprintf(cause, sizeof cause, "%s", clattn_last_error());
    refuse_other_tensors(call, files, module, settings.has_t5_table || !cla_ok(&config));
    if (!cla_ok(&config) && !cla_ok(call)) {
        char both[CLA_MESSAGE_SIZE];
        snprintf(both, sizeof both, "%.900s; also, %s", clattn_last_error(), cause);
        clattn_set_last_error(both);
    }
    call->status = cla_ok(call) ? config.status : call->status;
    return settings;
}

// A stored tensor as `dtype`, or its shape alone.
static clattn_tensor fetch(cla_call *call, cla_model_files *files, const char *name, int rank,
                           int32_t dtype)
{
    const cla_entry *entry = cla_model_entry(call, files, name);
    if (!entry ||
        !cla_expect_file(call, entry->stored.rank == rank, "'%s' has %d dimensions; expected %d",
                         name, entry->stored.rank, rank) ||
        !cla_ensure(call, entry->stored.kind < CLA_SIGNED, CLATTN_UNSUPPORTED,
                    "'%s' has the type %s; quantised weights are not supported", name,
                    entry->stored.type_name))
        return (clattn_tensor){0};
    return dtype != CLA_SHAPE_ONLY
               ? cla_model_read(call, files, name, dtype)
               : clattn_host_tensor(NULL, CLATTN_F32, rank, entry->stored.shape);
}

// Cuts each stored tensor into the equal parts that the naming gives it.
static void make_views(cla_call *call, module_tensors *tensors)
{
    const cla_naming *naming = tensors->module->naming;
    for (int first = 0, parts = 0; first < CLA_LAYER_TENSORS; first += parts) {
        for (parts = 1; first + parts < CLA_LAYER_TENSORS &&
                        !strcmp(naming->tensors[first], naming->tensors[first + parts]);)
            parts++;
        clattn_tensor whole = tensors->stored[first];
        if (whole.rank == 2 && naming->transposed)
            whole = clattn_tensor_transpose(whole, 0, 1);
        if (!cla_expect_file(call, whole.shape[0] % parts == 0,
                             "'%s' has %" PRId64 " outputs, which are not %d equal parts",
                             cla_tensor_name(tensors->module->name, naming->tensors[first]).text,
                             whole.shape[0], parts))
            return;
        for (int part = 0; part < parts; part++)
            tensors->views[first + part] = clattn_tensor_narrow(
                whole, 0, whole.shape[0] / parts * part, whole.shape[0] / parts);
    }
}

static module_tensors gather(cla_call *call, cla_model_files *files, const cla_module *module,
                             int32_t dtype)
{
    module_tensors tensors = {module};
    const char *const *names = module->naming->tensors;
    for (int i = 0; i < CLA_LAYER_TENSORS; i++) {
        const cla_name name = cla_tensor_name(module->name, names[i]);
        if ((i == 0 || strcmp(names[i], names[i - 1]) != 0) && cla_model_has(files, name.text))
            tensors.stored[i] =
                fetch(call, files, name.text, i < CLA_LAYER_TENSORS / 2 ? 2 : 1, dtype);
    }
    make_views(call, &tensors);
    return tensors;
}

static void release(module_tensors *tensors)
{
    for (int i = 0; i < CLA_LAYER_TENSORS; i++)
        clattn_io_free(&tensors->stored[i]);
}

clattn_status clattn_checkpoint_describe(clattn_checkpoint *checkpoint, size_t index,
                                         clattn_checkpoint_layer *info)
{
    cla_call call = {0};
    const cla_module *module = module_at(&call, checkpoint, index);
    if (!module)
        return call.status;
    const char *model_type =
        json_string_value(json_object_get(checkpoint->files.config, "model_type"));
    clattn_checkpoint_layer own = {.is_cross = cla_is_cross_attention(module->name),
                                   .name = module->name,
                                   .family = model_type ? model_type : module->naming->style};
    cla_write(&call, &own, info);
    if (!cla_ok(&call))
        return call.status;
    const cla_settings settings = settings_of(&call, &checkpoint->files, module);
    const module_tensors tensors = gather(&call, &checkpoint->files, module, CLA_SHAPE_ONLY);
    own.width = tensors.views[0].shape[1];
    own.output_width = tensors.views[3].shape[0];
    own.heads = settings.heads;
    own.head_size = own.heads ? tensors.views[0].shape[0] / own.heads : 0;
    own.kv_heads = own.head_size ? tensors.views[1].shape[0] / own.head_size : 0;
    own.is_causal = (settings.scores.flags & CLATTN_CAUSAL) != 0;
    own.is_rotary = settings.is_rotary;
    if (cla_ok(&call))
        cla_write(&call, &own, info);
    return call.status;
}

// T5 keeps one table for a stack, in its first block.
static cla_name t5_table_name(const cla_model_files *files, const char *module)
{
    cla_name name = cla_tensor_name(module, t5_table);
    const char *block = strstr(module, "block.");
    if (!cla_model_has(files, name.text) && block) {
        const char *number = block + strlen("block.");
        snprintf(name.text, sizeof name.text, "%.*s0%s.%s", (int)(number - module), module,
                 number + strspn(number, "0123456789"), t5_table);
    }
    return name;
}

static void choose_heads(cla_call *call, const cla_settings *settings, clattn_layer_desc *desc)
{
    if (!settings->heads && !desc->heads)
        cla_fail(call, CLATTN_INVALID_ARGUMENT,
                 "there is no config.json, so the number of heads must be given");
    if (settings->heads && desc->heads && settings->heads != desc->heads)
        cla_fail(call, CLATTN_INVALID_ARGUMENT,
                 "heads is %" PRId64 ", and config.json says %" PRId64, desc->heads,
                 settings->heads);
    desc->heads = desc->heads ? desc->heads : settings->heads;
    desc->kv_heads = desc->kv_heads ? desc->kv_heads : settings->kv_heads;
}

// The caller's options, with the model's wherever they are silent. A model sets no others.
static clattn_scores on_top_of_model(cla_call *call, const clattn_scores *given,
                                     const clattn_scores *model)
{
    clattn_scores scores;
    cla_read_struct(call, given, &scores, sizeof scores, "desc->scores");
    scores.struct_size = sizeof scores;
    if (!(scores.flags & CLATTN_HAS_SCALE) && scores.scale == 0)
        scores.scale = model->scale;
    if (!(scores.flags & CLATTN_HAS_WINDOW_LEFT) && scores.window_left == 0)
        scores.window_left = model->window_left;
    scores.t5_max_distance =
        scores.t5_max_distance ? scores.t5_max_distance : model->t5_max_distance;
    scores.t5_bias = scores.t5_bias.rank ? scores.t5_bias : model->t5_bias;
    scores.flags |= model->flags;
    return scores;
}

clattn_status clattn_checkpoint_load(clattn_checkpoint *checkpoint, size_t index,
                                     clattn_context *context, const clattn_layer_desc *desc,
                                     clattn_layer **layer)
{
    cla_call call = {0};
    clattn_layer_desc own;
    if (layer)
        *layer = NULL;
    const cla_module *module = module_at(&call, checkpoint, index);
    if (!module || !cla_read(&call, desc, &own))
        return call.status;
    cla_settings settings = settings_of(&call, &checkpoint->files, module);
    choose_heads(&call, &settings, &own);
    module_tensors tensors = gather(&call, &checkpoint->files, module, CLA_FLOAT_AS_STORED);
    if (settings.has_t5_table)
        settings.scores.t5_bias =
            fetch(&call, &checkpoint->files, t5_table_name(&checkpoint->files, module->name).text,
                  2, CLATTN_F32);

    const clattn_scores scores = on_top_of_model(&call, own.scores, &settings.scores);
    if (cla_ok(&call)) {
        const clattn_tensor *views = tensors.views;
        const clattn_layer_weights weights = {sizeof weights, 0,        views[0], views[1],
                                              views[2],       views[3], views[4], views[5],
                                              views[6],       views[7]};
        own.struct_size = sizeof own;
        own.scores = &scores;
        own.rotary = own.rotary || !settings.is_rotary ? own.rotary : &settings.rotary;
        call.status = clattn_layer_create(context, &own, &weights, layer);
    }
    clattn_io_free(&settings.scores.t5_bias);
    release(&tensors);
    return call.status;
}

// Copies between a packed f32 vector or matrix and one of make_views()'s views.
static void transfer(float *packed, const clattn_tensor *view, bool to_packed)
{
    const int64_t columns = view->rank == 2 ? view->shape[1] : 1;
    for (int64_t i = 0; i < clattn_tensor_elements(*view); i++) {
        float *strided = (float *)view->host + view->offset + i / columns * view->strides[0] +
                         i % columns * view->strides[1];
        *(to_packed ? packed + i : strided) = to_packed ? *strided : packed[i];
    }
}

static clattn_tensor *weight_at(clattn_layer_weights *weights, int index)
{
    clattn_tensor *const all[CLA_LAYER_TENSORS] = {
        &weights->q_weight, &weights->k_weight, &weights->v_weight, &weights->out_weight,
        &weights->q_bias,   &weights->k_bias,   &weights->v_bias,   &weights->out_bias};
    return all[index];
}

clattn_status clattn_checkpoint_read_weights(clattn_checkpoint *checkpoint, size_t index,
                                             clattn_layer_weights *weights, clattn_tensor *t5_bias)
{
    cla_call call = {0};
    const cla_module *module = module_at(&call, checkpoint, index);
    if (!module)
        return call.status;
    cla_model_files *files = &checkpoint->files;
    clattn_layer_weights own = {0};
    clattn_tensor table = {0};
    if (settings_of(&call, files, module).has_t5_table && t5_bias)
        table = fetch(&call, files, t5_table_name(files, module->name).text, 2, CLATTN_F32);
    module_tensors tensors = gather(&call, files, module, CLATTN_F32);
    for (int i = 0; i < CLA_LAYER_TENSORS; i++) {
        const clattn_tensor *view = &tensors.views[i];
        float *data =
            view->rank ? cla_allocate(&call, (size_t)clattn_tensor_elements(*view), sizeof(float))
                       : NULL;
        if (data) {
            transfer(data, view, true);
            *weight_at(&own, i) = clattn_host_tensor(data, CLATTN_F32, view->rank, view->shape);
        }
    }
    release(&tensors);
    if (!cla_ok(&call) || !cla_write(&call, &own, weights)) {
        for (int i = 0; i < CLA_LAYER_TENSORS; i++)
            clattn_io_free(weight_at(&own, i));
        clattn_io_free(&table);
    }
    if (t5_bias)
        *t5_bias = table;
    return call.status;
}

// Puts the caller's tensor in the place of a view.
static void overwrite(cla_call *call, const clattn_tensor *given, const clattn_tensor *view,
                      const char *name)
{
    const clattn_tensor packed =
        clattn_host_tensor(given->host, CLATTN_F32, view->rank, view->shape);
    if (view->rank != 0 &&
        cla_require(call, given->host && memcmp(given, &packed, sizeof packed) == 0,
                    "the tensor for '%s' is not as clattn_checkpoint_read_weights() gives it",
                    name))
        transfer(given->host, view, false);
}

clattn_status clattn_checkpoint_write_weights(clattn_checkpoint *checkpoint, size_t index,
                                              const clattn_layer_weights *weights,
                                              const clattn_tensor *t5_bias, const char *path)
{
    cla_call call = {0};
    clattn_layer_weights own;
    const cla_module *module = module_at(&call, checkpoint, index);
    if (!module || !cla_read(&call, weights, &own))
        return call.status;
    module_tensors tensors = gather(&call, &checkpoint->files, module, CLATTN_F32);
    cla_name texts[CLA_LAYER_TENSORS + 1];
    const char *names[CLA_LAYER_TENSORS + 1];
    clattn_tensor stored[CLA_LAYER_TENSORS + 1];
    size_t count = 0;
    for (int i = 0; i <= CLA_LAYER_TENSORS; i++) {
        const bool is_table = i == CLA_LAYER_TENSORS;
        texts[i] = is_table ? t5_table_name(&checkpoint->files, module->name)
                            : cla_tensor_name(module->name, module->naming->tensors[i]);
        if (!is_table)
            overwrite(&call, weight_at(&own, i), &tensors.views[i], texts[i].text);
        const clattn_tensor *tensor = is_table ? t5_bias : &tensors.stored[i];
        if (tensor && tensor->rank != 0) {
            names[count] = texts[i].text;
            stored[count++] = *tensor;
        }
    }
    if (cla_ok(&call))
        call.status = clattn_io_write(path, count, names, stored);
    release(&tensors);
    return call.status;
}
