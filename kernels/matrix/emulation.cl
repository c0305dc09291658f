// A matrix instruction in plain OpenCL C, so that the kernels can be tested without its hardware.
//
// It does D [M, N] += A [M, 16] x B [16, N]. The vendor's file says how many elements of each a
// lane holds, and the row and column of element `e`: A_ELEMENTS, A_PLACE(lane, e) and so on. Those
// follow the vendor's specification, and the functions that load fragments do not use them.

// How many times a wave holds each operand.
#ifndef COPIES
#define COPIES 1
#endif

#define A_ROWS (WAVE * A_ELEMENTS / 16)
#define B_COLUMNS (WAVE * B_ELEMENTS / 16)
#define WAVE_MEMORY local float16 wave_matrices[GROUP_SIZE / WAVE][A_ROWS + B_COLUMNS]
#define WAVE_OF(id) ((wave_place){(id) / WAVE, (id) % WAVE, wave_matrices[(id) / WAVE]})

INLINE float register_element(const uint *registers, int e)
{
    const uint word = registers[e / 2] >> e % 2 * 16;
    return unpack(UNIT_TYPE, (piece)word, 0).x;
}

BETWEEN_BARRIERS void spread_operands(local float *matrices, int lane, const uint *a, const uint *b)
{
    const int copy = lane / (WAVE / COPIES) * 16;
    NO_UNROLL
    for (int e = 0; e < A_ELEMENTS; e++) {
        const int2 at = A_PLACE(lane, e);
        matrices[(copy + at.x) * 16 + at.y] = register_element(a, e);
    }
    NO_UNROLL
    for (int e = 0; e < B_ELEMENTS; e++) {
        const int2 at = B_PLACE(lane, e);
        matrices[(A_ROWS + copy + at.y) * 16 + at.x] = register_element(b, e);
    }
}

// The hardware may read any copy. Odd and even elements read different ones, so both must be right.
BETWEEN_BARRIERS void add_products(local const float16 *matrices, int lane, float *d)
{
    NO_UNROLL
    for (int e = 0; e < D_ELEMENTS; e++) {
        const int2 at = D_PLACE(lane, e);
        const int copy = e % COPIES * 16;
        const float16 terms = matrices[copy + at.x] * matrices[A_ROWS + copy + at.y];
        d[e] += lane_sum(terms.lo.lo + terms.lo.hi + terms.hi.lo + terms.hi.hi);
    }
}

INLINE void emulate(wave_place wave, const uint *a, const uint *b, float *d)
{
    spread_operands((local float *)wave.matrices, wave.lane, a, b);
    barrier(CLK_LOCAL_MEM_FENCE);
    add_products(wave.matrices, wave.lane, d);
    barrier(CLK_LOCAL_MEM_FENCE);
}

INLINE uint exchange(wave_place wave, uint word, int mask)
{
    local uint *words = (local uint *)wave.matrices;
    words[wave.lane] = word;
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint other = words[wave.lane ^ mask];
    barrier(CLK_LOCAL_MEM_FENCE);
    return other;
}
