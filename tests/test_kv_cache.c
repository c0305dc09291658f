#include "groups.h"
#include "small_layer.h"

#include <string.h>

enum { E = SMALL_WIDTH };

// Three items of one head of size 1, holding {1, 2}, {3} and {}. Values are the keys negated.
static clattn_kv_cache *ragged_cache(void)
{
    clattn_kv_cache *cache = NULL;
    assert_ok(clattn_kv_cache_create(
        test_context(),
        &(clattn_kv_cache_desc){sizeof(clattn_kv_cache_desc), CLATTN_F16, 3, 1, 3, 1}, &cache));
    const clattn_tensor k = HOST(((float[]){1, 2, 3, 4, 5, 6}), 3, 1, 2, 1),
                        v = HOST(((float[]){-1, -2, -3, -4, -5, -6}), 3, 1, 2, 1);
    assert_ok(clattn_kv_cache_append(cache, &k, &v, (int64_t[]){2, 1, 0}, NULL));
    return cache;
}

// `keys` is [3, 3], with zeros past each length.
static void assert_holds(clattn_kv_cache *cache, const int64_t lengths[3], const float *keys)
{
    clattn_tensor views[3];
    int64_t on_host[3] = {0}, on_device[3] = {0};
    float got[2][9] = {{0}};
    assert_ok(clattn_kv_cache_lengths(cache, on_host));
    assert_ok(clattn_kv_cache_view(cache, &views[0], &views[1], &views[2]));
    const int64_t longest = views[0].shape[2];
    const clattn_tensor targets[] = {HOST(got[0], 3, 1, longest, 1), HOST(got[1], 3, 1, longest, 1),
                                     clattn_host_tensor(on_device, CLATTN_I64, CLATTN_SHAPE(3))};
    for (int i = 0; i < 3; i++)
        assert_ok(clattn_copy(test_context(), &views[i], &targets[i], NULL));
    for (int b = 0; b < 3; b++)
        ck_assert(on_host[b] == lengths[b] && on_device[b] == lengths[b]);
    for (int64_t b = 0; b < 3; b++)
        for (int64_t j = 0; j < lengths[b]; j++)
            ck_assert(got[0][b * longest + j] == keys[b * 3 + j] &&
                      got[1][b * longest + j] == -keys[b * 3 + j]);
}

START_TEST(items_grow_shrink_and_reorder_apart)
{
    clattn_kv_cache *cache = ragged_cache();
    const clattn_tensor k = HOST(((float[]){7, 8, 9}), 3, 1, 1, 1),
                        v = HOST(((float[]){-7, -8, -9}), 3, 1, 1, 1);
    assert_ok(clattn_kv_cache_append(cache, &k, &v, NULL, NULL));
    assert_holds(cache, (int64_t[]){3, 2, 1}, (float[]){1, 2, 7, 3, 8, 0, 9, 0, 0});
    assert_ok(clattn_kv_cache_reorder(cache, (int64_t[]){1, 0, 0}, NULL));
    assert_holds(cache, (int64_t[]){2, 3, 3}, (float[]){3, 8, 0, 1, 2, 7, 1, 2, 7});
    assert_ok(clattn_kv_cache_truncate(cache, (int64_t[]){2, 0, 1}, NULL));
    assert_ok(clattn_kv_cache_append(cache, &k, &v, NULL, NULL));
    assert_holds(cache, (int64_t[]){3, 1, 2}, (float[]){3, 8, 7, 8, 0, 0, 1, 9, 0});
    assert_ok(clattn_kv_cache_reset(cache, NULL));
    assert_holds(cache, (int64_t[]){0, 0, 0}, (float[9]){0});
    clattn_kv_cache_destroy(cache);
}
END_TEST

START_TEST(a_refused_change_leaves_the_cache_alone)
{
    clattn_kv_cache *cache = ragged_cache();
    const clattn_tensor two = HOST((float[6]){0}, 3, 1, 2, 1);
    assert_fails(clattn_kv_cache_append(cache, &two, &two, NULL, NULL), CLATTN_KV_CACHE_FULL,
                 "item 0 has 2 tokens of 3");
    assert_refused(clattn_kv_cache_append(cache, &two, &two, (int64_t[]){0, 3, 0}, NULL),
                   "counts[1] is 3");
    assert_refused(clattn_kv_cache_truncate(cache, (int64_t[]){0, 2, 0}, NULL), "lengths[1] is 2");
    assert_refused(clattn_kv_cache_reorder(cache, (int64_t[]){1, 1, 3}, NULL), "sources[2] is 3");
    assert_holds(cache, (int64_t[]){2, 1, 0}, (float[]){1, 2, 0, 3, 0, 0, 0, 0, 0});
    clattn_kv_cache_destroy(cache);
}
END_TEST

