// Fused attention for CPU devices: one work-item takes up to TILE_ROWS rows, in strips, through its
// split of the keys, TILE_COLUMNS at a time, with an online softmax.
//
// The other -D options are those of tile.cl and cpu_tile.cl. Products of bf16 pairs need q, k and v
// of that type, and round the weights to it; the scores, the softmax and all sums stay 32-bit.
#include "cpu_pairs.cl"
#include "cpu_prefetch.cl"

#define ROW_SIZES ((int2)(HEAD_SIZE, VALUE_SIZE))

typedef struct {
    floatv q[HEAD_PADDED * 2];    // [D][2], scaled; or pairs [D / 2][2], which are not
    floatv out[VALUE_PADDED * 2]; // [Dv][2], not yet divided by the sum
    floatv largest[2], sum[2];
    strip_rows lanes;
    score_row rows[STRIP];
} strip_state;

// Turns half `h` of scores[count][2] into e^(score - new maximum). Returns what earlier terms
// shrink by.
INLINE floatv online_softmax(strip_state *strip, int h, floatv *scores, int count)
{
    scores += h;
    floatv largest = strip->largest[h], other = scores[2 * (count - 1)]; // two chains of compares
    for (int j = 0; j + 1 < count; j += 2) {
        largest = LARGER(scores[2 * j], largest);
        other = LARGER(scores[2 * j + 2], other);
    }
    largest = LARGER(other, largest);
    const floatv shift = SOFTMAX_SHIFT(largest);
    floatv sum = 0;
    UNROLL_BY(4)
    for (int j = 0; j < count; j++) {
        scores[2 * j] = exp_nonpositive(scores[2 * j] - shift);
        sum += scores[2 * j];
    }
    const floatv keep = exp_nonpositive(strip->largest[h] - shift);
    strip->sum[h] = strip->sum[h] * keep + sum;
    strip->largest[h] = largest;
    return keep;
}

// Column `d` of key `j` in a staged block of V.
INLINE float staged_value(const float *values, int j, int d)
{
    const float word = values[j / PER_WORD * V_PITCH * LANES + d];
    return PER_WORD == 1 ? word : as_float(j % 2 ? as_uint(word) & HIGH_HALF : as_uint(word) << 16);
}

// The product with V when V holds NaN or infinity, which a weight of 0 must not pass on.
INLINE void add_values_skipping_hidden(floatv *out, const floatv *keep, const float *values,
                                       const floatv *weights, int count)
{
    NO_UNROLL
    for (int i = 0; i < VALUE_SIZE * 2; i++) {
        floatv sum = out[i] * keep[i % 2];
        NO_UNROLL
        for (int j = 0; j < count; j++) {
            const floatv weight = weights[2 * j + i % 2];
            sum += weight == 0 ? (floatv)0 : weight * staged_value(values, j, i / 2);
        }
        out[i] = sum;
    }
}

// Where the tile's rows of its first query head start.
INLINE long first_row_start(const attention_params *p, const view_params *view,
                            const attention_tile *tile)
{
    return index_of(view, tile->item, tile->kv_head * p->score.group,
                    tile->own.first_query + tile->first_row / p->score.group, 0);
}

// Oclgrind cannot run an outlined function that returns a struct made by an inlined one.
OUTLINED void find_next_tile(const attention_params *p, const score_data *data, long index,
                             attention_tile *next)
{
    const long tiles = (long)p->score.items * (p->score.heads / p->score.group) * p->splits *
                       KEY_HEAD_TILES(&p->score, p->tile_rows);
    *next = locate_tile(p, data, min(index + 1, tiles - 1));
}

