// Fused attention for CPU devices when a key head has few rows, as in decoding. K and V are read
// straight from memory with the vectors along the head, up to four rows for each read. It also
// serves Shaw's tables and any head size.
//
// A work-item takes up to TILE_ROWS rows through its split of the keys. The other -D options are
// those of tile.cl.
#include "cpu_stream.cl"

#define HEAD_VECTORS CEIL_DIV(HEAD_SIZE, LANES)
#define VALUE_VECTORS CEIL_DIV(VALUE_SIZE, LANES)
#define SUMS 8 // vectors in registers, which is enough to keep both FMA groups busy

typedef struct {
    floatv q[HEAD_VECTORS], out[VALUE_VECTORS];
    floatv weights[BLOCK / LANES];
    floatv sum;
    float largest, keep; // keep: what the output so far shrinks by in this block
    score_row row;
} row_state;

// Where vector `d` of a row starts. The last one of a ragged row overlaps the one before it, since
// a partial vector would move a lane at a time.
INLINE int vector_start(int d, int size)
{
    return size < LANES ? 0 : size % LANES ? min(d * LANES, size - LANES) : d * LANES;
}

// A macro, so that the tests are gone before the loops round it are unrolled.
#define ROW_VECTOR(type, row, d, size)                                                             \
    ((size) < LANES ? load_lanes(type, row, 0, 1, size)                                            \
                    : load_vector(type, row, vector_start(d, size)))

#define CACHED_VECTOR(row, d, size)                                                                \
    (KV_TYPE == TYPE_Q8_0 ? load_q8_vector(row, size, vector_start(d, size),                       \
                                           (size) > Q8_BLOCK && (size) % LANES != 0)               \
                          : ROW_VECTOR(KV_TYPE, row, d, size))

// Vector `d` of a query or key without the overlap, which a sum must not count twice.
INLINE floatv without_overlap(floatv values, int d)
{
    return HEAD_SIZE % LANES == 0                                ? values
           : vector_start(d, HEAD_SIZE) + LANE_INDEX < d * LANES ? (floatv)0
                                                                 : values;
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

// Puts the products of `height` rows with the block's keys in their weights.
INLINE void multiply_keys(row_state *states, const int height, const block_rows *keys,
                          const read_ahead *ahead)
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
            prefetch_ahead(ahead, first / width, BLOCK / width, d, HEAD_VECTORS);
            UNROLL
            for (int i = 0; i < SUMS; i++)
                sums[i] +=
                    states[i / width].q[d] *
                    without_overlap(CACHED_VECTOR(keys->row[first + i % width], d, HEAD_SIZE), d);
        }
        const union {
            float8 all;
            float lane[SUMS];
        } products = {add_across(sums)};
        UNROLL
        for (int i = 0; i < SUMS; i++)
            ((float *)states[i / width].weights)[first + i % width] = products.lane[i];
    }
}

// A bit for each key of the block that one of `height` rows weighs.
INLINE int weighed_keys(const row_state *states, const int height)
{
    int_lanes bits = {(intv)0};
    UNROLL
    for (int j = 0; j < BLOCK / LANES; j++) {
        intv weights = 0;
        UNROLL
        for (int r = 0; r < height; r++)
            weights |= as_intv(states[r].weights[j]);
        bits.all |= (weights != 0) & ((intv)1 << (j * LANES + LANE_INDEX));
    }
    int keys = 0;
    UNROLL
    for (int l = 0; l < LANES; l++)
        keys |= bits.lane[l];
    return keys;
}

