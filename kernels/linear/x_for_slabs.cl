// Rounding x for dot_slabs_cpu.cl.
#include "x_blocks.cl"

INLINE slab_bytes as_slab_bytes(const x_block *block, block_layout layout)
{
    slab_bytes made = {.scale = block->scale, .has_remainder = block->has_remainder};
    // Of the numbers that go to a lane's low short, in each half of the block.
    const int8 words = vload8(0, block->words), pairs = (words << 24 >> 24) + (words << 16 >> 24);
    const int4 fours = pairs.even + pairs.odd;
    const int lows[2] = {fours.x + fours.y, fours.z + fours.w};
    vstore8(words, 0, made.words);
    const bool whole = SPANS_OF(layout) == 1;
    UNROLL
    for (int span = 0; span < 2; span++) {
        const int all = whole ? block->sums[0] + block->sums[1] : block->sums[span],
                  low = whole ? lows[0] + lows[1] : lows[span];
        made.totals[span] = all * block->scale;
        made.starts[span] =
            as_int((short2)(-CENTRE_OF(layout) * low, -CENTRE_OF(layout) * (all - low)));
    }
    return made;
}

// Unless all 32 values are finite the scale is NaN, so that the products are.
INLINE void round_to_shorts(const floatv *values, global slab_shorts *target)
{
    floatv sizes[BLOCK_VECTORS], spoiled = 0;
    UNROLL
    for (int v = 0; v < BLOCK_VECTORS; v++) {
        sizes[v] = fabs(values[v]);
        spoiled += values[v] * 0;
    }
    const float size = largest_of(sizes), inverse = size > 0x1p-110f ? SHRT_MAX / size : 0;
    union {
        WIDE(short) vectors[BLOCK_VECTORS];
        short16 halves[2];
    } numbers;
    UNROLL
    for (int v = 0; v < BLOCK_VECTORS; v++)
        numbers.vectors[v] =
            WIDE(convert_short)(as_intv(values[v] * inverse + 0x1.8p23f) << 16 >> 16);
    UNROLL
    for (int h = 0; h < 2; h++)
        vstore8(as_int8(numbers.halves[h].s021346578a9bcedf), h, target->words);
    target->scale = size * (1.0f / SHRT_MAX) + lane_sum(spoiled);
}

// `row` has `count` blocks, and then room for their remainders.
INLINE void round_for_slabs(floatv *values, block_layout layout, global void *row, int block,
                            int count)
{
    if (LEVEL_BITS(layout) == 8) {
        round_to_shorts(values, (global slab_shorts *)row + block);
        return;
    }
    NO_UNROLL
    for (bool is_first = true;; is_first = false, block += count) {
        const x_block rounded = round_block(values, false, is_first && X_PARTS(layout) == 2);
        ((global slab_bytes *)row)[block] = as_slab_bytes(&rounded, layout);
        if (!rounded.has_remainder)
            return;
    }
}
