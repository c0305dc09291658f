// The two products of the GPU attention kernels, between rows of tensors and a block of scores.
// The block is in local memory, [COLUMNS][ROW_PITCH] float4s; `stage` holds STAGE_SIZE float4s.
#include "../common/gpu_tile.cl"
#include "tile.cl"

#define WIDTH_OF(size) CEIL_DIV(size, COLUMNS) // float4s of one row in one work-item
#define STAGE_SIZE(size) (DEPTH * LARGER(ROW_PITCH + COLUMN_PITCH, WIDTH_OF(size) * ACROSS))

// Some rows of a tensor: those that `starts` lists, or evenly spaced ones.
typedef struct {
    int type, size;
    global const void *data;
    bool listed;
    local const long *starts;
    long first, step;
    int count; // later rows repeat the last one
} operand_rows;

INLINE operand_rows key_rows(const view_params *view, global const void *data, int size,
                             const attention_tile *tile, int2 keys)
{
    const operand_rows rows = {
        KV_TYPE,         size,           data, false, 0, key_start(view, tile, keys.x),
        view->stride[2], keys.y - keys.x};
    return rows;
}

// Four elements of a row. The caller's columns are all inside a size that `granule` divides.
INLINE float4 read_four(const operand_rows *rows, int row, int column, const int granule)
{
    const long start =
        rows->listed ? rows->starts[row] : rows->first + min(row, rows->count - 1) * rows->step;
    return load_lanes(rows->type, rows->data, start + column, 1,
                      rows->size % granule ? rows->size - column : 4);
}

#define CLEAR_SUMS(sums, width)                                                                    \
    UNROLL                                                                                         \
    for (int i = 0; i < OWN_ROWS * (width); i++)                                                   \
    (sums)[i] = 0

// This work-item's part of a b^T, for ROWS rows of a and COLUMNS of b. Starts with a barrier.
INLINE void multiply_rows(float4 *products, const operand_rows *a, const operand_rows *b,
                          local float4 *stage)
{
    local float4 *a_tile = stage, *b_tile = stage + DEPTH * ROW_PITCH;
    CLEAR_SUMS(products, 1);
    NO_UNROLL
    for (int depth = 0; depth < OPAQUE(a->size); depth += DEPTH) {
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_SHARE (i, ROWS * DEPTH / 4) {
            const int row = i / (DEPTH / 4), step = i % (DEPTH / 4) * 4;
            stage_steps(a_tile, ROW_PITCH, step, row, read_four(a, row, depth + step, DEPTH));
        }
        FOR_SHARE (i, COLUMNS * DEPTH / 4) {
            const int row = i / (DEPTH / 4), step = i % (DEPTH / 4) * 4;
            stage_steps(b_tile, COLUMN_PITCH, step, row, read_four(b, row, depth + step, DEPTH));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        multiply_tiles(products, 1, a_tile, b_tile, COLUMN_PITCH);
    }
}

// Where the block holds one column of four of this work-item's products, and those products.
#define OWN_SCORES(four, column) ((TILE_X * 4 + (column)) * ROW_PITCH + (four)*DOWN + TILE_Y)
INLINE float4 column_of(const float4 *rows, const int column)
{
    return column == 0   ? (float4)(rows[0].x, rows[1].x, rows[2].x, rows[3].x)
           : column == 1 ? (float4)(rows[0].y, rows[1].y, rows[2].y, rows[3].y)
           : column == 2 ? (float4)(rows[0].z, rows[1].z, rows[2].z, rows[3].z)
                         : (float4)(rows[0].w, rows[1].w, rows[2].w, rows[3].w);
}

INLINE void store_products(local float4 *scores, const float4 *products)
{
    UNROLL
    for (int i = 0; i < OWN_ROWS; i++)
        scores[OWN_SCORES(i / 4, i % 4)] = column_of(products + i / 4 * 4, i % 4);
}

// Whether a column of the block is all zero.
INLINE bool unused(local const float4 *column)
{
    int4 used = 0;
    NO_UNROLL
    for (int four = 0; four < ROWS / 4; four++)
        used |= column[four] != 0;
    return !any(used);
}

// What becomes of NaN and infinity in a row of b, which a weight of 0 would otherwise pass on.
enum { KEEP_NONFINITE, CLEAR_IF_UNUSED, CLEAR_NONFINITE };

// sums[OWN_ROWS][width] += the block times COLUMNS rows of b, where `width` is WIDTH_OF(b's size).
// Starts with a barrier.
INLINE void add_weighted_rows(float4 *sums, const int width, local const float4 *scores,
                              const operand_rows *b, const int treatment, local float4 *stage)
{
    const int pitch = width * ACROSS;
    NO_UNROLL
    for (int depth = 0; depth < OPAQUE(COLUMNS); depth += DEPTH) {
        barrier(CLK_LOCAL_MEM_FENCE);
        FOR_SHARE (i, DEPTH * pitch) {
            const int row = depth + i / pitch;
            const float4 values = read_four(b, row, i % pitch * 4, COLUMNS);
            const bool clear = treatment != KEEP_NONFINITE && any(nonfinite_bits(values) != 0) &&
                               (treatment == CLEAR_NONFINITE || unused(scores + row * ROW_PITCH));
            stage[i] = clear ? (float4)0 : values;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        multiply_tiles(sums, width, scores + depth * ROW_PITCH, stage, pitch);
    }
}

// The column of sums[i], and its store there.
#define OWN_COLUMN(i, width) ((i) % (width)*COLUMNS + TILE_X * 4)
INLINE void store_four(int type, global void *data, long start, int column, const int size,
                       float4 values)
{
    if (column < size)
        store_lanes(type, data, start + column, 1, size % 4 ? size - column : 4, values);
}
