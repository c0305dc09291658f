// Weights in blocks of 32 along k. Every format is packed into one inner form, in which a weight is
//
//     (code - zero) * scale + minimum
//
// A panel holds a record for every 32 * `blocks` steps of k. Each line of it has one entry for each
// of the panel's outputs, so a vector reads LANES outputs at once:
//
//     half   d              scale = d
//     half   m              minimum = m, if there are two `halves`
//     then for each block:
//     char   a, b           if there are several: scale = d * a and minimum = m * b; or without a
//                           minimum, the scales d * a and d * b of the block's two halves
//     uint   words[bits]    four codes to a word, as the dot-product instructions take them
//
// Word w of 8-bit codes has steps 4w to 4w + 3. Narrower ones keep their low four bits in four
// words, those of words 4 to 7 above those of 0 to 3. Each further bit has a word, with word w's at
// bit w of each byte.
#include "../common/formats.cl"
#include "params.h"

// Where a block's lines start for one output, in bytes from the start of the weights.
typedef struct {
    long halves, factors, words;
} block_place;

INLINE block_place place_block(block_layout layout, int width, long panel_start, uint block,
                               int output)
{
    const long record = panel_start + (long)(block / layout.blocks) * RECORD_BYTES(layout) * width,
               own = record +
                     (2 * layout.halves + block % layout.blocks * BLOCK_BYTES(layout)) * width;
    const block_place place = {record + 2 * output, own + output,
                               own + FACTOR_BYTES(layout) * width + 4 * output};
    return place;
}

// A weight is code * scale + offset. Each half of the block has its own of both.
typedef struct {
    floatv scale[2], offset[2];
} block_scales;

INLINE block_scales read_scales(block_layout layout, int width, global const uchar *weights,
                                block_place place)
{
    const floatv d = load_vector(TYPE_F16, weights + place.halves, 0);
    floatv minimum =
        layout.halves == 2 ? load_vector(TYPE_F16, weights + place.halves, width) : (floatv)0;
    block_scales scales = {{d, d}};
    if (layout.blocks > 1) {
        global const char *factors = (global const char *)weights + place.factors;
        const floatv a = to_floatv(loadv(0, factors)), b = to_floatv(loadv(0, factors + width));
        scales.scale[0] = d * a;
        scales.scale[1] = layout.halves == 2 ? d * a : d * b;
        minimum *= b;
    }
    UNROLL
    for (int h = 0; h < 2; h++)
        scales.offset[h] = layout.halves == 2 ? minimum : (float)-layout.zero * scales.scale[h];
    return scales;
}

// The codes of steps 4w to 4w + 3, one in each byte.
INLINE uintv read_codes(block_layout layout, int width, global const uchar *weights,
                        block_place place, int w)
{
    global const uintv *words = (global const uintv *)(weights + place.words);
    const int pitch = width / LANES;
    if (layout.bits == 8)
        return words[w * pitch];
    uintv codes = words[w % 4 * pitch] >> (w / 4 * 4) & 0x0f0f0f0fu;
    if (layout.bits > 4)
        codes |= (words[4 * pitch] >> w & 0x01010101u) << 4;
    if (layout.bits > 5)
        codes |= (words[5 * pitch] >> w & 0x01010101u) << 5;
    return codes;
}

// The weights of step 4w + `byte`. The lower bytes stay where they are, which saves their shifts.
INLINE floatv weights_of(const block_scales *scales, uintv codes, int w, const int byte)
{
    const floatv scale = w < 4 ? scales->scale[0] : scales->scale[1],
                 offset = w < 4 ? scales->offset[0] : scales->offset[1];
    if (byte == 3)
        return to_floatv(as_intv(codes >> 24)) * scale + offset;
    return to_floatv(as_intv(codes & 0xffu << 8 * byte)) * (scale * (1.0f / (1 << 8 * byte))) +
           offset;
}