OUTLINED void attend(long index, SCORE_ARGUMENTS(attention_params, ATTENTION_BUFFERS))
{
    const score_data data = SCORE_DATA;
    const attention_tile tile = locate_tile(&p, &data, index);
    const int strip_count = CEIL_DIV(tile.rows, STRIP);
    strip_state strips[STRIPS];
    floatv k_block[TILE_COLUMNS * K_PITCH], v_block[CEIL_DIV(TILE_COLUMNS, PER_WORD) * V_PITCH],
        scores[TILE_COLUMNS * 2];

    int2 keys = NO_KEYS;
    for (int s = 0; s < strip_count; s++) {
        strip_state *strip = &strips[s];
        describe_strip(&p, &data, &tile, s * STRIP, strip->rows, &strip->lanes);
        load_strip(Q_TYPE, &p.q, q, HEAD_SIZE, strip->rows, PER_WORD == 2 ? 1 : p.score.scale,
                   strip->q);
        if (PER_WORD == 2)
            pair_columns(strip->q, HEAD_SIZE);
        for (int i = 0; i < VALUE_PADDED * 2; i++)
            strip->out[i] = 0;
        strip->largest[0] = strip->largest[1] = -INFINITY;
        strip->sum[0] = strip->sum[1] = 0;
        keys = join_ranges(keys, strip->lanes.any);
    }
    keys = split_range(&p, &tile, keys);

    for (int start = keys.x; start < keys.y; start += TILE_COLUMNS) {
        int2 block = (int2)(start, min(start + TILE_COLUMNS, keys.y));
        const int flags = trim_block(&p.score, &data, tile.item, &block);
#ifdef BF16_DOT
        stage_key_pairs(&p.k, k, &tile, block, k_block);
        const bool finite = stage_value_pairs(&p.v, v, &tile, block, v_block);
#else
        stage_block(&p.k, k, &tile, block, HEAD_SIZE, K_PITCH, k_block);
        const bool finite = stage_block(&p.v, v, &tile, block, VALUE_SIZE, V_PITCH, v_block);
#endif

        // After the last block come this tile's output and, most likely, the next tile's inputs.
        const bool last = start + TILE_COLUMNS >= keys.y;
        attention_tile next = tile;
        if (last)
            find_next_tile(&p, &data, index, &next);
        const int next_key = last ? 0 : start + TILE_COLUMNS;
        prefetch_queue next_keys = {{cursor_at(&p.k, k, key_start(&p.k, &next, next_key)),
                                     cursor_at(&p.v, v, key_start(&p.v, &next, next_key))},
                                    min(TILE_COLUMNS, keys.y - next_key)};
        prefetch_queue next_rows = {{cursor_at(&p.q, q, first_row_start(&p, &p.q, &next)),
                                     cursor_at(&p.out, out, first_row_start(&p, &p.out, &tile))},
                                    last ? tile.rows / p.score.group : 0};

        for (int s = 0; s < strip_count; s++) {
            strip_state *strip = &strips[s];
            int2 seen = common_range(block, strip->lanes.any);
            if (seen.x >= seen.y)
                continue;
            seen.x -= (seen.x - block.x) % PER_WORD; // a pair of keys goes together
            const int skipped = seen.x - block.x, count = seen.y - seen.x;
            const int halves = tile.rows - s * STRIP > LANES ? 2 : 1;

            const strip_product keys_by_queries = {.c = scores,
                                                   .c_row_step = 2,
                                                   .a =
                                                       (const float *)(k_block + skipped * K_PITCH),
                                                   .a_row_step = K_PITCH * LANES,
                                                   .a_step = 1,
                                                   .b = strip->q,
                                                   .b_step = 2,
                                                   .depth = CEIL_DIV(HEAD_SIZE, PER_WORD),
                                                   .scale = p.score.scale};
            multiply_and_prefetch(&keys_by_queries, count, halves, &next_keys,
                                  (int2)(KV_ROW_BYTES(HEAD_SIZE), KV_ROW_BYTES(VALUE_SIZE)));
            adjust_strip(&p.score, flags, &data, &strip->lanes, seen, scores);

            floatv keep[2] = {0, 0};
            NO_UNROLL
            for (int h = 0; h < halves; h++)
                keep[h] = online_softmax(strip, h, scores, count);
            if (flags & SCORE_DROPOUT)
                drop_strip(&p.score, &strip->lanes, seen, scores);

            const float *values = (const float *)(v_block + skipped / PER_WORD * V_PITCH);
            const strip_product values_by_weights = {.c = strip->out,
                                                     .c_row_step = 2,
                                                     .a = values,
                                                     .a_row_step = 1,
                                                     .a_step = V_PITCH * LANES,
                                                     .b = scores,
                                                     .b_step = 2,
                                                     .depth = CEIL_DIV(count, PER_WORD),
                                                     .accumulate = true,
                                                     .shrinks = true,
                                                     .keep = {keep[0], keep[1]}};
            if (finite && PER_WORD == 2)
                pair_columns(scores, count);
            if (finite)
                multiply_and_prefetch(&values_by_weights, VALUE_SIZE, halves, &next_rows,
                                      ROW_SIZES * type_size(Q_TYPE));
            else
                add_values_skipping_hidden(strip->out, keep, values, scores, count);
        }
    }

    for (int s = 0; s < strip_count; s++) {
        const strip_state *strip = &strips[s];
        const int count = min(STRIP, tile.rows - s * STRIP);
        long starts[STRIP];
        float factors[STRIP];
        NO_UNROLL
        for (int r = 0; r < count; r++) {
            starts[r] = out_start(&p, tile.split, &strip->rows[r]);
            factors[r] = finish_row(&p, &data, tile.split, &strip->rows[r],
                                    ((const float *)strip->largest)[r],
                                    ((const float *)strip->sum)[r], lse, totals);
        }
        store_strip(p.out.type, out, VALUE_SIZE, starts, factors, count, strip->out);
    }
}

KERNEL prefill_cpu(long first_group, SCORE_ARGUMENTS(attention_params, ATTENTION_BUFFERS))
{
    attend(GROUP_ID, PASS_SCORE_ARGUMENTS(ATTENTION_BUFFERS));
}
