// Fused attention for GPUs when a key head has few rows, as in decoding; the host splits the keys
// over work-groups. Neighbouring work-items read neighbouring parts of one key or value, and each
// read serves ROWS rows. It also serves Shaw's tables and any head size.
#include "../common/formats.cl"

#define ROWS TILE_ROWS // one float4 holds a key's scores for all rows
#define KEYS GROUP_SIZE
#define SCORE_PITCH ROWS
#include "gpu_softmax.cl"

#define KEY_READERS 8
#define VALUE_QUADS CEIL_DIV(VALUE_SIZE, 4)
#define WANTED_READERS (VALUE_QUADS <= 8 ? 8 : VALUE_QUADS <= 16 ? 16 : VALUE_QUADS <= 32 ? 32 : 64)
#define VALUE_READERS (WANTED_READERS < GROUP_SIZE ? WANTED_READERS : GROUP_SIZE)
#define OUT_WIDTH CEIL_DIV(VALUE_QUADS, VALUE_READERS)
#define SLICES (GROUP_SIZE / VALUE_READERS) // of a block's keys, each with its own sums

// Four columns of a row of `size` elements.
INLINE float4 load_quad(int type, global const void *data, long start, int column, int size)
{
    return load_lanes(type, data, start + column, 1, size % 4 ? size - column : 4);
}

INLINE float4 shaw_quad(global const float *table, long offset, int reach, int size,
                        local const score_row *at, int key, int column)
{
    const score_row row = read_row(at);
    return load_quad(TYPE_F32, table, shaw_start(offset, reach, size, &row, key), column, size);
}

KERNEL decode_gpu(long first_group, SCORE_ARGUMENTS(attention_params, ATTENTION_BUFFERS))
{
    local float4 scores[KEYS], parts[KEYS * KEY_READERS];
    local float exchange[GROUP_SIZE], row_factors[ROWS];
    local long row_starts[ROWS];
    local score_params options;
    local score_row rows[ROWS];
    local int bounds[4];
    volatile local const long *q_starts = row_starts; // read anew, to save eight registers

    p.score.flags &= OPTIONS; // the code of the others, and its registers, fall away
    const score_data data = SCORE_DATA;
    const score_params *score = &p.score;
    const attention_tile tile = locate_tile(&p, GROUP_ID);
    softmax_state softmax;
    const int2 keys = begin_softmax(&p, &data, &tile, &softmax, &options, rows, row_starts, bounds);
    const int key_reader = LOCAL_ID % KEY_READERS, value_reader = LOCAL_ID % VALUE_READERS;

    float4 sums[OUT_WIDTH][ROWS];
    for (int c = 0; c < OUT_WIDTH; c++)
        sums[c][0] = sums[c][1] = sums[c][2] = sums[c][3] = 0;

    for (int start = keys.x; start < keys.y; start += KEYS) {
        NO_UNROLL
        for (int j = LOCAL_ID / KEY_READERS; j < KEYS; j += GROUP_SIZE / KEY_READERS) {
            const int key = min(start + j, keys.y - 1);
            float_lanes products = {(float4)0};
            NO_UNROLL
            for (int d = key_reader * 4; d < HEAD_SIZE; d += KEY_READERS * 4) {
                const float4 common_part =
                    load_quad(KV_TYPE, k, key_start(&p.k, &tile, key), d, HEAD_SIZE);
                UNROLL
                for (int r = 0; r < ROWS; r++) {
                    float4 own = common_part;
                    if (score->flags & SCORE_RELATIVE_KEYS)
                        own += shaw_quad(relative_keys, score->relative_keys, score->key_reach,
                                         HEAD_SIZE, rows + r, key, d);
                    products.lane[r] += dot(own, load_quad(Q_TYPE, q, q_starts[r], d, HEAD_SIZE));
                }
            }
            parts[key_reader * KEYS + j] = products.all;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        float4 products = 0;
        UNROLL_BY(2)
        for (int reader = 0; reader < KEY_READERS; reader++)
            products += parts[reader * KEYS + LOCAL_ID];
        scores[LOCAL_ID] = products;

        softmax_block(&data, &softmax, start, (local float *)scores, exchange, row_factors);

        for (int c = 0; c < OUT_WIDTH; c++) {
            const int d = (c * VALUE_READERS + value_reader) * 4;
            UNROLL
            for (int r = 0; r < ROWS; r++)
                sums[c][r] *= row_factors[r];
            const int count = d < VALUE_SIZE ? min(KEYS, keys.y - start) : 0;
            NO_UNROLL
            for (int j = LOCAL_ID / VALUE_READERS; j < count; j += SLICES) {
                const float_lanes weights = {scores[j]};
                const float4 common_part =
                    load_quad(KV_TYPE, v, key_start(&p.v, &tile, start + j), d, VALUE_SIZE);
                UNROLL
                for (int r = 0; r < ROWS; r++) {
                    float4 own = common_part;
                    if (score->flags & SCORE_RELATIVE_VALUES)
                        own += shaw_quad(relative_values, score->relative_values,
                                         score->value_reach, VALUE_SIZE, rows + r, start + j, d);
                    if (weights.lane[r] != 0) // a hidden value may hold NaN
                        sums[c][r] += weights.lane[r] * own;
                }
            }
        }
    }

    end_softmax(&p, &data, &tile, &softmax, exchange, row_factors, row_starts, lse, totals);
    for (int c = 0; c < OUT_WIDTH; c++) {
        UNROLL
        for (int r = 0; r < ROWS; r++)
            parts[r * GROUP_SIZE + LOCAL_ID] = sums[c][r];
        barrier(CLK_LOCAL_MEM_FENCE);
        const int d = (c * VALUE_READERS + value_reader) * 4;
        for (int r = LOCAL_ID / VALUE_READERS; r < tile.rows && d < VALUE_SIZE; r += SLICES) {
            float4 total = 0;
            NO_UNROLL
            for (int slice = 0; slice < SLICES; slice++)
                total += parts[r * GROUP_SIZE + slice * VALUE_READERS + value_reader];
            store_lanes(p.out.type, out, row_starts[r] + d, 1, VALUE_SIZE - d,
                        total * row_factors[r]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
