#include "groups.h"

// Rows of two blocks, whose last vector straddles them, and rows of less than one.
enum { D = 36, DV = 12 };

#define Q8_CACHE .mixed = true, .kv_dtype = CLATTN_Q8_0

static const cla_attention_case attention_cases[] = {
    {2, 2, 1, 70, 133, D, DV, CLA_WITH_CAUSAL | CLA_WITH_OFFSET_END | CLA_WITH_LENGTHS, Q8_CACHE},
    {2, 1, 1, 40, 70, D, DV, CLA_WITH_LENGTHS | CLA_WITH_KEY_MASK, .gaps = true, .poison = true,
     Q8_CACHE},
    {3, 3, 1, 1, 300, D, DV, CLA_WITH_LENGTHS | CLA_WITH_KEY_MASK, .poison = true, Q8_CACHE},
    {2, 4, 2, 2, 21, D, DV, CLA_WITH_WINDOW | CLA_WITH_SINKS, .weights = true, Q8_CACHE},
    {2, 2, 2, 3, 9, D, DV, CLA_WITH_LENGTHS | CLA_WITH_UNIFORM, .lengths = (const double[]){0, 5},
     Q8_CACHE},
    {1, 2, 1, 3, 19, D, DV, CLA_WITH_SHAW_KEYS | CLA_WITH_SHAW_VALUES, Q8_CACHE},
    {1, 1, 1, 2, 0, D, DV, Q8_CACHE},
};

START_TEST(attention_reads_rounded_blocks)
{
    assert_trial(cla_attention_trial, _i, attention_cases[_i]);
}
END_TEST

static const clattn_rotary halves = {sizeof halves},
                           interleaved = {sizeof interleaved, CLATTN_ROTARY_INTERLEAVED, .dim = 16};

static const cla_layer_case layer_cases[] = {
    {{2, 4, 2, 5, 5, D, DV, CLA_WITH_CAUSAL, Q8_CACHE}, {18}, true, &halves, 2},
    {{1, 2, 1, 4, 4, D, DV, CLA_WITH_CAUSAL, Q8_CACHE}, {18}, false, &interleaved, 1},
    {{1, 2, 2, 3, 3, D, DV, CLA_WITH_CAUSAL, Q8_CACHE}, {18}, false, NULL, 3},
    {{2, 2, 1, 3, 7, D, DV, CLA_WITH_LENGTHS, Q8_CACHE}, {18, 10, 14}, true, NULL, 1},
};

START_TEST(a_layer_rounds_after_rotating)
{
    assert_trial(cla_layer_trial, _i, layer_cases[_i]);
}
END_TEST

static clattn_kv_cache *new_cache(clattn_dtype dtype)
{
    clattn_kv_cache *cache = NULL;
    const clattn_kv_cache_desc desc = {sizeof desc, dtype, 2, 1, 4, D, DV};
    assert_ok(clattn_kv_cache_create(test_context(), &desc, &cache));
    return cache;
}

static clattn_attention *new_plan(void)
{
    clattn_attention *plan = NULL;
    const clattn_attention_desc desc = {sizeof desc, test_engine(), CLATTN_F32, CLATTN_Q8_0, D, DV};
    assert_ok(clattn_attention_create(test_context(), &desc, &plan));
    return plan;
}

// A window of one key at the end of each item gives that token's values.
static void assert_last_values(clattn_kv_cache *cache, const float *first, const float *second)
{
    clattn_attention *plan = new_plan();
    float out[2][DV];
    const clattn_attention_args args = {sizeof args, .q = HOST((float[2 *D]){0}, 2, 1, 1, D),
                                        .out = HOST(out, 2, 1, 1, DV), .cache = cache};
    const clattn_scores last = {sizeof last,
                                CLATTN_CAUSAL | CLATTN_OFFSET_END | CLATTN_HAS_WINDOW_LEFT};
    assert_ok(clattn_attention_run(plan, &args, &last, NULL));
    assert_close(out[0], first, DV, 1e-6F);
    assert_close(out[1], second, DV, 1e-6F);
    clattn_attention_destroy(plan);
}

