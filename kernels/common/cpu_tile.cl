// Matrix products in private memory for CPU devices.
//
// The register tile is ITEM_ROWS rows by one strip of two vectors. Each step loads the strip
// once and multiplies it by one broadcast scalar a row, which keeps both FMA groups busy.
//
// With one of the -D options of bf16_dot.cl, each float of the two operands is a pair of bf16, and
// one step does the work of two.
#include "bf16_dot.cl"

#ifdef BF16_DOT
#define PER_WORD 2
#define ADD_STEP(sum, a, b) add_bf16_pairs(sum, (uintv)as_uint(a), as_uintv(b))
#else
#define PER_WORD 1
#define ADD_STEP(sum, a, b) ((sum) + (a) * (b))
#endif

#define STRIP (2 * LANES)

// A product c[row][strip] = c * keep + sum over k of a[row][k] * b[k][strip].
// Steps are in floats for a, and in vectors for b and c.
typedef struct {
    floatv *c;
    int c_row_step;
    const float *a;
    int a_row_step, a_step;
    const floatv *b;
    int b_step, depth;
    bool accumulate; // otherwise c is not read
    bool shrinks;    // otherwise keep is 1; a constant one here crashes Mesa's compiler
    floatv keep[2];
    float
        scale; // of a product of pairs that does not accumulate; scaling an operand would round it
} strip_product;

// `height` and `halves` must be constants, so that the sums live in registers. With one half, the
// second vector of b counts as zero.
INLINE void register_tile(const strip_product *p, int first_row, const int height, const int halves)
{
    floatv sums[ITEM_ROWS][2];
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++)
        sums[r][0] = sums[r][1] = 0;
    const float *a = p->a + first_row * p->a_row_step;
    const floatv *b = p->b;
    UNROLL_BY(4)
    for (int k = 0; k < p->depth; k++, a += p->a_step, b += p->b_step) {
        const floatv left = b[0], right = b[1];
        UNROLL
        for (int r = 0; r < ITEM_ROWS; r++) {
            if (r < height) {
                sums[r][0] = ADD_STEP(sums[r][0], a[r * p->a_row_step], left);
                if (halves == 2)
                    sums[r][1] = ADD_STEP(sums[r][1], a[r * p->a_row_step], right);
            }
        }
    }
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++) {
        if (r < height) {
            floatv *c = p->c + (first_row + r) * p->c_row_step;
            UNROLL
            for (int h = 0; h < 2; h++)
                c[h] = !p->accumulate ? (PER_WORD == 2 ? sums[r][h] * p->scale : sums[r][h])
                                      : (p->shrinks ? c[h] * p->keep[h] : c[h]) + sums[r][h];
        }
    }
}

// Covers `rows` rows with tiles. Four rows still hide the latency of an FMA and two do not, so a
// remainder of two is avoided.
#define FOR_TILES(row, rows, TILE)                                                                 \
    do {                                                                                           \
        int row = 0;                                                                               \
        NO_UNROLL                                                                                  \
        for (; (rows)-row >= ITEM_ROWS && (rows)-row != ITEM_ROWS + 2; row += ITEM_ROWS)           \
            TILE(ITEM_ROWS);                                                                       \
        NO_UNROLL                                                                                  \
        for (; (rows)-row >= 4; row += 4)                                                          \
            TILE(4);                                                                               \
        NO_UNROLL                                                                                  \
        for (; row < (rows); row++)                                                                \
            TILE(1);                                                                               \
    } while (0)

INLINE void multiply_strip(const strip_product *p, int rows)
{
#define TILE(height) register_tile(p, row, height, 2)
    FOR_TILES(row, rows, TILE);
#undef TILE
}

// Transposes a square of LANES vectors.
INLINE void transpose_square(floatv *square)
{
    UNROLL
    for (int width = 1; width < LANES; width *= 2) {
        floatv next[LANES];
        UNROLL
        for (int i = 0; i < LANES / 2; i++) {
            next[i] = (floatv)(square[2 * i].even, square[2 * i + 1].even);
            next[i + LANES / 2] = (floatv)(square[2 * i].odd, square[2 * i + 1].odd);
        }
        UNROLL
        for (int i = 0; i < LANES; i++)
            square[i] = next[i];
    }
}
