// Fused attention for CPU devices when a key head has few rows, as in decoding. K and V are read
// straight from memory with the vectors along the head, up to four rows for each read. It also
// serves Shaw's tables and any head size.
//
// A work-item takes up to TILE_ROWS rows through its split of the keys. The other -D options are
// those of tile.cl. With new tokens, it has all rows and keys of its key head.
#include "cpu_few_rows.cl"
#include "cpu_new_tokens.cl"

// The lanes' bits together. PoCL's any() takes a branch for each lane.
INLINE uint lane_bits(intv v)
{
#if LANES == 16
    const int8 eight = v.lo | v.hi;
    const int4 four = eight.lo | eight.hi;
#elif LANES == 8
    const int4 four = v.lo | v.hi;
#else
    const int4 four = v;
#endif
    const int2 two = four.lo | four.hi;
    return two.x | two.y;
}

// A bit for each key of the block that none of the rows weighs. Its value may be NaN.
INLINE uint unweighed_keys(const row_state *states, int rows)
{
    intv bits = 0;
    NO_UNROLL
    for (int j = 0; j < BLOCK / LANES; j++) {
        intv weights = 0;
        NO_UNROLL
        for (int r = 0; r < rows; r++)
            weights |= as_intv(states[r].weights[j]);
        bits |= (weights == 0) & as_intv((uintv)1 << as_uintv(j * LANES + LANE_INDEX));
    }
    return lane_bits(bits);
}

// Turns a row's products into scores. It is outlined, as dropout is, or the compiler would prepare
// for it in every block.
OUTLINED void adjust_block(const score_params *p, const score_data *data, row_state *state,
                           int2 runs)
{
    const score_rows lanes = in_every_lane(&state->row);
    NO_UNROLL
    for (int j = 0; j < BLOCK / LANES; j++)
        state->weights[j] = adjust_scores(p, p->flags, data, &lanes,
                                          KEY_OF(runs, j * LANES + LANE_INDEX), state->weights[j]);
}

OUTLINED void drop_block(const score_params *p, uint2 stream_key, row_state *state, int first_key)
{
    NO_UNROLL
    for (int j = 0; j < BLOCK / LANES; j++)
        state->weights[j] *= weight_factors(p, stream_key, &state->row, first_key + j * LANES);
}

// Turns a row's scores into e^(score - new maximum).
INLINE void online_softmax(row_state *state)
{
    floatv largest = state->largest;
    UNROLL
    for (int j = 0; j < BLOCK / LANES; j++)
        largest = LARGER(state->weights[j], largest);
    state->keep = 1;
    if (lane_bits(largest > state->largest)) { // rare after the first few blocks
        const float raised = lane_max(largest);
        state->keep = exp_nonpositive(state->largest - raised).s0;
        state->largest = raised;
        state->sum *= state->keep;
    }
    const float shift = SOFTMAX_SHIFT(state->largest);
    UNROLL
    for (int j = 0; j < BLOCK / LANES; j++) {
        state->weights[j] = exp_nonpositive(state->weights[j] - shift);
        state->sum += state->weights[j];
    }
}

// Shaw's tables. Keys beyond a table's reach share a row of it, which is then read once.
OUTLINED void add_relative_keys(const score_params *p, global const float *table, row_state *state,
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

OUTLINED void add_relative_values(const score_params *p, global const float *table,
                                  row_state *state, int2 runs)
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

OUTLINED void attend(long index, SCORE_ARGUMENTS(attention_params, ATTENTION_BUFFERS))
{
    const score_data data = SCORE_DATA;
    const score_params *score = &p.score;
    // Oclgrind cannot run a kernel that passes an inlined function's own result by address.
    const attention_tile located = locate_tile(&p, &data, index), tile = located;
    const uint2 stream_key = score->flags & SCORE_DROPOUT ? dropout_key(&score->dropout) : (uint2)0;
    const int rows = tile.rows;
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
    int2 common = keys; // that all rows see
    for (int r = 0; r < rows; r++) {
        score_row *row = &states[r].row;
        row->end = min(row->end, keys.y); // the last block may reach into the next split
        common = common_range(common, (int2)(row->first, row->end));
    }

    const int blocks = CEIL_DIV(keys.y - keys.x, BLOCK);
    // The two runs cover half of the keys each, except that dropout needs a vector's keys in order.
    const bool in_order = score->flags & SCORE_DROPOUT;
    const int apart = in_order ? RUN : blocks * RUN, step = in_order ? BLOCK : RUN;
    run_plan plan;
    plan_runs(&p, &plan);
    block_rows k_rows, v_rows;
    k_rows.data = k;
    v_rows.data = v;
    read_ahead ahead;
    NO_UNROLL
    for (int i = 0; blocks > 0 && i < 2; i++)
        ahead.runs[i] = find_rows(&p, &tile, keys.x + i * apart, keys.y);

    for (int block = 0; block < blocks; block++) {
        const int2 runs = keys.x + block * step + (int2)(0, apart);
        const bool masked =
            score->flags & SCORE_PER_ELEMENT || runs.x < common.x || runs.y + RUN > common.y;
        enter_block(&p, &tile, &plan, runs, step, keys.y, &k_rows, &v_rows, &ahead);

        FOR_ROWS(multiply_keys, &k_rows);
        NO_UNROLL
        for (int r = 0; r < rows; r++) {
            if (score->flags & SCORE_RELATIVE_KEYS)
                add_relative_keys(score, relative_keys, &states[r], runs);
            if (masked)
                adjust_block(score, &data, &states[r], runs);
            online_softmax(&states[r]);
            if (score->flags & SCORE_DROPOUT)
                drop_block(score, stream_key, &states[r], runs.x);
        }
        v_rows.skipped = masked ? unweighed_keys(states, rows) : 0;
        ahead.pairs += RUN_PAIRS / 2;
        FOR_ROWS(add_values, &v_rows);
        NO_UNROLL
        for (int r = 0; score->flags & SCORE_RELATIVE_VALUES && r < rows; r++)
            add_relative_values(score, relative_values, &states[r], runs);
    }

    for (int r = 0; r < rows; r++) {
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

KERNEL decode_cpu(long first_group, SCORE_ARGUMENTS(appending_params, APPENDING_BUFFERS))
{
    if (OPTIONS & SCORE_PAGED && p.tokens.given)
        append_key_head(GROUP_ID, PASS_SCORE_ARGUMENTS(APPENDING_BUFFERS));
    attend(GROUP_ID, p.attention SCORE_BUFFERS(NAME_BUFFER) ATTENTION_BUFFERS(NAME_BUFFER));
}
