// The grid of a projection that reads its operands straight from memory: SLICES x DOWN x ACROSS
// work-items, each with ITEM_ROWS rows of FOURS float4s, which the includer defines. There is
// either one slice or DOWN is 1.
#include "gpu_output.cl"

#define ACROSS (TILE_COLUMNS / (4 * FOURS))
#define DOWN (TILE_ROWS / ITEM_ROWS)
#define SLICES (GROUP_SIZE / (ACROSS * DOWN))
#define OWN_SLICE (LOCAL_ID / (ACROSS * DOWN))
#define OWN_FIRST_ROW (LOCAL_ID / ACROSS % DOWN * ITEM_ROWS)
#define OWN_COLUMN (LOCAL_ID % ACROSS * 4 * FOURS)
#define PARTS_PITCH (GROUP_SIZE + ACROSS)
#define PARTS_SIZE (SLICES == 1 ? 1 : ITEM_ROWS * PARTS_PITCH)

INLINE float4 add_up(local const float4 *parts, int count, int step)
{
    float4 total = 0;
    UNROLL_BY(4)
    for (int i = 0; i < count; i++)
        total += parts[i * step];
    return total;
}

// Adds up the slices' sums[ITEM_ROWS][FOURS], and stores them.
INLINE void store_slices(const linear_params *p, const linear_tile *tile, global const float *bias,
                         result_buffers to, float4 *sums, local float4 *parts)
{
    if (SLICES == 1) {
        NO_UNROLL
        for (int i = 0; i < OPAQUE(ITEM_ROWS * FOURS); i++) {
            store_results(p, tile, bias, to, tile->row + OWN_FIRST_ROW + i / FOURS,
                          tile->column + OWN_COLUMN + i % FOURS * 4, sums[0]);
            rotate_fours(sums, ITEM_ROWS * FOURS, 0);
        }
        return;
    }
    // One float4 of a row at a time, to spare local memory. Each sum has ADDERS work-items in the
    // first round, and then one.
    enum {
        SUMS = ITEM_ROWS * ACROSS,
        ADDERS = GROUP_SIZE >= 4 * SUMS ? 4 : CEIL_DIV(GROUP_SIZE, SUMS)
    };
    const int row = LOCAL_ID % SUMS / ACROSS, adder = LOCAL_ID / SUMS;
    local float4 *own = parts + row * PARTS_PITCH + LOCAL_ID % ACROSS;
    UNROLL
    for (int four = 0; four < FOURS; four++) {
        UNROLL
        for (int r = 0; r < ITEM_ROWS; r++)
            parts[r * PARTS_PITCH + LOCAL_ID] = sums[r * FOURS + four];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (adder < ADDERS)
            own[adder * ACROSS] = add_up(own + adder * ACROSS, SLICES / ADDERS, ADDERS * ACROSS);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (adder == 0)
            store_results(p, tile, bias, to, tile->row + row, tile->column + OWN_COLUMN + 4 * four,
                          add_up(own, ADDERS, ACROSS));
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
