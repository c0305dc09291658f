// A projection on GPUs that reads both operands straight from memory. A work-item has ITEM_ROWS
// rows and one piece of the columns. The work-items form a grid of SLICES x DOWN x ACROSS, in which
// each slice takes its own steps of k.
//
// For the few rows of decoding, where reading the weights is all the work, a work-group streams one
// panel in many slices, and adds them up at the end. With one slice it uses no local memory, which
// suits GPUs where that is no faster than the cache.
//
//   TILE_ROWS, TILE_COLUMNS  of the work-group's tile of results
//
// The other -D options are those of panels.cl.
#include "panels.cl"

#define EACH PIECE_ELEMENTS(BYTES_OF(WEIGHT_TYPE))
#define FOURS PIECE_FOURS(BYTES_OF(WEIGHT_TYPE))
#define ACROSS (TILE_COLUMNS / EACH)
#define DOWN (TILE_ROWS / ITEM_ROWS)
#define SLICES (GROUP_SIZE / (ACROSS * DOWN))
#define STEPS PIECE_ELEMENTS(BYTES_OF(X_TYPE)) // of k in one turn

INLINE void add_steps(float4 *sums, global const char *const *x, global const char *weights, uint k)
{
    piece loaded[STEPS];
    UNROLL
    for (int step = 0; step < STEPS; step++)
        loaded[step] = *(global const piece *)(weights + (ulong)k * STEP_BYTES + step * STEP_BYTES);
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++) {
        const piece row = *(global const piece *)(x[r] + k * BYTES_OF(X_TYPE));
        UNROLL
        for (int i = 0; i < STEPS / 4 * FOURS; i++) {
            float4 four[4];
            UNROLL
            for (int step = 0; step < 4; step++)
                four[step] = unpack(WEIGHT_TYPE, loaded[i / FOURS * 4 + step], i % FOURS);
            sums[r * FOURS + i % FOURS] =
                add_four_steps(sums[r * FOURS + i % FOURS], unpack(X_TYPE, row, i / FOURS), four);
        }
    }
}

INLINE float4 add_up(local const float4 *parts, int count, int step)
{
    float4 total = 0;
    UNROLL_BY(4)
    for (int i = 0; i < count; i++)
        total += parts[i * step];
    return total;
}

KERNEL matvec_gpu(long first_group, DISTINCT_ARGUMENTS(linear_params, LINEAR_BUFFERS))
{
    const linear_tile tile = locate_tile(&p, GROUP_ID);
    const int place = LOCAL_ID % (ACROSS * DOWN), slice = LOCAL_ID / (ACROSS * DOWN);
    const long row = tile.row + place / ACROSS * ITEM_ROWS,
               column = tile.column + place % ACROSS * EACH;
    global const char *rows[ITEM_ROWS], *own_weights = weight_column(&p, weights, column);
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++)
        rows[r] = x_row(&p, x, row + r);

    float4 sums[ITEM_ROWS * FOURS];
    CLEAR(sums, ITEM_ROWS * FOURS);
    int k = tile.first + slice * STEPS;
    // With one row there are registers for several turns, whose loads are then all in flight.
    NO_UNROLL
    for (; ITEM_ROWS == 1 && k + (16 / STEPS - 1) * SLICES * STEPS < tile.end; k += 16 * SLICES) {
        UNROLL
        for (int turn = 0; turn < 16 / STEPS; turn++)
            add_steps(sums, rows, own_weights, k + turn * SLICES * STEPS);
    }
    NO_UNROLL
    for (; k < tile.end; k += SLICES * STEPS)
        add_steps(sums, rows, own_weights, k);

    if (SLICES == 1) {
        NO_UNROLL
        for (int i = 0; i < OPAQUE(ITEM_ROWS * FOURS); i++) {
            store_results(&p, &tile, bias, out, row + i / FOURS, column + i % FOURS * 4, sums[0]);
            rotate_fours(sums, ITEM_ROWS * FOURS, 0);
        }
        return;
    }
    // DOWN is 1. To spare local memory, this takes a piece's float4s in turn. Each sum has ADDERS
    // work-items in the first round, and then one.
    enum { SUMS = ITEM_ROWS * ACROSS, ADDERS = GROUP_SIZE >= 4 * SUMS ? 4 : GROUP_SIZE / SUMS };
    local float4 parts[SLICES == 1 ? 1 : ITEM_ROWS * (GROUP_SIZE + ACROSS)];
    const int sum = LOCAL_ID % SUMS, adder = LOCAL_ID / SUMS;
    local float4 *own = parts + sum / ACROSS * (GROUP_SIZE + ACROSS) + sum % ACROSS;
    UNROLL
    for (int four = 0; four < FOURS; four++) {
        UNROLL
        for (int r = 0; r < ITEM_ROWS; r++)
            parts[r * (GROUP_SIZE + ACROSS) + LOCAL_ID] = sums[r * FOURS + four];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (adder < ADDERS)
            own[adder * ACROSS] = add_up(own + adder * ACROSS, SLICES / ADDERS, ADDERS * ACROSS);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (adder == 0)
            store_results(&p, &tile, bias, out, tile.row + sum / ACROSS,
                          tile.column + sum % ACROSS * EACH + 4 * four,
                          add_up(own, ADDERS, ACROSS));
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
