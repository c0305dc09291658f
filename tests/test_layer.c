// The linear and multi-head layers against the reference.
#include "groups.h"

enum { D = 20, DV = 12 };

static const int64_t edges[] = {1,  3,  4,  5,  6,  7,  8,  9,   15,  16,
                                17, 31, 32, 33, 63, 64, 65, 127, 128, 129};

START_TEST(every_edge_of_a_linear_layer)
{
    assert_trial(cla_linear_trial, _i, (cla_linear_case){edges[_i], 21, 35, .gaps = true});
    assert_trial(cla_linear_trial, _i, (cla_linear_case){13, edges[_i], 35});
    assert_trial(cla_linear_trial, _i, (cla_linear_case){_i % 2 ? 2 : 13, 21, edges[_i]});
}
END_TEST

START_TEST(linear_layers_of_each_type_and_several_blocks)
{
    assert_trial(cla_linear_trial, _i, (cla_linear_case){300, 1100, 70, _i, true});
}
END_TEST

START_TEST(the_two_reference_layers)
{
    const double lengths[] = {3, 2};
    assert_trial(cla_layer_trial, 1,
                 (cla_layer_case){{2, 5, 5, 4, 4, 20, 20, CLA_WITH_LENGTHS | CLA_WITH_DROPOUT,
                                   .dropout = 0.5, .lengths = lengths},
                                  {100}});
    assert_trial(
        cla_layer_trial, 2,
        (cla_layer_case){{3, 8, 8, 64, 64, 64, 64,
                          CLA_WITH_KEEP | CLA_WITH_DROPOUT | CLA_WITH_UNIFORM, .dropout = 0.1},
                         {512},
                         true});
}
END_TEST

static const clattn_rotary rotary = {sizeof rotary, .dim = 16, .base = 500};

START_TEST(each_option_in_self_and_cross_attention)
{
    const unsigned options = 1U << _i | (_i % 2 ? CLA_WITH_LENGTHS : 0);
    const clattn_rotary *turning = options & CLA_WITH_OFFSET_END ? NULL : &rotary;
    assert_trial(
        cla_layer_trial, _i,
        (cla_layer_case){{3, 4, 2, 19, 19, D, DV, options, .gaps = true}, {30}, true, turning});
    assert_trial(
        cla_layer_trial, _i,
        (cla_layer_case){{3, 2, 2, 7, 23, D, DV, options}, {30, 17, _i % 3 ? 41 : 17}, _i % 2});
}
END_TEST

// More lengths than one launch writes to the device.
START_TEST(decoding_a_large_batch)
{
    assert_trial(
        cla_layer_trial, 1,
        (cla_layer_case){{70, 2, 1, 3, 3, D, DV, CLA_WITH_CAUSAL}, {30}, true, &rotary, 1});
}
END_TEST

START_TEST(sixteen_bit_layers)
{
    assert_trial(cla_layer_trial, 1,
                 (cla_layer_case){
                     {2, 2, 1, 21, 21, 64, 64, CLA_WITH_CAUSAL, CLATTN_F16}, {48}, true, &rotary});
    assert_trial(
        cla_layer_trial, 2,
        (cla_layer_case){
            {2, 2, 1, 21, 21, 17, 65, CLA_WITH_CAUSAL, CLATTN_BF16}, {48}, true, &rotary, 4});
}
END_TEST

START_TEST(decoding_in_steps_equals_one_pass)
{
    const unsigned extras[] = {0, CLA_WITH_WINDOW | CLA_WITH_ALIBI, CLA_WITH_T5 | CLA_WITH_KEY_MASK,
                               CLA_WITH_DROPOUT | CLA_WITH_SINKS | CLA_WITH_LENGTHS,
                               CLA_WITH_SHAW_KEYS | CLA_WITH_SHAW_VALUES};
    for (int step = 1; step < 20; step += 9) {
        assert_trial(
            cla_layer_trial, _i,
            (cla_layer_case){
                {2, 4, 2, 23, 23, D, DV, CLA_WITH_CAUSAL | extras[_i]}, {30}, true, &rotary, step});
        assert_trial(
            cla_layer_trial, _i,
            (cla_layer_case){{2, 2, 2, 11, 29, D, DV, extras[_i]}, {30, 17, 17}, true, NULL, step});
    }
}
END_TEST

// Each of the layer's ways: plain, across inputs, and through a dense cache.
START_TEST(norms_of_q_and_k)
{
    const clattn_rotary turning = {sizeof turning,
                                   _i ? CLATTN_ROTARY_INTERLEAVED : 0,
                                   16,
                                   .scaling = CLATTN_ROTARY_SCALING_YARN,
                                   .original_length = 64,
                                   .factor = 4};
    assert_trial(cla_layer_trial, _i,
                 (cla_layer_case){
                     {2, 4, 2, 19, 19, D, DV, .gaps = true}, {30}, true, &turning, 0, true, _i});
    assert_trial(
        cla_layer_trial, _i,
        (cla_layer_case){{2, 2, 2, 7, 23, D, DV}, {30, 17, 41}, true, NULL, 3L * _i, true, _i});
    assert_trial(cla_layer_trial, _i,
                 (cla_layer_case){{2, 4, 2, 19, 19, D, DV, CLA_WITH_CAUSAL},
                                  {30},
                                  true,
                                  _i ? &turning : NULL,
                                  4,
                                  true,
                                  !_i});
}
END_TEST

START_TEST(fused_weights_of_grouped_heads)
{
    assert_trial(cla_layer_trial, _i,
                 (cla_layer_case){{2, 4, 1 + _i, 21, 21, 64, 64, CLA_WITH_CAUSAL, CLATTN_F16},
                                  {48},
                                  _i,
                                  &rotary,
                                  .fused = true});
}
END_TEST

void add_layer_tests(TCase *group)
{
    ADD_TESTS(group, {every_edge_of_a_linear_layer, COUNT(edges)},
              {linear_layers_of_each_type_and_several_blocks, 3}, {the_two_reference_layers},
              {each_option_in_self_and_cross_attention, CLA_OPTION_COUNT}, {decoding_a_large_batch},
              {sixteen_bit_layers}, {norms_of_q_and_k, 2}, {fused_weights_of_grouped_heads, 2},
              {decoding_in_steps_equals_one_pass, 5});
}
