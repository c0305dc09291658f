// Streams K and V from memory on CPU devices, a block of keys at a time.
//
// A core reads fastest from four places at once. So a block has two runs of keys, which lie far
// apart, and the loops that use it prefetch the next lines of both runs, in both K and V, as they
// go. Prefetching in bursts would only stall.
#include "tile.cl"

#define LINE 64
#define ROW_LINES(size) CEIL_DIV(KV_ROW_BYTES(size), LINE)
#define MOST_LINES LARGER(ROW_LINES(HEAD_SIZE), ROW_LINES(VALUE_SIZE))

// A block, and what is on its way, must leave most of the first-level cache free.
#define BLOCK (LANES < 16 && MOST_LINES > 4 ? 8 : 16)
#define RUN (BLOCK / 2)

// Key `j` of the block whose runs start at runs.x and runs.y. `j` may be a vector.
#define KEY_OF(runs, j) ((j) + ((j) < RUN ? (runs).x : (runs).y - RUN))

// Where a block's rows of K or V are.
typedef struct {
    global const char *row[BLOCK];
} block_rows;

INLINE global const char *row_address(const view_params *view, global const void *data,
                                      const attention_tile *tile, int2 place)
{
    return (global const char *)data +
           index_of(view, place.x, tile->kv_head, place.y, 0) * KV_STRIDE_BYTES;
}

// Rows from `end` on repeat the one before it.
INLINE void find_rows(const attention_params *p, global const void *k, global const void *v,
                      const attention_tile *tile, int2 runs, int end, block_rows *keys,
                      block_rows *values)
{
    UNROLL
    for (int run = 0; run < BLOCK; run += RUN) {
        const int first = KEY_OF(runs, run), page_size = tile->keys.pages.size;
        const int2 place = find_key(&tile->keys, min(first, end - 1));
        if (first + RUN <= end && (page_size == 0 || place.y + RUN <= page_size)) {
            UNROLL
            for (int j = 0; j < RUN; j++) {
                keys->row[run + j] =
                    row_address(&p->k, k, tile, place) + j * p->k.stride[2] * KV_STRIDE_BYTES;
                values->row[run + j] =
                    row_address(&p->v, v, tile, place) + j * p->v.stride[2] * KV_STRIDE_BYTES;
            }
            continue;
        }
        NO_UNROLL
        for (int j = 0; j < RUN; j++) {
            const int2 own = find_key(&tile->keys, min(first + j, end - 1));
            keys->row[run + j] = row_address(&p->k, k, tile, own);
            values->row[run + j] = row_address(&p->v, v, tile, own);
        }
    }
}

// A line of K and one of V, in bytes from a run's first rows.
typedef struct {
    long k, v;
} line_pair;

// The pairs of one run. The products of a block prefetch the first half of two runs' pairs, and its
// values the second half.
#define RUN_PAIRS (RUN * MOST_LINES)

INLINE long line_in_run(const view_params *view, int row_lines, int i)
{
    const int line = i * row_lines / MOST_LINES;
    return line / row_lines * view->stride[2] * KV_STRIDE_BYTES + line % row_lines * LINE;
}

INLINE void plan_read_ahead(const attention_params *p, line_pair *pairs)
{
    NO_UNROLL
    for (int i = 0; i < RUN_PAIRS; i++) {
        pairs[i].k = line_in_run(&p->k, ROW_LINES(HEAD_SIZE), i);
        pairs[i].v = line_in_run(&p->v, ROW_LINES(VALUE_SIZE), i);
    }
}

typedef struct {
    global const char *k[2], *v[2]; // where each run will soon be
    const line_pair *pairs;         // [RUN_PAIRS / 2]
} read_ahead;

// K is prefetched at least this many lines before its use. V is used half a block later anyway.
#define K_AHEAD ROUND_UP(CEIL_DIV(24, ROW_LINES(HEAD_SIZE)), RUN)

INLINE read_ahead look_ahead(const attention_params *p, global const void *k, global const void *v,
                             const attention_tile *tile, int2 runs, const line_pair *pairs)
{
    read_ahead ahead = {.pairs = pairs};
    UNROLL
    for (int i = 0; i < 2; i++) {
        const int first = i ? runs.y : runs.x;
        ahead.k[i] = row_address(&p->k, k, tile, find_key(&tile->keys, first + K_AHEAD));
        ahead.v[i] = row_address(&p->v, v, tile, find_key(&tile->keys, first + RUN));
    }
    return ahead;
}

// Prefetches one step's share of the lines, in a phase of `passes` loops with `steps` steps each.
INLINE void prefetch_ahead(const read_ahead *ahead, int pass, const int passes, uint step,
                           const uint steps)
{
    const uint each = CEIL_DIV(RUN_PAIRS, passes), first = step * each / steps;
    const uint before = RUN_PAIRS % (2 * passes) ? pass * RUN_PAIRS / passes : pass * each;
    UNROLL
    for (uint i = 0; i < 4; i++) {
        if (i * steps < each && first + i < (step + 1) * each / steps) {
            const uint turn = before + first + i;
            PREFETCH(ahead->k[turn % 2] + ahead->pairs[turn / 2].k);
            PREFETCH(ahead->v[turn % 2] + ahead->pairs[turn / 2].v);
        }
    }
}
