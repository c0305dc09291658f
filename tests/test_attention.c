// Attention against the reference. Each head size is a program to compile, so there are few.
#include "groups.h"

#include <float.h>
#include <math.h>

enum { D = 20, DV = 12 };

// At, below and above the edges of vectors, strips, tiles, key blocks and splits.
static const int64_t query_edges[] = {1,  3,  4,  5,  8,  9,  15,  16,  17,
                                      31, 32, 33, 63, 64, 65, 255, 256, 257};
static const int64_t key_edges[] = {1,  2,  5,   6,   7,   8,   15,  16,  17, 63,
                                    64, 65, 143, 144, 145, 255, 256, 257, 600};

START_TEST(every_edge_of_the_queries)
{
    const int64_t queries = query_edges[_i];
    assert_trial(cla_attention_trial, _i,
                 (cla_attention_case){2, 2, 2, queries, 37, D, DV, .gaps = true});
    assert_trial(cla_attention_trial, _i,
                 (cla_attention_case){1, 3, 1, queries, queries, D, DV, CLA_WITH_CAUSAL});
}
END_TEST

START_TEST(every_edge_of_the_keys)
{
    const int64_t keys = key_edges[_i];
    assert_trial(cla_attention_trial, _i,
                 (cla_attention_case){1, 1, 1, 19, keys, D, DV, .weights = true});
    assert_trial(cla_attention_trial, _i,
                 (cla_attention_case){1, 5, 1, 1, keys, D, DV, CLA_WITH_SINKS, .weights = true,
                                      .gaps = true});
}
END_TEST

// A GPU joins splits eight at a time, and then the rest.
START_TEST(many_splits_are_joined)
{
    clattn_context *context = new_context((clattn_context_desc){0});
    assert_ok(clattn_tuning_set(context, "gpu_groups_per_unit", 64));
    assert_ok(trial_on(context, cla_attention_trial,
                       &(cla_attention_case){1, 2, 1, 1, 2500, D, DV, CLA_WITH_SINKS}, 1));
    clattn_context_destroy(context);
}
END_TEST

// A CPU takes few rows in fours, twos and ones, through blocks of two runs of keys. The wide head
// has the shorter blocks. ALiBi, windows and dropout tell a key in the wrong place from a right
// one.
START_TEST(every_count_of_few_rows)
{
    const int64_t heads = _i + 1, keys = 300 + _i;
    assert_trial(cla_attention_trial, _i,
                 (cla_attention_case){1, heads, 1, 1, keys, D, DV, CLA_WITH_DROPOUT});
    assert_trial(cla_attention_trial, _i,
                 (cla_attention_case){2, heads, 1, 1, keys, 128, 128,
                                      CLA_WITH_LENGTHS | CLA_WITH_OFFSET_END | CLA_WITH_ALIBI,
                                      .poison = true});
    assert_trial(
        cla_attention_trial, _i,
        (cla_attention_case){1, heads, 1, 1, keys, 128, 128,
                             _i % 2 ? CLA_WITH_DROPOUT : CLA_WITH_WINDOW | CLA_WITH_OFFSET_END});
}
END_TEST

static const struct {
    int64_t head_size, value_size;
    clattn_dtype dtype;
} kinds[] = {{1, 1}, {64, 64, CLATTN_F16}, {17, 65, CLATTN_BF16}, {128, 128}, {520, 260}};

START_TEST(head_sizes_and_types)
{
    const unsigned options = CLA_WITH_LENGTHS | CLA_WITH_CAUSAL | CLA_WITH_OFFSET_END;
    for (int queries = 2; queries < 50; queries += 35)
        assert_trial(cla_attention_trial, _i,
                     (cla_attention_case){2, 2, 1, queries, 300, kinds[_i].head_size,
                                          kinds[_i].value_size, options, kinds[_i].dtype,
                                          .gaps = true, .poison = true});
}
END_TEST

START_TEST(f32_queries_read_f16_keys_and_values)
{
    assert_trial(cla_attention_trial, _i,
                 (cla_attention_case){2, 2, 1, _i ? 70 : 2, 300, D, DV, CLA_WITH_LENGTHS,
                                      .poison = true, .mixed = true, .kv_dtype = CLATTN_F16});
}
END_TEST

