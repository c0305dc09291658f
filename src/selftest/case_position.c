// Trials of the position encodings.
#include "selftest/cases.h"

static void encode(cla_trial *trial, void *args)
{
    cla_try(trial, clattn_encode(cla_trial_context(trial), args, NULL));
}

void cla_encode_trial(cla_trial *trial, const void *spec)
{
    const cla_encode_case *own = spec;
    const cla_operand_spec layout = {
        CLATTN_F32, 3, CLA_AXES(1, own->items ? own->items : 1, own->length, own->width), true};
    const cla_operand_spec table_layout = {CLATTN_F32, 2,
                                           CLA_AXES(1, 1, own->offset + own->length, own->width)};
    const cla_operand x = own->items ? cla_operand_random(trial, layout, 0.3) : (cla_operand){0};
    const cla_operand table =
        own->learned ? cla_operand_random(trial, table_layout, 0.3) : (cla_operand){0};
    cla_operand out = cla_operand_output(trial, layout);
    clattn_encode_args args = {
        sizeof args,   .offset = own->offset, .dropout = {own->dropout, 7, 3},
        .x = x.tensor, .table = table.tensor, .out = out.tensor};
    encode(trial, &args);

    const cla_array expected = cla_array_zeros(trial, layout.shape);
    for (int64_t i = 0; i < cla_array_size(&expected); i++) {
        const int64_t column = i % own->width,
                      position = own->offset + i / own->width % own->length;
        const double encoding = own->learned
                                    ? *cla_at(&table.values, 0, 0, position, column)
                                    : cla_reference_sinusoid(position, column, own->width, 1e4);
        expected.data[i] =
            (encoding + (own->items ? x.values.data[i] : 0)) *
            cla_reference_dropout(&args.dropout,
                                  CLA_AXES(0, i / own->width / own->length, position, column));
    }
    cla_operand_fetch(trial, &out, "out");
    cla_trial_compare(trial, "out", out.values.data, expected.data, cla_array_size(&expected), 2e-6,
                      1);
    if (own->timer.measure)
        own->timer.measure(trial, encode, &args, own->timer.user);
}

void cla_rope_trial(cla_trial *trial, const void *spec)
{
    const cla_rope_case *own = spec;
    const cla_operand_spec layout = {
        own->dtype, 4, CLA_AXES(own->items, own->heads, own->length, own->head_size), true};
    const cla_operand x = cla_operand_random(trial, layout, 1);
    cla_operand out = cla_operand_output(trial, layout), positions = {0};
    if (own->positions)
        positions = cla_operand_random(
            trial, (cla_operand_spec){CLATTN_I32, 2, CLA_AXES(1, 1, own->items, own->length), true},
            1000);
    clattn_rotary rotary = own->rotary;
    rotary.struct_size = sizeof rotary;
    if (own->divisors) {
        const int64_t pairs = (rotary.dim ? rotary.dim : own->head_size) / 2;
        float *divisors = cla_trial_memory(trial, pairs, sizeof *divisors);
        for (int64_t j = 0; j < pairs; j++)
            divisors[j] = (float)(0.5 + 8 * cla_trial_uniform(trial));
        rotary.divisors = clattn_host_tensor(divisors, CLATTN_F32, 1, &pairs);
    }
    const clattn_rope_args args = {sizeof args, 0,          own->offset,
                                   x.tensor,    out.tensor, positions.tensor};
    cla_try(trial, clattn_rope(cla_trial_context(trial), &args, &rotary, NULL));
    cla_reference_rope(&x.values, &rotary, &positions.values, own->offset);
    cla_operand_expect(trial, &out, "out", &x.values);
}
