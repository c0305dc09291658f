// Fused attention for CPU devices when a key head has few rows, as in decoding. K and V are read
// straight from memory with the vectors along the head, and the first row's read leaves them in
// cache for the others. It also serves Shaw's tables and any head size.
#include "common/attention.cl"

#define HEAD_VECTORS CEIL_DIV(HEAD_SIZE, LANES)
#define VALUE_VECTORS CEIL_DIV(VALUE_SIZE, LANES)
#define BLOCK 16   // keys between two updates of the maximum
#define COLUMNS 8  // vectors of the output that are summed at once

typedef struct {
    floatv q[HEAD_VECTORS], out[VALUE_VECTORS];
    floatv sum;
    float largest;
    score_row row;
} row_state;

// The products of q with the LANES rows of `data` that begin at `starts`.
INLINE floatv dot_rows(const floatv *q, int type, global const void *data, const long *starts)
{
    floatv sums[LANES];
    UNROLL for (int l = 0; l < LANES; l++)
        sums[l] = 0;
    UNROLL_BY(2) for (int d = 0; d < HEAD_SIZE / LANES; d++) {
        UNROLL for (int l = 0; l < LANES; l++)
            sums[l] += q[d] * load_vector(type, data, starts[l] + d * LANES);
    }
#if HEAD_SIZE % LANES
    UNROLL for (int l = 0; l < LANES; l++)
        sums[l] += q[HEAD_VECTORS - 1] * load_lanes(type, data, starts[l] + HEAD_SIZE / LANES * LANES,
                                                    1, HEAD_SIZE % LANES);
#endif
    // Adding neighbours while halving the count leaves each row's total in its own lane.
    UNROLL for (int count = LANES / 2; count > 0; count /= 2) {
        UNROLL for (int i = 0; i < LANES / 2; i++) {
            if (i < count)
                sums[i] = (floatv)(sums[2 * i].even, sums[2 * i + 1].even) +
                          (floatv)(sums[2 * i].odd, sums[2 * i + 1].odd);
        }
    }
    return sums[0];
}

// out = out * keep + the sum of weights[j] * (the row of `data` at starts[j]).
INLINE void add_rows(floatv *out, float keep, const float *weights, int type,
                     global const void *data, const long *starts)
{
    UNROLL_BY(2) for (int first = 0; first < VALUE_VECTORS; first += COLUMNS) {
        floatv sums[COLUMNS];
        UNROLL for (int c = 0; c < COLUMNS; c++)
            sums[c] = 0;
        NO_UNROLL for (int j = 0; j < BLOCK; j++) {
            if (weights[j] == 0) // a hidden row may hold NaN
                continue;
            UNROLL for (int c = 0; c < COLUMNS; c++) {
                const int d = (first + c) * LANES;
                if (VALUE_SIZE % (COLUMNS * LANES) == 0)
                    sums[c] += weights[j] * load_vector(type, data, starts[j] + d);
                else if (d < VALUE_SIZE)
                    sums[c] += weights[j] * load_lanes(type, data, starts[j] + d, 1, VALUE_SIZE - d);
            }
        }
        UNROLL for (int c = 0; c < COLUMNS; c++) {
            if (first + c < VALUE_VECTORS)
                out[first + c] = out[first + c] * keep + sums[c];
        }
    }
}

// Asks for share `part` of `parts` of the block's rows, so that memory works while the rows do.
INLINE void prefetch_block(const view_params *view, global const void *data, long start, int size,
                           int part, int parts)
{
    for (int j = part * BLOCK / parts; j < (part + 1) * BLOCK / parts; j++)
        for (int d = 0; d < size; d += 64 / type_size(KV_TYPE))
            PREFETCH((global const char *)data +
                     (start + j * view->stride[2] + d) * type_size(KV_TYPE));
}

