// The integer products of dot_slabs_cpu.cl in Arm's smmla, for vectors of 4 and levels below 8
// bits. If DOT_I8MM is 0, plain OpenCL C stands in.
#include "arm_instruction.cl"

// Each operand is two rows of eight signed bytes. sum[2 * i + j] += a[i] . b[j]
INLINE int4 add_products(int4 sum, int4 a, int4 b)
{
#if DOT_I8MM
    ARM_INSTRUCTION(ARM_SMMLA, sum, a, b);
#else
    UNROLL
    for (int shift = 0; shift < 32; shift += 8) {
        const int4 left = a << shift >> 24, right = b << shift >> 24;
        sum += left.xxzz * right.xzxz + left.yyww * right.ywyw;
    }
#endif
    return sum;
}

// Words w and w + 1 become those eight steps of the vector's first two outputs, and of its last
// two.
INLINE void stage_levels(intv words[WORDS][2], const int v, const intv *levels)
{
    const int4 signs = as_int(0x80808080u), centres = CENTRE_OF(LAYOUT) * 0x01010101;
    UNROLL
    for (int w = 0; w < WORDS; w += 2) {
        // The top bit of each byte stops it from borrowing from the next.
        const int8 both = as_int8((uint8)(as_uint4(levels[w] | signs) - as_uint4(centres),
                                          as_uint4(levels[w + 1] | signs) - as_uint4(centres)));
        words[w][v] = both.s0415 ^ signs;
        words[w + 1][v] = both.s2637 ^ signs;
    }
}

INLINE void dot_span(intv dots[ITEM_ROWS][2], const int height, const intv words[WORDS][2],
                     global const x_element *const *x, long index, const int span)
{
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r += 2) {
        if (r >= height)
            continue;
        int4 squares[2][2] = {{0, 0}, {0, 0}}; // two rows by two outputs each
        UNROLL
        for (int step = 0; step < WORDS / SPANS; step += 2) {
            const int w = span * WORDS / SPANS + step;
            const int4 rows = (int4)(vload2(0, x[r][index].words + w),
                                     vload2(0, x[r + (r + 1 < height)][index].words + w));
            UNROLL
            for (int i = 0; i < 4; i++)
                squares[i / 2][i % 2] =
                    add_products(squares[i / 2][i % 2], rows, words[w + i % 2][i / 2]);
        }
        UNROLL
        for (int v = 0; v < 2; v++) {
            dots[r][v] = (int4)(squares[v][0].lo, squares[v][1].lo);
            dots[r + 1][v] = (int4)(squares[v][0].hi, squares[v][1].hi);
        }
    }
}
