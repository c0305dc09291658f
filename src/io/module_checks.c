// Whether a module of a checkpoint can be loaded.
#include "io/checkpoint.h"

#include <string.h>

const cla_module *cla_module_at(cla_call *call, const clattn_checkpoint *checkpoint, size_t index)
{
    return cla_given(call, checkpoint) &&
                   cla_require(call, index < checkpoint->count,
                               "there is no layer %zu; the checkpoint has %zu", index,
                               checkpoint->count)
               ? &checkpoint->modules.items[index]
               : NULL;
}

size_t cla_first_name_from(const clattn_checkpoint *checkpoint, const char *start)
{
    size_t low = 0, high = json_object_size(checkpoint->files.tensors);
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (strcmp(checkpoint->names[middle], start) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void refuse_other_tensors(cla_call *call, const clattn_checkpoint *checkpoint,
                                 const cla_module *module, bool has_t5_table, bool has_norms)
{
    const cla_model_files *files = &checkpoint->files;
    const cla_name start = cla_tensor_name(module->name, "");
    const size_t length = strlen(start.text), count = json_object_size(files->tensors);
    for (size_t at = cla_first_name_from(checkpoint, start.text);
         cla_ok(call) && at < count && strncmp(checkpoint->names[at], start.text, length) == 0;
         at++) {
        const char *name = checkpoint->names[at], *rest = name + length;
        // Early T5 checkpoints have a table in cross-attention too, which nothing reads.
        bool known = cla_is_beside_attention(rest) ||
                     (files->config && cla_is_saved_setting(rest)) ||
                     (strcmp(rest, CLA_T5_TABLE) == 0 && (has_t5_table || module->is_cross));
        for (int i = 0; i < CLA_LAYER_TENSORS; i++)
            known |= strcmp(rest, module->naming->tensors[i]) == 0;
        for (int i = 0; i < 2 && has_norms && module->naming->norms[i]; i++)
            known |= strcmp(rest, module->naming->norms[i]) == 0;
        if (!known)
            cla_fail(call, CLATTN_UNSUPPORTED,
                     "the tensor '%s' may change attention and is not supported%s", name,
                     files->config ? "" : " without a config.json");
    }
}

// transformers would drop such a bias, and whoever saved it meant it to be used.
static void refuse_unused_biases(cla_call *call, const cla_model_files *files,
                                 const cla_module *module, const cla_settings *settings)
{
    const char *key = settings->bias_key;
    for (int i = 0; i < CLA_PROJECTIONS; i++) {
        const cla_name name =
            cla_tensor_name(module->name, module->naming->tensors[CLA_PROJECTIONS + i]);
        if (settings->lacks_bias[i] && cla_model_has(files, name.text))
            cla_fail(
                call, CLATTN_UNSUPPORTED,
                "the checkpoint has '%s', but by the %s of config.json that projection has no bias",
                name.text, key ? key : "model_type");
    }
}

cla_settings cla_module_settings(cla_call *call, const clattn_checkpoint *checkpoint,
                                 const cla_module *module)
{
    const cla_model_files *files = &checkpoint->files;
    // Both are checked, and a tensor is named first: it says more than an unknown model_type does.
    cla_call config = {0};
    const cla_settings settings = cla_read_settings(&config, files, module);
    char cause[CLA_MESSAGE_SIZE / 2];
    snprintf(cause, sizeof cause, "%s", clattn_last_error());
    cla_ensure(call, !module->missing, CLATTN_UNSUPPORTED,
               "the layer is not whole: '%s' is missing",
               cla_tensor_name(module->name, module->missing).text);
    refuse_other_tensors(call, checkpoint, module, settings.has_t5_table || !cla_ok(&config),
                         settings.has_norms);
    cla_ensure(call, !settings.has_norms || module->naming->norms[0], CLATTN_UNSUPPORTED,
               "the layer '%s' has no norms of q and k", module->name);
    if (!cla_ok(&config) && !cla_ok(call)) {
        char both[CLA_MESSAGE_SIZE];
        snprintf(both, sizeof both, "%.900s; also, %s", clattn_last_error(), cause);
        clattn_set_last_error(both);
    }
    call->status = cla_ok(call) ? config.status : call->status;
    refuse_unused_biases(call, files, module, &settings);
    return settings;
}

cla_settings cla_layer_settings(cla_call *call, const clattn_checkpoint *checkpoint,
                                const cla_module *module)
{
    const cla_settings settings = cla_module_settings(call, checkpoint, module);
    cla_ensure(call, !settings.rotary_limit, CLATTN_UNSUPPORTED,
               "config.json has the rope_type '%s', which changes past %d tokens and is supported "
               "only in a whole model",
               settings.divisors ? "longrope" : "dynamic", settings.rotary_limit);
    return settings;
}