START_TEST(prompts_of_different_lengths_continue_from_their_own)
{
    float x[2][5][E], whole[2][5][E], prompt[2][5][E], next[2][E], out[2][E];
    const int64_t counts[] = {4, 2};
    clattn_layer *layer = NULL;
    fill(x[0][0], 2 * 5 * E, 1);
    assert_ok(create_small_layer(test_context(), &layer));
    clattn_layer_args args = small_args(x[0][0], whole[0][0], 2, 5);
    assert_ok(clattn_layer_run(layer, &args, NULL, NULL));

    args = small_args(x[0][0], prompt[0][0], 2, 5);
    args.cache_counts = counts;
    assert_ok(clattn_layer_create_cache(layer, 2, 5, &args.cache));
    assert_ok(clattn_layer_run(layer, &args, NULL, NULL));
    clattn_layer_args step = small_args(next[0], out[0], 2, 1);
    step.cache = args.cache;
    for (int b = 0; b < 2; b++)
        memcpy(next[b], x[b][counts[b]], sizeof next[b]);
    assert_refused(clattn_layer_run(layer, &step,
                                    &(clattn_scores){sizeof(clattn_scores), .softcap = -1}, NULL),
                   "softcap");
    assert_ok(clattn_layer_run(layer, &step, NULL, NULL));
    for (int b = 0; b < 2; b++)
        assert_close(out[b], whole[b][counts[b]], E, 1e-4F);
    clattn_kv_cache_destroy(args.cache);
    clattn_layer_destroy(layer);
}
END_TEST

START_TEST(decoding_steps_compile_and_allocate_nothing)
{
    enum { STEPS = 300 }; // past the length at which keys are split
    clattn_context *context = new_context((clattn_context_desc){0});
    clattn_layer *layer = NULL;
    clattn_layer_args args = {sizeof args};
    const clattn_tensor token = HOST((float[E]){1}, 1, 1, E);
    assert_ok(create_small_layer(context, &layer));
    assert_ok(clattn_layer_warm_up(layer));
    assert_ok(clattn_context_release_scratch(context));
    assert_ok(clattn_layer_create_cache(layer, 1, STEPS, &args.cache));
    assert_ok(clattn_tensor_upload(context, &token, CLATTN_F32, &args.x));
    assert_ok(clattn_tensor_create(context, CLATTN_F32, token.rank, token.shape, &args.out));
    const uint64_t compiled = stats_of(context).programs_compiled;
    uint64_t buffers = 0;
    for (int step = 0; step < STEPS; step++) {
        assert_ok(clattn_layer_run(layer, &args, NULL, NULL));
        buffers = step == 0 ? stats_of(context).buffers_created : buffers;
    }
    ck_assert_uint_eq(stats_of(context).programs_compiled, compiled);
    // The CLBlast engine's slices grow with the keys, in steps of a quarter.
    ck_assert_uint_le(stats_of(context).buffers_created,
                      buffers + (test_engine() == CLATTN_ENGINE_FUSED ? 0 : STEPS / 10));
    clattn_context_destroy(context); // the layer and the cache keep it
    clattn_tensor_destroy(&args.x);
    clattn_tensor_destroy(&args.out);
    clattn_layer_destroy(layer);
    clattn_kv_cache_destroy(args.cache);
}
END_TEST

START_TEST(a_decoding_step_takes_five_launches)
{
    enum { BATCH = 2, PROMPT = 300 };
    static float prompt[BATCH * PROMPT * 20];
    clattn_context *context = test_context();
    const clattn_layer_weights weights = {sizeof weights,       0,
                                          HOST(prompt, 40, 24), HOST(prompt, 20, 24),
                                          HOST(prompt, 12, 24), HOST(prompt, 24, 24)};
    const clattn_layer_desc desc = {sizeof desc, .engine = CLATTN_ENGINE_FUSED, .heads = 2,
                                    .rotary = &(clattn_rotary){sizeof(clattn_rotary)}};
    clattn_layer *layer = NULL;
    clattn_layer_args args = {sizeof args};
    assert_ok(clattn_layer_create(context, &desc, &weights, &layer));
    assert_ok(clattn_layer_create_cache(layer, BATCH, PROMPT + 1, &args.cache));
    const clattn_tensor k = HOST(prompt, BATCH, 1, PROMPT, 20),
                        v = HOST(prompt, BATCH, 1, PROMPT, 12);
    assert_ok(clattn_kv_cache_append(args.cache, &k, &v, NULL, NULL));
    args.x = HOST(prompt, BATCH, 1, 24);
    args.out = HOST((float[BATCH * 24]){0}, BATCH, 1, 24);
    const uint64_t before = stats_of(context).kernels_launched;
    assert_ok(clattn_layer_run(layer, &args, NULL, NULL));
    ck_assert_uint_le(stats_of(context).kernels_launched - before, 5);

    // The step wrote the new lengths itself.
    clattn_tensor views[3];
    int64_t lengths[BATCH] = {0};
    const clattn_tensor target = clattn_host_tensor(lengths, CLATTN_I64, CLATTN_SHAPE(BATCH));
    assert_ok(clattn_kv_cache_view(args.cache, &views[0], &views[1], &views[2]));
    assert_ok(clattn_copy(context, &views[2], &target, NULL));
    ck_assert(lengths[0] == PROMPT + 1 && lengths[1] == PROMPT + 1);
    clattn_kv_cache_destroy(args.cache);
    clattn_layer_destroy(layer);
}
END_TEST

void add_kv_cache_tests(TCase *group)
{
    ADD_TESTS(group, {items_grow_shrink_and_reorder_apart},
              {a_refused_change_leaves_the_cache_alone},
              {prompts_of_different_lengths_continue_from_their_own},
              {a_decoding_step_takes_five_launches}, {decoding_steps_compile_and_allocate_nothing});
}
