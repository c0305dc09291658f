// Matrix products in local memory for GPUs; LANES is 4.
//
// A work-group computes ROWS x COLUMNS. Both operands are staged depth-major, DEPTH steps at a
// time, so that one step is two vector reads from local memory for 16 FMAs a quad.
#include "formats.cl"

#define ACROSS TILE_ACROSS(GROUP_SIZE)
#define DOWN (GROUP_SIZE / ACROSS)
#define QUADS (ITEM_ROWS / 4)
#define OWN_ROWS (4 * QUADS)
#define ROWS TILE_ROWS
#define DEPTH TILE_DEPTH
#define COLUMNS TILE_COLUMNS
// In float4s. The extra one spreads a transposing write over the banks.
#define ROW_PITCH (ROWS / 4 + 1)
#define COLUMN_PITCH (COLUMNS / 4 + 1)

// This work-item's place. It owns columns 4 * TILE_X to 4 * TILE_X + 3.
#define TILE_X (LOCAL_ID % ACROSS)
#define TILE_Y (LOCAL_ID / ACROSS)
#define OWN_ROW(r) (((r) / 4 * DOWN + TILE_Y) * 4 + (r) % 4)

// Shares `count` pieces out over the work-group.
#define FOR_SHARE(i, count)                                                                        \
    NO_UNROLL                                                                                      \
    for (int i = LOCAL_ID, turn = 0; turn < CEIL_DIV(count, GROUP_SIZE); turn++, i += GROUP_SIZE)  \
        if ((count) % GROUP_SIZE == 0 || i < (count))

// Writes four steps of one row into a depth-major tile.
INLINE void stage_steps(local float4 *tile, int pitch, int step, int row, float4 values)
{
    local float *column = (local float *)(tile + step * pitch) + row;
    column[0] = values.x;
    column[pitch * 4] = values.y;
    column[pitch * 8] = values.z;
    column[pitch * 12] = values.w;
}

// sums[OWN_ROWS][width] += a^T b over DEPTH steps. `width` is a constant number of float4s.
INLINE void multiply_tiles(float4 *sums, const int width, local const float4 *a,
                           local const float4 *b, int b_pitch)
{
    UNROLL_BY(2)
    for (int step = 0; step < DEPTH; step++) {
        UNROLL
        for (int four = 0; four < QUADS; four++) {
            const float4 rows = a[step * ROW_PITCH + four * DOWN + TILE_Y];
            UNROLL
            for (int c = 0; c < width; c++) {
                const float4 columns = b[step * b_pitch + c * ACROSS + TILE_X];
                sums[(four * 4 + 0) * width + c] += rows.x * columns;
                sums[(four * 4 + 1) * width + c] += rows.y * columns;
                sums[(four * 4 + 2) * width + c] += rows.z * columns;
                sums[(four * 4 + 3) * width + c] += rows.w * columns;
            }
        }
    }
}
