// Fused attention on a GPU's matrix units. A work-group takes TILE_ROWS rows through their keys,
// TILE_COLUMNS at a time, with an online softmax. Each wave has UNIT_ROWS of the rows, and keeps
// their scores and output in registers as float32. Q stays in local memory, and each block of K and
// V passes through it. The weights are rounded to the type of K and V, and so is a Q of another
// type.
//
// With twice as many waves as the rows need, two have the same rows. Both work out the scores, and
// each keeps half of the output's columns, which is for units whose lanes could not hold them all.
//
// The -D options are those of tile.cl and fragments.cl.
#define UNIT_TYPE KV_TYPE
#include "f16_range.cl"
#include "staging.cl"

#include "../attention/gpu_rows.cl"

#define DEPTH ROUND_UP(HEAD_SIZE, FRAGMENT) // with zeros
#define ROW_PIECES (DEPTH / 8)
#define KEY_PIECES (TILE_COLUMNS * ROW_PIECES)
#define KEY_FRAGMENTS (TILE_COLUMNS / FRAGMENT)
#define KEY_FOURS (TILE_COLUMNS / 4)
#define WAVES_DOWN (TILE_ROWS / UNIT_ROWS)
#define WAVES_ACROSS (GROUP_SIZE / WAVE / WAVES_DOWN)
#define VALUE_FRAGMENTS CEIL_DIV(VALUE_SIZE, WAVES_ACROSS *FRAGMENT) // of one wave
#define VALUE_WIDTH (WAVES_ACROSS * VALUE_FRAGMENTS * FRAGMENT)      // with zeros
#define VALUE_PATCHES PATCHES(TILE_COLUMNS, VALUE_WIDTH)
#define SCORE_SUMS (KEY_FRAGMENTS * FRAGMENT_SUMS)
#define OUTPUT_SUMS (VALUE_FRAGMENTS * FRAGMENT_SUMS)
#define LANE_ROW_OF(n) ((n) / LANE_FOURS % LANE_ROWS)
#define MAY_OVERFLOW (Q_TYPE != TYPE_F16 && KV_TYPE == TYPE_F16)

typedef struct {
    attention_params params;
    long starts[TILE_ROWS]; // of each row in q, and at the end in the output
    score_row rows[TILE_ROWS];
    // They share their memory, or one work-group fewer would fit a compute unit.
    union {
        key_starts block;
        struct {
            float largest[TILE_ROWS], sums[ROW_LANES][TILE_ROWS], factor[TILE_ROWS];
        } end;
    } at;
    int shown[KEY_FOURS], seen[KEY_FOURS]; // a bit for each key: by the key mask, and by any row
    int bounds[4];
} tile_state;

INLINE int first_row(wave_place wave)
{
    return (WAVES_ACROSS > 1 ? wave.index % WAVES_DOWN : wave.index) * UNIT_ROWS;
}

INLINE int first_column(wave_place wave)
{
    return WAVES_ACROSS > 1 ? wave.index / WAVES_DOWN * VALUE_FRAGMENTS * FRAGMENT : 0;
}

INLINE piece row_piece(const operand *from, int i)
{
    return fetch_piece(from, i / ROW_PIECES, i % ROW_PIECES * 8, HEAD_SIZE == DEPTH);
}

INLINE void put_row_piece(local piece *tile, int i, piece bits)
{
    tile[i / ROW_PIECES * (PITCH(DEPTH) / 4) + i % ROW_PIECES] = bits;
}

BETWEEN_BARRIERS void put_queries(int id, local piece *tile, const operand *from, local int *peaks,
                                  bool again)
{
    for (int i = id; i < TILE_ROWS * ROW_PIECES; i += GROUP_SIZE) {
        piece bits = row_piece(from, i);
        if (Q_TYPE != KV_TYPE) {
            const int row = i / ROW_PIECES;
            float4 low = unpack(Q_TYPE, bits, 0), high = unpack(Q_TYPE, bits, 1);
            if (Q_TYPE == TYPE_F32)
                high =
                    as_float4(fetch_piece(from, row, i % ROW_PIECES * 8 + 4, HEAD_SIZE == DEPTH));
            if (MAY_OVERFLOW) {
                low = within_f16(low, row, peaks, again);
                high = within_f16(high, row, peaks, again);
            }
            bits = (piece)(round_four(low), round_four(high));
        }
        put_row_piece(tile, i, bits);
    }
}