START_TEST(items_keep_their_blocks_and_lengths)
{
    // The scales are 1, 2, 0 and 1/2, and halves round away from zero.
    const float values[2][2][DV] = {{{127, 0.5F, -2.5F, 0.49F}, {3, -254, 4.9F}},
                                    {{0}, {63.5F, 1.3F}}},
                rounded[2][2][DV] = {{{127, 1, -3, 0}, {4, -254, 4}}, {{0}, {63.5F, 1.5F}}};
    const clattn_tensor k = HOST((float[4 *D]){0}, 2, 1, 2, D), v = HOST(values, 2, 1, 2, DV);
    clattn_kv_cache *cache = new_cache(CLATTN_Q8_0);
    assert_ok(clattn_kv_cache_append(cache, &k, &v, (int64_t[]){2, 1}, NULL));
    assert_last_values(cache, rounded[0][1], rounded[1][0]);
    assert_ok(clattn_kv_cache_append(cache, &k, &v, (int64_t[]){0, 2}, NULL));
    assert_ok(clattn_kv_cache_reorder(cache, (int64_t[]){1, 0}, NULL));
    assert_last_values(cache, rounded[1][1], rounded[0][1]);
    assert_ok(clattn_kv_cache_truncate(cache, (int64_t[]){3, 1}, NULL));
    assert_last_values(cache, rounded[1][1], rounded[0][0]);
    clattn_kv_cache_destroy(cache);
}
END_TEST

START_TEST(what_blocks_cannot_do_is_refused)
{
    clattn_kv_cache *cache = new_cache(CLATTN_Q8_0), *floats = new_cache(CLATTN_F32), *none = NULL;
    clattn_attention *plan = new_plan();
    const clattn_tensor k = HOST((float[2 *D]){0}, 2, 1, 1, D),
                        v = HOST((float[2 *DV]){0}, 2, 1, 1, DV);
    clattn_attention_args args = {sizeof args, 0, k, k, v, v};
    assert_refused(clattn_attention_run(plan, &args, NULL, NULL), "args->cache");
    args.cache = cache;
    assert_refused(clattn_attention_run(plan, &args, NULL, NULL), "neither may be given");
    args.k = args.v = (clattn_tensor){0};
    const clattn_attention_grads grads = {sizeof grads, .out = v, .q = k};
    assert_fails(clattn_attention_backward(plan, &args, NULL, &grads, NULL, NULL),
                 CLATTN_UNSUPPORTED, "q8_0");
    assert_ok(clattn_kv_cache_append(cache, &k, &v, (int64_t[]){1, 0}, NULL));
    const clattn_scores uniform = {sizeof uniform, CLATTN_UNIFORM_EMPTY_ROWS};
    assert_refused(clattn_attention_run(plan, &args, &uniform, NULL), "differ in length");
    args.cache = floats;
    assert_refused(clattn_attention_run(plan, &args, NULL, NULL), "the cache is f32");
    clattn_tensor views[3];
    assert_fails(clattn_kv_cache_view(cache, &views[0], &views[1], &views[2]), CLATTN_UNSUPPORTED,
                 "q8_0");
    const clattn_kv_cache_desc coarser = {sizeof coarser, CLATTN_Q4_0, 1, 1, 1, D};
    assert_refused(clattn_kv_cache_create(test_context(), &coarser, &none), "q4_0");
    clattn_attention_destroy(plan);
    clattn_kv_cache_destroy(cache);
    clattn_kv_cache_destroy(floats);
}
END_TEST

START_TEST(a_step_still_takes_five_launches)
{
    enum { E = 24, PROMPT = 300 };
    static float zeros[PROMPT * D];
    const clattn_layer_weights weights = {sizeof weights,         0,
                                          HOST(zeros, 2L * D, E), HOST(zeros, D, E),
                                          HOST(zeros, DV, E),     HOST(zeros, E, 2L * DV)};
    const clattn_layer_desc desc = {sizeof desc, .engine = CLATTN_ENGINE_FUSED,
                                    .cache_dtype = CLATTN_Q8_0, .heads = 2, .rotary = &halves};
    const clattn_tensor k = HOST(zeros, 1, 1, PROMPT, D), v = HOST(zeros, 1, 1, PROMPT, DV);
    clattn_layer *layer = NULL;
    clattn_layer_args args = {sizeof args, .x = HOST(zeros, 1, E),
                              .out = HOST((float[E]){0}, 1, E)};
    assert_ok(clattn_layer_create(test_context(), &desc, &weights, &layer));
    assert_ok(clattn_layer_create_cache(layer, 1, PROMPT + 1, &args.cache));
    assert_ok(clattn_kv_cache_append(args.cache, &k, &v, NULL, NULL));
    const uint64_t before = stats_of(test_context()).kernels_launched;
    assert_ok(clattn_layer_run(layer, &args, NULL, NULL));
    ck_assert_uint_le(stats_of(test_context()).kernels_launched - before, 5);
    clattn_kv_cache_destroy(args.cache);
    clattn_layer_destroy(layer);
}
END_TEST

void add_q8_cache_tests(TCase *group)
{
    ADD_TESTS(group, {attention_reads_rounded_blocks, COUNT(attention_cases)},
              {a_layer_rounds_after_rotating, COUNT(layer_cases)},
              {items_keep_their_blocks_and_lengths}, {what_blocks_cannot_do_is_refused},
              {a_step_still_takes_five_launches});
}
