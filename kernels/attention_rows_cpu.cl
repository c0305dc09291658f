// Fused attention for CPU devices when a key head has few rows, as in decoding. K and V are read
// straight from memory with the vectors along the head, up to four rows for each read. It also
// serves Shaw's tables and any head size.
#include "common/attention.cl"

#define HEAD_VECTORS CEIL_DIV(HEAD_SIZE, LANES)
#define VALUE_VECTORS CEIL_DIV(VALUE_SIZE, LANES)
#define BLOCK 16 // keys between two updates of the maximum
#define SUMS 8   // vectors in registers, which is enough to keep both FMA units busy
#define LINE (64 / type_size(KV_TYPE))

typedef struct {
    floatv q[HEAD_VECTORS], out[VALUE_VECTORS];
    floatv weights[BLOCK / LANES];
    floatv sum;
    float largest, keep; // keep: what the output so far shrinks by in this block
    score_row row;
} row_state;

// A block's rows of K, V or a table. Memory is far slower than the arithmetic, so the loops that
// read a block ask for the one `ahead` as they go: asking in one burst would only stall.
typedef struct {
    global const void *data;
    int type;
    const long *starts;
    long ahead; // from each row to the same one of the next block
} block_rows;

INLINE floatv read_vector(const block_rows *block, int j, int d, int size)
{
    return load_lanes(block->type, block->data, block->starts[j] + d, 1,
                      size % LANES ? size - d : LANES);
}

// Asks for vector `index` of the block ahead, counting in memory's own order.
INLINE void prefetch_vector(const block_rows *block, uint index, uint row_vectors)
{
    const long at =
        block->starts[index / row_vectors % BLOCK] + block->ahead + index % row_vectors * LANES;
    PREFETCH((global const char *)block->data + at * type_size(block->type));
}

INLINE float8 add_pairs(float8 a, float8 b)
{
    return (float8)(a.s02, b.s02, a.s46, b.s46) + (float8)(a.s13, b.s13, a.s57, b.s57);
}

// Adds up each of SUMS vectors. Adding neighbours while halving the count needs few shuffles.
INLINE float8 add_across(const floatv *sums)
{
    float8 wide[SUMS];
    UNROLL
    for (int i = 0; i < SUMS; i++) {
#if LANES == 4
        wide[i] = (float8)(sums[i], (float4)0);
#elif LANES == 8
        wide[i] = sums[i];
#else
        wide[i] = sums[i].lo + sums[i].hi;
#endif
    }
    const float8 first = add_pairs(add_pairs(wide[0], wide[1]), add_pairs(wide[2], wide[3]));
    const float8 second = add_pairs(add_pairs(wide[4], wide[5]), add_pairs(wide[6], wide[7]));
    return (float8)(first.lo, second.lo) + (float8)(first.hi, second.hi);
}

// Adds the products of `height` rows with the block's keys to their weights.
INLINE void add_products(row_state *states, const int height, const block_rows *keys)
{
    const int width = SUMS / height;
    NO_UNROLL
    for (int first = 0; first < BLOCK; first += width) {
        floatv sums[SUMS];
        UNROLL
        for (int i = 0; i < SUMS; i++)
            sums[i] = 0;
        UNROLL_BY(16)
        for (int d = 0; d < HEAD_VECTORS; d++) {
            UNROLL
            for (int j = 0; j < SUMS; j++) {
                if (j < width && (d * width + j) * LANES % LINE == 0)
                    prefetch_vector(keys, first * HEAD_VECTORS + d * width + j, HEAD_VECTORS);
                const floatv key =
                    j < width ? read_vector(keys, first + j, d * LANES, HEAD_SIZE) : (floatv)0;
                UNROLL
                for (int r = 0; r < 4; r++) {
                    if (j < width && r < height)
                        sums[r * width + j] += states[r].q[d] * key;
                }
            }
        }
        const union {
            float8 all;
            float lane[SUMS];
        } products = {add_across(sums)};
        UNROLL
        for (int i = 0; i < SUMS; i++)
            ((float *)states[i / width].weights)[first + i % width] += products.lane[i];
    }
}

// out = out * keep + weights x values, for `height` rows. A key that none of them weighs may hold
// NaN, and is passed over.
INLINE void add_values(row_state *states, const int height, const block_rows *values)
{
    const int width = SUMS / height;
    int seen[BLOCK], count = 0;
    NO_UNROLL
    for (int j = 0; j < BLOCK; j++) {
        int bits = 0;
        UNROLL
        for (int r = 0; r < height; r++)
            bits |= as_int(((const float *)states[r].weights)[j]);
        seen[count] = j;
        count += bits != 0;
    }
    UNROLL_BY(2)
    for (int first = 0; first < VALUE_VECTORS; first += width) {
        floatv sums[SUMS];
        UNROLL
        for (int i = 0; i < SUMS; i++)
            sums[i] = 0;
        UNROLL_BY(2)
        for (int n = 0; n < count; n++) {
            UNROLL
            for (int c = 0; c < SUMS; c++) {
                const bool inside =
                    c < width && (VALUE_VECTORS % width == 0 || first + c < VALUE_VECTORS);
                if (inside && c * LANES % LINE == 0)
                    prefetch_vector(values, first * BLOCK + n * width + c, VALUE_VECTORS);
                const floatv value =
                    inside ? read_vector(values, seen[n], (first + c) * LANES, VALUE_SIZE)
                           : (floatv)0;
                UNROLL
                for (int r = 0; r < 4; r++) {
                    if (c < width && r < height)
                        sums[r * width + c] += ((const float *)states[r].weights)[seen[n]] * value;
                }
            }
        }
        UNROLL
        for (int i = 0; i < SUMS; i++) {
            row_state *state = &states[i / width];
            if (first + i % width < VALUE_VECTORS)
                state->out[first + i % width] =
                    state->out[first + i % width] * state->keep + sums[i];
        }
    }
}

