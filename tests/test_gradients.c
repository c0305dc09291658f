// Backward passes against finite differences of the reference.
#include "groups.h"
#include "small_layer.h"

enum { D = 20, DV = 12, E = SMALL_WIDTH };

START_TEST(each_option_alone)
{
    assert_trial(cla_attention_backward_trial, _i,
                 (cla_attention_case){2, 4, 2, 13, 35, D, DV, 1U << _i, .weights = _i % 2,
                                      .gaps = _i % 3, .poison = true});
}
END_TEST

static const int64_t edges[][2] = {{1, 1},   {1, 150},  {15, 17},  {16, 16}, {17, 15},  {63, 65},
                                   {64, 64}, {65, 143}, {33, 144}, {9, 145}, {270, 270}};

START_TEST(every_edge)
{
    const unsigned options[] = {0, CLA_WITH_CAUSAL | CLA_WITH_DROPOUT,
                                CLA_WITH_WINDOW | CLA_WITH_KEY_MASK | CLA_WITH_SOFTCAP};
    assert_trial(cla_attention_backward_trial, _i,
                 (cla_attention_case){1, 2, 1, edges[_i / 3][0], edges[_i / 3][1], D, DV,
                                      options[_i % 3], .weights = true, .poison = true});
}
END_TEST

static void random_mix(cla_trial *trial, const void *unused)
{
    (void)unused;
    cla_attention_case spec = {2, 2, 0, 0, 0, D, DV, .poison = true};
    spec.kv_heads = 1 + cla_trial_below(trial, 2);
    spec.queries = 1 + cla_trial_below(trial, 40);
    spec.keys = 1 + cla_trial_below(trial, 70);
    for (int option = 0; option < CLA_OPTION_COUNT; option++)
        spec.options |= (unsigned)(cla_trial_below(trial, 5) == 0) << option;
    cla_attention_backward_trial(trial, &spec);
}

START_TEST(random_mixes_of_options)
{
    assert_ok(trial_on(test_context(), random_mix, NULL, _i));
}
END_TEST

START_TEST(sixteen_bit_storage)
{
    assert_trial(cla_attention_backward_trial, 1,
                 (cla_attention_case){1, 2, 1, 20, 30, 64, 64, CLA_WITH_CAUSAL, CLATTN_F16, true});
}
END_TEST

START_TEST(layers)
{
    static const clattn_rotary rotary = {sizeof rotary, .dim = 16};
    const unsigned options[] = {0, CLA_WITH_CAUSAL | CLA_WITH_DROPOUT | CLA_WITH_OFFSET,
                                CLA_WITH_LENGTHS, CLA_WITH_T5 | CLA_WITH_BIAS | CLA_WITH_SHAW_KEYS};
    assert_trial(
        cla_layer_backward_trial, _i,
        (cla_layer_case){{2, 4, 2, 9, 9, D, DV, options[_i], .gaps = true}, {18}, true, &rotary});
    assert_trial(cla_layer_backward_trial, _i,
                 (cla_layer_case){{2, 2, 2, 5, 19, D, DV, options[_i]}, {18, 7, 33}, _i % 2});
}
END_TEST

START_TEST(linear_gradients_and_new_weights)
{
    float x_grad[4], weight_grad[2], bias_grad[1], out[2];
    const clattn_tensor x = HOST(((float[]){1, 2, 3, 4}), 2, 2), result = HOST(out, 2, 1);
    const clattn_linear_desc desc = {sizeof desc, .engine = test_engine(),
                                     .weight = HOST(((float[]){5, 6}), 1, 2)};
    const clattn_linear_grads grads = {sizeof grads,
                                       0,
                                       HOST(((float[]){10, 1}), 2, 1),
                                       HOST(x_grad, 2, 2),
                                       HOST(weight_grad, 1, 2),
                                       HOST(bias_grad, 1)};
    clattn_linear *linear = NULL;
    assert_ok(clattn_linear_create(test_context(), &desc, &linear));
    assert_ok(clattn_linear_backward(linear, &x, &grads, NULL));
    assert_close(x_grad, (float[]){50, 60, 5, 6}, 4, 0);
    assert_close(weight_grad, (float[]){13, 24}, 2, 0);
    assert_close(bias_grad, (float[]){11}, 1, 0);
    assert_ok(clattn_linear_set_weights(linear, &grads.weight, &grads.bias, NULL));
    assert_ok(clattn_linear_run(linear, &x, &result, NULL));
    assert_close(out, (float[]){72, 146}, 2, 0);

    const clattn_tensor empty = HOST(NULL, 2, 0, 3, 2);
    assert_ok(clattn_linear_backward(
        linear, &empty,
        &(clattn_linear_grads){sizeof grads, 0, HOST(NULL, 2, 0, 3, 1), .weight = grads.weight},
        NULL));
    assert_close(weight_grad, (float[2]){0}, 2, 0);
    clattn_linear_destroy(linear);
}
END_TEST

START_TEST(a_layer_takes_new_weights)
{
    float x[E], out[E], bias[E], zeros[E * E] = {0};
    clattn_layer *layer = NULL;
    fill(x, E, 1);
    fill(bias, E, 2);
    const clattn_layer_args args = small_args(x, out, 1, 1);
    assert_ok(create_small_layer(test_context(), &layer));
    assert_refused(clattn_layer_set_weights(layer,
                                            &(clattn_layer_weights){sizeof(clattn_layer_weights),
                                                                    .q_bias = HOST(bias, E)},
                                            NULL),
                   "q_bias");
    assert_ok(clattn_layer_set_weights(layer,
                                       &(clattn_layer_weights){sizeof(clattn_layer_weights),
                                                               .out_weight = HOST(zeros, E, E),
                                                               .out_bias = HOST(bias, E)},
                                       NULL));
    assert_ok(clattn_layer_run(layer, &args, NULL, NULL));
    assert_close(out, bias, E, 0);
    clattn_layer_destroy(layer);
}
END_TEST

START_TEST(two_runs_give_the_same_bits)
{
    enum { L = 300 };
    static float x[L * E], results[2][3][L * E];
    clattn_layer *layer = NULL;
    fill(x, L * E, 1);
    assert_ok(create_small_layer(test_context(), &layer));
    for (int run = 0; run < 2; run++) {
        const clattn_layer_args args = small_args(x, results[run][0], 1, L);
        const clattn_layer_grads grads = {sizeof grads, 0, args.x, HOST(results[run][1], 1, L, E)};
        const clattn_layer_weights weights = {sizeof weights,
                                              .k_weight = HOST(results[run][2], D, E)};
        const clattn_scores scores = {sizeof scores, .dropout = {0.1, 5}};
        assert_ok(clattn_layer_run(layer, &args, &scores, NULL));
        assert_ok(clattn_layer_backward(layer, &args, &scores, &grads, &weights, NULL, NULL));
    }
    ck_assert(results[0][2][0] != 0);
    assert_close(results[0][0], results[1][0], 3 * L * E, 0);
    clattn_layer_destroy(layer);
}
END_TEST

void add_gradients_tests(TCase *group)
{
    ADD_TESTS(group, {each_option_alone, CLA_OPTION_COUNT}, {every_edge, 3 * COUNT(edges)},
              {random_mixes_of_options, 40}, {sixteen_bit_storage}, {layers, 4},
              {linear_gradients_and_new_weights}, {a_layer_takes_new_weights},
              {two_runs_give_the_same_bits});
}
