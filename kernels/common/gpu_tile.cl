// Products of tiles in local memory, for GPUs.
//
//   TILE_ROWS, TILE_COLUMNS  of the work-group's tile of results
//   ITEM_ROWS                of a work-item's register tile
//   TILE_DEPTH               steps of a product that are staged at a time
//   ROLLED_STAGES            see FOR_STAGE
//
// The work-items form a grid of DOWN x ACROSS. Item (Y, X) owns rows Y, Y + DOWN, ... and columns
// 4X to 4X + 3 of every 4 * ACROSS, so that neighbours read neighbouring words or the same one:
//
//              X = 0   X = 1       X = 0   X = 1
//     Y = 0    aaaa    bbbb  ...   aaaa    bbbb  ...
//     Y = 1    cccc    dddd        cccc    dddd
//      ...
//     Y = 0    aaaa    bbbb        aaaa    bbbb
//
// Operands pass through two slots of local memory in turn. A stage is fetched into registers while
// the one before it is multiplied, and then put into the other slot, so it costs one barrier.
#include "pieces.cl"

// The macros below find the work-item's number in `id`. A long loop takes it anew from this, with a
// count that is never negative. Otherwise compilers work out every address that follows from it
// before the loop, and spill to hold them. A sum would be narrowed to two bits, which Oclgrind gets
// wrong.
#define FRESH_ID(count) ((LOCAL_ID ^ ((count) >> 31)) & (GROUP_SIZE - 1))

#define DOWN (TILE_ROWS / ITEM_ROWS)
#define ACROSS (GROUP_SIZE / DOWN)
#define ITEM_X (id % ACROSS)
#define ITEM_Y (id / ACROSS)
#define OWN_ROW(r) ((r)*DOWN + ITEM_Y)
#define OWN_COLUMN(c) (((c)*ACROSS + ITEM_X) * 4)
#define WIDTH_OF(columns) CEIL_DIV(columns, 4 * ACROSS) // float4s of one row in one work-item

#define rotate_rows(values, last) rotate_fours(values, ITEM_ROWS, last)

// The loop through a stage. If it is unrolled, Intel's compiler moves all its reads to the top and
// spills, and a CPU's driver takes minutes to compile it.
#ifdef ROLLED_STAGES
#define FOR_STAGE(i, count)                                                                        \
    NO_UNROLL                                                                                      \
    for (int i = 0; i < OPAQUE(count); i++)
#else
#define FOR_STAGE(i, count)                                                                        \
    UNROLL                                                                                         \
    for (int i = 0; i < (count); i++)
#endif

// A left operand is staged as [steps / 4][rows]. The padding spreads a write over all banks.
#define LEFT_PITCH(rows) ((rows) + 32 / TILE_DEPTH)
#define LEFT_SIZE(rows, steps) ((steps) / 4 * LEFT_PITCH(rows))

// Registers for the pieces of a stage.
#define AHEAD(rows, columns, type)                                                                 \
    CEIL_DIV((rows) * (columns)*BYTES_IN_PIECE(type) / 16, GROUP_SIZE)

typedef struct {
    local float4 *slots;
    int size, offset; // of a slot, and of the one that was written last
} double_buffer;

// The slot that no work-item still reads, provided that a barrier followed the last write.
INLINE local float4 *next_slot(double_buffer *staging)
{
    staging->offset = staging->size - staging->offset;
    return staging->slots + staging->offset;
}

// The shape of a stage, all constants. Its float4 (row, four) lies at row * row_pitch + four *
// pitch.
typedef struct {
    int type, rows, columns, row_pitch, pitch;
} stage;

INLINE stage left_stage(int type, int rows)
{
    const stage shape = {type, rows, TILE_DEPTH, 1, LEFT_PITCH(rows)};
    return shape;
}

INLINE stage right_stage(int type, int steps, int width)
{
    const stage shape = {type, steps, width * 4 * ACROSS, width * ACROSS, 1};
    return shape;
}

// Deals a stage's pieces out. The body sees `n`, which counts the work-item's own.
#define FOR_PIECES(shape)                                                                          \
    UNROLL                                                                                         \
    for (int each = PIECE_ELEMENTS(bytes_in_piece((shape).type)), in_row = (shape).columns / each, \
             pieces = (shape).rows * in_row, n = 0, i = id;                                        \
         n * GROUP_SIZE < pieces; n++, i += GROUP_SIZE)                                            \
        if (pieces % GROUP_SIZE == 0 || i < pieces)
#define PIECE_ROW (i / in_row)
#define PIECE_COLUMN (i % in_row * each)

INLINE void put_piece(local float4 *slot, stage shape, int row, int column, piece bits)
{
    UNROLL
    for (int four = 0; four < 2; four++)
        if (four < PIECE_FOURS(bytes_in_piece(shape.type)))
            slot[row * shape.row_pitch + (column / 4 + four) * shape.pitch] =
                unpack(shape.type, bits, four);
}

INLINE void put_stage(int id, local float4 *slot, stage shape, const piece *ahead)
{
    FOR_PIECES (shape)
        put_piece(slot, shape, PIECE_ROW, PIECE_COLUMN, ahead[n]);
}

// Four steps for each of the work-item's rows, whose sums lie `pitch` apart. Rows go in pairs,
// which keeps an FMA eight instructions from the one that it waits for.
INLINE void add_to_rows(float4 *sums, const int pitch, const float4 *a, const float4 *b)
{
    UNROLL
    for (int i = 0; i < 4 * ITEM_ROWS; i++) {
        const int together = ITEM_ROWS > 1 ? 2 : 1,
                  r = i / (4 * together) * together + i % together, step = i / together % 4;
        sums[r * pitch] += (step == 0   ? a[r].x
                            : step == 1 ? a[r].y
                            : step == 2 ? a[r].z
                                        : a[r].w) *
                           b[step];
    }
}

// sums[ITEM_ROWS][width] += left x right, over `steps`. Both numbers are constants.
INLINE void multiply_stage(int id, float4 *sums, const int width, const int steps,
                           local const float4 *left, local const float4 *right)
{
    left += ITEM_Y;
    right += ITEM_X;
    FOR_STAGE (four, steps / 4) {
        float4 a[ITEM_ROWS];
        UNROLL
        for (int r = 0; r < ITEM_ROWS; r++)
            a[r] = left[four * LEFT_PITCH(TILE_ROWS) + r * DOWN];
        UNROLL
        for (int c = 0; c < width; c++) {
            float4 b[4];
            UNROLL
            for (int step = 0; step < 4; step++)
                b[step] = right[((4 * four + step) * width + c) * ACROSS];
            add_to_rows(sums + c, width, a, b);
        }
    }
}