// Turns a row's products into e^(score - new maximum), after dropout.
INLINE void online_softmax(const score_params *p, const score_data *data, uint2 stream_key,
                           row_state *state, int start)
{
    floatv largest = state->largest;
    if (p->flags & SCORE_PER_ELEMENT || start < state->row.first ||
        start + BLOCK > state->row.end) {
        const score_rows lanes = in_every_lane(&state->row);
        NO_UNROLL
        for (int j = 0; j < BLOCK / LANES; j++)
            state->weights[j] = adjust_scores(p, p->flags, data, &lanes,
                                              start + j * LANES + LANE_INDEX, state->weights[j]);
    }
    UNROLL
    for (int j = 0; j < BLOCK / LANES; j++)
        largest = LARGER(state->weights[j], largest);
    state->keep = 1;
    if (any(largest > state->largest)) { // rare after the first few blocks
        const float raised = lane_max(largest);
        state->keep = exp_nonpositive(state->largest - raised).s0;
        state->largest = raised;
        state->sum *= state->keep;
    }
    NO_UNROLL
    for (int j = 0; j < BLOCK / LANES; j++) {
        const floatv terms = exp_nonpositive(state->weights[j] - SOFTMAX_SHIFT(state->largest));
        state->sum += terms;
        state->weights[j] = terms * weight_factors(p, stream_key, &state->row, start + j * LANES);
    }
}

INLINE void key_starts(const view_params *view, const attention_unit *unit, int start, int end,
                       long *starts)
{
    long at = key_start(view, unit, start);
    UNROLL
    for (int j = 0; j < BLOCK; j++, at += start + j < end ? view->stride[2] : 0)
        starts[j] = at;
}

// Each row has its own rows of Shaw's tables.
INLINE void add_relative(row_state *state, bool values, global const float *table, long offset,
                         int reach, int start)
{
    long starts[BLOCK];
    NO_UNROLL
    for (int j = 0; j < BLOCK; j++)
        starts[j] =
            shaw_start(offset, reach, values ? VALUE_SIZE : HEAD_SIZE, &state->row, start + j);
    const block_rows rows = {table, TYPE_F32, starts, 0};
    state->keep = 1;
    if (values)
        add_values(state, 1, &rows);
    else
        add_products(state, 1, &rows);
}

// Four rows at a time, then one.
#define FOR_ROWS(step, block)                                                                      \
    do {                                                                                           \
        int r = 0;                                                                                 \
        NO_UNROLL                                                                                  \
        for (; ROWS >= 4 && r + 4 <= unit.rows; r += 4)                                            \
            step(states + r, 4, block);                                                            \
        NO_UNROLL                                                                                  \
        for (; r < unit.rows; r++)                                                                 \
            step(states + r, 1, block);                                                            \
    } while (0)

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
        NO_UNROLL
        for (int d = 0; d < HEAD_SIZE; d += LANES)
            state->q[d / LANES] =
                score->scale *
                load_lanes(Q_TYPE, q, row_start(&p.q, &state->row) + d, 1, HEAD_SIZE - d);
        for (int d = 0; d < VALUE_VECTORS; d++)
            state->out[d] = 0;
        state->sum = 0;
        state->largest = -INFINITY;
        keys = include_row(keys, &state->row);
    }
    keys = split_range(&p, &unit, keys);

    for (int start = keys.x; start < keys.y; start += BLOCK) {
        long k_starts[BLOCK], v_starts[BLOCK];
        key_starts(&p.k, &unit, start, keys.y, k_starts);
        key_starts(&p.v, &unit, start, keys.y, v_starts);
        const block_rows k_rows = {k, KV_TYPE, k_starts, BLOCK * p.k.stride[2]};
        const block_rows v_rows = {v, KV_TYPE, v_starts, BLOCK * p.v.stride[2]};
        for (int r = 0; r < unit.rows; r++)
            for (int j = 0; j < BLOCK / LANES; j++)
                states[r].weights[j] = 0;

        FOR_ROWS(add_products, &k_rows);
        NO_UNROLL
        for (int r = 0; r < unit.rows; r++) {
            if (score->flags & SCORE_RELATIVE_KEYS)
                add_relative(&states[r], false, relative_keys, score->relative_keys,
                             score->key_reach, start);
            online_softmax(score, &data, stream_key, &states[r], start);
        }
        FOR_ROWS(add_values, &v_rows);
        NO_UNROLL
        for (int r = 0; score->flags & SCORE_RELATIVE_VALUES && r < unit.rows; r++)
            add_relative(&states[r], true, relative_values, score->relative_values,
                         score->value_reach, start);
    }

    for (int r = 0; r < unit.rows; r++) {
        const row_state *state = &states[r];
        const float factor = finish_row(&p, &data, unit.split, &state->row, state->largest,
                                        lane_sum(state->sum), lse, totals);
        NO_UNROLL
        for (int d = 0; d < VALUE_SIZE; d += LANES)
            store_lanes(p.out.type, out, out_start(&p, unit.split, &state->row) + d, 1,
                        VALUE_SIZE - d, state->out[d / LANES] * factor);
    }
}
