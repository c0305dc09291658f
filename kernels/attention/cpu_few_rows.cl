// The two products of a few rows with a streamed block of keys, with the vectors along the head.
#include "cpu_stream.cl"

#define HEAD_VECTORS CEIL_DIV(HEAD_SIZE, LANES)
#define VALUE_VECTORS CEIL_DIV(VALUE_SIZE, LANES)
#define HEIGHT 4                    // the most rows at a time
#define SUMS (LANES == 16 ? 16 : 8) // vectors that stay in registers

typedef struct {
    floatv q[HEAD_VECTORS], out[VALUE_VECTORS];
    floatv weights[BLOCK / LANES];
    floatv sum;
    float largest, keep; // keep: what the output so far shrinks by in this block
    score_row row;
} row_state;

// Where vector `d` of a row starts. The last one of a ragged row overlaps the one before it, since
// a partial vector would move a lane at a time.
INLINE int vector_start(int d, int size)
{
    return size < LANES ? 0 : size % LANES ? min(d * LANES, size - LANES) : d * LANES;
}

// A macro, so that the tests are gone before the loops round it are unrolled.
#define ROW_VECTOR(type, row, d, size)                                                             \
    ((size) < LANES ? load_lanes(type, row, 0, 1, size)                                            \
                    : load_vector(type, row, vector_start(d, size)))

#define CACHED_VECTOR(row, d, size)                                                                \
    (KV_TYPE == TYPE_Q8_0 ? load_q8_vector(row, size, vector_start(d, size),                       \
                                           (size) > Q8_BLOCK && (size) % LANES != 0)               \
                          : ROW_VECTOR(KV_TYPE, row, d, size))

// Vector `d` of a query or key without the overlap, which a sum must not count twice.
INLINE floatv without_overlap(floatv values, int d)
{
    return HEAD_SIZE % LANES == 0                                ? values
           : vector_start(d, HEAD_SIZE) + LANE_INDEX < d * LANES ? (floatv)0
                                                                 : values;
}

// Adding neighbours while halving the count of vectors needs few shuffles. Here each four lanes get
// two sums of a's four, and two of b's.
INLINE floatv add_pairs(floatv a, floatv b)
{
#if LANES == 4
    return (floatv)(a.s02, b.s02) + (floatv)(a.s13, b.s13);
#elif LANES == 8
    return (floatv)(a.s02, b.s02, a.s46, b.s46) + (floatv)(a.s13, b.s13, a.s57, b.s57);
#else
    return (floatv)(a.s02, b.s02, a.s46, b.s46, a.s8a, b.s8a, a.sce, b.sce) +
           (floatv)(a.s13, b.s13, a.s57, b.s57, a.s9b, b.s9b, a.sdf, b.sdf);
#endif
}

// Adds up the fours of each of LANES / 4 vectors.
INLINE floatv add_fours(const floatv *v)
{
#if LANES == 4
    return v[0];
#elif LANES == 8
    return (floatv)(v[0].lo, v[1].lo) + (floatv)(v[0].hi, v[1].hi);
#else
#define HALVE(a, b)                                                                                \
    ((floatv)(a.lo.lo, a.hi.lo, b.lo.lo, b.hi.lo) + (floatv)(a.lo.hi, a.hi.hi, b.lo.hi, b.hi.hi))
    const floatv first = HALVE(v[0], v[1]), second = HALVE(v[2], v[3]);
    return HALVE(first, second);
#endif
}

// An unrolled loop of `count` turns, a constant of at most `most`. Clang unrolls before it inlines,
// and so needs a bound that it can already see.
#define FOR_UNROLLED(i, count, most)                                                               \
    UNROLL                                                                                         \
    for (int i = 0; i < (most); i++)                                                               \
        if (i < (count))

