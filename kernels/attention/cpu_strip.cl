// Strips of attention rows for CPU devices. The rows lie across the lanes, so a row's maximum and
// sum need no step across a vector, and K and V are read as they are stored.
#include "../common/cpu_tile.cl"
#include "tile.cl"

#define STRIPS (TILE_ROWS / STRIP)
#define HEAD_PADDED ROUND_UP(HEAD_SIZE, LANES)
#define VALUE_PADDED ROUND_UP(VALUE_SIZE, LANES)
// Vectors in a row of a staged block. A pitch of whole cache lines, and an odd number of them,
// spreads a column over all cache sets.
#define BLOCK_PITCH(size) ((CEIL_DIV(size, 16) | 1) * 16 / LANES)
#define K_PITCH BLOCK_PITCH(CEIL_DIV(HEAD_SIZE, PER_WORD))
#define V_PITCH BLOCK_PITCH(VALUE_SIZE)

typedef struct {
    score_rows half_rows[2];
    int2 any, all; // the keys that any of the rows sees, and that all do
} strip_rows;

INLINE void describe_strip(const attention_params *p, const score_data *data,
                           const attention_tile *tile, int first, score_row *rows,
                           strip_rows *strip)
{
    strip->any = NO_KEYS;
    strip->all = (int2)(0, INT_MAX);
    NO_UNROLL
    for (int h = 0; h < 2; h++) {
        int_lanes head, query, position, from, end;
        NO_UNROLL
        for (int l = 0; l < LANES; l++) {
            const score_row row = tile_row(p, data, tile, first + h * LANES + l);
            rows[h * LANES + l] = row;
            head.lane[l] = row.head;
            query.lane[l] = row.query;
            position.lane[l] = row.position;
            from.lane[l] = row.first;
            end.lane[l] = row.end;
            strip->any = include_row(strip->any, &row);
            strip->all = common_range(strip->all, (int2)(row.first, row.end));
        }
        const score_rows lanes = {tile->item, head.all, query.all, position.all, from.all, end.all};
        strip->half_rows[h] = lanes;
    }
}

// A row's last vector overlaps the one before it, since a partial one moves a lane at a time.
INLINE int vector_start(int done, int size)
{
    return size < LANES ? 0 : min(done, size - LANES);
}

// Prefetches a strip's rows in the order of memory, since they are used across it.
INLINE void prefetch_strip(int type, const view_params *view, global const void *data, int size,
                           const score_row *rows)
{
    NO_UNROLL
    for (int r = 0; r < STRIP; r++)
        for (int d = 0; d < size; d += 64 / type_size(type))
            PREFETCH((global const char *)data + (row_start(view, &rows[r]) + d) * type_size(type));
}

// Loads the strip's rows of a tensor as columns[size][2], times `factor`.
INLINE void load_strip(int type, const view_params *view, global const void *data, int size,
                       const score_row *rows, float factor, floatv *columns)
{
    prefetch_strip(type, view, data, size, rows);
    NO_UNROLL
    for (int h = 0; h < 2; h++) {
        long starts[LANES];
        for (int l = 0; l < LANES; l++)
            starts[l] = row_start(view, &rows[h * LANES + l]);
        NO_UNROLL
        for (int done = 0; done < size; done += LANES) {
            const int d = vector_start(done, size);
            floatv square[LANES];
            NO_UNROLL
            for (int l = 0; l < LANES; l++)
                square[l] = load_lanes(type, data, starts[l] + d, 1, size) * factor;
            transpose_square(square);
            UNROLL
            for (int l = 0; l < LANES; l++)
                columns[(d + l) * 2 + h] = square[l];
        }
    }
}

// Stores columns[size][2] as the first `count` rows, which begin at `starts`, times `factors`.
INLINE void store_strip(int type, global void *data, int size, const long *starts,
                        const float *factors, int count, const floatv *columns)
{
    NO_UNROLL
    for (int first = 0; first < count; first += LANES) {
        NO_UNROLL
        for (int done = 0; done < size; done += LANES) {
            const int d = vector_start(done, size);
            floatv square[LANES];
            UNROLL
            for (int l = 0; l < LANES; l++)
                square[l] = columns[(d + l) * 2 + first / LANES];
            transpose_square(square);
            NO_UNROLL
            for (int r = first; r < min(first + LANES, count); r++)
                store_lanes(type, data, starts[r] + d, 1, size, square[r - first] * factors[r]);
        }
    }
}

