// Creating and destroying a layer.
#include "layer/layer.h"

#include "ops/attention/kv_cache.h"

#include <clattn/training.h>

#include <inttypes.h>
#include <stdlib.h>

cla_layer_tensors cla_layer_bind_weights(cla_call *call, const clattn_layer_weights *weights,
                                         int use)
{
    static const char *const names[][2] = {{"q_weight", "q_bias"},
                                           {"k_weight", "k_bias"},
                                           {"v_weight", "v_bias"},
                                           {"out_weight", "out_bias"}};
    clattn_layer_weights own;
    cla_read(call, weights, &own);
    cla_known_flags(call, own.flags, 0, "weights->flags");
    const clattn_tensor *const given[][2] = {{&own.q_weight, &own.q_bias},
                                             {&own.k_weight, &own.k_bias},
                                             {&own.v_weight, &own.v_bias},
                                             {&own.out_weight, &own.out_bias}};
    cla_layer_tensors tensors = {
        .packed = {own.q_packed, own.k_packed, own.v_packed, own.out_packed}};
    for (int i = 0; i < CLA_PROJECTIONS; i++) {
        tensors.weights[i] =
            cla_bind_weight(call, given[i][0], tensors.packed[i], names[i][0], use);
        tensors.biases[i] = cla_bind(call, given[i][1], names[i][1], use | CLA_OPTIONAL);
        cla_expect_matrix(call, &tensors.weights[i], "[outputs, inputs]");
    }
    return tensors;
}

void cla_layer_check_weights(cla_call *call, const clattn_layer *layer,
                             const cla_layer_tensors *tensors)
{
    static const char *const axes[][2] = {{"[H*D, E]", "[H*D]"},
                                          {"[G*D, Ek]", "[G*D]"},
                                          {"[G*Dv, Ev]", "[G*Dv]"},
                                          {"[Eo, H*Dv]", "[Eo]"}};
    for (int i = 0; i < CLA_PROJECTIONS; i++) {
        const cla_projection *projection = &layer->projections[i];
        cla_view weight = tensors->weights[i];
        weight.rank = tensors->packed[i] ? 2 : weight.rank;
        cla_expect_shape(call, &weight, axes[i][0],
                         CLA_SHAPE(1, 1, projection->outputs, projection->inputs));
        cla_expect_shape(call, &tensors->biases[i], axes[i][1],
                         CLA_SHAPE(1, 1, 1, projection->outputs));
    }
}

// The size of each of `parts` equal shares of a weight's rows.
static int64_t share(cla_call *call, const cla_view *weight, int64_t parts, const char *what)
{
    const int64_t rows = weight->shape[2];
    return cla_require(call, parts >= 1 && rows % parts == 0,
                       "%s has %" PRId64 " rows, which do not divide by %s, %" PRId64, weight->name,
                       rows, what, parts)
               ? rows / parts
               : 1;
}

static void derive_sizes(cla_call *call, const clattn_layer_desc *desc,
                         const cla_layer_tensors *tensors, clattn_layer *layer)
{
    const cla_view *weights = tensors->weights;
    const int64_t head_size = share(call, &weights[CLA_Q], desc->heads, "the heads");
    const int64_t kv_heads =
        desc->kv_heads ? desc->kv_heads : share(call, &weights[CLA_K], head_size, "the head size");
    const int64_t value_size = share(call, &weights[CLA_V], kv_heads, "the key heads");
    if (!cla_require(call, desc->heads % kv_heads == 0,
                     "there are %" PRId64 " heads and %" PRId64
                     " key heads; the key heads must divide the heads",
                     desc->heads, kv_heads))
        return;
    layer->heads = desc->heads;
    layer->kv_heads = kv_heads;
    layer->cached.desc =
        (clattn_attention_desc){0,         desc->engine, desc->dtype, desc->cache_dtype,
                                head_size, value_size,   desc->math,  desc->reserved};
    cla_projection *projections = layer->projections;
    projections[CLA_Q] =
        (cla_projection){.inputs = weights[CLA_Q].shape[3], .outputs = desc->heads * head_size};
    projections[CLA_K] =
        (cla_projection){.inputs = weights[CLA_K].shape[3], .outputs = kv_heads * head_size};
    projections[CLA_V] =
        (cla_projection){.inputs = weights[CLA_V].shape[3], .outputs = kv_heads * value_size};
    projections[CLA_O] =
        (cla_projection){.inputs = desc->heads * value_size, .outputs = weights[CLA_O].shape[2]};
    cla_layer_check_weights(call, layer, tensors);
}

static void create_projections(cla_call *call, clattn_layer *layer, int32_t dtype,
                               const clattn_weights *const packed[])
{
    const clattn_attention_desc *attention = &layer->cached.desc;
    const cla_projection_kind kind = {attention->engine, dtype, attention->dtype, attention->math};
    cla_projection *projections = layer->projections;
    const int64_t inputs = projections[CLA_Q].inputs;
    // CLBlast cannot read a part of a buffer, so its three stay apart, as do shared weights.
    if (kind.engine == CLATTN_ENGINE_FUSED && !packed[CLA_Q] && !packed[CLA_K] && !packed[CLA_V] &&
        projections[CLA_K].inputs == inputs && projections[CLA_V].inputs == inputs) {
        int64_t outputs = 0;
        for (int i = CLA_Q; i <= CLA_V; i++) {
            layer->first_output[i] = outputs;
            outputs += ROUND_UP(projections[i].outputs, CLA_PROJECTION_STEP);
        }
        layer->joint = cla_projection_create(call, &kind, inputs, outputs);
    }
    for (int i = 0; i < CLA_PROJECTIONS; i++)
        projections[i] =
            packed[i] ? cla_projection_share(call, &kind, packed[i])
            : i != CLA_O && layer->joint.outputs
                ? cla_projection_part(&layer->joint, layer->first_output[i], projections[i].outputs)
                : cla_projection_create(call, &kind, projections[i].inputs, projections[i].outputs);
}

