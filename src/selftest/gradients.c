// Gradients against central differences. An error in any one element shows along a random
// direction.
#include "selftest/cases.h"

#include <math.h>

#define STEP 1e-5

clattn_tensor cla_add_leaf(cla_trial *trial, cla_leaves *leaves, const char *name,
                           clattn_tensor tensor, cla_array values)
{
    if (tensor.rank == 0)
        return tensor;
    cla_leaf *leaf = &leaves->leaves[leaves->count++];
    *leaf =
        (cla_leaf){name, values,
                   cla_operand_output(trial, (cla_operand_spec){CLATTN_F32, tensor.rank,
                                                                values.shape, tensor.offset % 2})};
    return leaf->gradient.tensor;
}

clattn_score_grads cla_score_leaves(cla_trial *trial, cla_leaves *leaves,
                                    const clattn_scores *scores,
                                    const cla_reference_attention *reference)
{
    const cla_array *values = reference->tensors;
    clattn_score_grads grads = {sizeof grads};
    grads.bias = cla_add_leaf(trial, leaves, "bias", scores->bias, values[CLA_ADDED_BIAS]);
    grads.t5_bias = cla_add_leaf(trial, leaves, "t5_bias", scores->t5_bias, values[CLA_T5_BIAS]);
    grads.relative_keys =
        cla_add_leaf(trial, leaves, "relative_keys", scores->relative_keys, values[CLA_SHAW_KEYS]);
    grads.relative_values = cla_add_leaf(trial, leaves, "relative_values", scores->relative_values,
                                         values[CLA_SHAW_VALUES]);
    grads.sinks = cla_add_leaf(trial, leaves, "sinks", scores->sinks, values[CLA_SINK_LOGITS]);
    return grads;
}

static double inner_product(const cla_array *a, const cla_array *b)
{
    double sum = 0;
    for (int64_t i = 0; i < cla_array_size(a); i++)
        sum += a->data[i] * b->data[i];
    return sum;
}

static void move(const cla_array *values, const cla_array *direction, double distance)
{
    for (int64_t i = 0; i < cla_array_size(values); i++)
        values->data[i] += distance * direction->data[i];
}

void cla_check_leaves(cla_trial *trial, cla_leaves *leaves, const cla_array *upstream,
                      double tolerance, int directions,
                      cla_array (*forward)(cla_trial *, const void *), const void *reference)
{
    for (cla_leaf *leaf = leaves->leaves; leaf < leaves->leaves + leaves->count; leaf++) {
        cla_operand_fetch(trial, &leaf->gradient, leaf->name);
        const cla_array *gradient = &leaf->gradient.values;
        for (int i = 0; i < directions; i++) {
            const cla_array direction = cla_array_random(trial, leaf->values.shape, 1);
            move(&leaf->values, &direction, STEP);
            const cla_array above = forward(trial, reference);
            move(&leaf->values, &direction, -2 * STEP);
            const cla_array below = forward(trial, reference);
            move(&leaf->values, &direction, STEP);
            const double expected =
                (inner_product(upstream, &above) - inner_product(upstream, &below)) / (2 * STEP);
            const double got = inner_product(gradient, &direction);
            cla_trial_compare(trial, leaf->name, &got, &expected, 1, tolerance,
                              fmax(sqrt(inner_product(gradient, gradient)), 1));
        }
    }
}
