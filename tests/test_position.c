#include "groups.h"

#include <math.h>

static const cla_encode_case encodings[] = {{0, 3, 1},
                                            {0, 3, 2},
                                            {0, 60, 32},
                                            {0, 9, 29, 1000000},
                                            {0, 9, 512, 1000000},
                                            {0, 4, 128, INT32_MAX},
                                            {0, 4, 30, -77},
                                            {0, 2, 4097, 5},
                                            {3, 17, 33},
                                            {3, 17, 33, 6, 0.5},
                                            {2, 10, 24, 5, 0, true},
                                            {2, 10, 24, 5, 0.3, true}};

START_TEST(encodings_match_the_reference)
{
    assert_trial(cla_encode_trial, _i, encodings[_i]);
}
END_TEST

static const cla_rope_case rotations[] = {
    {1,
     2,
     9,
     64,
     30000,
     {.base = 1e6, .scaling = CLATTN_ROTARY_SCALING_YARN, .original_length = 4096, .factor = 4}},
    {1,
     2,
     9,
     40,
     300,
     {0, CLATTN_ROTARY_UNROUNDED_RAMP, 32, .scaling = CLATTN_ROTARY_SCALING_YARN,
      .original_length = 512, .factor = 32, .beta_slow = 2, .beta_fast = 16, .amplitude = 0.8}},
    {1, 2, 9, 64, 100000, .divisors = true},
    {2, 3, 9, 64},
    {2, 3, 9, 64, 131000, {.flags = CLATTN_ROTARY_INTERLEAVED, .base = 5e5}},
    {1, 2, 9, 21, 7, {.dim = 18}, true},
    {1, 2, 9, 16, 100000, {.scaling = CLATTN_ROTARY_SCALING_LINEAR, .factor = 3}},
    {1,
     2,
     9,
     64,
     300,
     {.base = 5e5,
      .scaling = CLATTN_ROTARY_SCALING_LLAMA3,
      .original_length = 8192,
      .factor = 8,
      .low_freq_factor = 1,
      .high_freq_factor = 4}},
    {1, 2, 9, 32, 5, {.base = 1}, .dtype = CLATTN_F16}};

START_TEST(rotations_match_the_reference)
{
    assert_trial(cla_rope_trial, _i, rotations[_i]);
}
END_TEST

enum { L = 20, E = 18 };

static void table_at(int64_t offset, float *table)
{
    assert_ok(clattn_encode(test_context(),
                            &(clattn_encode_args){sizeof(clattn_encode_args), .offset = offset,
                                                  .out = HOST(table, L, E)},
                            NULL));
}

START_TEST(a_shift_equals_the_table_further_on)
{
    const int64_t shifts[] = {1, 17, -4, 1000000};
    float table[L * E] = {0}, expected[L * E] = {0};
    const clattn_tensor tensor = HOST(table, L, E);
    table_at(30, table);
    table_at(30 + shifts[_i], expected);
    assert_ok(clattn_encode_shift(test_context(), &tensor, shifts[_i], 0, &tensor, NULL));
    assert_close(table, expected, L * E, 2e-6F);
}
END_TEST

START_TEST(given_frequencies_and_tables_equal_the_base)
{
    float x[L * 4], expected[L * 4], got[L * 4], cosines[L][2], sines[L][2];
    const float frequencies[] = {1, 0.25F};
    fill(x, L * 4, 1);
    for (int i = 0; i < L * 2; i++) {
        const int position = i / 2;
        cosines[position][i % 2] = cosf((float)position * frequencies[i % 2]);
        sines[position][i % 2] = sinf((float)position * frequencies[i % 2]);
    }
    clattn_rope_args args = {sizeof args, .x = HOST(x, 1, 1, L, 4),
                             .out = HOST(expected, 1, 1, L, 4)};
    assert_ok(clattn_rope(test_context(), &args,
                          &(clattn_rotary){sizeof(clattn_rotary), .base = 16}, NULL));
    args.out.host = got;
    assert_ok(clattn_rope(
        test_context(), &args,
        &(clattn_rotary){sizeof(clattn_rotary), .frequencies = HOST(frequencies, 2)}, NULL));
    assert_close(got, expected, L * 4, 2e-6F);
    for (int by_token = 1; by_token >= 0; by_token--) {
        args.cos = by_token ? HOST(cosines, 1, L, 2) : HOST(cosines, L, 2);
        args.sin = by_token ? HOST(sines, 1, L, 2) : HOST(sines, L, 2);
        fill(got, L * 4, 2);
        assert_ok(clattn_rope(test_context(), &args, NULL, NULL));
        assert_close(got, expected, L * 4, 2e-6F);
    }
    args.x.host = expected;
    assert_ok(clattn_rope_backward(test_context(), &args, NULL, NULL));
    assert_close(got, x, L * 4, 2e-6F);
    args.offset = 1;
    assert_refused(clattn_rope(test_context(), &args, NULL, NULL), "cos has 20 rows");
}
END_TEST

START_TEST(a_learned_table_gets_the_gradient_of_its_rows)
{
    float upstream[2 * 3 * 4], x_grad[2 * 3 * 4], table_grad[6 * 4], expected[6 * 4] = {0};
    fill(upstream, COUNT(upstream), 1);
    fill(table_grad, COUNT(table_grad), 2);
    const clattn_encode_args grads = {
        sizeof grads,           0, 2, 0, {0.5, 9}, HOST(x_grad, 2, 3, 4), HOST(table_grad, 6, 4),
        HOST(upstream, 2, 3, 4)};
    assert_ok(clattn_encode_backward(test_context(), &grads, NULL));
    for (int i = 0; i < COUNT(upstream); i++) {
        upstream[i] *=
            (float)cla_reference_dropout(&grads.dropout, CLA_AXES(0, i / 12, 2 + i / 4 % 3, i % 4));
        expected[2 * 4 + i % 12] += upstream[i];
    }
    assert_close(x_grad, upstream, COUNT(upstream), 0);
    assert_close(table_grad, expected, COUNT(expected), 1e-6F);
}
END_TEST

void add_position_tests(TCase *group)
{
    ADD_TESTS(group, {encodings_match_the_reference, COUNT(encodings)},
              {rotations_match_the_reference, COUNT(rotations)},
              {a_shift_equals_the_table_further_on, 4},
              {given_frequencies_and_tables_equal_the_base},
              {a_learned_table_gets_the_gradient_of_its_rows});
}
