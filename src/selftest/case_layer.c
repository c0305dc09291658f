// Trials of the linear and multi-head layers.
#include "selftest/case_layer.h"

#include <math.h>
#include <string.h>

void cla_release_linear(void *linear)
{
    clattn_linear_destroy(linear);
}

static void release_layer(void *layer)
{
    clattn_layer_destroy(layer);
}

static void release_cache(void *cache)
{
    clattn_kv_cache_destroy(cache);
}

static void release_paged_cache(void *cache)
{
    clattn_paged_cache_destroy(cache);
}

static cla_operand random_weight(cla_trial *trial, clattn_dtype dtype, int64_t outputs,
                                 int64_t inputs, bool gaps)
{
    return cla_operand_random(trial,
                              (cla_operand_spec){dtype, 2, CLA_AXES(1, 1, outputs, inputs), gaps},
                              1 / sqrt((double)inputs));
}

static cla_operand random_bias(cla_trial *trial, int64_t outputs)
{
    return cla_operand_random(trial, (cla_operand_spec){CLATTN_F32, 1, CLA_AXES(1, 1, 1, outputs)},
                              0.3);
}

void cla_run_linear(cla_trial *trial, void *state)
{
    const cla_linear_state *own = state;
    cla_try(trial, clattn_linear_run(own->linear, &own->x.tensor, &own->out.tensor, NULL));
}

void cla_linear_trial(cla_trial *trial, const void *spec)
{
    const cla_linear_case *own = spec;
    const cla_operand weight =
                          random_weight(trial, own->dtype, own->outputs, own->inputs, own->gaps),
                      bias = random_bias(trial, own->outputs);
    const cla_operand x = cla_operand_random(
        trial, (cla_operand_spec){own->dtype, 2, CLA_AXES(1, 1, own->rows, own->inputs), own->gaps},
        1);
    cla_operand out = cla_operand_output(
        trial,
        (cla_operand_spec){own->dtype, 2, CLA_AXES(1, 1, own->rows, own->outputs), own->gaps});
    const clattn_linear_desc desc = {
        sizeof desc, 0, cla_trial_engine(trial), own->dtype, weight.tensor, bias.tensor, own->math};
    clattn_linear *linear = NULL;
    cla_try(trial, clattn_linear_create(cla_trial_context(trial), &desc, &linear));
    cla_trial_defer(trial, cla_release_linear, linear);
    cla_linear_state state = {linear, x, out};
    cla_run_linear(trial, &state);
    const cla_array expected = cla_reference_linear(trial, &x.values, &weight.values, &bias.values);
    cla_operand_expect(trial, &out, "out", &expected);
    if (own->timer.measure)
        own->timer.measure(trial, cla_run_linear, &state, own->timer.user);
}

// The rows of three arrays as one tensor, of rank 2, or of rank 1 for biases.
static clattn_tensor joined(cla_trial *trial, const cla_array parts[3], clattn_dtype dtype,
                            int32_t rank)
{
    int64_t shape[4] = {1, 1, parts[0].shape[2], parts[0].shape[3]};
    shape[4 - rank] += parts[1].shape[4 - rank] + parts[2].shape[4 - rank];
    const cla_array all = cla_array_zeros(trial, shape);
    for (int64_t i = 0, at = 0; i < 3; at += cla_array_size(&parts[i++]))
        memcpy(all.data + at, parts[i].data, (size_t)cla_array_size(&parts[i]) * sizeof *all.data);
    return cla_operand_of(trial, (cla_operand_spec){dtype, rank, shape}, all.data).tensor;
}

static void add_norms(cla_trial *trial, cla_layer_state *state)
{
    clattn_tensor *const tensors[] = {&state->weights.q_norm, &state->weights.k_norm};
    for (int i = 0; i < 2; i++) {
        const cla_operand norm = cla_operand_random(
            trial,
            (cla_operand_spec){CLATTN_F32, 1, CLA_AXES(1, 1, 1, state->spec->attention.head_size)},
            0.7);
        for (int64_t d = 0; d < cla_array_size(&norm.values); d++)
            norm.values.data[d] += state->spec->plus_one;
        state->reference.norms[i] = norm.values;
        *tensors[i] = norm.tensor;
    }
    state->reference.epsilon = 0.05;
}

static void create_layer(cla_trial *trial, cla_layer_state *state)
{
    const cla_layer_case *spec = state->spec;
    const cla_attention_case *size = &spec->attention;
    const int64_t width = spec->widths[0];
    const int64_t inputs[] = {width, spec->widths[1] ? spec->widths[1] : width,
                              spec->widths[2] ? spec->widths[2] : width,
                              size->heads * size->value_size};
    const int64_t outputs[] = {size->heads * size->head_size, size->kv_heads * size->head_size,
                               size->kv_heads * size->value_size, width};
    cla_operand weights[4], biases[4];
    for (int i = 0; i < 4; i++) {
        weights[i] = random_weight(trial, size->dtype, outputs[i], inputs[i], size->gaps);
        biases[i] = spec->biases ? random_bias(trial, outputs[i]) : (cla_operand){0};
        state->reference.weights[i] = weights[i].values;
        state->reference.biases[i] = biases[i].values;
    }
    state->weights = (clattn_layer_weights){sizeof state->weights, 0,
                                            weights[0].tensor,     weights[1].tensor,
                                            weights[2].tensor,     weights[3].tensor,
                                            biases[0].tensor,      biases[1].tensor,
                                            biases[2].tensor,      biases[3].tensor};
    if (spec->fused)
        state->weights = (clattn_layer_weights){
            sizeof state->weights, .out_weight = weights[3].tensor, .out_bias = biases[3].tensor,
            .qkv_weight = joined(trial, state->reference.weights, size->dtype, 2),
            .qkv_bias = spec->biases ? joined(trial, state->reference.biases, CLATTN_F32, 1)
                                     : (clattn_tensor){0}};
    if (spec->norms)
        add_norms(trial, state);
    const clattn_layer_desc desc = {sizeof desc,
                                    spec->plus_one ? CLATTN_LAYER_QK_NORM_PLUS_ONE : 0,
                                    cla_trial_engine(trial),
                                    size->dtype,
                                    size->dtype,
                                    cla_kv_dtype(size),
                                    size->heads,
                                    spec->fused ? size->kv_heads : 0,
                                    .rotary = spec->rotary,
                                    .math = size->math,
                                    .norm_epsilon = state->reference.epsilon};
    cla_try(trial,
            clattn_layer_create(cla_trial_context(trial), &desc, &state->weights, &state->layer));
    cla_trial_defer(trial, release_layer, state->layer);
}

