// All that lies between a layer's projections and its attention over a KV cache: it rotates q in
// place, appends the rotated k and v to the cache, and moves the cache's lengths on.
//
// A row of the grid is one token and a chunk of its query heads, or of its key heads, which share a
// sine and cosine. Its columns are pairs, and also cover what is copied as it is. A block of a
// q8_0 cache is rounded as a whole, by the work-item whose pair is half of its first column.
#include "../common/grid.cl"
#include "../common/q8_rows.cl"
#include "rotation.cl"

INLINE void copy_columns(const view_params *from, global const void *source, const view_params *to,
                         global void *target, const grid_row *at, int head, long slot, long first,
                         int size, long step)
{
    NO_UNROLL
    for (long column = first; column < size; column += step)
        store_lanes(to->type, target, index_of(to, at->i0, head, slot, column), 1, size - column,
                    load_lanes(from->type, source, index_of(from, at->i0, head, at->i1, column), 1,
                               size - column));
}

// The rotation of one block's columns. The first of a pair has its sine negated.
typedef struct {
    int columns; // that are rotated, in the whole row
    int partner[Q8_BLOCK];
    float cosine[Q8_BLOCK], sine[Q8_BLOCK];
} block_rotation;

INLINE void find_block_angles(block_rotation *turn, const append_params *p,
                              global const ulong *turns, long position, int first)
{
    turn->columns = 2 * p->pairs;
    if (first >= turn->columns)
        return;
    NO_UNROLL
    for (int i = 0; i < Q8_BLOCK; i++) {
        const int column = min(first + i, turn->columns - 1), partner = p->interleaved ? column ^ 1
                                                                        : column < p->pairs
                                                                            ? column + p->pairs
                                                                            : column - p->pairs;
        const float angle =
            angle_at(position, turns[p->interleaved ? column / 2 : min(column, partner)]);
        turn->partner[i] = partner;
        turn->sine[i] = column < partner ? -angle : angle;
    }
    NO_UNROLL
    for (int i = 0; i < Q8_BLOCK / LANES; i++) {
        const floatv angles = loadv(i, turn->sine);
        storev(cospi(angles), i, turn->cosine);
        storev(sinpi(angles), i, turn->sine);
    }
}

// Rounds the block at column `first` of the row at source[start], after its rotation if `rotates`.
INLINE void append_block(const block_rotation *turn, const bool rotates, int type,
                         global const void *source, long start, global char *row, int size,
                         int first)
{
    if (first >= size)
        return;
    float values[Q8_BLOCK];
    NO_UNROLL
    for (int i = 0; i < Q8_BLOCK; i += LANES)
        storev(load_lanes(type, source, start + first + i, 1, size - first - i), 0, values + i);
    NO_UNROLL
    for (int i = 0; rotates && i < min(turn->columns - first, (int)Q8_BLOCK); i++)
        values[i] = values[i] * turn->cosine[i] +
                    load_float(type, source, start + turn->partner[i]) * turn->sine[i];
    store_q8_block(row, size, first, values);
}

INLINE void append(long group, const bool quantized, ARGUMENTS(append_params, APPEND_BUFFERS))
{
    const grid_row at = locate_row(&p.grid, group); // i0 is the item, i1 the token, i2 the chunk
    const bool queries = at.i2 < p.query_chunks;
    const int first_head = (at.i2 - (queries ? 0 : p.query_chunks)) * p.chunk_heads,
              end_head = min(first_head + p.chunk_heads, queries ? p.heads : p.kv_heads);
    FOR_COLUMNS (pair, at) {
        global int *span = spans + 2 * (p.first_item + at.i0);
        const int start = span[1 - p.span_end],
                  end = p.advances ? start + (int)p.grid.shape[1] : span[p.span_end];
        if (p.advances && at.i1 == 0 && at.i2 == 0 && pair == 0)
            span[p.span_end] = end;
        const long slot = start + at.i1;
        long position = slot + (queries ? p.query_offset : 0);
        if (p.positions.type != TYPE_ABSENT)
            position = load_integer(p.positions.type, positions,
                                    index_of(&p.positions, 0, 0, at.i0, at.i1));
        if (quantized && !queries) {
            const int first = 2 * pair;
            if (first % Q8_BLOCK != 0 || slot >= end)
                continue;
            block_rotation turn;
            find_block_angles(&turn, &p, turns, position, first);
            for (int head = first_head; head < end_head; head++) {
                append_block(&turn, true, p.k.type, k, index_of(&p.k, at.i0, head, at.i1, 0),
                             (global char *)k_cache + index_of(&p.k_cache, at.i0, head, slot, 0),
                             p.head_size, first);
                append_block(&turn, false, p.v.type, v, index_of(&p.v, at.i0, head, at.i1, 0),
                             (global char *)v_cache + index_of(&p.v_cache, at.i0, head, slot, 0),
                             p.value_size, first);
            }
            continue;
        }
        rotation turn = {p.pairs, p.interleaved};
        if (pair < p.pairs)
            find_angles(&turn, turns, position, pair);

        for (int head = first_head; head < end_head && (queries || slot < end); head++) {
            if (pair < p.pairs && queries) {
                const long row = index_of(&p.q, at.i0, head, at.i1, 0);
                rotate(&turn, pair, &p.q, q, row, &p.q, q, row);
            }
            if (queries)
                continue;
            if (pair < p.pairs)
                rotate(&turn, pair, &p.k, k, index_of(&p.k, at.i0, head, at.i1, 0), &p.k_cache,
                       k_cache, index_of(&p.k_cache, at.i0, head, slot, 0));
            copy_columns(&p.k, k, &p.k_cache, k_cache, &at, head, slot, 2 * p.pairs + pair,
                         p.head_size, p.grid.shape[3]);
            copy_columns(&p.v, v, &p.v_cache, v_cache, &at, head, slot, pair, p.value_size,
                         p.grid.shape[3]);
        }
    }
}