START_TEST(each_option_alone)
{
    assert_trial(cla_attention_trial, _i,
                 (cla_attention_case){2, 4, 2, 21, 170, D, DV, 1U << _i, .weights = true});
    assert_trial(cla_attention_trial, _i,
                 (cla_attention_case){1, 2, 1, 2, 300, D, DV, 1U << _i, .poison = true});
}
END_TEST

static void random_mix(cla_trial *trial, const void *unused)
{
    (void)unused;
    cla_attention_case spec = {.head_size = D, .value_size = DV, .weights = true, .poison = true};
    spec.items = 1 + cla_trial_below(trial, 3);
    spec.kv_heads = 1 + cla_trial_below(trial, 2);
    spec.heads = spec.kv_heads * (1 + cla_trial_below(trial, 4));
    spec.queries = query_edges[cla_trial_below(trial, 15)];
    spec.keys = key_edges[cla_trial_below(trial, COUNT(key_edges))];
    spec.gaps = cla_trial_below(trial, 2);
    for (int option = 0; option < CLA_OPTION_COUNT; option++)
        spec.options |= (unsigned)(cla_trial_below(trial, 4) == 0) << option;
    cla_attention_trial(trial, &spec);
}

START_TEST(random_mixes_of_options)
{
    assert_ok(trial_on(test_context(), random_mix, NULL, _i));
}
END_TEST

START_TEST(merged_parts_equal_the_whole)
{
    const unsigned options[] = {0, CLA_WITH_CAUSAL, CLA_WITH_WINDOW | CLA_WITH_OFFSET,
                                CLA_WITH_ALL};
    assert_trial(cla_merge_trial, _i,
                 (cla_attention_case){2, 2, 1, 40, 50, D, DV, options[_i], .gaps = true});
}
END_TEST

static clattn_status attend(const clattn_attention_args *args, const clattn_scores *scores)
{
    clattn_attention *plan = NULL;
    assert_ok(clattn_attention_create(test_context(),
                                      &(clattn_attention_desc){sizeof(clattn_attention_desc),
                                                               test_engine(), .head_size = D,
                                                               .value_size = DV},
                                      &plan));
    ck_assert_int_eq(clattn_attention_engine(plan), test_engine());
    const clattn_status status = clattn_attention_run(plan, args, scores, NULL);
    clattn_attention_destroy(plan);
    return status;
}

enum { L = 17 };

START_TEST(the_lowest_finite_bias_hides_nothing)
{
    float q[L * D] = {0}, v[L * DV], bias[L], out[L * DV], weights[L * L], mean[DV] = {0};
    fill(v, L * DV, 1);
    for (int i = 0; i < L * DV; i++) {
        bias[i / DV] = -FLT_MAX;
        mean[i % DV] += v[i] / L;
    }
    const clattn_attention_args args = {sizeof args,
                                        0,
                                        HOST(q, 1, 1, L, D),
                                        HOST(q, 1, 1, L, D),
                                        HOST(v, 1, 1, L, DV),
                                        HOST(out, 1, 1, L, DV),
                                        HOST(weights, 1, 1, L, L)};
    assert_ok(attend(&args, &(clattn_scores){sizeof(clattn_scores), .bias = HOST(bias, L)}));
    assert_close(out, mean, DV, 1e-6F);
    assert_close(weights, &(float){1.0F / L}, 1, 1e-7F);
}
END_TEST

START_TEST(a_visible_nan_is_not_hidden)
{
    float q[L * D], k[L * D], v[L * DV], out[L * DV] = {0};
    fill(q, L * D, 1);
    fill(k, L * D, 2);
    fill(v, L * DV, 3);
    k[(size_t)(L - 1) * D] = NAN;
    const clattn_attention_args args = {sizeof args,          0,
                                        HOST(q, 1, 1, L, D),  HOST(k, 1, 1, L, D),
                                        HOST(v, 1, 1, L, DV), HOST(out, 1, 1, L, DV)};
    assert_ok(attend(&args, &(clattn_scores){sizeof(clattn_scores), CLATTN_CAUSAL}));
    for (int i = 0; i < L * DV; i++)
        ck_assert_int_eq(isnan(out[i]) != 0, i / DV == L - 1);
}
END_TEST

