// CLBlast's indirect kernel, where it can return wrong numbers with success. CTest runs this with
// CLBlast's own parameters, and with ours, which have KREG = 4.
#include "groups.h"

#include <clblast_c.h>

#include <stdlib.h>

static void time_nothing(cla_trial *trial, void (*run)(cla_trial *, void *), void *state,
                         void *user)
{
    (void)trial, (void)run, (void)state, (void)user;
}

// Every size is a multiple of every tile, so CLBlast would use the operands as they lie, and ignore
// the offset that each has here. The product passes the largest threshold for that kernel, 1472^3.
START_TEST(aligned_operands_at_an_offset)
{
    assert_ok(clattn_tuning_set(test_context(), "slice_mib", 512));
    assert_ok(clattn_tuning_set(test_context(), "launch_mflop", 100000));
    assert_trial(cla_attention_trial, 1,
                 (cla_attention_case){2, 2, 1, 3072, 4224, 128, 128,
                                      .timer = {time_nothing, NULL, cla_check_sample}});
}
END_TEST

START_TEST(depths_that_are_no_multiple_of_kreg)
{
    const int64_t depths[] = {21, 64, 66};
    assert_trial(cla_attention_trial, _i,
                 (cla_attention_case){2, 2, 1, 64, depths[_i], depths[_i], 64});
    assert_trial(cla_attention_backward_trial, _i,
                 (cla_attention_case){1, 1, 1, depths[_i], 64, 64, depths[_i]});
    assert_trial(cla_linear_trial, _i, (cla_linear_case){64, depths[_i], 64});
}
END_TEST

// The tiles of several GPUs, set behind the library's back as their stock tuning would be.
START_TEST(oblong_tiles)
{
    const char *names[] = {"GEMMK", "KREG", "KWG", "KWI", "MDIMA", "MDIMC", "NDIMB", "NDIMC",
                           "MWG",   "NWG",  "SA",  "SB",  "STRM",  "STRN",  "VWM",   "VWN"};
    const size_t values[] = {1, 4, 1, 1, 4, 4, 4, 4, 64, 32, 0, 0, 0, 0, 4, 4};
    clattn_context *context = new_context((clattn_context_desc){0});
    cl_device_id device = clattn_context_device(context);
    ck_assert_int_eq(CLBlastOverrideParameters(device, "Xgemm", CLBlastPrecisionSingle,
                                               COUNT(names), names, values),
                     CLBlastSuccess);
    ck_assert_int_eq(CLBlastOverrideParameters(device, "GemmRoutine", CLBlastPrecisionSingle, 1,
                                               (const char *[]){"XGEMM_MIN_INDIRECT_SIZE"},
                                               (size_t[]){64}),
                     CLBlastSuccess);
    assert_ok(trial_on(context, cla_attention_trial,
                       &(cla_attention_case){2, 1, 1, 200, 270, 20, 20}, 1));
    assert_ok(trial_on(context, cla_linear_trial, &(cla_linear_case){96, 64, 160}, 1));
    clattn_context_destroy(context);
}
END_TEST

void add_clblast_tests(TCase *group)
{
    ADD_TESTS(group, {aligned_operands_at_an_offset}, {depths_that_are_no_multiple_of_kreg, 3});
    if (getenv("CLATTN_TEST_STOCK_CLBLAST")) // last, since it cannot be undone
        ADD_TESTS(group, {oblong_tiles});
}
