// Opening a checkpoint, and finding its attention modules and tensors by name.
#include "io/checkpoint.h"

#include <stdlib.h>
#include <string.h>

static const char digits[] = "0123456789";

cla_name cla_tensor_name(const char *module, const char *tensor)
{
    cla_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", module, *module ? "." : "", tensor);
    return name;
}

// Whether `name` is `end`, or ends in a dot and `end`.
static bool ends_in_part(const char *name, const char *end)
{
    return cla_ends_with(name, end) &&
           (strlen(name) == strlen(end) || name[strlen(name) - strlen(end) - 1] == '.');
}

static const cla_naming *naming_of(const cla_model_files *files, const char *module)
{
    for (size_t i = 0; cla_naming_at(i); i++) {
        int found = 0;
        while (found < CLA_LAYER_TENSORS / 2 &&
               cla_model_has(files, cla_tensor_name(module, cla_naming_at(i)->tensors[found]).text))
            found++;
        if (found == CLA_LAYER_TENSORS / 2)
            return cla_naming_at(i);
    }
    return NULL;
}

// Adds the module whose query weight `tensor` is, if it is one.
static void add_module(cla_call *call, clattn_checkpoint *checkpoint, const char *tensor)
{
    for (size_t i = 0; cla_naming_at(i) && strlen(tensor) < CLA_NAME_SIZE / 2; i++) {
        const cla_naming *naming = cla_naming_at(i);
        if (!ends_in_part(tensor, naming->tensors[0]))
            continue;
        const size_t start = strlen(tensor) - strlen(naming->tensors[0]);
        char *module = cla_copy_text(call, tensor, start ? start - 1 : 0);
        if (module && naming_of(&checkpoint->files, module) == naming) {
            checkpoint->modules[checkpoint->count++] = (cla_module){module, naming};
            return;
        }
        free(module);
    }
}

// The model's order: encoders first, numbers by value, and cross-attention after self-attention.
static int compare_modules(const void *left, const void *right)
{
    const char *a = ((const cla_module *)left)->name, *b = ((const cla_module *)right)->name;
    const int by_stack = (strstr(a, "decoder") != NULL) - (strstr(b, "decoder") != NULL);
    if (by_stack != 0)
        return by_stack;
    const int by_role = cla_is_cross_attention(a) - cla_is_cross_attention(b);
    for (; *a && *a == *b && strspn(a, digits) == strspn(b, digits); a++, b++) {
    }
    if (by_role != 0 && !strchr(a, '.') && !strchr(b, '.'))
        return by_role;
    const size_t a_digits = strspn(a, digits), b_digits = strspn(b, digits);
    return a_digits != b_digits ? (a_digits < b_digits ? -1 : 1) : strcmp(a, b);
}

clattn_status clattn_checkpoint_open(const char *path, clattn_checkpoint **checkpoint)
{
    cla_call call = {0};
    if (!cla_given(&call, checkpoint))
        return call.status;
    *checkpoint = NULL;
    clattn_checkpoint *made = cla_given(&call, path) ? cla_allocate(&call, 1, sizeof *made) : NULL;
    if (!made)
        return call.status;
    cla_model_open(&call, path, &made->files);
    json_t *tensors = made->files.tensors;
    made->modules = cla_allocate(&call, json_object_size(tensors), sizeof(cla_module));
    for (void *at = json_object_iter(tensors); at && cla_ok(&call);
         at = json_object_iter_next(tensors, at))
        add_module(&call, made, json_object_iter_key(at));
    if (!cla_ok(&call)) {
        clattn_checkpoint_close(made);
        return call.status;
    }
    qsort(made->modules, made->count, sizeof(cla_module), compare_modules);
    *checkpoint = made;
    return CLATTN_OK;
}

void clattn_checkpoint_close(clattn_checkpoint *checkpoint)
{
    if (!checkpoint)
        return;
    for (size_t i = 0; i < checkpoint->count; i++)
        free(checkpoint->modules[i].name);
    free(checkpoint->modules);
    cla_model_close(&checkpoint->files);
    free(checkpoint);
}

size_t clattn_checkpoint_layer_count(const clattn_checkpoint *checkpoint)
{
    return checkpoint ? checkpoint->count : 0;
}

// Keeps the best matches for a name: itself, else with or without the model's prefix.
typedef struct {
    const char *wanted, *found, *rival;
    size_t index;
} name_search;

static void consider(name_search *search, const char *name, size_t index)
{
    const char *unprefixed = strchr(search->wanted, '.');
    if (strcmp(name, search->wanted) == 0) {
        *search = (name_search){search->wanted, name, NULL, index};
    } else if (ends_in_part(name, search->wanted) ||
               (unprefixed && strcmp(name, unprefixed + 1) == 0)) {
        if (!search->found)
            *search = (name_search){search->wanted, name, NULL, index};
        else if (strcmp(search->found, search->wanted) != 0)
            search->rival = name;
    }
}

static bool unambiguous(cla_call *call, const name_search *search)
{
    return cla_require(call, !search->rival, "'%s' could be '%s' or '%s'; give the whole name",
                       search->wanted, search->found, search->rival);
}

clattn_status clattn_checkpoint_find(const clattn_checkpoint *checkpoint, const char *name,
                                     size_t *index)
{
    cla_call call = {0};
    if (!cla_given(&call, checkpoint) || !cla_given(&call, index) ||
        !cla_expect_file(&call, checkpoint->count > 0,
                         "none of the checkpoint's %zu tensors belongs to a whole attention layer "
                         "of a known naming, "
                         "such as q_proj, k_proj, v_proj and o_proj",
                         json_object_size(checkpoint->files.tensors)))
        return call.status;
    const char *example = checkpoint->modules[0].name;
    *index = 0;
    if (!name) {
        if (checkpoint->count > 1)
            cla_fail(&call, CLATTN_INVALID_ARGUMENT,
                     "the checkpoint has %zu attention layers; name one, such as '%s'",
                     checkpoint->count, example);
        return call.status;
    }
    name_search search = {name};
    if (*name && strspn(name, digits) == strlen(name)) {
        search.index = strtoul(name, NULL, 10);
        search.found = search.index < checkpoint->count ? name : NULL;
    } else {
        for (size_t i = 0; i < checkpoint->count; i++)
            consider(&search, checkpoint->modules[i].name, i);
    }
    if (cla_require(&call, search.found,
                    "there is no attention layer '%s'; the checkpoint has %zu, numbered from 0, "
                    "such as '%s'",
                    name, checkpoint->count, example) &&
        unambiguous(&call, &search))
        *index = search.index;
    return call.status;
}

clattn_status clattn_checkpoint_read(clattn_checkpoint *checkpoint, const char *name,
                                     clattn_tensor *tensor)
{
    cla_call call = {0};
    if (!cla_given(&call, checkpoint) || !cla_given(&call, name) || !cla_given(&call, tensor))
        return call.status;
    name_search search = {name};
    json_t *tensors = checkpoint->files.tensors;
    for (void *at = json_object_iter(tensors); at; at = json_object_iter_next(tensors, at))
        consider(&search, json_object_iter_key(at), 0);
    unambiguous(&call, &search);
    *tensor =
        cla_model_read(&call, &checkpoint->files, search.found ? search.found : name, CLATTN_F32);
    return call.status;
}