START_TEST(device_lengths_are_clamped)
{
    float q[2 * D], v[2 * DV], out[2 * DV];
    const int32_t lengths[] = {-5, INT32_MAX};
    fill(q, 2 * D, 1);
    fill(v, 2 * DV, 2);
    const clattn_tensor on_host = clattn_host_tensor(lengths, CLATTN_I32, CLATTN_SHAPE(2));
    const clattn_attention_args args = {sizeof args,          0,
                                        HOST(q, 2, 1, 1, D),  HOST(q, 2, 1, 1, D),
                                        HOST(v, 2, 1, 1, DV), HOST(out, 2, 1, 1, DV)};
    clattn_scores scores = {sizeof scores, .valid_lens = on_host};
    assert_refused(attend(&args, &scores), "-5");
    assert_ok(clattn_tensor_upload(test_context(), &on_host, CLATTN_I32, &scores.valid_lens));
    assert_ok(attend(&args, &scores));
    assert_close(out, (float[DV]){0}, DV, 0);
    assert_close(out + DV, v + DV, DV, 1e-6F);
    clattn_tensor_destroy(&scores.valid_lens);
}
END_TEST

START_TEST(transposed_device_tensors_give_the_same_result)
{
    float q[L * D], v[L * DV], expected[L * DV], got[L * DV];
    fill(q, L * D, 1);
    fill(v, L * DV, 2);
    clattn_attention_args args = {sizeof args,          0,
                                  HOST(q, 1, 1, L, D),  HOST(q, 1, 1, L, D),
                                  HOST(v, 1, 1, L, DV), HOST(expected, 1, 1, L, DV)};
    assert_ok(attend(&args, NULL));
    clattn_tensor *const all[] = {&args.q, &args.k, &args.v, &args.out}, stored[4];
    for (int i = 0; i < 4; i++) {
        const clattn_tensor flipped =
            clattn_tensor_transpose(i < 3 ? *all[i] : HOST(v, 1, 1, L, DV), 2, 3);
        assert_ok(clattn_tensor_upload(test_context(), &flipped, CLATTN_F32, &stored[i]));
        *all[i] = clattn_tensor_transpose(stored[i], 2, 3);
    }
    assert_ok(attend(&args, NULL));
    const clattn_tensor result = HOST(got, 1, 1, L, DV);
    assert_ok(clattn_copy(test_context(), &args.out, &result, NULL));
    assert_close(got, expected, L * DV, 0);
    for (int i = 0; i < 4; i++)
        clattn_tensor_destroy(&stored[i]);
}
END_TEST

START_TEST(softmax_masks_in_place)
{
    float x[2][3] = {{0, logf(3), 99}, {1, 2, 3}};
    const clattn_tensor tensor = HOST(x, 2, 1, 1, 3);
    const clattn_scores scores = {
        sizeof scores,
        .valid_lens = clattn_host_tensor((int64_t[]){2, 0}, CLATTN_I64, CLATTN_SHAPE(2))};
    assert_ok(clattn_softmax(test_context(), &tensor, &scores, &tensor, NULL));
    assert_close(x[0], (float[]){0.25F, 0.75F, 0}, 3, 1e-6F);
    assert_close(x[1], (float[3]){0}, 3, 0);
}
END_TEST

void add_attention_tests(TCase *group)
{
    ADD_TESTS(group, {every_edge_of_the_queries, COUNT(query_edges)},
              {every_edge_of_the_keys, COUNT(key_edges)}, {many_splits_are_joined, 1},
              {every_count_of_few_rows, 8}, {head_sizes_and_types, COUNT(kinds)},
              {f32_queries_read_f16_keys_and_values, 2}, {each_option_alone, CLA_OPTION_COUNT},
              {random_mixes_of_options, 150}, {merged_parts_equal_the_whole, 4},
              {the_lowest_finite_bias_hides_nothing}, {a_visible_nan_is_not_hidden},
              {device_lengths_are_clamped}, {transposed_device_tensors_give_the_same_result},
              {softmax_masks_in_place});
}
