// Packs a matrix [n, k] into panels of blocks: GGUF's blocks as they are stored, or floats, which
// it rounds. A work-item takes one block of one output.
#include "gguf.cl"

// Of the codes' `count` bits from bit `first` on, the stored word number `index`; see blocks.cl.
INLINE uint stored_word(uint8 codes, int first, int count, int index)
{
    const uint8 w = (uint8)(0, 1, 2, 3, 4, 5, 6, 7),
                moved = OF_BYTES(codes >> first, count) << (w & (uint)-count) &
                        as_uint8((w & (uint)(count - 1)) == (uint)index);
    const uint4 halves = moved.lo | moved.hi;
    return halves.x | halves.y | halves.z | halves.w;
}

INLINE uint stored_word_of_six_bits(uint8 codes, int index)
{
    const uint4 own = index < 3 ? codes.lo : codes.hi;
    const int part = index % 3;
    const uint tops = own.w ^ FOURTH_CODES(own.x, own.y, own.z);
    return (part == 0 ? own.x : part == 1 ? own.y : own.z) | OF_BYTES(tops >> 2 * part, 2) << 6;
}

BODY void pack_run(long group, pack_params p PACK_BUFFERS(DECLARE_BUFFER))
{
    const block_layout layout = p.layout;
    const long source_row = group / CEIL_DIV(p.blocks, PACK_RUN),
               output = p.first_output + source_row * p.output_step;
    const int first = group % CEIL_DIV(p.blocks, PACK_RUN) * PACK_RUN, in_panel = output % p.width;
    const long panel_start = p.start + output / p.width * p.panel_bytes,
               row = index_of(&p.matrix, 0, 0, source_row, 0);
    NO_UNROLL
    for (int block = first + LOCAL_ID; block < min(first + PACK_RUN, p.blocks);
         block += GROUP_SIZE) {
        inner_block inner = {{0}};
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

        const block_place place = place_block(layout, p.width, panel_start, block, in_panel);
        for (int h = 0; block % layout.blocks == 0 && h < layout.halves; h++)
            ((global ushort *)(weights + place.halves))[h * p.width] = inner.halves[h];
        for (int i = 0; i < FACTOR_BYTES(layout); i++)
            weights[place.factors + i * p.width] = inner.factors[i];
        global uint *words = (global uint *)(weights + place.words);
        const int low = LOW_BITS(layout.bits);
        for (int i = 0; i < layout.bits; i++)
            words[i * p.width] = layout.bits == 6 ? stored_word_of_six_bits(inner.codes, i)
                                 : i < low        ? stored_word(inner.codes, 0, low, i)
                                                  : stored_word(inner.codes, i, 1, 0);
    }
}

KERNEL pack_blocks(long first_group, ARGUMENTS(pack_params, PACK_BUFFERS))
{
    pack_run(GROUP_ID, PASS_ARGUMENTS(PACK_BUFFERS));
}
