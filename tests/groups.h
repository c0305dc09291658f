// The groups of clattn-tests; each is in test_NAME.c.
#ifndef TEST_GROUPS_H
#define TEST_GROUPS_H

#include "support.h"

// clang-format off
#define TEST_GROUPS(X) \
    X(loading) \
    X(attention) X(layer) X(kv_cache) X(gradients) X(limits) X(far_indices) X(queues) X(position) X(tensor) \
    X(api) X(threads) X(tiles) X(clblast) X(program_cache) X(tuning) X(files) \
    X(block_parts) X(model) X(checkpoint) X(reference) X(matrix) X(blocks) X(integer_dots) X(q8_cache) X(bf16_dot) \
    X(places) X(paged_cache) X(elementwise) X(graph_parts) X(mixtures) X(emulated_dots) X(sequences) X(model_loading) X(stored) X(outliers) X(quantised_model)
// clang-format on

#define DECLARE(name) void add_##name##_tests(TCase *group);
TEST_GROUPS(DECLARE)
#undef DECLARE

#endif
