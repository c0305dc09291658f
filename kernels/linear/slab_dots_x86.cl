// The integer products of dot_slabs_cpu.cl, in the instructions of short_dots.cl.
#include "short_dots.cl"

#if DOT_BITS == 8
#define MULTIPLY dot_shorts
#define ADD add_ints
#define WIDEN(dots) (dots)
#define START(x, span, products) (products)
#else
#define MULTIPLY dot_bytes
#define ADD add_shorts
#define WIDEN(dots) dot_shorts(dots, BOTH_SHORTS(1))
#define START(x, span, products)                                                                   \
    (CENTRE_OF(LAYOUT) ? add_shorts((x)->starts[span], products) : (products))
#endif

INLINE void stage_levels(intv words[WORDS][2], const int v, const intv *levels)
{
    UNROLL
    for (int w = 0; w < WORDS; w++)
        words[w][v] = DOT_BITS < 8 ? levels[w % 8]
                                   : add_shorts(levels[w / 2] >> 8 * (w % 2) & BOTH_SHORTS(255),
                                                BOTH_SHORTS(-CENTRE_OF(LAYOUT)));
}

INLINE void dot_span(intv dots[ITEM_ROWS][2], const int height, const intv words[WORDS][2],
                     global const x_element *const *x, long index, const int span)
{
    UNROLL
    for (int step = 0; step < WORDS / SPANS; step++) {
        const int w = span * WORDS / SPANS + step;
        UNROLL
        for (int i = 0; i < 2 * ITEM_ROWS; i++) {
            const int r = i / 2, v = i % 2;
            if (r < height) {
                const intv products = MULTIPLY(words[w][v], x[r][index].words[w]);
                dots[r][v] = step ? ADD(dots[r][v], products) : START(x[r] + index, span, products);
            }
        }
    }
    UNROLL
    for (int i = 0; i < 2 * ITEM_ROWS; i++)
        if (i / 2 < height)
            dots[i / 2][i % 2] = WIDEN(dots[i / 2][i % 2]);
}
