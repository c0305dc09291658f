// The checks themselves: they must be right, and able to fail.
#include "groups.h"

#include <math.h>

// The known answers of Random123, the generator's reference implementation.
START_TEST(philox_has_its_known_answers)
{
    uint32_t zeros[4] = {0}, digits[4] = {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344};
    cla_reference_philox(zeros, (const uint32_t[]){0, 0});
    cla_reference_philox(digits, (const uint32_t[]){0xa4093822, 0x299f31d0});
    const uint32_t expected[2][4] = {{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8},
                                     {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}};
    ck_assert_mem_eq(zeros, expected[0], sizeof zeros);
    ck_assert_mem_eq(digits, expected[1], sizeof digits);
}
END_TEST

static void compare_with_one(cla_trial *trial, const void *value)
{
    cla_trial_compare(trial, "value", value, &(double){1}, 1, 1e-5, 1e-2);
}

START_TEST(comparisons_fail_on_nan_and_on_small_errors)
{
    const double wrong[] = {NAN, INFINITY, 1.0001};
    assert_ok(trial_on(NULL, compare_with_one, &(double){1.000001}, 0));
    assert_fails(trial_on(NULL, compare_with_one, &wrong[_i], 0), CLATTN_WRONG_RESULT, "value");
}
END_TEST

static void write_past_the_end(cla_trial *trial, const void *spec)
{
    (void)spec;
    cla_operand out =
        cla_operand_output(trial, (cla_operand_spec){CLATTN_F32, 1, CLA_AXES(1, 1, 1, 4)});
    const float values[5] = {0};
    const clattn_tensor source = HOST(values, 5);
    clattn_tensor longer = out.tensor;
    longer.shape[0] = 5;
    cla_try(trial, clattn_copy(cla_trial_context(trial), &source, &longer, NULL));
    cla_operand_fetch(trial, &out, "out");
}

START_TEST(guard_bytes_catch_a_stray_write)
{
    assert_fails(trial_on(test_context(), write_past_the_end, NULL, 0), CLATTN_WRONG_RESULT,
                 "outside the tensor");
}
END_TEST

void add_reference_tests(TCase *group)
{
    ADD_TESTS(group, {philox_has_its_known_answers},
              {comparisons_fail_on_nan_and_on_small_errors, 3}, {guard_bytes_catch_a_stray_write});
}
