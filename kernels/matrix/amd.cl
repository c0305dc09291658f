// AMD's matrix instructions of 16 x 16 x 16: WMMA on gfx11 and gfx12, and MFMA on CDNA. See
// fragments.cl.
//
// A lane has one column of the instruction's result. So the right operand goes in as A and the left
// as B, and that column is a row of the sums.
//
// The places are those that AMD's Matrix Instruction Calculator prints.
#if defined(UNIT_WMMA11) || defined(UNIT_WMMA12) || defined(UNIT_MFMA)

#define UNIT_ROWS 16
#define LANE_ROWS 1
#define ROW_LANES (WAVE / 16)
#define SHARE_STEP 16

#if defined(UNIT_WMMA11)
// Both halves of the wave hold all of A and B. They have the even and the odd rows of the result.
#define WAVE 32
#define A_ELEMENTS 16
#define COPIES 2
#define OWN_STEP(lane, e) (e)
#define D_PLACE(lane, e) (int2)(2 * e + lane / 16, lane % 16)
#define BUILT_IN_TYPE_F16 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#define BUILT_IN_TYPE_BF16 __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32
#define OPERAND(type) PASTE(as_, PASTE(type, 16))
#define MODIFIERS
typedef uint8 left_fragment;
typedef float8 lane_sums;
#elif defined(UNIT_WMMA12)
#define WAVE 32
#define A_ELEMENTS 8
#define OWN_STEP(lane, e) (e / 4 * 8 + lane / 16 * 4 + e % 4)
#define D_PLACE(lane, e) (int2)(lane / 16 * 8 + e, lane % 16)
#define BUILT_IN_TYPE_F16 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
#define BUILT_IN_TYPE_BF16 __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12
#define OPERAND(type) PASTE(as_, PASTE(type, 8))
#define MODIFIERS
typedef uint4 left_fragment;
typedef float8 lane_sums;
#else
#define WAVE 64
#define A_ELEMENTS 4
#define OWN_STEP(lane, e) (lane / 16 * 4 + e)
#define D_PLACE(lane, e) (int2)(lane / 16 * 4 + e, lane % 16)
#define BUILT_IN_TYPE_F16 __builtin_amdgcn_mfma_f32_16x16x16f16
#define BUILT_IN_TYPE_BF16 __builtin_amdgcn_mfma_f32_16x16x16bf16_1k
#define OPERAND(type) PASTE(as_, PASTE(type, 4))
#define MODIFIERS , 0, 0, 0
typedef uint2 left_fragment;
typedef float4 lane_sums;
#endif

typedef left_fragment right_fragment;

#ifdef EMULATED
#define B_ELEMENTS A_ELEMENTS
#define D_ELEMENTS (256 / WAVE)
#define A_PLACE(lane, e) (int2)(lane % 16, OWN_STEP(lane, e))
#define B_PLACE(lane, e) (int2)(OWN_STEP(lane, e), lane % 16)

INLINE lane_sums instruction(wave_place wave, right_fragment a, left_fragment b, lane_sums d)
{
    emulate(wave, (const uint *)&a, (const uint *)&b, (float *)&d);
    return d;
}
#else
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define ELEMENT_TYPE_F16 half
#define ELEMENT_TYPE_BF16 short
#define as_operand OPERAND(PASTE(ELEMENT_, UNIT_TYPE))

INLINE lane_sums instruction(wave_place wave, right_fragment a, left_fragment b, lane_sums d)
{
    return PASTE(BUILT_IN_, UNIT_TYPE)(as_operand(a), as_operand(b), d MODIFIERS);
}

INLINE uint exchange(wave_place wave, uint word, int mask)
{
    return __builtin_amdgcn_ds_bpermute(4 * (wave.lane ^ mask), word);
}
#endif

INLINE int lane_row(int lane, int r)
{
    return lane % 16;
}

// A lane takes consecutive steps. Their order is of no account while both operands have the same.
INLINE left_fragment own_steps(int lane, local const uint *row)
{
#ifdef UNIT_WMMA11
    return (uint8)(((local const uint4 *)row)[0], ((local const uint4 *)row)[1]);
#else
    return ((local const left_fragment *)row)[lane / 16];
#endif
}

INLINE left_fragment load_left(int lane, local const uint *tile, const int pitch)
{
    return own_steps(lane, tile + lane % 16 * pitch);
}

INLINE right_fragment load_right(int lane, local const uint *tile, const int pitch)
{
#ifdef UNIT_WMMA11
    // The even rows of A are the first eight columns, so that each lane's are consecutive.
    return own_steps(lane, tile + (lane % 2 * 8 + lane % 16 / 2) * pitch);
#else
    return load_left(lane, tile, pitch);
#endif
}

INLINE left_fragment as_left(wave_place wave, const uint2 *fours)
{
#if defined(UNIT_WMMA11)
    uint words[4] = {fours[0].x, fours[0].y, fours[1].x, fours[1].y};
    FOR_REGISTERS (i, 4)
        words[i] = exchange(wave, words[i], SHARE_STEP);
    const uint4 own = (uint4)(fours[0], fours[1]),
                other = (uint4)(words[0], words[1], words[2], words[3]);
    return wave.lane < 16 ? (uint8)(own, other) : (uint8)(other, own);
#elif defined(UNIT_WMMA12)
    return (uint4)(fours[0], fours[1]);
#else
    return fours[0];
#endif
}

INLINE void multiply(wave_place wave, left_fragment left, right_fragment right, float4 *sums)
{
#ifdef UNIT_MFMA
    sums[0] = instruction(wave, right, left, sums[0]);
#else
    const float8 result = instruction(wave, right, left, (float8)(sums[0], sums[1]));
    sums[0] = result.lo;
    sums[1] = result.hi;
#endif
}

#endif
