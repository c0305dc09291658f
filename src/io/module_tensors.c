#include "io/module_tensors.h"

#include <clattn/io.h>

#include <inttypes.h>
#include <string.h>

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
    return cla_model_read(call, files, name, dtype);
}

// Cuts each stored tensor into the equal parts that the naming gives it.
static void make_views(cla_call *call, cla_module_tensors *tensors)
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

static cla_module_tensors gather(cla_call *call, cla_model_files *files, const cla_module *module,
                                 int32_t dtype)
{
    cla_module_tensors tensors = {module};
    const char *const *names = module->naming->tensors;
    for (int i = 0; i < CLA_LAYER_TENSORS; i++) {
        const cla_name name = cla_tensor_name(module->name, names[i]);
        if ((i == 0 || strcmp(names[i], names[i - 1]) != 0) && cla_model_has(files, name.text))
            tensors.stored[i] = fetch(call, files, name.text, i < CLA_PROJECTIONS ? 2 : 1, dtype);
    }
    make_views(call, &tensors);
    return tensors;
}

static void expect_size(cla_call *call, const cla_module_tensors *tensors, int slot, int axis,
                        int64_t size, const char *why)
{
    const clattn_tensor *view = &tensors->views[slot];
    cla_expect_file(
        call, view->rank == 0 || view->shape[axis] == size,
        "'%s' has %" PRId64 " %s; expected %" PRId64 ", %s",
        cla_tensor_name(tensors->module->name, tensors->module->naming->tensors[slot]).text,
        view->shape[axis], axis ? "inputs" : "outputs", size, why);
}

// The outputs of a weight, divided by `parts`.
static int64_t share(cla_call *call, const cla_module_tensors *tensors, int slot, int64_t parts,
                     const char *what)
{
    const int64_t outputs = tensors->views[slot].shape[0];
    return cla_require(
               call, parts > 0 && outputs > 0 && outputs % parts == 0,
               "'%s' has %" PRId64 " outputs, which do not divide by %s, %" PRId64,
               cla_tensor_name(tensors->module->name, tensors->module->naming->tensors[slot]).text,
               outputs, what, parts)
               ? outputs / parts
               : 1;
}

cla_module_tensors cla_module_shapes(cla_call *call, cla_model_files *files,
                                     const cla_module *module, const cla_settings *settings)
{
    enum { Q, K, V, OUT };
    const cla_module_tensors tensors = gather(call, files, module, CLA_SHAPE_ONLY);
    for (int i = 0; i < CLA_PROJECTIONS; i++)
        expect_size(call, &tensors, CLA_PROJECTIONS + i, 0, tensors.views[i].shape[0],
                    "as its weight has");
    const int64_t heads = settings->heads;
    if (heads == 0)
        return tensors;
    if (settings->head_size)
        expect_size(call, &tensors, Q, 0, cla_times(heads, settings->head_size),
                    "for the heads and head size of config.json");
    const int64_t head_size = share(call, &tensors, Q, heads, "the heads");
    const int64_t kv_heads = settings->kv_heads > 0
                                 ? settings->kv_heads
                                 : share(call, &tensors, K, head_size, "the head size");
    expect_size(call, &tensors, K, 0, cla_times(kv_heads, head_size), "for the key heads");
    cla_require(call, heads % kv_heads == 0,
                "there are %" PRId64 " heads and %" PRId64
                " key heads; the key heads must divide the heads",
                heads, kv_heads);
    expect_size(call, &tensors, OUT, 1,
                cla_times(heads, share(call, &tensors, V, kv_heads, "the key heads")),
                "for the values of all heads");
    return tensors;
}

cla_module_tensors cla_module_read(cla_call *call, cla_model_files *files, const cla_module *module,
                                   const cla_settings *settings, int32_t dtype)
{
    cla_module_shapes(call, files, module, settings);
    return gather(call, files, module, dtype);
}

void cla_module_release(cla_module_tensors *tensors)
{
    for (int i = 0; i < CLA_LAYER_TENSORS; i++)
        clattn_io_free(&tensors->stored[i]);
}

// T5 has one table for a stack, in its first block, and reads no other.
cla_name cla_t5_table_name(const cla_model_files *files, const char *module)
{
    const cla_name own = cla_tensor_name(module, CLA_T5_TABLE);
    const char *block = strstr(module, "block.");
    if (!block)
        return own;
    const char *number = block + strlen("block.");
    cla_name first;
    snprintf(first.text, sizeof first.text, "%.*s0%s.%s", (int)(number - module), module,
             number + strspn(number, "0123456789"), CLA_T5_TABLE);
    return cla_model_has(files, own.text) && !cla_model_has(files, first.text) ? own : first;
}

clattn_tensor cla_t5_table_read(cla_call *call, cla_model_files *files, const cla_module *module,
                                const cla_settings *settings)
{
    if (!settings->has_t5_table)
        return (clattn_tensor){0};
    const cla_name name = cla_t5_table_name(files, module->name);
    const int64_t columns = fetch(call, files, name.text, 2, CLA_SHAPE_ONLY).shape[1];
    cla_expect_file(call, columns == settings->heads,
                    "'%s' has %" PRId64 " columns; expected one for each of %" PRId64 " heads",
                    name.text, columns, settings->heads);
    return fetch(call, files, name.text, 2, CLATTN_F32);
}