INLINE void fetch_keys(int id, piece *ahead, operand keys)
{
    FOR_OWN (KEY_PIECES)
        ahead[n] = row_piece(&keys, i);
}

INLINE void fetch_values(int id, piece *ahead, operand values)
{
    FOR_OWN (VALUE_PATCHES) {
        UNROLL
        for (int odd = 0; odd < 2; odd++)
            ahead[2 * n + odd] =
                fetch_piece(&values, PATCH_STEP(i, TILE_COLUMNS) + odd,
                            PATCH_COLUMN(i, TILE_COLUMNS), VALUE_SIZE == VALUE_WIDTH);
    }
}

// A key that no row sees may hold NaN, so it counts as zeros.
BETWEEN_BARRIERS void put_values(int id, local uint *tile, const piece *ahead,
                                 local const int *seen, bool plain)
{
    FOR_OWN (VALUE_PATCHES) {
        const int key = PATCH_STEP(i, TILE_COLUMNS),
                  bits = plain ? ALL_FOUR : seen[key / 4] >> key % 4;
        put_patch(tile, TILE_COLUMNS, i, bits & 1 ? ahead[2 * n] : (piece)0,
                  bits & 2 ? ahead[2 * n + 1] : (piece)0);
    }
}

// Whether every row sees every key of the block, and the scale is all that happens to a score.
BETWEEN_BARRIERS bool is_plain(local const tile_state *state, int flags, int2 common, int start)
{
    int shown = ALL_FOUR;
    NO_UNROLL
    for (int i = 0; flags & SCORE_KEY_MASK && i < OPAQUE(KEY_FOURS); i++)
        shown &= state->shown[i];
    return !(flags & SCORE_PER_ELEMENT & ~SCORE_KEY_MASK) && shown == ALL_FOUR &&
           start >= common.x && start + TILE_COLUMNS <= common.y;
}

INLINE score_row row_of_score(wave_place wave, local const tile_state *state, int n)
{
    return read_row(state->rows + first_row(wave) + row_of_sum(wave.lane, n));
}

// Takes products to the softmax's input, and notes which keys are seen.
BETWEEN_BARRIERS void adjust_block(wave_place wave, const score_data *data, local tile_state *state,
                                   int start, float4 *scores)
{
    NO_UNROLL
    for (int n = 0; n < OPAQUE(SCORE_SUMS); n++) {
        const score_params options = read_options(&state->params.score);
        const score_row row = row_of_score(wave, state, n);
        const int column = column_of_sum(wave.lane, n);
        const float4 adjusted =
            adjust_four(&options, data, &row, start + column, state->shown[column / 4], scores[0]);
        atomic_or(&state->seen[column / 4], seen_bits(adjusted));
        rotate_fours(scores, SCORE_SUMS, adjusted);
    }
}

// Turns scores into e^(score - largest), and shrinks the earlier terms of a row whose maximum rose.
INLINE void softmax_block(wave_place wave, float4 *scores, float4 *output, float *largest,
                          float *sums)
{
    float raised[LANE_ROWS], shrink[LANE_ROWS];
    UNROLL
    for (int r = 0; r < LANE_ROWS; r++)
        raised[r] = largest[r];
    FOR_REGISTERS (n, SCORE_SUMS)
        raised[LANE_ROW_OF(n)] = fmax(fmax(raised[LANE_ROW_OF(n)], fmax(scores[n].x, scores[n].y)),
                                      fmax(scores[n].z, scores[n].w));
    FOR_REGISTERS (r, LANE_ROWS) {
        raised[r] = max_of_row(wave, raised[r]);
        shrink[r] = shrink_to(largest[r], raised[r]);
        largest[r] = raised[r];
        sums[r] *= shrink[r];
    }
    FOR_REGISTERS (n, SCORE_SUMS) {
        scores[n] = exponentials(scores[n], SOFTMAX_SHIFT(largest[LANE_ROW_OF(n)]));
        sums[LANE_ROW_OF(n)] += lane_sum(scores[n]);
    }
    FOR_REGISTERS (n, OUTPUT_SUMS)
        output[n] *= shrink[LANE_ROW_OF(n)];
}

// Dropout's scale could take a weight beyond f16, so it waits for the end of the row.
BETWEEN_BARRIERS void drop_weights(wave_place wave, local const tile_state *state, int start,
                                   float4 *weights)
{
    NO_UNROLL
    for (int n = 0; n < OPAQUE(SCORE_SUMS); n++) {
        const score_params options = read_options(&state->params.score);
        const score_row row = row_of_score(wave, state, n);
        const float4 factors = weight_factors(&options, dropout_key(&options.dropout), &row,
                                              start + column_of_sum(wave.lane, n));
        rotate_fours(weights, SCORE_SUMS, factors != 0 ? weights[0] : (float4)0);
    }
}

