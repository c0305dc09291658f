// Packs a matrix [n, k] into panels of blocks: GGUF's blocks as they are stored, or floats, which
// it rounds. A work-item takes one block of one output.
#include "gguf.cl"

KERNEL pack_blocks(long first_group, ARGUMENTS(pack_params, PACK_BUFFERS))
{
    const block_layout layout = p.layout;
    const long source_row = GROUP_ID / CEIL_DIV(p.blocks, PACK_RUN),
               output = p.first_output + source_row * p.output_step;
    const int first = GROUP_ID % CEIL_DIV(p.blocks, PACK_RUN) * PACK_RUN;
    NO_UNROLL
    for (int block = first + LOCAL_ID; block < min(first + PACK_RUN, p.blocks);
         block += GROUP_SIZE) {
        inner_block inner = {{0}};
        const long row = index_of(&p.matrix, 0, 0, source_row, 0);
        if (is_float(p.matrix.type)) {
            float values[32];
            NO_UNROLL
            for (int i = 0; i < 32; i++)
                values[i] = block * 32 + i < p.k
                                ? load_float(p.matrix.type, source,
                                             row + (block * 32 + i) * p.matrix.stride[3])
                                : 0;
            quantise_block(p.type, values, &inner);
        } else {
            decode_block(p.type, (global const uchar *)source + row, block, &inner);
        }

        const block_place place = place_block(
            layout, p.width, p.start + output / p.width * p.panel_bytes, block, output % p.width);
        for (int h = 0; block % layout.blocks == 0 && h < layout.halves; h++)
            ((global ushort *)(weights + place.halves))[h * p.width] = inner.halves[h];
        for (int i = 0; i < FACTOR_BYTES(layout); i++)
            weights[place.factors + i * p.width] = inner.factors[i];
        uint words[8] = {0};
        NO_UNROLL
        for (int i = 0; i < 32; i++) {
            const uint code = inner.codes[i], w = i / 4, shift = i % 4 * 8;
            if (layout.bits == 8) {
                words[w] |= code << shift;
            } else {
                words[w % 4] |= (code & 15) << (shift + w / 4 * 4);
                words[4] |= (code >> 4 & 1) << (shift + w);
                words[5] |= (code >> 5) << (shift + w);
            }
        }
        for (int w = 0; w < layout.bits; w++)
            ((global uint *)(weights + place.words))[w * p.width] = words[w];
    }
}
