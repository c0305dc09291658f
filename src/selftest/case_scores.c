// Random values for the score options of a case.
#include "selftest/cases.h"

#include <math.h>

enum { T5_BUCKETS = 16, T5_DISTANCE = 40 };

// Either 1 or `size`, for an axis that may be broadcast.
static int64_t perhaps(cla_trial *trial, int64_t size)
{
    return cla_trial_below(trial, 2) ? size : 1;
}

static cla_array random_lengths(cla_trial *trial, const cla_attention_case *spec, bool per_query)
{
    const cla_array lengths = cla_array_zeros(
        trial, CLA_AXES(cla_attended_alone(spec), 1, per_query ? spec->queries : 1, 1));
    for (int64_t i = 0; i < cla_array_size(&lengths); i++) // some are 0, and some beyond the keys
        lengths.data[i] =
            spec->lengths
                ? spec->lengths[i]
                : fmax(0, floor((cla_trial_uniform(trial) * 1.3 - 0.1) * (double)spec->keys));
    return lengths;
}

// A share of ones. Some masks have a run of zeros at the start, long enough to hide whole tiles.
static cla_array random_mask(cla_trial *trial, const int64_t shape[4], double share)
{
    const cla_array mask = cla_array_zeros(trial, shape);
    const int64_t padding = cla_trial_below(trial, 2) * cla_trial_below(trial, shape[3]);
    for (int64_t i = 0; i < cla_array_size(&mask); i++)
        mask.data[i] = i % shape[3] >= padding && cla_trial_uniform(trial) < share;
    return mask;
}

static cla_array random_tensor(cla_trial *trial, const cla_attention_case *spec, int which)
{
    int64_t broadcast[4] = {spec->items, spec->heads, spec->queries, spec->keys};
    for (int axis = 0; axis < 3; axis++)
        broadcast[axis] = perhaps(trial, broadcast[axis]);
    const int64_t shaw_rows = 1 + 2 * cla_trial_below(trial, 6);
    cla_array bias;
    switch (which) {
    case CLA_VALID_LENS:
        return random_lengths(trial, spec,
                              (spec->options & CLA_WITH_QUERY_LENGTHS) &&
                                  !(spec->options & CLA_WITH_OFFSET_END));
    case CLA_KEYS_SHOWN:
        return random_mask(trial, CLA_AXES(spec->items, 1, 1, spec->keys),
                           cla_trial_below(trial, 2) ? 0.7 : 1);
    case CLA_KEEP_MASK:
        return random_mask(trial, broadcast, 0.8);
    case CLA_IGNORE_MASK:
        return random_mask(trial, broadcast, 0.2);
    case CLA_ADDED_BIAS:
        bias = cla_array_random(trial, broadcast, 1);
        for (int64_t i = 0; i < cla_array_size(&bias); i++)
            bias.data[i] = cla_trial_below(trial, 10) ? bias.data[i] : -INFINITY;
        return bias;
    case CLA_T5_BIAS:
        return cla_array_random(trial, CLA_AXES(1, 1, T5_BUCKETS, spec->heads), 1);
    case CLA_SHAW_KEYS:
    case CLA_SHAW_VALUES:
        return cla_array_random(
            trial,
            CLA_AXES(1, 1, shaw_rows, which == CLA_SHAW_KEYS ? spec->head_size : spec->value_size),
            0.7);
    default:
        return cla_array_random(trial, CLA_AXES(1, 1, 1, spec->heads),
                                which == CLA_ALIBI_SLOPES ? 0.02 : 1);
    }
}

