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

static const int64_t edges[][2] = {{1, 1},     {1, 150}, {15, 17},  {16, 16},  {17, 15},
                                   {63, 65},   {64, 64}, {65, 143}, {33, 144}, {9, 145},
                                   {270, 270}, {3, 530}, {270, 5}};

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
    spec.fixed_tables = cla_trial_below(trial, 2);
    spec.weights = cla_trial_below(trial, 2);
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

START_TEST(heads_too_wide_for_one_run)
{
    assert_trial(cla_attention_backward_trial, 1,
                 (cla_attention_case){1, 2, 1, 35, 70, D, 133, CLA_WITH_CAUSAL, .gaps = true});
}
END_TEST

typedef struct {
    float q[2 * D], k[3 * D], v[3 * DV], out[2 * DV], lse[2], out_grad[2 * DV];
    float grads[3][3 * D];
} tiny_pass;

// Both passes with two queries and three keys. Bit i of `wanted` asks for grads[i].
static void run_tiny_pass(tiny_pass *pass, const clattn_scores *scores, unsigned wanted)
{
    fill(pass->q, 2 * D, 1);
    fill(pass->k, 3 * D, 2);
    fill(pass->v, 3 * DV, 3);
    fill(pass->out_grad, 2 * DV, 4);
    const clattn_attention_desc desc = {sizeof desc, test_engine(), .head_size = D,
                                        .value_size = DV};
    const clattn_attention_args args = {sizeof args,
                                        0,
                                        HOST(pass->q, 1, 1, 2, D),
                                        HOST(pass->k, 1, 1, 3, D),
                                        HOST(pass->v, 1, 1, 3, DV),
                                        HOST(pass->out, 1, 1, 2, DV),
                                        .lse = HOST(pass->lse, 1, 1, 2)};
    clattn_attention_grads grads = {sizeof grads, 0, HOST(pass->out_grad, 1, 1, 2, DV)};
    const clattn_tensor *inputs[] = {&args.q, &args.k, &args.v};
    clattn_tensor *targets[] = {&grads.q, &grads.k, &grads.v};
    for (int i = 0; i < 3; i++)
        if (wanted & 1U << i)
            *targets[i] = clattn_host_tensor(pass->grads[i], CLATTN_F32, 4, inputs[i]->shape);
    clattn_attention *plan = NULL;
    assert_ok(clattn_attention_create(test_context(), &desc, &plan));
    assert_ok(clattn_attention_run(plan, &args, scores, NULL));
    assert_ok(clattn_attention_backward(plan, &args, scores, &grads, NULL, NULL));
    clattn_attention_destroy(plan);
}

START_TEST(one_gradient_alone)
{
    tiny_pass all = {0}, alone = {0};
    const clattn_scores scores = {sizeof scores, .softcap = 9};
    run_tiny_pass(&all, &scores, 7);
    run_tiny_pass(&alone, &scores, 1U << _i);
    ck_assert(all.grads[_i][0] != 0);
    assert_close(alone.grads[_i], all.grads[_i], 3 * D, 0);
}
END_TEST

// The bias swallows the products, so each key has a third of the weight. The log-sum-exp is the
// bias itself, and would give each key all of it.
START_TEST(a_row_of_huge_negative_bias)
{
    tiny_pass pass = {0};
    const clattn_scores scores = {sizeof scores, .bias = HOST((float[]){-1e30F}, 1)};
    run_tiny_pass(&pass, &scores, 7);
    float expected[3 * DV];
    for (int i = 0; i < 3 * DV; i++)
        expected[i] = (pass.out_grad[i % DV] + pass.out_grad[DV + i % DV]) / 3;
    assert_close(pass.grads[2], expected, 3 * DV, 1e-6F);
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
              {random_mixes_of_options, 60}, {sixteen_bit_storage}, {heads_too_wide_for_one_run},
              {one_gradient_alone, 3}, {a_row_of_huge_negative_bias}, {layers, 4},
              {linear_gradients_and_new_weights}, {a_layer_takes_new_weights},
              {two_runs_give_the_same_bits});
}