static void keep_rotary(cla_call *call, const clattn_rotary *rotary, clattn_layer *layer)
{
    clattn_rotary own;
    cla_read(call, rotary, &own);
    const int64_t width = cla_rotary_width(call, &own, layer->cached.desc.head_size);
    const cla_view frequencies = cla_frequencies(call, &own, width);
    layer->rotation = (cla_rotation){.pairs = width / 2,
                                     .interleaved = own.flags & CLATTN_ROTARY_INTERLEAVED,
                                     .frequencies = cla_owned_copy(call, &frequencies, CLATTN_I64),
                                     .step = 1};
    cla_kernel_prepare(call, &cla_source_rotate_pairs);
}

static void store_weights(cla_call *call, const clattn_layer *layer,
                          const cla_layer_tensors *tensors)
{ // A refusal must leave all four as they were.
    for (int i = 0; i < CLA_PROJECTIONS; i++)
        cla_projection_accepts(call, &layer->projections[i], &tensors->weights[i]);
    for (int i = 0; i < CLA_PROJECTIONS; i++)
        cla_projection_store(call, &layer->projections[i], &tensors->weights[i],
                             &tensors->biases[i]);
}

static void check_weight_type(cla_call *call, int32_t dtype, const clattn_weights *const packed[])
{
    if (!packed[CLA_Q] || !packed[CLA_K] || !packed[CLA_V] || !packed[CLA_O]) {
        cla_expect_weight_type(call, dtype, "weight_dtype");
        return;
    }
    for (int i = 0; i < CLA_PROJECTIONS; i++)
        cla_expect_packed_type(call, dtype, packed[i]);
}

static void build(cla_call *call, const clattn_layer_desc *desc,
                  const clattn_layer_weights *weights, clattn_layer *layer)
{
    cla_known_flags(call, desc->flags, 0, "desc->flags");

    cla_expect_cache_type(call, desc->cache_dtype, "cache_dtype");
    const cla_layer_tensors tensors = cla_layer_bind_weights(call, weights, CLA_IN);
    check_weight_type(call, desc->weight_dtype, tensors.packed);
    derive_sizes(call, desc, &tensors, layer);
    cla_layer_keep_scores(call, desc->scores, &layer->scores);
    if (desc->rotary)
        keep_rotary(call, desc->rotary, layer);

    layer->uncached.desc = layer->cached.desc;
    layer->uncached.desc.kv_dtype = desc->dtype;
    cla_attention_prepare(call, &layer->uncached);
    cla_attention_prepare(call, &layer->cached);
    create_projections(call, layer, desc->weight_dtype, tensors.packed);
    store_weights(call, layer, &tensors);
    cla_kernel_prepare(call, cla_append_source(desc->cache_dtype));
}

clattn_status clattn_layer_create(clattn_context *context, const clattn_layer_desc *desc,
                                  const clattn_layer_weights *weights, clattn_layer **layer)
{
    cla_call call;
    clattn_layer_desc own;
    cla_begin(&call, context, NULL);
    cla_read(&call, desc, &own);
    clattn_layer *made = cla_given(&call, layer) ? cla_allocate(&call, 1, sizeof *made) : NULL;
    if (made) {
        made->context = cla_context_retain(context);
        build(&call, &own, weights, made);
    }
    if (cla_end(&call) != CLATTN_OK)
        clattn_layer_destroy(made);
    if (layer)
        *layer = cla_ok(&call) ? made : NULL;
    return call.status;
}

void clattn_layer_destroy(clattn_layer *layer)
{
    if (!layer)
        return;
    cla_projection_release(&layer->joint);
    for (int i = layer->joint.outputs ? CLA_O : CLA_Q; i < CLA_PROJECTIONS; i++)
        cla_projection_release(&layer->projections[i]);
    cla_layer_release_scores(&layer->scores);
    cla_buffer_release(layer->rotation.frequencies.buffer);
    clattn_context_destroy(layer->context);
    free(layer);
}

clattn_status clattn_layer_set_weights(clattn_layer *layer, const clattn_layer_weights *weights,
                                       const clattn_sync *sync)
{
    cla_call call;
    if (cla_begin_on(&call, layer, sync)) {
        const cla_layer_tensors tensors =
            cla_layer_bind_weights(&call, weights, CLA_IN | CLA_OPTIONAL);
        cla_layer_check_weights(&call, layer, &tensors);
        store_weights(&call, layer, &tensors);
    }
    return cla_end(&call);
}

clattn_engine clattn_layer_engine(const clattn_layer *layer)
{
    return layer ? (clattn_engine)layer->cached.desc.engine : CLATTN_ENGINE_FUSED;
}

clattn_status clattn_layer_create_cache(clattn_layer *layer, int64_t batch, int64_t capacity,
                                        clattn_kv_cache **cache)
{
    cla_call call = {0};
    if (!cla_given(&call, layer))
        return call.status;
    const clattn_attention_desc *attention = &layer->cached.desc;
    const clattn_kv_cache_desc desc = {
        sizeof desc,          attention->kv_dtype,  batch, layer->kv_heads, capacity,
        attention->head_size, attention->value_size};
    return clattn_kv_cache_create(layer->context, &desc, cache);
}
