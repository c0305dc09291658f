// The products of the GPU's prefill and backward kernels. A tile of scores is TILE_ROWS queries by
// TILE_COLUMNS keys, and a work-item holds ITEM_ROWS of its rows as one float4 each.
#include "../common/gpu_tile.cl"
#include "gpu_rows.cl"

// Keys in a stage of scores times values. Wider values take fewer, so that a slot stays the same.
#define STEPS_FOR(width) ((width) == 1 ? TILE_DEPTH : (width) == 2 ? TILE_DEPTH / 2 : 4)
#define RIGHT_AHEAD(width, type) AHEAD(STEPS_FOR(width), (width)*4 * ACROSS, type)

#define SCORES_SLOT (LEFT_SIZE(TILE_ROWS, TILE_DEPTH) + LEFT_SIZE(TILE_COLUMNS, TILE_DEPTH))
#define VALUES_SLOT(width)                                                                         \
    (LEFT_SIZE(TILE_ROWS, STEPS_FOR(width)) + STEPS_FOR(width) * (width)*ACROSS)

// Row `i` of a list in which every `count` neighbours lie `apart` from each other.
#define INTERLEAVED(i, count, apart) ((i) % (count) * (apart) + (i) / (count))

INLINE void fetch_steps(int id, piece *a_ahead, piece *b_ahead, const operand *a, const operand *b,
                        int first)
{
    const bool inside = a->size % TILE_DEPTH == 0;
    FOR_PIECES (left_stage(a->type, TILE_ROWS))
        a_ahead[n] = fetch_piece(a, PIECE_ROW, first + PIECE_COLUMN, inside);
    // A work-item's four keys are staged ACROSS apart, so that neighbours read neighbours.
    FOR_PIECES (left_stage(b->type, TILE_COLUMNS))
        b_ahead[n] =
            fetch_piece(b, INTERLEAVED(PIECE_ROW, ACROSS, 4), first + PIECE_COLUMN, inside);
}

// products[ITEM_ROWS] = this work-item's part of a b^T.
INLINE void multiply_rows(int id, float4 *products, const operand *a, const operand *b,
                          double_buffer *staging)
{
    piece a_ahead[AHEAD(TILE_ROWS, TILE_DEPTH, TYPE_F32)],
        b_ahead[AHEAD(TILE_COLUMNS, TILE_DEPTH, TYPE_F32)];
    fetch_steps(id, a_ahead, b_ahead, a, b, 0);
    CLEAR(products, ITEM_ROWS);
    NO_UNROLL
    for (int first = 0; first < OPAQUE(a->size); first += TILE_DEPTH) {
        local float4 *a_tile = next_slot(staging),
                     *b_tile = a_tile + LEFT_SIZE(TILE_ROWS, TILE_DEPTH);
        put_stage(id, a_tile, left_stage(a->type, TILE_ROWS), a_ahead);
        put_stage(id, b_tile, left_stage(b->type, TILE_COLUMNS), b_ahead);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (first + TILE_DEPTH < a->size)
            fetch_steps(id, a_ahead, b_ahead, a, b, first + TILE_DEPTH);
        a_tile += ITEM_Y;
        b_tile += ITEM_X;
        FOR_STAGE (four, TILE_DEPTH / 4) {
            float4 keys[4], rows[ITEM_ROWS];
            UNROLL
            for (int j = 0; j < 4; j++)
                keys[j] = b_tile[four * LEFT_PITCH(TILE_COLUMNS) + j * ACROSS];
            transpose_four(keys);
            UNROLL
            for (int r = 0; r < ITEM_ROWS; r++)
                rows[r] = a_tile[four * LEFT_PITCH(TILE_ROWS) + r * DOWN];
            add_to_rows(products, 1, rows, keys);
        }
    }
}

INLINE void fetch_keys(int id, piece *ahead, const operand *b, const int width, int first)
{
    FOR_PIECES (right_stage(b->type, STEPS_FOR(width), width))
        ahead[n] = fetch_piece(b, first + PIECE_ROW, b->first_column + PIECE_COLUMN,
                               b->size % (4 * ACROSS) == 0);
}

// sums[ITEM_ROWS][width] += scores x b, whose first stage is already in `ahead`. A key that no row
// sees may hold NaN, so it counts as zeros: `seen` has a bit for each key, four to an integer.
INLINE void add_weighted_keys(int id, float4 *sums, const int width, const float4 *scores,
                              const operand *b, piece *ahead, local const int *seen,
                              double_buffer *staging)
{
    const int steps = STEPS_FOR(width);
    const stage shape = right_stage(b->type, steps, width);
    NO_UNROLL
    for (int first = 0; first < OPAQUE(TILE_COLUMNS); first += steps) {
        local float4 *left = next_slot(staging), *right = left + LEFT_SIZE(TILE_ROWS, steps);
        if (4 * ITEM_X / steps * steps == first) {
            UNROLL
            for (int r = 0; r < ITEM_ROWS; r++)
                left[ITEM_X % (steps / 4) * LEFT_PITCH(TILE_ROWS) + OWN_ROW(r)] = scores[r];
        }
        FOR_PIECES (shape) {
            const bool is_seen = seen[first / 4 + PIECE_ROW / 4] >> PIECE_ROW % 4 & 1;
            put_piece(right, shape, PIECE_ROW, PIECE_COLUMN, is_seen ? ahead[n] : (piece)0);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (first + steps < TILE_COLUMNS)
            fetch_keys(id, ahead, b, width, first + steps);
        multiply_stage(id, sums, width, steps, left, right);
    }
}
