// Attention over page tables and packed sequences, against the reference.
#include "groups.h"

#include <math.h>

enum {
    D = 20,
    DV = 12,
    SHAW = CLA_WITH_SHAW_KEYS | CLA_WITH_SHAW_VALUES,
    BY_KEY = CLA_WITH_KEY_MASK | CLA_WITH_KEEP | CLA_WITH_IGNORE | CLA_WITH_BIAS,
    AT_THE_END = CLA_WITH_LENGTHS | CLA_WITH_CAUSAL | CLA_WITH_OFFSET_END
};

static const int64_t page_sizes[] = {1, 3, 7, 8, 16, 33, 64};

static cla_attention_case random_case(cla_trial *trial, bool paged, bool packed)
{
    cla_attention_case spec = {1, .head_size = D, .value_size = DV, .poison = paged};
    spec.kv_heads = 1 + cla_trial_below(trial, 2);
    spec.heads = spec.kv_heads * (1 + cla_trial_below(trial, 3));
    spec.queries = 1 + cla_trial_below(trial, cla_trial_below(trial, 3) ? 150 : 5);
    spec.keys = cla_trial_below(trial, 2) ? spec.queries : 1 + cla_trial_below(trial, 400);
    spec.gaps = cla_trial_below(trial, 2);
    spec.weights = cla_trial_below(trial, 4) == 0 && !(paged && packed);
    for (int option = 0; option < CLA_OPTION_COUNT; option++)
        spec.options |= (unsigned)(cla_trial_below(trial, 6) == 0) << option;
    spec.options &= ~(unsigned)(CLA_WITH_QUERY_LENGTHS | (paged && packed ? BY_KEY : 0));
    if (packed)
        spec.sequences = 1 + cla_trial_below(trial, 9);
    else
        spec.items = 1 + cla_trial_below(trial, 3);
    if (paged) {
        spec.page_size = page_sizes[cla_trial_below(trial, COUNT(page_sizes))];
        spec.keys = (spec.keys / spec.page_size + 1) * spec.page_size;
        spec.options = (spec.options | CLA_WITH_LENGTHS) & ~(unsigned)CLA_WITH_UNIFORM;
    }
    return spec;
}

static void random_mix(cla_trial *trial, const void *round)
{
    const int kind = *(const int *)round % 3;
    const cla_attention_case spec = random_case(trial, kind != 0, kind != 1);
    cla_attention_trial(trial, &spec);
}

START_TEST(random_mixes_of_pages_and_packed_sequences)
{
    assert_ok(trial_on(test_context(), random_mix, &_i, _i));
}
END_TEST

START_TEST(long_rows_of_pages_are_split)
{
    assert_trial(cla_attention_trial, _i,
                 (cla_attention_case){1, 3, 1, 1, 90 * page_sizes[_i], D, DV, AT_THE_END,
                                      .poison = true, .page_size = page_sizes[_i]});
}
END_TEST

START_TEST(a_q8_0_cache_serves_as_the_pool)
{
    assert_trial(cla_attention_trial, 1,
                 (cla_attention_case){2, 2, 1, 1, 70, D, DV, AT_THE_END, .mixed = true,
                                      .kv_dtype = CLATTN_Q8_0, .page_size = 7});
}
END_TEST

static void random_gradients(cla_trial *trial, const void *unused)
{
    (void)unused;
    cla_attention_case spec = random_case(trial, false, true);
    spec.queries = 1 + spec.queries % 40;
    spec.keys = 1 + spec.keys % 40;
    cla_attention_backward_trial(trial, &spec);
}

START_TEST(packed_sequences_have_gradients)
{
    assert_ok(trial_on(test_context(), random_gradients, NULL, _i));
}
END_TEST

#define INTEGERS(data, ...) clattn_host_tensor(data, CLATTN_I32, CLATTN_SHAPE(__VA_ARGS__))

enum { L = 8 };

