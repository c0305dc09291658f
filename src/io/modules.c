#include "io/modules.h"

#include "io/json.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_NAME_LENGTH = CLA_NAME_SIZE / 2 - 1, ALL_WEIGHTS = (1 << CLA_PROJECTIONS) - 1 };

static const char digits[] = "0123456789";

cla_name cla_tensor_name(const char *module, const char *tensor)
{
    cla_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", module, *module ? "." : "", tensor);
    return name;
}

bool cla_ends_in_part(const char *name, const char *end)
{
    return cla_ends_with(name, end) &&
           (strlen(name) == strlen(end) || name[strlen(name) - strlen(end) - 1] == '.');
}

// Notes each module that `tensor` could belong to.
static void add_candidates(cla_call *call, json_t *candidates, const char *tensor)
{
    for (size_t i = 0; cla_naming_at(i); i++) {
        for (int slot = 0; slot < CLA_LAYER_TENSORS; slot++) {
            const char *end = cla_naming_at(i)->tensors[slot];
            if (!cla_ends_in_part(tensor, end) ||
                !cla_ensure(call, strlen(tensor) <= MAX_NAME_LENGTH, CLATTN_UNSUPPORTED,
                            "the name of the tensor '%.80s...' has %zu bytes; the limit is %d",
                            tensor, strlen(tensor), MAX_NAME_LENGTH))
                continue;
            const size_t start = strlen(tensor) - strlen(end);
            cla_name module;
            snprintf(module.text, sizeof module.text, "%.*s", (int)(start ? start - 1 : 0), tensor);
            cla_json_put(call, candidates, module.text, json_null());
        }
    }
}

// A bit for each tensor of the naming that the module has.
static unsigned tensors_of(const cla_model_files *files, const char *module,
                           const cla_naming *naming)
{
    unsigned found = 0;
    for (int slot = 0; slot < CLA_LAYER_TENSORS; slot++)
        if (cla_model_has(files, cla_tensor_name(module, naming->tensors[slot]).text))
            found |= 1U << slot;
    return found;
}

static int count_bits(unsigned bits)
{
    int count = 0;
    for (; bits; bits >>= 1)
        count += (int)(bits & 1);
    return count;
}

// The name without its digits, which the modules of all layers share.
static cla_name without_numbers(const char *module)
{
    cla_name name = {""};
    for (char *end = name.text; *module; module++)
        if (!strchr(digits, *module))
            *end++ = *module;
    return name;
}

// Likewise for the block that holds the module.
static cla_name stack_of(const char *module)
{
    cla_name name = without_numbers(module);
    char *dot = strrchr(name.text, '.');
    *(dot ? dot : name.text) = '\0';
    return name;
}

// The index of the first naming whose weights are all there, or -1.
static int whole_naming(const cla_model_files *files, const char *module)
{
    for (size_t i = 0; cla_naming_at(i); i++)
        if ((tensors_of(files, module, cla_naming_at(i)) & ALL_WEIGHTS) == ALL_WEIGHTS)
            return (int)i;
    return -1;
}

// One projection says little, as feed-forward layers use the same names. It takes two, unless the
// same module is whole in another layer; `like` is then the index of its naming.
static const cla_naming *partial_naming(const cla_model_files *files, const char *module,
                                        const json_t *like)
{
    const cla_naming *best = like ? cla_naming_at((size_t)json_integer_value(like)) : NULL;
    if (best && tensors_of(files, module, best))
        return best;
    best = NULL;
    int most = 0;
    for (size_t i = 0; cla_naming_at(i); i++) {
        const unsigned found = tensors_of(files, module, cla_naming_at(i));
        if (count_bits((found | found >> CLA_PROJECTIONS) & ALL_WEIGHTS) >= 2 &&
            count_bits(found) > most) {
            best = cla_naming_at(i);
            most = count_bits(found);
        }
    }
    return best;
}