// Puts the products of `height` rows with the block's keys in their weights.
INLINE void multiply_keys(row_state *states, const int height, const block_rows *keys,
                          const read_ahead *ahead)
{
    const int width = 4 * height <= SUMS ? 4 : 2; // keys at a time
    floatv fours[HEIGHT][BLOCK / 4]; // each four lanes have a part of four keys' products
    NO_UNROLL
    for (int four = 0; four < BLOCK / 4; four++) {
        floatv pairs[HEIGHT][2];
        FOR_UNROLLED (part, 4 / width, 16 / SUMS) {
            const int first = 4 * four + part * width;
            floatv sums[HEIGHT][4] = {0};
            UNROLL_BY(8)
            for (int d = 0; d < HEAD_VECTORS; d++) {
                prefetch_ahead(ahead, first / width, BLOCK / width, d, HEAD_VECTORS);
                FOR_UNROLLED (j, width, 4) {
                    const floatv key =
                        without_overlap(CACHED_VECTOR(ROW_OF(keys, first + j), d, HEAD_SIZE), d);
                    FOR_UNROLLED (r, height, HEIGHT)
                        sums[r][j] += states[r].q[d] * key;
                }
            }
            FOR_UNROLLED (r, height, HEIGHT)
                FOR_UNROLLED (j, width / 2, 2)
                    pairs[r][part + j] = add_pairs(sums[r][2 * j], sums[r][2 * j + 1]);
        }
        FOR_UNROLLED (r, height, HEIGHT)
            fours[r][four] = add_pairs(pairs[r][0], pairs[r][1]);
    }
    NO_UNROLL
    for (int r = 0; r < height; r++) {
        UNROLL
        for (int j = 0; j < BLOCK / LANES; j++)
            states[r].weights[j] = add_fours(fours[r] + j * LANES / 4);
    }
}

#define WIDEST (VALUE_VECTORS < 8 ? VALUE_VECTORS : 8)

// out = out * keep + weights x values, for `height` rows and the keys that `values` does not skip.
INLINE void add_values(row_state *states, const int height, const block_rows *values,
                       const read_ahead *ahead)
{
    const int most = SUMS / (height == 3 ? 4 : height), width = most < WIDEST ? most : WIDEST,
              passes = CEIL_DIV(VALUE_VECTORS, width);
    NO_UNROLL
    for (int pass = 0; pass < passes; pass++) {
        // The last pass overlaps the one before it, and stores only what is new.
        const int first = min(pass * width, VALUE_VECTORS - width);
        floatv sums[HEIGHT][WIDEST] = {0};
        NO_UNROLL
        for (int two = 0; two < BLOCK / 2; two++) {
            UNROLL
            for (int j = 0; j < 2; j++) {
                const int n = 2 * two + j;
                prefetch_ahead(ahead, pass * (BLOCK / 2) + two, passes * (BLOCK / 2), j, 2);
                if (values->skipped >> n & 1)
                    continue;
                FOR_UNROLLED (d, width, WIDEST) {
                    const floatv value = CACHED_VECTOR(ROW_OF(values, n), first + d, VALUE_SIZE);
                    FOR_UNROLLED (r, height, HEIGHT)
                        sums[r][d] += ((const float *)states[r].weights)[n] * value;
                }
            }
        }
        FOR_UNROLLED (d, width, WIDEST)
            FOR_UNROLLED (r, height, HEIGHT)
                if (VALUE_VECTORS % width == 0 || first + d >= pass * width)
                    states[r].out[first + d] =
                        states[r].out[first + d] * states[r].keep + sums[r][d];
    }
}

// A function for each height. Together they would take a driver several times as long to compile.
#define DEFINE_HEIGHT(step, height)                                                                \
    OUTLINED void step##_##height(row_state *states, const block_rows *block,                      \
                                  const read_ahead *ahead)                                         \
    {                                                                                              \
        step(states, height, block, ahead);                                                        \
    }
#define DEFINE_HEIGHTS(step)                                                                       \
    DEFINE_HEIGHT(step, 4) DEFINE_HEIGHT(step, 3) DEFINE_HEIGHT(step, 2) DEFINE_HEIGHT(step, 1)
DEFINE_HEIGHTS(multiply_keys)
DEFINE_HEIGHTS(add_values)

// Four rows at a time, and then the rest.
#define FOR_ROWS(step, block)                                                                      \
    do {                                                                                           \
        int r = 0;                                                                                 \
        NO_UNROLL                                                                                  \
        for (; TILE_ROWS >= 4 && r + 4 <= rows; r += 4)                                            \
            step##_4(states + r, block, &ahead);                                                   \
        if (TILE_ROWS >= 3 && r + 3 == rows)                                                       \
            step##_3(states + r, block, &ahead);                                                   \
        else if (TILE_ROWS >= 2 && r + 2 == rows)                                                  \
            step##_2(states + r, block, &ahead);                                                   \
        else if (r < rows)                                                                         \
            step##_1(states + r, block, &ahead);                                                   \
    } while (0)