static clattn_attention *small_plan(clattn_attention_args *args)
{
    static float values[L * D], out[L * DV];
    fill(values, COUNT(values), 1);
    *args = (clattn_attention_args){sizeof *args,
                                    0,
                                    HOST(values, 1, 1, L, D),
                                    HOST(values, 1, 1, L, D),
                                    HOST(values, 1, 1, L, DV),
                                    HOST(out, 1, 1, L, DV)};
    const clattn_attention_desc desc = {sizeof desc, test_engine(), .head_size = D,
                                        .value_size = DV};
    clattn_attention *plan = NULL;
    assert_ok(clattn_attention_create(test_context(), &desc, &plan));
    return plan;
}

START_TEST(bad_starts_and_tables_are_refused_by_name)
{
    clattn_attention_args args;
    clattn_attention *plan = small_plan(&args);
    int32_t starts[] = {0, 9, L}, table[] = {0, 5}, length = L + 1;
    clattn_scores scores = {sizeof scores};
    args.key_starts = INTEGERS(starts, 3);
    assert_refused(clattn_attention_run(plan, &args, NULL, NULL), "without starts");
    args.starts = args.key_starts;
    assert_refused(clattn_attention_run(plan, &args, NULL, NULL), "starts[1] is 9");
    starts[1] = 3;
    args.starts = INTEGERS(starts, 2);
    assert_refused(clattn_attention_run(plan, &args, NULL, NULL), "key_starts has shape");
    args.key_starts = (clattn_tensor){0};
    assert_refused(clattn_attention_run(plan, &args, NULL, NULL), "starts[1] is 3");

    args.starts = (clattn_tensor){0};
    args.page_table = INTEGERS(table, 1, 2);
    assert_refused(clattn_attention_run(plan, &args, NULL, NULL), "needs valid_lens");
    scores.valid_lens = INTEGERS(&length, 1);
    assert_refused(clattn_attention_run(plan, &args, &scores, NULL), "page_table[0, 1] is 5");
    length = L;
    assert_ok(clattn_attention_run(plan, &args, &scores, NULL));
    assert_fails(clattn_attention_backward(
                     plan, &args, &scores,
                     &(clattn_attention_grads){sizeof(clattn_attention_grads)}, NULL, NULL),
                 CLATTN_UNSUPPORTED, "page_table");
    scores.flags = CLATTN_UNIFORM_EMPTY_ROWS;
    assert_refused(clattn_attention_run(plan, &args, &scores, NULL), "uniform empty rows");
    clattn_attention_destroy(plan);
}
END_TEST

// The host cannot check these, so they must give what their clamped values give.
START_TEST(wild_values_on_the_device_are_clamped)
{
    clattn_attention_args args;
    clattn_attention *plan = small_plan(&args);
    const int32_t tame[] = {0, L, L, 0, 0}, wild[] = {INT32_MIN, INT32_MAX, 3, INT32_MAX, -7},
                  lengths[] = {L, L};
    const clattn_scores scores = {sizeof scores, .valid_lens = INTEGERS(lengths, 2)};
    float results[2][L * DV];
    for (int i = 0; i < 2; i++) {
        const clattn_tensor host = INTEGERS(i ? wild : tame, 5);
        clattn_tensor values;
        assert_ok(clattn_tensor_upload(test_context(), &host, CLATTN_I32, &values));
        args.starts = clattn_tensor_narrow(values, 0, 0, 3);
        if (_i) {
            args.page_table = clattn_device_tensor(values.buffer, CLATTN_I32, CLATTN_SHAPE(2, 1));
            args.page_table.offset = 3;
        }
        args.out = HOST(results[i], 1, 1, L, DV);
        assert_ok(clattn_attention_run(plan, &args, &scores, NULL));
        clattn_tensor_destroy(&values);
    }
    assert_close(results[1], results[0], L * DV, 1e-6F);
    clattn_attention_destroy(plan);
}
END_TEST

void add_places_tests(TCase *group)
{
    ADD_TESTS(group, {random_mixes_of_pages_and_packed_sequences, 90},
              {long_rows_of_pages_are_split, COUNT(page_sizes)}, {a_q8_0_cache_serves_as_the_pool},
              {packed_sequences_have_gradients, 16}, {bad_starts_and_tables_are_refused_by_name},
              {wild_values_on_the_device_are_clamped, 2});
}