static bool is_cross_attention(const char *module)
{
    return cla_ends_with(module, "crossattention") || cla_ends_with(module, "EncDecAttention") ||
           cla_ends_with(module, "encoder_attn") || cla_ends_with(module, "multihead_attn");
}

static void add_module(cla_call *call, const cla_model_files *files, const char *name,
                       const cla_naming *naming, cla_modules *modules)
{
    cla_module module = {cla_copy_text(call, name, strlen(name)), naming,
                         .is_cross = is_cross_attention(name)};
    const unsigned found = tensors_of(files, name, naming);
    for (int slot = 0; slot < CLA_PROJECTIONS && !module.missing; slot++)
        module.missing = found >> slot & 1 ? NULL : naming->tensors[slot];
    if (module.name)
        modules->items[modules->count++] = module;
}

static void add_modules(cla_call *call, const cla_model_files *files, json_t *candidates,
                        cla_modules *modules)
{
    json_t *whole = json_object(); // a name without numbers: the index of its naming
    for (void *at = json_object_iter(candidates); at && cla_ok(call);
         at = json_object_iter_next(candidates, at)) {
        const char *name = json_object_iter_key(at);
        const int index = whole_naming(files, name);
        if (index < 0)
            continue;
        add_module(call, files, name, cla_naming_at((size_t)index), modules);
        cla_json_put(call, whole, without_numbers(name).text, json_integer(index));
        json_object_iter_set_new(candidates, at, json_true());
    }
    for (void *at = json_object_iter(candidates); at && cla_ok(call);
         at = json_object_iter_next(candidates, at)) {
        const char *name = json_object_iter_key(at);
        const cla_naming *naming =
            json_is_true(json_object_iter_value(at))
                ? NULL
                : partial_naming(files, name, json_object_get(whole, without_numbers(name).text));
        if (naming)
            add_module(call, files, name, naming, modules);
    }
    json_decref(whole);
}

static void mark_decoders(cla_call *call, const cla_modules *modules)
{
    json_t *stacks = json_object();
    cla_module *const end = modules->items + modules->count;
    for (const cla_module *module = modules->items; module < end; module++)
        if (module->is_cross)
            cla_json_put(call, stacks, stack_of(module->name).text, json_null());
    for (cla_module *module = modules->items; module < end; module++)
        module->beside_cross = json_object_get(stacks, stack_of(module->name).text) != NULL;
    json_decref(stacks);
}

// The model's order: encoders first, numbers by value, and cross-attention after self-attention.
static int compare_modules(const void *left, const void *right)
{
    const char *a = ((const cla_module *)left)->name, *b = ((const cla_module *)right)->name;
    const int by_stack = (strstr(a, "decoder") != NULL) - (strstr(b, "decoder") != NULL);
    if (by_stack != 0)
        return by_stack;
    const int by_role = is_cross_attention(a) - is_cross_attention(b);
    for (; *a && *a == *b && strspn(a, digits) == strspn(b, digits); a++, b++) {
    }
    if (by_role != 0 && !strchr(a, '.') && !strchr(b, '.'))
        return by_role;
    const size_t a_digits = strspn(a, digits), b_digits = strspn(b, digits);
    return a_digits != b_digits ? (a_digits < b_digits ? -1 : 1) : strcmp(a, b);
}

cla_modules cla_modules_find(cla_call *call, const cla_model_files *files)
{
    json_t *candidates = json_object();
    for (void *at = json_object_iter(files->tensors); at && cla_ok(call);
         at = json_object_iter_next(files->tensors, at))
        add_candidates(call, candidates, json_object_iter_key(at));
    cla_modules modules = {cla_allocate(call, json_object_size(candidates), sizeof(cla_module))};
    if (modules.items) {
        add_modules(call, files, candidates, &modules);
        mark_decoders(call, &modules);
        qsort(modules.items, modules.count, sizeof(cla_module), compare_modules);
    }
    json_decref(candidates);
    return modules;
}

void cla_modules_free(cla_modules *modules)
{
    for (size_t i = 0; i < modules->count; i++)
        free(modules->items[i].name);
    free(modules->items);
}
