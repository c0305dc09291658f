// Intel's dpas, through cl_intel_subgroup_matrix_multiply_accumulate, twice for 16 columns. It
// works only at a device's least sub-group size: 8 on Arc's A series, and 16 on later GPUs. See
// fragments.cl.
//
// A lane has one column of the instruction's result. So the right operand goes in as A and the left
// as B, and the lane has a whole row of the sums.
#if defined(UNIT_DPAS8) || defined(UNIT_DPAS16)

// The lanes divide the 16 steps of each row of A among them.
#ifdef UNIT_DPAS8
#define WAVE 8
#define STEPS int
#else
#define WAVE 16
#define STEPS short
#endif

#define UNIT_ROWS WAVE
#define LANE_ROWS 1
#define ROW_LANES 1
#define SHARE_STEP 1

typedef PASTE(STEPS, 8) eight_rows;
typedef PASTE(STEPS, 16) right_fragment;
typedef int8 left_fragment;

#ifdef EMULATED
// As the extension's specification has them.
#define A_ELEMENTS (8 * 16 / WAVE)
#define B_ELEMENTS 16
#define D_ELEMENTS 8
#define A_PLACE(lane, e) (int2)(e / (16 / WAVE), lane * (16 / WAVE) + e % (16 / WAVE))
#define B_PLACE(lane, e) (int2)(e, lane)
#define D_PLACE(lane, e) (int2)(e, lane)

INLINE float8 dpas(wave_place wave, eight_rows a, int8 b, float8 d)
{
    emulate(wave, (const uint *)&a, (const uint *)&b, (float *)&d);
    return d;
}
#else
#undef KERNEL
#define KERNEL                                                                                     \
    kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))                                 \
    __attribute__((intel_reqd_sub_group_size(WAVE))) void

#define BUILT_IN_TYPE_F16 intel_sub_group_f16_f16_matrix_mad_k16
#define BUILT_IN_TYPE_BF16 intel_sub_group_bf16_bf16_matrix_mad_k16
#define BUILT_IN PASTE(BUILT_IN_, UNIT_TYPE)

// Some drivers have the function and do not declare it.
float8 __attribute__((overloadable)) BUILT_IN(eight_rows a, int8 b, float8 sums);

INLINE float8 dpas(wave_place wave, eight_rows a, int8 b, float8 d)
{
    return BUILT_IN(a, b, d);
}

INLINE uint exchange(wave_place wave, uint word, int mask)
{
    return intel_sub_group_shuffle_xor(word, (uint)mask);
}
#endif

INLINE int lane_row(int lane, int r)
{
    return lane;
}

INLINE left_fragment load_left(int lane, local const uint *tile, const int pitch)
{
    local const int4 *row = (local const int4 *)(tile + lane * pitch);
    return (int8)(row[0], row[1]);
}

INLINE eight_rows own_steps(int lane, local const uint *tile, const int pitch)
{
    // Through a type that may alias the words, as a short may not.
    typedef STEPS __attribute__((may_alias)) steps;
    local const steps *at = (local const steps *)tile + lane;
    const int row = pitch * (WAVE / 8);
    return (eight_rows)(at[0], at[row], at[2 * row], at[3 * row], at[4 * row], at[5 * row],
                        at[6 * row], at[7 * row]);
}

INLINE right_fragment load_right(int lane, local const uint *tile, const int pitch)
{
    return (right_fragment)(own_steps(lane, tile, pitch), own_steps(lane, tile + 8 * pitch, pitch));
}

INLINE left_fragment as_left(wave_place wave, const uint2 *fours)
{
    return as_int8((uint8)(fours[0], fours[1], fours[2], fours[3]));
}

INLINE void multiply(wave_place wave, left_fragment left, right_fragment right, float4 *sums)
{
    const float8 first = dpas(wave, right.lo, left, (float8)(sums[0], sums[1])),
                 second = dpas(wave, right.hi, left, (float8)(sums[2], sums[3]));
    sums[0] = first.lo;
    sums[1] = first.hi;
    sums[2] = second.lo;
    sums[3] = second.hi;
}

#endif