// out = out * keep + weights x values, for `height` rows. A key that none of them weighs may hold
// NaN, and is passed over.
INLINE void add_values(row_state *states, const int height, const block_rows *values,
                       const read_ahead *ahead)
{
    const int width = SUMS / height, weighed = weighed_keys(states, height);
    NO_UNROLL
    for (int first = 0; first < VALUE_VECTORS; first += width) {
        floatv sums[SUMS];
        UNROLL
        for (int i = 0; i < SUMS; i++)
            sums[i] = 0;
        UNROLL
        for (int n = 0; n < BLOCK; n++) {
            prefetch_ahead(ahead, first / width, CEIL_DIV(VALUE_VECTORS, width), n, BLOCK);
            if (!(weighed & 1 << n))
                continue;
            UNROLL
            for (int i = 0; i < SUMS; i++) {
                if (VALUE_VECTORS % width == 0 || first + i % width < VALUE_VECTORS)
                    sums[i] += ((const float *)states[i / width].weights)[n] *
                               CACHED_VECTOR(values->row[n], first + i % width, VALUE_SIZE);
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
                           row_state *state, int2 runs)
{
    floatv largest = state->largest;
    if (p->flags & SCORE_PER_ELEMENT || runs.x < state->row.first ||
        runs.y + RUN > state->row.end) {
        const score_rows lanes = in_every_lane(&state->row);
        NO_UNROLL
        for (int j = 0; j < BLOCK / LANES; j++)
            state->weights[j] = adjust_scores(
                p, p->flags, data, &lanes, KEY_OF(runs, j * LANES + LANE_INDEX), state->weights[j]);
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
        state->weights[j] = terms * weight_factors(p, stream_key, &state->row, runs.x + j * LANES);
    }
}

// Shaw's tables. Keys beyond a table's reach share a row of it, which is then read once.
INLINE void add_relative_keys(const score_params *p, global const float *table, row_state *state,
                              int2 runs)
{
    long known = -1;
    float product = 0;
    NO_UNROLL
    for (int j = 0; j < BLOCK; j++) {
        const long start =
            shaw_start(p->relative_keys, p->key_reach, HEAD_SIZE, &state->row, KEY_OF(runs, j));
        if (start != known) {
            floatv sum = 0;
            UNROLL_BY(4)
            for (int d = 0; d < HEAD_VECTORS; d++)
                sum += state->q[d] *
                       without_overlap(ROW_VECTOR(TYPE_F32, table + start, d, HEAD_SIZE), d);
            product = lane_sum(sum);
            known = start;
        }
        ((float *)state->weights)[j] += product;
    }
}

INLINE void add_relative_values(const score_params *p, global const float *table, row_state *state,
                                int2 runs)
{
    NO_UNROLL
    for (int j = 0; j < BLOCK;) {
        const int row = DISTANCE_ROW(KEY_OF(runs, j), state->row.position, p->value_reach);
        float weight = 0;
        NO_UNROLL
        for (;
             j < BLOCK && DISTANCE_ROW(KEY_OF(runs, j), state->row.position, p->value_reach) == row;
             j++)
            weight += ((const float *)state->weights)[j];
        global const float *added = table + p->relative_values + (long)row * VALUE_SIZE;
        UNROLL_BY(4)
        for (int d = 0; weight != 0 && d < VALUE_VECTORS; d++)
            state->out[d] += weight * ROW_VECTOR(TYPE_F32, added, d, VALUE_SIZE);
    }
}

// A function for each height. Together they would take a driver several times as long to compile.
#define DEFINE_HEIGHT(step, height)                                                                \
    OUTLINED void step##_##height(row_state *states, const block_rows *block,                      \
                                  const read_ahead *ahead)                                         \
    {                                                                                              \
        step(states, height, block, ahead);                                                        \
    }
#define DEFINE_HEIGHTS(step) DEFINE_HEIGHT(step, 4) DEFINE_HEIGHT(step, 2) DEFINE_HEIGHT(step, 1)
DEFINE_HEIGHTS(multiply_keys)
DEFINE_HEIGHTS(add_values)

// Four rows at a time, then two, then one.
#define FOR_ROWS(step, block)                                                                      \
    do {                                                                                           \
        int r = 0;                                                                                 \
        NO_UNROLL                                                                                  \
        for (; TILE_ROWS >= 4 && r + 4 <= rows; r += 4)                                            \
            step##_4(states + r, block, &ahead);                                                   \
        if (TILE_ROWS >= 2 && r + 2 <= rows) {                                                     \
            step##_2(states + r, block, &ahead);                                                   \
            r += 2;                                                                                \
        }                                                                                          \
        if (r < rows)                                                                              \
            step##_1(states + r, block, &ahead);                                                   \
    } while (0)

OUTLINED void attend(long index, SCORE_ARGUMENTS(attention_params, ATTENTION_BUFFERS))
{
    const score_data data = SCORE_DATA;
    const score_params *score = &p.score;
    const attention_tile tile = locate_tile(&p, &data, index);
    const uint2 stream_key = score->flags & SCORE_DROPOUT ? dropout_key(&score->dropout) : (uint2)0;
    // Four rows together cost less than three alone, so the third is done twice.
    const int rows = min(tile.rows + (tile.rows % 4 == 3), TILE_ROWS);
    row_state states[TILE_ROWS];

    int2 keys = NO_KEYS;
    for (int r = 0; r < rows; r++) {
        row_state *state = &states[r];
        state->row = tile_row(&p, &data, &tile, r);
        NO_UNROLL
        for (int d = 0; d < HEAD_VECTORS; d++)
            state->q[d] = without_overlap(
                score->scale * load_lanes(Q_TYPE, q,
                                          row_start(&p.q, &state->row) + vector_start(d, HEAD_SIZE),
                                          1, HEAD_SIZE),
                d);
        for (int d = 0; d < VALUE_VECTORS; d++)
            state->out[d] = 0;
        state->sum = 0;
        state->largest = -INFINITY;
        keys = include_row(keys, &state->row);
    }
    keys = split_range(&p, &tile, keys);

    const int blocks = CEIL_DIV(keys.y - keys.x, BLOCK);
    // The two runs cover half of the keys each, except that dropout needs a vector's keys in order.
    const bool in_order = score->flags & SCORE_DROPOUT;
    const int apart = in_order ? RUN : blocks * RUN;
    line_pair pairs[RUN_PAIRS];
    plan_read_ahead(&p, pairs);

    for (int block = 0; block < blocks; block++) {
        const int2 runs = keys.x + block * (in_order ? BLOCK : RUN) + (int2)(0, apart);
        block_rows k_rows, v_rows;
        find_rows(&p, k, v, &tile, runs, keys.y, &k_rows, &v_rows);
        read_ahead ahead = look_ahead(&p, k, v, &tile, runs, pairs);

        FOR_ROWS(multiply_keys, &k_rows);
        NO_UNROLL
        for (int r = 0; r < rows; r++) {
            if (score->flags & SCORE_RELATIVE_KEYS)
                add_relative_keys(score, relative_keys, &states[r], runs);
            online_softmax(score, &data, stream_key, &states[r], runs);
        }
        ahead.pairs += RUN_PAIRS / 2;
        FOR_ROWS(add_values, &v_rows);
        NO_UNROLL
        for (int r = 0; score->flags & SCORE_RELATIVE_VALUES && r < rows; r++)
            add_relative_values(score, relative_values, &states[r], runs);
    }

    for (int r = 0; r < tile.rows; r++) {
        const row_state *state = &states[r];
        const float factor = finish_row(&p, &data, tile.split, &state->row, state->largest,
                                        lane_sum(state->sum), lse, totals);
        NO_UNROLL
        for (int d = 0; d < VALUE_VECTORS; d++)
            store_lanes(p.out.type, out,
                        out_start(&p, tile.split, &state->row) + vector_start(d, VALUE_SIZE), 1,
                        VALUE_SIZE, state->out[d] * factor);
    }
}

KERNEL decode_cpu(long first_group, SCORE_ARGUMENTS(attention_params, ATTENTION_BUFFERS))
{
    attend(GROUP_ID, PASS_SCORE_ARGUMENTS(ATTENTION_BUFFERS));
}
