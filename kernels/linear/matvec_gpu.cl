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
#include "slices.cl"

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

KERNEL matvec_gpu(long first_group, LINEAR_ARGUMENTS)
{
    local float4 parts[PARTS_SIZE];
    const linear_tile tile = locate_tile(&p, GROUP_ID);
    global const char *rows[ITEM_ROWS],
        *own_weights = weight_column(&p, weights, tile.column + OWN_COLUMN);
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++)
        rows[r] = x_row(&p, x, tile.row + OWN_FIRST_ROW + r);

    float4 sums[ITEM_ROWS * FOURS];
    CLEAR(sums, ITEM_ROWS * FOURS);
    int k = tile.first + OWN_SLICE * STEPS;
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
    store_slices(&p, &tile, bias, RESULTS, sums, parts);
}
