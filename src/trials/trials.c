#include "trials/trials.h"

#include "selftest/case_layer.h"

enum { SAMPLED_ROWS = 48 };

void cla_check_sample(cla_trial *trial, const cla_reference_attention *reference, cla_operand *out)
{
    const int64_t *shape = reference->q.shape, rows = shape[0] * shape[1] * shape[2],
                  size = reference->v.shape[3];
    double *weights = cla_trial_memory(trial, reference->k.shape[2], sizeof(double)),
           *expected = cla_trial_memory(trial, size, sizeof(double));
    cla_operand_fetch(trial, out, "out");
    for (int sample = 0; sample < SAMPLED_ROWS; sample++) {
        const int64_t row = sample ? cla_trial_below(trial, rows) : rows - 1;
        cla_reference_row(reference, row / shape[2] / shape[1], row / shape[2] % shape[1],
                          row % shape[2], weights, expected);
        cla_trial_compare(trial, "out", out->values.data + row * size, expected, size,
                          cla_tolerance(out->tensor.dtype), 1e-2);
    }
}

static cla_array reference_output(cla_trial *trial, const void *reference)
{
    return cla_reference_run_layer(trial, reference);
}

void cla_layer_backward_trial(cla_trial *trial, const void *spec)
{
    static const char *const names[] = {"q_weight", "k_weight", "v_weight", "out_weight",
                                        "q_bias",   "k_bias",   "v_bias",   "out_bias"};
    const cla_attention_case *size = &((const cla_layer_case *)spec)->attention;
    const cla_layer_state state = cla_prepare_layer(trial, spec);
    const cla_reference_layer *reference = &state.reference;
    cla_leaves *leaves = cla_trial_memory(trial, 1, sizeof *leaves);
    const cla_operand upstream = cla_operand_random(
        trial, (cla_operand_spec){size->dtype, 3, state.out.values.shape, size->gaps}, 1);
    clattn_layer_grads grads = {sizeof grads, .out = upstream.tensor};
    grads.x = cla_add_leaf(trial, leaves, "x", state.args.x, reference->inputs[0]);
    grads.key = cla_add_leaf(trial, leaves, "key", state.args.key, reference->inputs[1]);
    grads.value = cla_add_leaf(trial, leaves, "value", state.args.value, reference->inputs[2]);
    clattn_layer_weights weights = state.weights;
    clattn_tensor *const all[] = {&weights.q_weight,   &weights.k_weight, &weights.v_weight,
                                  &weights.out_weight, &weights.q_bias,   &weights.k_bias,
                                  &weights.v_bias,     &weights.out_bias};
    for (int i = 0; i < 8; i++)
        *all[i] = cla_add_leaf(trial, leaves, names[i], *all[i],
                               i < 4 ? reference->weights[i] : reference->biases[i - 4]);
    const clattn_score_grads score_grads =
        cla_score_leaves(trial, leaves, &state.scores, &reference->attention);
    cla_try(trial, clattn_layer_backward(state.layer, &state.args, &state.scores, &grads, &weights,
                                         &score_grads, NULL));
    cla_check_leaves(trial, leaves, &upstream.values, cla_tolerance(size->dtype), 1,
                     reference_output, reference);
}