INLINE void add_weighted_values(wave_place wave, float4 *output, const float4 *weights,
                                local const uint *values)
{
    const int pitch = PITCH(TILE_COLUMNS);
    values += first_column(wave) * pitch;
    FOR_REGISTERS (step, KEY_FRAGMENTS) {
        uint2 rounded[FRAGMENT_SUMS];
        FOR_REGISTERS (n, FRAGMENT_SUMS)
            rounded[n] = round_four(weights[step * FRAGMENT_SUMS + n]);
        const left_fragment left = as_left(wave, rounded);
        FOR_REGISTERS (c, VALUE_FRAGMENTS)
            multiply(
                wave, left,
                load_right(wave.lane, values + c * FRAGMENT * pitch + step * FRAGMENT_WORDS, pitch),
                output + c * FRAGMENT_SUMS);
    }
}

// Joins the lanes' sums, and leaves each row's factor and its place in the output. Has barriers.
INLINE void finish_rows(int id, wave_place wave, const score_data *data, const attention_tile *tile,
                        local tile_state *state, const float *largest, const float *sums,
                        global float *lse, global float2 *totals)
{
    UNROLL
    for (int r = 0; r < LANE_ROWS; r++) {
        const int row = first_row(wave) + lane_row(wave.lane, r);
        if (first_column(wave) == 0)
            state->at.end.sums[lane_share(wave.lane)][row] = sums[r];
        if (first_column(wave) == 0 && lane_share(wave.lane) == 0)
            state->at.end.largest[row] = largest[r];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (id < tile->rows) {
        const attention_params p = read_params(&state->params);
        const score_row row = read_row(state->rows + id);
        float sum = 0;
        UNROLL
        for (int share = 0; share < ROW_LANES; share++)
            sum += state->at.end.sums[share][id];
        state->at.end.factor[id] =
            finish_row(&p, data, tile->split, &row, state->at.end.largest[id], sum, lse, totals) *
            (p.score.flags & SCORE_DROPOUT ? p.score.dropout.factor : 1);
        state->starts[id] = out_start(&p, tile->split, &row);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

BETWEEN_BARRIERS void store_output(wave_place wave, local const tile_state *state, int rows,
                                   float4 *output, global void *out)
{
    const int type = state->params.out.type;
    FOR_REGISTERS (c, VALUE_FRAGMENTS) {
        float4 *fragment = output + c * FRAGMENT_SUMS;
        NO_UNROLL
        for (int n = 0; n < OPAQUE(FRAGMENT_SUMS); n++) {
            const int row = first_row(wave) + row_of_sum(wave.lane, n);
            // A row that saw no key is zero, even beside a NaN that another row saw.
            if (row < rows)
                store_four(
                    type, out, state->starts[row],
                    first_column(wave) + c * FRAGMENT + column_of_sum(wave.lane, n), VALUE_SIZE,
                    state->at.end.factor[row] == 0 ? (float4)0
                                                   : fragment[0] * state->at.end.factor[row]);
            // Not rotate_fours(), which LLVM leaves as a loop if a program gives it two counts.
            FOR_REGISTERS (i, FRAGMENT_SUMS - 1)
                fragment[i] = fragment[i + 1];
        }
    }
}

#define ROWS_FROM(start, name, size)                                                               \
    key_operand(&p.name, name, size, IS_ALIGNED(&p, KV_TYPE, size), &tile, (int2)(start, keys.y),  \
                state.at.block.name)

// clang-format off
KERNEL prefill_matrix(long first_group, DISTINCT_SCORE_ARGUMENTS(attention_params, ATTENTION_BUFFERS))
// clang-format on
{
    local piece q_tile[TILE_ROWS * PITCH(DEPTH) / 4], k_tile[TILE_COLUMNS * PITCH(DEPTH) / 4],
        v_tile[VALUE_WIDTH * PITCH(TILE_COLUMNS) / 4];
    local tile_state state;
    local overflows peaks;
    WAVE_MEMORY;
    int id = LOCAL_ID;

    const attention_params first = keep_params(&p, &state.params);
    const score_data data = SCORE_DATA;
    const attention_tile tile = longest_tile_first(&first, &data, GROUP_ID);
    const int2 keys = begin_rows(&first, &data, &tile, state.rows, state.bounds);
    if (id < TILE_ROWS) {
        const score_row row = read_row(state.rows + id);
        state.starts[id] = row_start(&first.q, &row);
    }
    if (MAY_OVERFLOW) {
        FOR_OWN (TILE_ROWS + 1)
            peaks[i] = 0;
    }
    list_keys(id, state.at.block.k, &first.k, &tile, keys);
    int2 common = (int2)(0, INT_MAX);
    NO_UNROLL
    for (int r = 0; r < tile.rows; r++)
        common = common_range(common, (int2)(state.rows[r].first, state.rows[r].end));
    barrier(CLK_LOCAL_MEM_FENCE);
    const operand q_rows = {Q_TYPE, HEAD_SIZE, IS_ALIGNED(&p, Q_TYPE, HEAD_SIZE),
                            true,   q,         state.starts};
    put_queries(id, q_tile, &q_rows, peaks, false);
    if (MAY_OVERFLOW) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (peaks[TILE_ROWS])
            put_queries(id, q_tile, &q_rows, peaks, true);
    }

    float4 output[OUTPUT_SUMS];                // not yet divided by the sums
    float largest[LANE_ROWS], sums[LANE_ROWS]; // the sums are of this lane's keys
    CLEAR(output, OUTPUT_SUMS);
    CLEAR(sums, LANE_ROWS);
    UNROLL
    for (int r = 0; r < LANE_ROWS; r++)
        largest[r] = -INFINITY;
    piece k_ahead[OWN_COUNT(KEY_PIECES)], v_ahead[2 * OWN_COUNT(VALUE_PATCHES)];
    if (keys.x < keys.y)
        fetch_keys(id, k_ahead, ROWS_FROM(keys.x, k, HEAD_SIZE));
    for (int start = keys.x; start < keys.y; start += TILE_COLUMNS) {
        id = FRESH_ID(start);
        const wave_place wave = WAVE_OF(id);
        FOR_OWN (KEY_PIECES)
            put_row_piece(k_tile, i, k_ahead[n]);
        if (id < KEY_FOURS) {
            state.shown[id] = shown_keys(&state.params.score, &data, tile.item, start + 4 * id);
            state.seen[id] = 0;
        }
        list_keys(id, state.at.block.v, &p.v, &tile, (int2)(start, keys.y));
        barrier(CLK_LOCAL_MEM_FENCE);

        list_keys(id, state.at.block.k, &p.k, &tile, (int2)(start + TILE_COLUMNS, keys.y));
        fetch_values(id, v_ahead, ROWS_FROM(start, v, VALUE_SIZE));
        float4 scores[SCORE_SUMS];
        CLEAR(scores, SCORE_SUMS);
        multiply_tiles(wave, scores, 1, KEY_FRAGMENTS, DEPTH,
                       (local const uint *)q_tile + first_row(wave) * PITCH(DEPTH),
                       (local const uint *)k_tile);
        if (MAY_OVERFLOW && peaks[TILE_ROWS]) {
            FOR_REGISTERS (n, SCORE_SUMS)
                scores[n] *= row_scale(peaks[first_row(wave) + row_of_sum(wave.lane, n)], 1);
        }
        const bool plain = is_plain(&state, p.score.flags & OPTIONS, common, start);
        if (plain) {
            FOR_REGISTERS (n, SCORE_SUMS)
                scores[n] *= p.score.scale;
        } else {
            adjust_block(wave, &data, &state, start, scores);
        }
        barrier(CLK_LOCAL_MEM_FENCE);

        put_values(id, (local uint *)v_tile, v_ahead, state.seen, plain);
        softmax_block(wave, scores, output, largest, sums);
        if (p.score.flags & OPTIONS & SCORE_DROPOUT)
            drop_weights(wave, &state, start, scores);
        // The last block fetches its last key again, so that no old piece need stay in registers.
        fetch_keys(id, k_ahead, ROWS_FROM(min(start + TILE_COLUMNS, keys.y - 1), k, HEAD_SIZE));
        barrier(CLK_LOCAL_MEM_FENCE);
        add_weighted_values(wave, output, scores, (local const uint *)v_tile);
    }

    id = LOCAL_ID;
    finish_rows(id, WAVE_OF(id), &data, &tile, &state, largest, sums, lse, totals);
    store_output(WAVE_OF(id), &state, tile.rows, output, out);
}
