// A batched product of any layouts and types for CPU devices. A work-item takes one tile. As it
// goes, it copies a to its stack as f32 [row][step], and b as [step][column].
//
//   TILE_ROWS, TILE_COLUMNS  of the tile
//   TILE_DEPTH               steps that are copied at a time
//   ITEM_ROWS                as in cpu_tile.cl
#include "../common/cpu_tile.cl"
#include "matmul.cl"

#define A_PITCH (TILE_DEPTH / LANES + 16 / LANES) // in vectors, an odd number of cache lines
#define B_PITCH (TILE_COLUMNS / LANES + 16 / LANES)

// Part of a matrix. Its element (line, column) is at start + line * steps.x + column * steps.y.
typedef struct {
    global const void *data;
    int type, lines, columns;
    long start;
    long2 steps;
} matrix_part;

// Copies it to block[line][pitch], with zeros up to whole vectors. The loads run along whichever
// axis is contiguous.
OUTLINED void stage_part(matrix_part part, floatv *block, int pitch)
{
    const bool turns = part.steps.y != 1 && part.steps.x == 1;
    const long2 steps = turns ? part.steps.yx : part.steps;
    const int runs = turns ? part.columns : part.lines, length = turns ? part.lines : part.columns;
    NO_UNROLL
    for (int run = 0; run < runs; run += LANES) {
        NO_UNROLL
        for (int done = 0; done < length; done += LANES) {
            const long at = part.start + run * steps.x + done * steps.y;
            floatv square[LANES];
            if (part.type == TYPE_F32 && steps.y == 1 && min(runs - run, length - done) >= LANES) {
                UNROLL
                for (int l = 0; l < LANES; l++)
                    square[l] = loadv_F32(part.data, at + l * steps.x);
            } else {
                floatv ragged[LANES];
                NO_UNROLL
                for (int l = 0; l < LANES; l++)
                    ragged[l] = load_lanes(part.type, part.data, at + l * steps.x, steps.y,
                                           run + l < runs ? length - done : 0);
                UNROLL
                for (int l = 0; l < LANES; l++)
                    square[l] = ragged[l];
            }
            if (turns)
                transpose_square(square);
            floatv *corner =
                block + (turns ? done * pitch + run / LANES : run * pitch + done / LANES);
            UNROLL
            for (int l = 0; l < LANES; l++)
                corner[l * pitch] = square[l];
        }
    }
}

// Rows in memory, of which a strip's tiles prefetch some bytes each.
typedef struct {
    global const uchar *first;
    long pitch;
    int bytes;
} later_rows;

OUTLINED void multiply_and_prefetch(floatv *sums, const float *a, const floatv *b, int rows,
                                    int depth, bool accumulate, later_rows later)
{
    const strip_product product = {.c = sums,
                                   .c_row_step = B_PITCH,
                                   .a = a,
                                   .a_row_step = A_PITCH * LANES,
                                   .a_step = 1,
                                   .b = b,
                                   .b_step = B_PITCH,
                                   .depth = depth,
                                   .accumulate = accumulate};
#define TILE(height)                                                                               \
    do {                                                                                           \
        NO_UNROLL                                                                                  \
        for (int at = 0; at < later.bytes; at += 64) {                                             \
            UNROLL                                                                                 \
            for (int r = 0; r < height; r++)                                                       \
                PREFETCH(later.first + (row + r) * later.pitch + at);                              \
        }                                                                                          \
        register_tile(&product, row, height, 2);                                                   \
    } while (0)
    FOR_TILES(row, rows, TILE);
}

// One strip's share of `width` elements in each row from `start` on.
INLINE later_rows share_of_rows(const view_params *view, global const void *data, long start,
                                int width, int strip, int strips)
{
    const int size = type_size(view->type), bytes = ROUND_UP(CEIL_DIV(width * size, strips), 64);
    const later_rows share = {(global const uchar *)data + start * size + strip * bytes,
                              view->stride[2] * size, view->stride[3] == 1 ? bytes : 0};
    return share;
}

OUTLINED void multiply(long index, ARGUMENTS(matmul_params, MATMUL_BUFFERS))
{
    const matmul_tile tile = locate_tile(&p, index, TILE_ROWS, TILE_COLUMNS);
    const int rows = min((long)TILE_ROWS, p.m - tile.row),
              columns = min((long)TILE_COLUMNS, p.n - tile.column),
              strips = CEIL_DIV(columns, STRIP);
    const long corner = index_of(&p.c, tile.i0, tile.i1, tile.row, tile.column);
    floatv a_block[TILE_ROWS * A_PITCH], b_block[TILE_DEPTH * B_PITCH], sums[TILE_ROWS * B_PITCH];
    // A product of no steps has one turn too, which gives zeros.
    for (long k = 0; k == 0 || k < p.k; k += TILE_DEPTH) {
        const int depth = min((long)TILE_DEPTH, p.k - k);
        const long a_start = index_of(&p.a, tile.i0, tile.i1, tile.row, k);
        stage_part(
            (matrix_part){a, p.a.type, rows, depth, a_start, (long2)(p.a.stride[2], p.a.stride[3])},
            a_block, A_PITCH);
        stage_part((matrix_part){b, p.b.type, depth, columns, start_of_b(&p, &tile, k),
                                 (long2)(p.b.stride[3], p.b.stride[2])},
                   b_block, B_PITCH);
        // The last strip may have a vector that nothing has filled.
        for (int step = 0; CEIL_DIV(columns, LANES) % 2 && step < depth; step++)
            b_block[step * B_PITCH + 2 * strips - 1] = 0;
        NO_UNROLL
        for (int strip = 0; strip < strips; strip++) {
            const later_rows later =
                k + depth < p.k
                    ? share_of_rows(&p.a, a, a_start + TILE_DEPTH, TILE_DEPTH, strip, strips)
                    : share_of_rows(&p.c, c, corner, columns, strip, strips);
            multiply_and_prefetch(sums + 2 * strip, (const float *)a_block, b_block + 2 * strip,
                                  rows, depth, k > 0, later);
        }
    }
    const int plain =
        p.c.type == TYPE_F32 && p.c.stride[3] == 1 && !p.accumulate ? columns / LANES : 0;
    for (int row = 0; row < rows; row++) {
        for (int v = 0; v < plain; v++)
            storev_F32(c, corner + row * p.c.stride[2] + v * LANES, sums[row * B_PITCH + v]);
        NO_UNROLL
        for (int v = plain; v * LANES < columns; v++)
            store_results(&p, &tile, c, tile.row + row, tile.column + v * LANES,
                          sums[row * B_PITCH + v]);
    }
}

KERNEL matmul_cpu(long first_group, ARGUMENTS(matmul_params, MATMUL_BUFFERS))
{
    multiply(GROUP_ID, PASS_ARGUMENTS(MATMUL_BUFFERS));
}