KERNEL attention_rows_cpu(long first_unit, attention_params p, ATTENTION_BUFFERS)
{
    const score_data data = SCORE_DATA;
    const score_params *score = &p.score;
    const attention_unit unit = locate_unit(&p, THIS_UNIT);
    const uint2 stream_key = score->flags & SCORE_DROPOUT ? dropout_key(&score->dropout) : (uint2)0;
    row_state states[ROWS];

    int2 keys = NO_KEYS;
    for (int r = 0; r < unit.rows; r++) {
        row_state *state = &states[r];
        state->row = unit_row(&p, &data, &unit, r);
        for (int d = 0; d < HEAD_VECTORS; d++)
            state->q[d] = score->scale * load_lanes(Q_TYPE, q, row_start(&p.q, &state->row) + d * LANES,
                                                    1, HEAD_SIZE - d * LANES);
        for (int d = 0; d < VALUE_VECTORS; d++)
            state->out[d] = 0;
        state->sum = 0;
        state->largest = -INFINITY;
        keys = include_row(keys, &state->row);
    }
    keys = split_range(&p, &unit, keys);

    for (int start = keys.x; start < keys.y; start += BLOCK) {
        long k_starts[BLOCK], v_starts[BLOCK], shaw_starts[BLOCK];
        for (int j = 0; j < BLOCK; j++) {
            k_starts[j] = key_start(&p.k, &unit, min(start + j, keys.y - 1));
            v_starts[j] = key_start(&p.v, &unit, min(start + j, keys.y - 1));
        }
        NO_UNROLL for (int r = 0; r < unit.rows; r++) {
            row_state *state = &states[r];
            const score_rows lanes = in_every_lane(&state->row);
            floatv weights[BLOCK / LANES];
            floatv largest = state->largest;

            prefetch_block(&p.k, k, key_start(&p.k, &unit, start + BLOCK), HEAD_SIZE, r, unit.rows);
            NO_UNROLL for (int j = 0; j < BLOCK; j += LANES) {
                floatv products = dot_rows(state->q, KV_TYPE, k, k_starts + j);
                if (score->flags & SCORE_RELATIVE_KEYS) {
                    for (int l = 0; l < LANES; l++)
                        shaw_starts[l] = shaw_start(score->relative_keys, score->key_reach,
                                                    HEAD_SIZE, &state->row, start + j + l);
                    products += dot_rows(state->q, TYPE_F32, relative_keys, shaw_starts);
                }
                weights[j / LANES] = adjust_scores(score, score->flags, &data, &lanes,
                                                   start + j + LANE_INDEX, products);
                largest = LARGER(weights[j / LANES], largest);
            }

            const float new_largest = lane_max(largest), shift = SOFTMAX_SHIFT(new_largest);
            const float keep = exp_nonpositive(state->largest - shift).s0;
            state->largest = new_largest;
            state->sum *= keep;
            for (int j = 0; j < BLOCK / LANES; j++) {
                weights[j] = exp_nonpositive(weights[j] - shift);
                state->sum += weights[j];
                weights[j] *= weight_factors(score, stream_key, &state->row, start + j * LANES);
            }

            prefetch_block(&p.v, v, key_start(&p.v, &unit, start + BLOCK), VALUE_SIZE, r, unit.rows);
            add_rows(state->out, keep, (const float *)weights, KV_TYPE, v, v_starts);
            if (score->flags & SCORE_RELATIVE_VALUES) {
                for (int j = 0; j < BLOCK; j++)
                    shaw_starts[j] = shaw_start(score->relative_values, score->value_reach,
                                                VALUE_SIZE, &state->row, start + j);
                add_rows(state->out, 1, (const float *)weights, TYPE_F32, relative_values,
                         shaw_starts);
            }
        }
    }

    for (int r = 0; r < unit.rows; r++) {
        const row_state *state = &states[r];
        const float factor = finish_row(&p, &data, unit.split, &state->row, state->largest,
                                        lane_sum(state->sum), lse, totals);
        NO_UNROLL for (int d = 0; d < VALUE_SIZE; d += LANES)
            store_lanes(p.out.type, out, out_start(&p, unit.split, &state->row) + d, 1,
                        VALUE_SIZE - d, state->out[d / LANES] * factor);
    }
}
