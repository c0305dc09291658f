#include "layer/layer_scores.h"

#define TENSOR(name, dtype)                                                                        \
    {                                                                                              \
#name, offsetof(clattn_scores, name), dtype                                                \
    }
static const struct {
    const char *name;
    size_t offset;
    int32_t dtype; // in which kernels read it
} tensors[] = {
    TENSOR(valid_lens, CLATTN_I32),
    TENSOR(key_mask, CLATTN_BOOL),
    TENSOR(keep_mask, CLATTN_BOOL),
    TENSOR(ignore_mask, CLATTN_BOOL),
    TENSOR(bias, CLATTN_F32),
    TENSOR(alibi_slopes, CLATTN_F32),
    TENSOR(t5_bias, CLATTN_F32),
    TENSOR(relative_keys, CLATTN_F32),
    TENSOR(relative_values, CLATTN_F32),
    TENSOR(sinks, CLATTN_F32),
};
#undef TENSOR

static clattn_tensor *tensor_of(const clattn_scores *scores, size_t index)
{
    return (clattn_tensor *)((const char *)scores + tensors[index].offset);
}

void cla_layer_keep_scores(cla_call *call, const clattn_scores *given, clattn_scores *kept)
{
    cla_read_struct(call, given, kept, sizeof *kept, "desc->scores");
    for (size_t i = 0; i < CLA_COUNT(tensors); i++) {
        const int32_t dtype = tensors[i].dtype;
        const int accepted = dtype == CLATTN_BOOL  ? CLA_ANY_TYPE
                             : dtype == CLATTN_I32 ? CLA_INTEGERS
                                                   : 0;
        const cla_view view =
            cla_bind(call, tensor_of(kept, i), tensors[i].name, CLA_IN | CLA_OPTIONAL | accepted);
        const cla_view copy = cla_owned_copy(call, &view, dtype);
        *tensor_of(kept, i) =
            cla_present(&copy) ? cla_view_tensor(&copy, copy.rank) : (clattn_tensor){0};
    }
    if (kept->t5_bias.rank != 0)
        cla_kernel_prepare(call, &cla_source_expand_t5);
}

void cla_layer_release_scores(clattn_scores *kept)
{
    for (size_t i = 0; i < CLA_COUNT(tensors); i++)
        clattn_tensor_destroy(tensor_of(kept, i));
}

void cla_layer_add_head_axis(clattn_tensor *mask)
{
    if (mask->rank != 3)
        return;
    *mask = cla_with_strides(*mask);
    for (int axis = 3; axis > 1; axis--) {
        mask->shape[axis] = mask->shape[axis - 1];
        mask->strides[axis] = mask->strides[axis - 1];
    }
    mask->shape[1] = 1;
    mask->rank = 4;
}

clattn_scores cla_layer_merge_scores(cla_call *call, const clattn_scores *kept,
                                     const clattn_scores *scores)
{
    clattn_scores run;
    cla_read(call, scores, &run);
#define INHERIT(field, flag)                                                                       \
    run.field = (run.flags & (flag)) || run.field != 0 ? run.field : kept->field
    INHERIT(scale, CLATTN_HAS_SCALE);
    INHERIT(softcap, 0);
    INHERIT(query_offset, CLATTN_OFFSET_END);
    INHERIT(window_left, CLATTN_HAS_WINDOW_LEFT);
    INHERIT(window_right, CLATTN_HAS_WINDOW_RIGHT);
    INHERIT(t5_max_distance, 0);
#undef INHERIT
    run.dropout = run.dropout.probability != 0 ? run.dropout : kept->dropout;
    run.flags |= kept->flags & (run.query_offset != 0 ? ~(uint32_t)CLATTN_OFFSET_END : UINT32_MAX);
    for (size_t i = 0; i < CLA_COUNT(tensors); i++) {
        clattn_tensor *tensor = tensor_of(&run, i);
        if (tensor->rank == 0 && !tensor->buffer && !tensor->host)
            *tensor = *tensor_of(kept, i);
    }
    cla_layer_add_head_axis(&run.keep_mask);
    cla_layer_add_head_axis(&run.ignore_mask);
    cla_layer_add_head_axis(&run.bias);
    return run;
}
