#include "runtime/variants.h"

#include <clattn/variants.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Variants are numbered through all the tables. NULL past the last.
static const cla_variant *numbered(size_t index, const cla_operation **operation)
{
    for (const cla_operation *const *each = cla_operations; *each; index -= (*each++)->count) {
        *operation = *each;
        if (index < (*each)->count)
            return &(*each)->variants[index];
    }
    return NULL;
}

static size_t number_of(const cla_operation *operation, const cla_variant *variant)
{
    size_t index = (size_t)(variant - operation->variants);
    for (const cla_operation *const *each = cla_operations; *each != operation; each++)
        index += (*each)->count;
    return index;
}

static bool is_supported(const clattn_context *context, const cla_variant *variant)
{
    return variant->shape == context->shape && !(variant->needs & ~context->device.capabilities);
}

static void name_variant(cla_call *call, clattn_context *context, const char *name, int length)
{
    const cla_operation *operation = NULL;
    const cla_variant *variant = NULL;
    char known[CLA_MESSAGE_SIZE] = "portable";
    for (size_t i = 0; (variant = numbered(i, &operation)); i++) {
        if (strncmp(variant->name, name, (size_t)length) == 0 && !variant->name[length]) {
            context->variants[i].named = true;
            cla_ensure(call, is_supported(context, variant), CLATTN_UNSUPPORTED,
                       "%s cannot run the variant %s, which needs %s", context->device.info.name,
                       variant->name,
                       variant->shape == context->shape ? cla_capability_name(variant->needs)
                                                        : "the other kernel shape");
            return;
        }
        snprintf(known + strlen(known), sizeof known - strlen(known), ", %s", variant->name);
    }
    cla_fail(call, CLATTN_INVALID_ARGUMENT, "there is no variant '%.*s'; the names are %s", length,
             name, known);
}

void cla_variants_select(cla_call *call, clattn_context *context, const char *names)
{
    context->variants = cla_allocate(call, clattn_variant_count(), sizeof *context->variants);
    if (!names || !*names)
        names = getenv("CLATTN_VARIANTS");
    while (names && *(names += strspn(names, ", ")) && cla_ok(call)) {
        const int length = (int)strcspn(names, ", ");
        if (length == (int)strlen("portable") && strncmp(names, "portable", (size_t)length) == 0)
            context->portable_only = true;
        else
            name_variant(call, context, names, length);
        names += length;
    }
}

// Variants are tried from the highest rank down, and within a rank in the table's order.
enum { NOT_OFFERED, OFFERED, NAMED };

static int rank_of(const clattn_context *context, const cla_operation *operation,
                   const cla_variant *variant)
{
    if (context->variants[number_of(operation, variant)].named)
        return NAMED;
    const bool allowed =
        !variant->needs || (!context->portable_only && context->tuning.gpu_sub_groups);
    return allowed && is_supported(context, variant) ? OFFERED : NOT_OFFERED;
}

// The variant's tile with at most `limit` work-items, or fewer if only then it fits.
static bool fit_tile(const clattn_context *context, const cla_variant *variant,
                     const cla_request *request, int64_t limit, cla_tile *tile)
{
    limit = cla_min(limit, (int64_t)context->device.info.max_work_group_size);
    for (int size = variant->tile.group_size;; size /= 2) {
        *tile = variant->tile;
        tile->group_size = size;
        tile->lanes = cla_lanes(context);
        if (size <= limit && (!variant->fit || variant->fit(context, request, tile)))
            break;
        if (size <= CLA_SMALLEST_GROUP)
            return false;
    }
    tile->row_step = tile->row_step ? tile->row_step : tile->tile_rows;
    return !request->panel_width || request->panel_width == tile->panel_width;
}

bool cla_can_serve(const clattn_context *context, const cla_operation *operation,
                   const cla_request *request, cla_tile *tile)
{
    cla_tile unused;
    for (int rank = NAMED; rank > NOT_OFFERED; rank--)
        for (size_t i = 0; i < operation->count; i++)
            if (rank_of(context, operation, &operation->variants[i]) == rank &&
                fit_tile(context, &operation->variants[i], request, INT32_MAX,
                         tile ? tile : &unused))
                return true;
    return false;
}

static cla_kernel *build_tile(cla_call *call, const cla_choice *choice)
{
    const cla_variant *variant = choice->variant;
    const cla_tile *tile = &choice->tile;
    char specialised[CLA_OPTIONS_SIZE / 2] = "", options[CLA_OPTIONS_SIZE];
    cla_request request = choice->request;
    request.form |= variant->form;
    if (choice->operation->describe)
        choice->operation->describe(&request, specialised, sizeof specialised);
    snprintf(options, sizeof options,
             "%s -DTILE_ROWS=%d -DTILE_COLUMNS=%d -DTILE_DEPTH=%d -DITEM_ROWS=%d -DPANEL_WIDTH=%d "
             "%s %s",
             cla_language_option(&call->context->device, variant->needs), tile->tile_rows,
             tile->tile_columns, tile->tile_depth, tile->item_rows, tile->panel_width, specialised,
             variant->options ? variant->options : "");
    return cla_kernel_build(call, variant->source, tile->lanes, tile->group_size, options);
}

