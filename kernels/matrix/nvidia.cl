// NVIDIA's tensor cores from sm_80 on: mma.m16n8k16, twice for 16 columns. See fragments.cl.
//
// Lane 4g + t has columns 2t and 2t + 1 of each product, and steps 2t, 2t + 1, 2t + 8 and 2t + 9 of
// each operand. Both are dealt out so that they are the fragment's 4t to 4t + 3.
#include "../common/shuffle.cl"
#ifdef UNIT_MMA

#define WAVE 32
#define UNIT_ROWS 16
#define LANE_ROWS 2
#define ROW_LANES 4
#define SHARE_STEP 1

typedef uint4 left_fragment;  // A
typedef uint4 right_fragment; // B of each product

#ifdef EMULATED
// As the PTX ISA has them, under "Matrix Fragments for mma.m16n8k16 with floating point type".
#define A_ELEMENTS 8
#define B_ELEMENTS 4
#define D_ELEMENTS 4
#define A_PLACE(lane, e) (int2)(lane / 4 + e / 2 % 2 * 8, lane % 4 * 2 + e % 2 + e / 4 * 8)
#define B_PLACE(lane, e) (int2)(lane % 4 * 2 + e % 2 + e / 2 * 8, lane / 4)
#define D_PLACE(lane, e) (int2)(lane / 4 + e / 2 * 8, lane % 4 * 2 + e % 2)

INLINE float4 mma(wave_place wave, uint4 a, uint2 b, float4 d)
{
    emulate(wave, (const uint *)&a, (const uint *)&b, (float *)&d);
    return d;
}
#else
#define PTX_TYPE_F16 "f16"
#define PTX_TYPE_BF16 "bf16"
#define PTX_TYPE PASTE(PTX_, UNIT_TYPE)

INLINE float4 mma(wave_place wave, uint4 a, uint2 b, float4 d)
{
    float d0 = d.x, d1 = d.y, d2 = d.z, d3 = d.w;
    __asm__ volatile("mma.sync.aligned.m16n8k16.row.col.f32." PTX_TYPE "." PTX_TYPE ".f32 "
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3)
                     : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return (float4)(d0, d1, d2, d3);
}

INLINE uint exchange(wave_place wave, uint word, int mask)
{
    return as_uint(shuffle_xor(as_float(word), mask));
}

INLINE uint ptx_round_two(float2 values)
{
    uint word;
    __asm__("cvt.rn." PTX_TYPE "x2.f32 %0, %1, %2;" : "=r"(word) : "f"(values.y), "f"(values.x));
    return word;
}
#define round_two ptx_round_two
#endif

INLINE int lane_row(int lane, int r)
{
    return lane / 4 + 8 * r;
}

INLINE left_fragment as_left(wave_place wave, const uint2 *fours)
{
    return (uint4)(fours[0].x, fours[1].x, fours[0].y, fours[1].y);
}

INLINE uint2 own_steps(int lane, local const uint *row)
{
    return ((local const uint2 *)row)[lane % 4];
}

INLINE left_fragment load_left(int lane, local const uint *tile, const int pitch)
{
    const uint2 upper = own_steps(lane, tile + lane_row(lane, 0) * pitch),
                lower = own_steps(lane, tile + lane_row(lane, 1) * pitch);
    return (uint4)(upper.x, lower.x, upper.y, lower.y);
}

INLINE right_fragment load_right(int lane, local const uint *tile, const int pitch)
{
    tile += (lane / 8 * 4 + lane / 4 % 2) * pitch;
    return (uint4)(own_steps(lane, tile), own_steps(lane, tile + 2 * pitch));
}

INLINE void multiply(wave_place wave, left_fragment left, right_fragment right, float4 *sums)
{
    const float4 first = mma(wave, left, right.lo, (float4)(sums[0].lo, sums[1].lo)),
                 second = mma(wave, left, right.hi, (float4)(sums[0].hi, sums[1].hi));
    sums[0] = (float4)(first.lo, second.lo);
    sums[1] = (float4)(first.hi, second.hi);
}

#endif
