// The tiles that other devices would choose, on this one.
#include "groups.h"

#include <stdio.h>
#include <string.h>

static const struct {
    clattn_kernel_shape shape;
    struct {
        const char *name;
        int64_t value;
    } settings[4];
} tunings[] = {
    {CLATTN_KERNEL_SHAPE_CPU,
     {{"cpu_vector_width", 4}, {"cpu_tile_height", 5}, {"cpu_key_block", 19}, {"cpu_strips", 1}}},
    {CLATTN_KERNEL_SHAPE_CPU,
     {{"cpu_vector_width", 16},
      {"cpu_tile_height", 12},
      {"cpu_strips", 8},
      {"cpu_linear_kib", 16}}},
    {CLATTN_KERNEL_SHAPE_GPU,
     {{"gpu_team", 16}, {"gpu_depth", 8}, {"gpu_groups_per_unit", 64}, {"gpu_sub_groups", 0}}},
    {CLATTN_KERNEL_SHAPE_GPU,
     {{"gpu_team", 64},
      {"gpu_attention_quads", 1},
      {"gpu_matmul_quads", 1},
      {"gpu_groups_per_unit", 64}}},
    {CLATTN_KERNEL_SHAPE_GPU, // a phone's
     {{"prefill_narrow_f32_variant", 5},
      {"linear_some_f32_variant", 3},
      {"linear_many_f32_variant", 3},
      {"decode_narrow_f32_group_size", 128}}},
};

static char logged[8192];

static void keep_line(void *user, const char *message)
{
    (void)user;
    if (strstr(message, "blocks_gpu"))
        snprintf(logged + strlen(logged), sizeof logged - strlen(logged), "%s\n", message);
}

START_TEST(other_tiles_are_right_too)
{
    const unsigned options =
        CLA_WITH_CAUSAL | CLA_WITH_OFFSET_END | CLA_WITH_LENGTHS | CLA_WITH_KEEP | CLA_WITH_DROPOUT;
    clattn_context *context = new_context((clattn_context_desc){.kernel_shape = tunings[_i].shape});
    for (int i = 0; i < 4; i++)
        assert_ok(clattn_tuning_set(context, tunings[_i].settings[i].name,
                                    tunings[_i].settings[i].value));
    for (int queries = 1; queries < 100; queries += 23) {
        assert_ok(trial_on(context, cla_attention_trial,
                           &(cla_attention_case){2, 4, 1, queries, 290, 20, 12, options,
                                                 .weights = true, .poison = true},
                           queries));
        assert_ok(trial_on(context, cla_linear_trial,
                           &(cla_linear_case){queries, 530, 67, .gaps = true}, queries));
    }
    assert_ok(trial_on(context, cla_attention_backward_trial,
                       &(cla_attention_case){1, 2, 1, 135, 70, 20, 12, options}, 1));
    clattn_context_destroy(context);
}
END_TEST

START_TEST(weights_in_blocks_take_their_tuned_tiles)
{
    static const struct {
        const char *name;
        int64_t value, rows;
    } settings[] = {{"blocks_one_group_size", 512, 1},
                    {"blocks_few_item_rows", 1, 5},
                    {"blocks_some_group_size", 32, 20},
                    {"blocks_many_group_size", 16, 70}};
    clattn_context *context =
        new_context((clattn_context_desc){.kernel_shape = CLATTN_KERNEL_SHAPE_GPU,
                                          .variants = "blocks_gpu_signed",
                                          .log = keep_line});
    assert_ok(clattn_tuning_set(context, settings[_i].name, settings[_i].value));
    char option[32];
    snprintf(option, sizeof option, "-D%s=%d ", _i == 1 ? "ITEM_ROWS" : "GROUP_SIZE",
             (int)settings[_i].value);
    logged[0] = '\0';
    assert_ok(trial_on(context, cla_blocks_trial,
                       &(cla_linear_case){settings[_i].rows, 608, 67, .math = CLATTN_MATH_FAST,
                                          .blocks = CLATTN_Q4_0},
                       _i));
    ck_assert_msg(strstr(logged, option), "%s", logged);
    clattn_context_destroy(context);
}
END_TEST

void add_tiles_tests(TCase *group)
{
    ADD_TESTS(group, {other_tiles_are_right_too, COUNT(tunings)},
              {weights_in_blocks_take_their_tuned_tiles, 4});
}