cla_layer_state cla_prepare_layer(cla_trial *trial, const cla_layer_case *spec)
{
    const cla_attention_case *size = &spec->attention;
    cla_layer_state state = {
        spec,
        .reference = {.heads = size->heads, .kv_heads = size->kv_heads, .rotary = spec->rotary},
        .args.struct_size = sizeof state.args};
    state.reference.quantized_cache = spec->step && cla_kv_dtype(size) == CLATTN_Q8_0;
    create_layer(trial, &state);
    state.scores = cla_random_scores(trial, size, &state.reference.attention);
    clattn_tensor *const inputs[] = {&state.args.x, &state.args.key, &state.args.value};
    for (int i = 0; i < 3; i++) {
        state.reference.inputs[i] = state.reference.inputs[0];
        if (spec->widths[i] == 0)
            continue;
        const int64_t *shape =
            CLA_AXES(1, size->items, i == 0 ? size->queries : size->keys, spec->widths[i]);
        const cla_operand input =
            cla_operand_random(trial, (cla_operand_spec){size->dtype, 3, shape, size->gaps}, 1);
        state.reference.inputs[i] = input.values;
        *inputs[i] = input.tensor;
    }
    state.out = cla_operand_output(
        trial, (cla_operand_spec){size->dtype, 3, state.reference.inputs[0].shape, size->gaps});
    state.args.out = state.out.tensor;
    if (spec->step && size->page_size) {
        const clattn_paged_cache_desc desc = {
            sizeof desc, size->options & CLA_WITH_WINDOW ? CLATTN_PAGED_HAS_WINDOW : 0,
            size->page_size, .window = state.scores.window_left};
        cla_try(trial,
                clattn_layer_create_paged_cache(state.layer, &desc, &state.args.paged_cache));
        cla_trial_defer(trial, release_paged_cache, state.args.paged_cache);
    } else if (spec->step) {
        cla_try(trial,
                clattn_layer_create_cache(state.layer, size->items, size->keys, &state.args.cache));
        cla_trial_defer(trial, release_cache, state.args.cache);
    }
    return state;
}

static void run_step(cla_trial *trial, const cla_layer_state *state, int64_t first, int64_t count)
{
    clattn_layer_args args = state->args;
    clattn_scores scores = state->scores;
    args.x = clattn_tensor_narrow(args.x, 1, first, count);
    args.out = clattn_tensor_narrow(args.out, 1, first, count);
    if (args.key.rank == 0) {
        scores.key_mask = clattn_tensor_narrow(scores.key_mask, 1, 0, first + count);
    } else if (first > 0) {
        args.flags = CLATTN_LAYER_REUSE_CACHE;
        args.key = args.value = (clattn_tensor){0};
        scores.query_offset += first;
    }
    cla_try(trial, clattn_layer_run(state->layer, &args, &scores, NULL));
}

static void run(cla_trial *trial, void *prepared)
{
    const cla_layer_state *state = prepared;
    const int64_t length = state->spec->attention.queries,
                  step = state->spec->step ? state->spec->step : length + 1;
    if (state->args.cache)
        cla_try(trial, clattn_kv_cache_reset(state->args.cache, NULL));
    for (int64_t item = 0; state->args.paged_cache && item < state->spec->attention.items; item++)
        cla_try(trial, clattn_paged_cache_clear(state->args.paged_cache, item));
    for (int64_t first = 0; first == 0 || first < length; first += step)
        run_step(trial, state, first, length - first < step ? length - first : step);
}

void cla_layer_trial(cla_trial *trial, const void *spec)
{
    const cla_layer_case *own = spec;
    const cla_attention_case *size = &own->attention;
    cla_layer_state state = cla_prepare_layer(trial, own);
    run(trial, &state);
    const cla_array expected = cla_reference_run_layer(trial, &state.reference);
    cla_operand_fetch(trial, &state.out, "out");
    const clattn_dtype coarsest = own->step && size->mixed ? size->kv_dtype : size->dtype;
    // A 16-bit layer rounds four times on the way.
    cla_trial_compare(trial, "out", state.out.values.data, expected.data, cla_array_size(&expected),
                      cla_tolerance(coarsest) * (size->dtype == CLATTN_F32 ? 1 : 2), 1e-2);
    if (size->timer.measure)
        size->timer.measure(trial, run, &state, size->timer.user);
}
