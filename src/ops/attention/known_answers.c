#include "ops/attention/known_answers.h"

#include "common/q8_rows.h"
#include "ops/attention/cache/pools.h"
#include "ops/attention/fused.h"
#include "ops/attention/places.h"
#include "ops/known_answer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { Q = 1, K, V, SCORES, PAGE_TOKENS = 7, MOST_QUERIES = 128 };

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
    const cla_view uploaded =
        cla_known_data(call, bytes, CLATTN_I32, CLA_SHAPE(1, 1, keys, pitch / 4));
    free(bytes);
    return cla_q8_rows(uploaded, size);
}

// Cuts the keys and values into pages, which the table lists backwards.
static void put_in_pages(cla_call *call, cla_problem *problem)
{
    const int64_t pages = problem->k.shape[2] / PAGE_TOKENS;
    cla_view *const pools[] = {&problem->k, &problem->v};
    for (int i = 0; i < 2; i++) {
        pools[i]->shape[0] = pages;
        pools[i]->shape[2] = PAGE_TOKENS;
        pools[i]->stride[0] = PAGE_TOKENS * pools[i]->stride[2];
    }
    int32_t *entries = cla_allocate(call, (size_t)pages, sizeof *entries);
    for (int64_t n = 0; entries && n < pages; n++)
        entries[n] = (int32_t)(pages - 1 - n);
    const cla_view table = cla_known_data(call, entries, CLATTN_I32, CLA_SHAPE(1, 1, 1, pages));
    free(entries);
    problem->scores.buffers.key_places = table.buffer;
    problem->scores.params.flags |= SCORE_PAGED;
    problem->scores.params.places = (place_params){
        .key_places = table.offset, .pages = cla_page_params(PAGE_TOKENS, pages, pages)};
}

// Where `key` lies among the rows of the known inputs.
static int64_t stored_row(const cla_problem *problem, int64_t key)
{
    const page_params *pages = &problem->scores.params.places.pages;
    return pages->size ? (pages->last - key / pages->size) * pages->size + key % pages->size : key;
}

// A known input on the host, in the order of the problem's keys. To be freed.
static float *known_rows(cla_call *call, int salt, const cla_problem *problem, int64_t rows,
                         int64_t size)
{
    float *values = cla_allocate(call, (size_t)(rows * size), sizeof *values);
    for (int64_t i = 0; values && i < rows * size; i++)
        values[i] = (float)cla_known_value(salt, stored_row(problem, i / size) * size + i % size);
    return values;
}

// One causal head, with whole tiles and ragged ones in both directions.
void cla_check_forward(cla_call *call, const cla_choice *choice)
{
    const cla_request *request = &choice->request;
    const int64_t queries = cla_min(choice->tile.tile_rows, MOST_QUERIES) + 3,
                  size = request->head_size, value_size = request->value_size,
                  keys = queries + 2 * (int64_t)choice->tile.tile_columns + 5,
                  stored = ROUND_UP(keys, PAGE_TOKENS);
    cla_problem problem = {
        cla_known_input(call, Q, request->dtype, CLA_SHAPE(1, 1, queries, size)),
        known_keys(call, K, request->stored_dtype, stored, size),
        known_keys(call, V, request->stored_dtype, stored, value_size),
        cla_known_output(call, CLA_SHAPE(1, 1, queries, value_size)),
        .scores = causal_scores(call, &(cla_sizes){1, 1, 1, queries, keys, size, value_size})};
    // A GPU's program for pages reads the table whatever the flags say.
    if (request->form & CLA_PAGED_FORM)
        put_in_pages(call, &problem);
    cla_fused_launch(call, choice, &problem, &(cla_view){0});

    double *weights = cla_allocate(call, (size_t)keys, sizeof(double)),
           *out = cla_allocate(call, (size_t)(queries * value_size), sizeof(double));
    float *q = known_rows(call, Q, &(cla_problem){0}, queries, size),
          *k = known_rows(call, K, &problem, keys, size),
          *v = known_rows(call, V, &problem, keys, value_size);
    for (int64_t i = 0; weights && out && q && k && v && i < queries; i++) {
        for (int64_t j = 0; j < keys; j++) {
            float product = 0; // which is exact
            for (int64_t d = 0; d < size; d++)
                product += q[i * size + d] * k[j * size + d];
            weights[j] = product * problem.scores.params.scale;
        }
        softmax_row(weights, keys - queries + i + 1, keys);
        for (int64_t j = 0; j < keys; j++)
            for (int64_t d = 0; d < value_size; d++)
                out[i * value_size + d] += weights[j] * v[j * value_size + d];
    }
    cla_expect_values(call, &problem.out, out, cla_tolerance_of(choice));
    void *const arrays[] = {weights, out, q, k, v};
    for (size_t i = 0; i < CLA_COUNT(arrays); i++)
        free(arrays[i]);
}

void cla_check_softmax(cla_call *call, const cla_choice *choice)
{
    enum { ROWS = 3, KEYS = 403 };
    const cla_view scores = cla_known_input(call, SCORES, CLATTN_F32, CLA_SHAPE(1, 1, ROWS, KEYS));
    const slice_params params = {causal_scores(call, &(cla_sizes){1, 1, 1, ROWS, KEYS}).params,
                                 {.type = TYPE_ABSENT},
                                 .heads = 1,
                                 .queries = ROWS,
                                 .rows = ROWS,
                                 .pitch = KEYS};
    cla_launch(call, &(cla_work){choice->kernel, ROWS, CLA_PARAMS(params),
                                 CLA_BUFFERS(softmax_buffers, .products = scores.buffer,
                                             .scores = scores.buffer)});
    double weights[ROWS * KEYS];
    for (int i = 0; i < ROWS * KEYS; i++)
        weights[i] = cla_known_value(SCORES, i);
    for (int64_t i = 0; i < ROWS; i++)
        softmax_row(weights + i * KEYS, KEYS - ROWS + i + 1, KEYS);
    cla_expect_values(call, &scores, weights, cla_tolerance_of(choice));
}