INLINE void prefetch_later_key(const view_params *view, global const void *data, long start,
                               int size)
{
    for (int at = 0; at < KV_ROW_BYTES(size); at += 64)
        PREFETCH((global const char *)data + (start + 8 * view->stride[2]) * KV_STRIDE_BYTES + at);
}

// Copies the keys in `range` to a block of floats, so that all strips find them converted and
// close together. Returns whether all are finite.
INLINE bool stage_block(const view_params *view, global const void *data,
                        const attention_tile *tile, int2 range, int size, int pitch, floatv *block)
{
    intv nonfinite = 0;
    long start = key_start(view, tile, range.x);
    for (int j = 0; j < range.y - range.x; j++) {
        start = j ? next_key_start(view, tile, range.x + j, start) : start;
        prefetch_later_key(view, data, start, size);
        UNROLL
        for (int d = 0; d < size; d += LANES) {
            const floatv values = load_cached(KV_TYPE, data, start, size, d);
            block[j * pitch + d / LANES] = values;
            nonfinite |= nonfinite_bits(values);
        }
    }
    return !any(nonfinite != 0);
}

// Drops masked keys from both ends of a block. Returns the score flags that still matter in it.
INLINE int trim_block(const score_params *p, const score_data *data, int item, int2 *range)
{
    if (!(p->flags & SCORE_KEY_MASK))
        return p->flags;
    while (range->x < range->y && !key_mask_shows(p, data, item, range->x))
        range->x++;
    while (range->x < range->y && !key_mask_shows(p, data, item, range->y - 1))
        range->y--;
    for (int key = range->x; key < range->y; key++)
        if (!key_mask_shows(p, data, item, key))
            return p->flags;
    return p->flags & ~SCORE_KEY_MASK;
}

// Exported graphs hide padding by a bias that all of an item's rows share, and that is mostly zero.
INLINE void add_key_bias(const score_params *p, const score_data *data, int item, int2 range,
                         floatv *scores)
{
    NO_UNROLL
    for (int key = range.x; key < range.y; key++, scores += 2) {
        const float added = data->bias[index_of(&p->bias, item, 0, 0, key)];
        for (int h = 0; h < 2 && added != 0; h++)
            scores[h] = added == -INFINITY ? (floatv)added : scores[h] + added;
    }
}

// Applies the options to scores[key - range.x][2]. Keys that every row sees need nothing.
INLINE void adjust_strip(const score_params *p, int flags, const score_data *data,
                         const strip_rows *strip, int2 range, floatv *scores)
{
    if ((flags & SCORE_PER_ELEMENT) == SCORE_BIAS && !p->bias.stride[1] && !p->bias.stride[2]) {
        add_key_bias(p, data, strip->half_rows[0].item, range, scores);
        flags = 0;
    }
    if (flags & SCORE_PER_ELEMENT) {
        NO_UNROLL
        for (int h = 0; h < 2; h++) {
            const score_rows rows = strip->half_rows[h];
            floatv *score = scores + h;
            NO_UNROLL
            for (int key = range.x; key < range.y; key++, score += 2)
                *score = adjust_scores(p, flags, data, &rows, (intv)key, *score);
        }
    } else if (range.x < strip->all.x || range.y > strip->all.y) {
        const int first = range.x < strip->all.x ? range.x : max(range.x, strip->all.y);
        for (int key = first; key < range.y; key++) {
            UNROLL
            for (int h = 0; h < 2; h++) {
                floatv *score = scores + (key - range.x) * 2 + h;
                *score = adjust_scores(p, 0, data, &strip->half_rows[h], (intv)key, *score);
            }
        }
    }
}

// Multiplies values[key - range.x][2] by dropout's factors.
INLINE void drop_strip(const score_params *p, const strip_rows *strip, int2 range, floatv *values)
{
    const uint2 stream_key = dropout_key(&p->dropout);
    NO_UNROLL
    for (int h = 0; h < 2; h++) {
        const score_rows *rows = &strip->half_rows[h];
        NO_UNROLL
        for (int four = range.x / 4; four * 4 < range.y; four++) {
            floatv factors[4];
            dropout_across_rows(&p->dropout, stream_key, p->first_item + rows->item, rows->head,
                                rows->position, four, factors);
            for (int key = max(four * 4, range.x); key < min(four * 4 + 4, range.y); key++)
                values[(key - range.x) * 2 + h] *= factors[key % 4];
        }
    }
}
