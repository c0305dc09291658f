// All that lies between a layer's projections and its attention: it normalises and rotates the
// heads of q and k, and stores k and v in a KV cache if there is one. Without a norm, a tensor may
// be its own target.
//
// A row of the grid is one token and a chunk of its query heads, or of its key heads, which share a
// sine and cosine. Its columns are pairs, and also cover what is copied as it is. A block of a
// q8_0 cache is rounded as a whole, by the work-item whose pair is half of its first column.
#include "../attention/places.cl"
#include "../common/grid.cl"
#include "../common/q8_rows.cl"
#include "rotation.cl"

// One head of one token, with its norm if it has one.
typedef struct {
    global const void *data;
    long start;
    int type, size;
    bool normed;
    global const float *weights;
    float factor, added; // column d is multiplied by factor * (weights[d] + added)
} head_row;

INLINE head_row find_head(const append_params *p, const view_params *view, global const void *data,
                          const grid_row *at, int head, int size, bool normed,
                          global const float *weights)
{
    head_row row = {data,       index_of(view, at->i0, head, at->i1, 0),
                    view->type, size,
                    normed,     weights,
                    1,          p->norm_addend};
    if (normed) {
        floatv squares = 0;
        NO_UNROLL
        for (int d = 0; d < size; d += LANES) {
            const floatv x = load_lanes(row.type, data, row.start + d, 1, size - d);
            squares += x * x;
        }
        row.factor = 1 / sqrt(lane_sum(squares) / size + p->epsilon);
    }
    return row;
}

INLINE floatv read_columns(const head_row *row, long column)
{
    const long count = row->size - column;
    const floatv x = load_lanes(row->type, row->data, row->start + column, 1, count);
    if (!row->normed)
        return x;
    return x * row->factor * (load_lanes(TYPE_F32, row->weights, column, 1, count) + row->added);
}

INLINE void copy_columns(const head_row *row, int type, global void *target, long start, long first,
                         long step)
{
    NO_UNROLL
    for (long column = first; column < row->size; column += step)
        store_lanes(type, target, start + column, 1, row->size - column, read_columns(row, column));
}

// This work-item's share of a head of q or k: its pairs, and every step-th vector after the pairs.
INLINE void rotate_head(const head_row *row, const rotation *turn, long pair, int type,
                        global void *target, long start, long step)
{
    if (pair < turn->pairs) {
        column_pairs x = read_pairs(turn, pair, row->type, row->data, row->start, 1);
        if (row->normed) {
            const column_pairs weights = read_pairs(turn, pair, TYPE_F32, row->weights, 0, 1);
            x.a = x.a * row->factor * (weights.a + row->added);
            x.b = x.b * row->factor * (weights.b + row->added);
        }
        write_rotated(turn, pair, x, type, target, start, 1);
    }
    copy_columns(row, type, target, start, 2 * turn->pairs + pair, step);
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
        storev(p->amplitude * cospi(angles), i, turn->cosine);
        storev(p->amplitude * sinpi(angles), i, turn->sine);
    }
}

// Rounds the row's block at column `first`, after its rotation if it `rotates`.
INLINE void append_block(const head_row *row, const block_rotation *turn, const bool rotates,
                         global char *target, int first)
{
    if (first >= row->size)
        return;
    float values[Q8_BLOCK];
    NO_UNROLL
    for (int i = 0; i < Q8_BLOCK; i += LANES)
        storev(read_columns(row, first + i), 0, values + i);
    NO_UNROLL
    for (int i = 0; rotates && i < min(turn->columns - first, (int)Q8_BLOCK); i++) {
        const int column = turn->partner[i];
        float partner = load_float(row->type, row->data, row->start + column);
        if (row->normed)
            partner = partner * row->factor * (row->weights[column] + row->added);
        values[i] = values[i] * turn->cosine[i] + partner * turn->sine[i];
    }
    store_q8_block(target, row->size, first, values);
}

typedef struct {
    long position;
    int2 place; // of its key and value in their targets, as find_key() gives it
    bool kept;  // a dense cache may take only an item's first tokens
} token;

INLINE token find_token(const append_params *p, const grid_row *at, global const int *spans,
                        global const int *starts, global const int *key_places)
{
    const place_params *places = &p->places;
    long item = p->first_item + at->i0;
    token found = {at->i1, (int2)((int)at->i0, (int)at->i1), true};
    if (places->sequences) {
        const numbering rows = {p->grid.shape[1], 1, 1, 0};
        item = find_sequence(starts + places->starts, places->sequences, &rows, at->i1);
        found.position -= first_number(starts + places->starts, item, &rows);
    }
    if (p->cached) {
        const int2 span = span_of(places, spans, item);
        found.position += span.x;
        found.kept = found.position < span.y;
    }
    if (p->stores)
        found.place.y = found.position;
    if (places->pages.size) {
        const key_map map = paged_keys(places, key_places, item);
        if (p->stores)
            found.place = find_in_pages(&map, found.position);
        found.position += key_places[p->dropped + item];
    }
    return found;
}

BODY void append(long group, const bool quantized, append_params p APPEND_BUFFERS(DECLARE_BUFFER))
{
    const grid_row at = locate_row(&p.grid, group); // i0 is the item, i1 the token, i2 the chunk
    const bool queries = at.i2 < p.query_chunks;
    const int first_head = (at.i2 - (queries ? 0 : p.query_chunks)) * p.chunk_heads,
              end_head = min(first_head + p.chunk_heads, queries ? p.heads : p.kv_heads);
    const long step = p.grid.shape[3];
    FOR_COLUMNS (pair, at) {
        const token own = find_token(&p, &at, spans, starts, key_places);
        long position = own.position + (queries ? p.query_offset : 0);
        if (p.positions.type != TYPE_ABSENT)
            position = load_integer(p.positions.type, positions,
                                    index_of(&p.positions, 0, 0, at.i0, at.i1));
        const bool in_blocks = quantized && !queries;
        if (!queries && (!own.kept || (quantized && 2 * pair % Q8_BLOCK != 0)))
            continue;
        block_rotation block_turn;
        rotation turn = {p.pairs, p.interleaved};
        if (in_blocks)
            find_block_angles(&block_turn, &p, turns, position, 2 * pair);
        else if (pair < p.pairs)
            find_angles(&turn, turns, position, pair, p.amplitude);

        for (int head = first_head; queries && head < end_head; head++) {
            const head_row row = find_head(&p, &p.q, q, &at, head, p.head_size, p.norms_q, q_norm);
            rotate_head(&row, &turn, pair, p.q_target.type, q_target,
                        index_of(&p.q_target, at.i0, head, at.i1, 0), step);
        }
        for (int head = first_head; !queries && head < end_head; head++) {
            const head_row key = find_head(&p, &p.k, k, &at, head, p.head_size, p.norms_k, k_norm),
                           value = find_head(&p, &p.v, v, &at, head, p.value_size, false, k_norm);
            const long key_at = index_of(&p.k_target, own.place.x, head, own.place.y, 0),
                       value_at = index_of(&p.v_target, own.place.x, head, own.place.y, 0);
            if (quantized) {
                append_block(&key, &block_turn, true, (global char *)k_target + key_at, 2 * pair);
                append_block(&value, &block_turn, false, (global char *)v_target + value_at,
                             2 * pair);
            } else {
                rotate_head(&key, &turn, pair, p.k_target.type, k_target, key_at, step);
                copy_columns(&value, p.v_target.type, v_target, value_at, pair, step);
            }
        }
    }
}
