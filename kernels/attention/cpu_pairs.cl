// Operands for cpu_tile.cl's products of bf16 pairs. Q and K are paired along the head, and the
// weights and V along the keys.
#include "cpu_strip.cl"

// Turns columns[count][2] into pairs [count / 2][2], in place. An odd last one is paired with zero.
INLINE void pair_columns(floatv *columns, int count)
{
    UNROLL_BY(2)
    for (int i = 0; i < count / 2; i++) {
        UNROLL
        for (int h = 0; h < 2; h++)
            columns[2 * i + h] =
                as_floatv(round_to_pairs(columns[4 * i + h], columns[4 * i + 2 + h]));
    }
    for (int h = 0; count % 2 && h < 2; h++)
        columns[count - 1 + h] = as_floatv(round_to_pairs(columns[2 * count - 2 + h], 0));
}

// stage_block() for K, whose rows are pairs as they are.
INLINE void stage_key_pairs(const view_params *view, global const void *k,
                            const attention_tile *tile, int2 range, floatv *block)
{
    long start = key_start(view, tile, range.x);
    for (int j = 0; j < range.y - range.x; j++) {
        start = j ? next_key_start(view, tile, range.x + j, start) : start;
        prefetch_later_key(view, k, start, HEAD_SIZE);
        UNROLL
        for (int d = 0; d < HEAD_SIZE; d += 2 * LANES)
            block[j * K_PITCH + d / (2 * LANES)] =
                as_floatv(load_pairs(KV_TYPE, k, start + d, HEAD_SIZE - d));
    }
}

// The same for V, two keys to a row of the block. An odd last key is paired with itself, and its
// second weight is zero.
INLINE bool stage_value_pairs(const view_params *view, global const void *v,
                              const attention_tile *tile, int2 range, floatv *block)
{
    intv nonfinite = 0;
    for (int key = range.x; key < range.y; key += 2, block += V_PITCH) {
        const long start = key_start(view, tile, key),
                   next = key + 1 < range.y ? next_key_start(view, tile, key + 1, start) : start;
        prefetch_later_key(view, v, start, VALUE_SIZE);
        prefetch_later_key(view, v, next, VALUE_SIZE);
        UNROLL
        for (int d = 0; d < VALUE_SIZE; d += LANES) {
            const floatv first = load_cached(KV_TYPE, v, start, VALUE_SIZE, d),
                         second = load_cached(KV_TYPE, v, next, VALUE_SIZE, d);
            block[d / LANES] = as_floatv(pair_up(first, second));
            nonfinite |= nonfinite_bits(first) | nonfinite_bits(second);
        }
    }
    return !any(nonfinite != 0);
}
