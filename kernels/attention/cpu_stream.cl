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

// Rows from `end` on repeat the one before it.
INLINE void find_rows(const view_params *view, global const void *data, const attention_tile *tile,
                      int2 runs, int end, block_rows *block)
{
    global const char *first =
        (global const char *)data + key_start(view, tile, 0) * KV_STRIDE_BYTES;
    const long step = view->stride[2] * KV_STRIDE_BYTES;
    UNROLL
    for (int j = 0; j < BLOCK; j++)
        block->row[j] = first + min(KEY_OF(runs, j), end - 1) * step;
}

// A line of K and one of V, in bytes from a block's first rows.
typedef struct {
    long k, v;
} line_pair;

// Half of a block's pairs are prefetched beside its products, and half beside its values.
#define PHASE_PAIRS (RUN * MOST_LINES)

// Line `i` of those that a block prefetches. They start half a run and `margin` lines ahead.
INLINE long line_ahead(const view_params *view, int row_lines, int apart, int margin, int i)
{
    const int line = i / 2 * row_lines / MOST_LINES + RUN / 2 * row_lines + margin;
    return (i % 2 * apart + line / row_lines) * view->stride[2] * KV_STRIDE_BYTES +
           line % row_lines * LINE;
}

// Fills pairs[2 * PHASE_PAIRS], for runs that are `apart` keys from each other. V needs no margin,
// since it is used half a block later than K.
INLINE void plan_read_ahead(const attention_params *p, int apart, line_pair *pairs)
{
    NO_UNROLL
    for (int i = 0; i < 2 * PHASE_PAIRS; i++) {
        pairs[i].k = line_ahead(&p->k, ROW_LINES(HEAD_SIZE), apart, 16, i);
        pairs[i].v = line_ahead(&p->v, ROW_LINES(VALUE_SIZE), apart, 0, i);
    }
}

typedef struct {
    global const char *k, *v; // the block's first rows
    const line_pair *pairs;   // [PHASE_PAIRS]
} read_ahead;

// Prefetches one step's share of the lines, in a phase of `passes` loops with `steps` steps each.
INLINE void prefetch_ahead(const read_ahead *ahead, int pass, const int passes, uint step,
                           const uint steps)
{
    const uint each = CEIL_DIV(PHASE_PAIRS, passes), first = step * each / steps;
    const line_pair *pairs = ahead->pairs + pass * PHASE_PAIRS / passes;
    UNROLL
    for (uint i = 0; i < 4; i++) {
        if (i * steps < each && first + i < (step + 1) * each / steps) {
            PREFETCH(ahead->k + pairs[first + i].k);
            PREFETCH(ahead->v + pairs[first + i].v);
        }
    }
}
