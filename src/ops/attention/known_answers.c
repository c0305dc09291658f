#include "ops/attention/known_answers.h"

#include "common/q8_rows.h"
#include "ops/attention/fused.h"
#include "ops/attention/kv_cache.h"
#include "ops/known_answer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { Q = 1, K, V, SCORES };

// Turns the first `seen` of `count` scores into weights, and the others into zeros.
static void softmax_row(double *scores, int64_t seen, int64_t count)
{
    double sum = 0;
    for (int64_t j = 0; j < count; j++)
        sum += scores[j] = j < seen ? exp(scores[j]) : 0;
    for (int64_t j = 0; j < count; j++)
        scores[j] /= sum;
}

static cla_scores causal_scores(cla_call *call, const cla_sizes *sizes)
{
    return cla_scores_bind(call, &(clattn_scores){.flags = CLATTN_CAUSAL | CLATTN_OFFSET_END},
                           sizes);
}

// cla_known_input() for keys or values. Blocks hold them exactly, with scales of 1/64 and 1/128 in
// turn.
static cla_view known_keys(cla_call *call, int salt, int32_t dtype, int64_t keys, int64_t size)
{
    if (dtype != CLATTN_Q8_0)
        return cla_known_input(call, salt, dtype, CLA_SHAPE(1, 1, keys, size));
    const int64_t pitch = Q8_ROW_BYTES(size);
    int8_t *bytes = cla_allocate(call, (size_t)keys, (size_t)pitch);
    for (int64_t i = 0; bytes && i < keys * size; i++) {
        const int64_t key = i / size, block = i % size / Q8_BLOCK;
        const bool finer = (key + block) % 2;
        const uint16_t scale = finer ? 0x2000 : 0x2400;
        bytes[key * pitch + i % size] = (int8_t)(cla_known_value(salt, i) * (finer ? 128 : 64));
        memcpy(bytes + key * pitch + Q8_SCALES_START(size) + 2 * block, &scale, sizeof scale);
    }
    const clattn_tensor words =
        clattn_host_tensor(bytes, CLATTN_I32, CLATTN_SHAPE(1, 1, keys, pitch / 4));
    const cla_view uploaded = cla_bind(call, &words, "a known input", CLA_IN | CLA_INTEGERS);
    free(bytes);
    return cla_q8_rows(uploaded, size);
}

// One causal head, with whole tiles and ragged ones in both directions.
void cla_check_forward(cla_call *call, const cla_choice *choice)
{
    const cla_request *request = &choice->request;
    const int64_t queries = choice->tile.tile_rows + 3, size = request->head_size,
                  value_size = request->value_size,
                  keys = queries + 2 * (int64_t)choice->tile.tile_columns + 5;
    const cla_problem problem = {
        cla_known_input(call, Q, request->dtype, CLA_SHAPE(1, 1, queries, size)),
        known_keys(call, K, request->stored_dtype, keys, size),
        known_keys(call, V, request->stored_dtype, keys, value_size),
        cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(1, 1, queries, value_size), "out"),
        .scores = causal_scores(call, &(cla_sizes){1, 1, 1, queries, keys, size, value_size})};
    cla_fused_launch(call, choice, &problem, &(cla_view){0});

    double *weights = cla_allocate(call, (size_t)keys, sizeof(double)),
           *out = cla_allocate(call, (size_t)(queries * value_size), sizeof(double));
    for (int64_t i = 0; weights && out && i < queries; i++) {
        for (int64_t j = 0; j < keys; j++) {
            weights[j] = 0;
            for (int64_t d = 0; d < size; d++)
                weights[j] += cla_known_value(Q, i * size + d) * cla_known_value(K, j * size + d) *
                              problem.scores.params.scale;
        }
        softmax_row(weights, keys - queries + i + 1, keys);
        for (int64_t j = 0; j < keys; j++)
            for (int64_t d = 0; d < value_size; d++)
                out[i * value_size + d] += weights[j] * cla_known_value(V, j * value_size + d);
    }
    cla_expect_answer(call, choice, &problem.out, out);
    free(weights);
    free(out);
}

void cla_check_softmax(cla_call *call, const cla_choice *choice)
{
    enum { ROWS = 3, KEYS = 400 };
    const cla_view scores = cla_known_input(call, SCORES, CLATTN_F32, CLA_SHAPE(1, 1, ROWS, KEYS));
    const slice_params params = {causal_scores(call, &(cla_sizes){1, 1, 1, ROWS, KEYS}).params,
                                 {.type = TYPE_ABSENT},
                                 .heads = 1,
                                 .queries = ROWS,
                                 .rows = ROWS,
                                 .pitch = KEYS};
    cla_launch(call, &(cla_work){choice->kernel, ROWS, CLA_PARAMS(params),
                                 CLA_BUFFERS(softmax_buffers, .scores = scores.buffer)});
    double weights[ROWS * KEYS];
    for (int i = 0; i < ROWS * KEYS; i++)
        weights[i] = cla_known_value(SCORES, i);
    for (int64_t i = 0; i < ROWS; i++)
        softmax_row(weights + i * KEYS, KEYS - ROWS + i + 1, KEYS);
    cla_expect_answer(call, choice, &scores, weights);
}