static clattn_tensor upload(cla_trial *trial, const cla_attention_case *spec, int which,
                            const cla_array *values)
{
    const int64_t *shape = values->shape;
    // With gaps come the types that the library has to convert.
    const clattn_dtype mask_type = spec->gaps ? CLATTN_I64 : CLATTN_BOOL;
    cla_operand_spec layout = {CLATTN_F32, 2, shape, spec->gaps};
    const int64_t *by_item = CLA_AXES(1, 1, shape[0], shape[2] * shape[3]),
                  *lengths = CLA_AXES(1, 1, 1, shape[0]);
    if (which == CLA_VALID_LENS)
        layout = (cla_operand_spec){spec->gaps ? CLATTN_I64 : CLATTN_I32, shape[2] == 1 ? 1 : 2,
                                    shape[2] == 1 ? lengths : by_item, spec->gaps};
    else if (which == CLA_KEYS_SHOWN)
        layout = (cla_operand_spec){mask_type, 2, by_item, spec->gaps};
    else if (which <= CLA_ADDED_BIAS)
        layout = (cla_operand_spec){which == CLA_ADDED_BIAS ? CLATTN_F32 : mask_type, 4, shape,
                                    spec->gaps};
    else if (which == CLA_ALIBI_SLOPES || which == CLA_SINK_LOGITS)
        layout.rank = 1;
    return cla_operand_of(trial, layout, values->data).tensor;
}

static clattn_scores random_numbers(cla_trial *trial, const cla_attention_case *spec)
{
    const unsigned with = spec->options;
    clattn_scores scores = {sizeof scores, .t5_max_distance = T5_DISTANCE};
    scores.flags = (with & CLA_WITH_CAUSAL ? CLATTN_CAUSAL : 0) |
                   (with & CLA_WITH_OFFSET_END ? CLATTN_OFFSET_END : 0) |
                   (with & CLA_WITH_UNIFORM ? CLATTN_UNIFORM_EMPTY_ROWS : 0) |
                   (with & CLA_WITH_SCALE ? CLATTN_HAS_SCALE : 0);
    if (with & CLA_WITH_SCALE)
        scores.scale = 0.1F * (float)cla_trial_below(trial, 4);
    if (with & CLA_WITH_SOFTCAP)
        scores.softcap = 1.5F;
    if ((with & CLA_WITH_OFFSET) && !(with & CLA_WITH_OFFSET_END))
        scores.query_offset = cla_trial_below(trial, spec->keys + 6) - 5;
    if (with & CLA_WITH_WINDOW) {
        scores.flags |=
            CLATTN_HAS_WINDOW_LEFT | (cla_trial_below(trial, 2) ? CLATTN_HAS_WINDOW_RIGHT : 0);
        scores.window_left = cla_trial_below(trial, 40);
        scores.window_right =
            scores.flags & CLATTN_HAS_WINDOW_RIGHT ? cla_trial_below(trial, 20) : 0;
    }
    if (with & CLA_WITH_DROPOUT) {
        scores.dropout.probability = spec->dropout ? spec->dropout : 0.25;
        scores.dropout.seed = (uint64_t)cla_trial_below(trial, INT64_MAX / 2);
        scores.dropout.stream = (uint64_t)cla_trial_below(trial, INT64_MAX / 2);
    }
    return scores;
}

clattn_scores cla_random_scores(cla_trial *trial, const cla_attention_case *spec,
                                cla_reference_attention *reference)
{
    clattn_scores scores = random_numbers(trial, spec);
    clattn_tensor *const tensors[CLA_SCORE_TENSORS] = {
        &scores.valid_lens,  &scores.key_mask,      &scores.keep_mask,
        &scores.ignore_mask, &scores.bias,          &scores.alibi_slopes,
        &scores.t5_bias,     &scores.relative_keys, &scores.relative_values,
        &scores.sinks};
    const unsigned with =
        spec->options | (spec->options & CLA_WITH_QUERY_LENGTHS ? CLA_WITH_LENGTHS : 0);
    reference->options = scores;
    for (int which = 0; which < CLA_SCORE_TENSORS; which++) {
        if (with & 1U << which) {
            reference->tensors[which] = random_tensor(trial, spec, which);
            *tensors[which] = upload(trial, spec, which, &reference->tensors[which]);
        }
    }
    return scores;
}