// Builds the choice's variant with the largest work-group that the driver takes, and checks it.
static void try_variant(cla_call *call, cla_choice *choice)
{
    cla_kernel *kernel = build_tile(call, choice);
    while (!kernel && cla_may_be_too_large(call) &&
           fit_tile(call->context, choice->variant, &choice->request, choice->tile.group_size / 2,
                    &choice->tile)) {
        call->status = CLATTN_OK;
        kernel = build_tile(call, choice);
    }
    choice->kernel = kernel;
    if (!kernel || kernel->kept)
        return;
    if (choice->variant->needs) {
        cla_aside aside;
        if (cla_begin_aside(call, &aside))
            choice->operation->check(&aside.call, choice);
        cla_end_aside(call, &aside);
    }
    (cla_ok(call) ? cla_kernel_keep : cla_kernel_reject)(call, kernel);
}

static void choose(cla_call *call, cla_choice *choice)
{
    const clattn_context *context = call->context;
    const cla_operation *operation = choice->operation;
    for (int rank = NAMED; rank > NOT_OFFERED; rank--) {
        for (size_t i = 0; i < operation->count; i++) {
            const cla_variant *variant = choice->variant = &operation->variants[i];
            if (rank_of(context, operation, variant) != rank ||
                !fit_tile(context, variant, &choice->request, INT32_MAX, &choice->tile))
                continue;
            try_variant(call, choice);
            if (cla_ok(call) || rank == NAMED || !variant->needs ||
                call->status == CLATTN_DEVICE_LOST)
                return;
            cla_log(context, "the variant %s is not used: %s", variant->name, clattn_last_error());
            call->status = CLATTN_OK;
        }
    }
    cla_fail(call, CLATTN_UNSUPPORTED, "%s is too small for every %s kernel",
             context->device.info.name, operation->name);
}

static bool is_for(const cla_choice *choice, const cla_operation *operation,
                   const cla_request *request)
{
    return choice && choice->operation == operation &&
           memcmp(&choice->request, request, sizeof *request) == 0;
}

const cla_choice *cla_resolve(cla_call *call, const cla_choice **slot,
                              const cla_operation *operation, cla_request request)
{
    if (!cla_ok(call))
        return NULL;
    const cla_choice *none = NULL;
    slot = slot ? slot : &none;
    if (is_for(*slot, operation, &request))
        return *slot;
    clattn_context *context = call->context;
    for (const cla_choice *known = context->choices; known; known = known->next)
        if (is_for(known, operation, &request) &&
            memcmp(&known->tuning, &context->tuning, sizeof known->tuning) == 0)
            return *slot = known;

    cla_choice *choice = cla_allocate(call, 1, sizeof *choice);
    if (!choice)
        return NULL;
    *choice = (cla_choice){NULL, operation, request, context->tuning};
    choose(call, choice);
    if (!cla_ok(call)) {
        free(choice);
        return NULL;
    }
    choice->next = context->choices;
    return *slot = context->choices = choice;
}

const cla_kernel *cla_use(cla_call *call, const cla_choice *choice)
{
    if (!choice)
        return NULL;
    call->context->variants[number_of(choice->operation, choice->variant)].ran |=
        !cla_is_aside(call);
    return choice->kernel;
}

void cla_choices_free(cla_choice *list)
{
    while (list) {
        cla_choice *next = list->next;
        free(list);
        list = next;
    }
}

size_t clattn_variant_count(void)
{
    size_t count = 0;
    for (const cla_operation *const *each = cla_operations; *each; each++)
        count += (*each)->count;
    return count;
}

clattn_status clattn_variant_describe(clattn_context *context, size_t index,
                                      clattn_variant_info *info)
{
    cla_call call;
    const cla_operation *operation = NULL;
    const cla_variant *variant = numbered(index, &operation);
    if (cla_lock(&call, context) &&
        cla_require(&call, variant, "index is %zu, and there are %zu variants", index,
                    clattn_variant_count())) {
        clattn_variant_info own = {
            sizeof own, (variant->needs ? 0 : CLATTN_VARIANT_PORTABLE) |
                            (is_supported(context, variant) ? CLATTN_VARIANT_SUPPORTED : 0) |
                            (context->variants[index].ran ? CLATTN_VARIANT_RAN : 0)};
        snprintf(own.name, sizeof own.name, "%s", variant->name);
        snprintf(own.operation, sizeof own.operation, "%s", operation->name);
        cla_write(&call, &own, info);
    }
    return cla_unlock(&call);
}
