// Streams K and V from memory on CPU devices, a block of keys at a time.
//
// A core reads fastest from four places at once. So a block has two runs of keys, which lie far
// apart, and the loops that use it prefetch the next lines of both runs, in both K and V, as they
// go. Prefetching in bursts would only stall.
#include "tile.cl"

#define LINE 64
#define ROW_LINES(size) CEIL_DIV(KV_ROW_BYTES(size), LINE)
#define MOST_LINES LARGER(ROW_LINES(HEAD_SIZE), ROW_LINES(VALUE_SIZE))

// A block, and what is on its way, must leave most of the first-level cache free. Short rows come
// in larger blocks, which spread what each block costs.
#define BLOCK (MOST_LINES <= 2 ? 32 : LANES < 16 && MOST_LINES > 4 ? 8 : 16)
#define RUN (BLOCK / 2)

// Key `j` of the block whose runs start at runs.x and runs.y. `j` may be a vector.
#define KEY_OF(runs, j) ((j) + ((j) < RUN ? (runs).x : (runs).y - RUN))

// A line of K and one of V, in bytes from a run's first rows.
typedef struct {
    long k, v;
} line_pair;

// The pairs of one run. The products of a block prefetch the first half of two runs' pairs, and its
// values the second half.
#define RUN_PAIRS (RUN * MOST_LINES)

// What is the same for every run.
typedef struct {
    long k_rows[RUN], v_rows[RUN]; // in bytes from its first ones
    line_pair pairs[RUN_PAIRS];
} run_plan;

INLINE long line_in_run(const long *rows, int row_lines, int i)
{
    const int line = i * row_lines / MOST_LINES;
    return rows[line / row_lines] + line % row_lines * LINE;
}

INLINE void plan_runs(const attention_params *p, run_plan *plan)
{
    NO_UNROLL
    for (int j = 0; j < RUN; j++) {
        plan->k_rows[j] = j * p->k.stride[2] * KV_STRIDE_BYTES;
        plan->v_rows[j] = j * p->v.stride[2] * KV_STRIDE_BYTES;
    }
    NO_UNROLL
    for (int i = 0; i < RUN_PAIRS; i++) {
        plan->pairs[i].k = line_in_run(plan->k_rows, ROW_LINES(HEAD_SIZE), i);
        plan->pairs[i].v = line_in_run(plan->v_rows, ROW_LINES(VALUE_SIZE), i);
    }
}

// A key's rows, in bytes.
typedef struct {
    long k, v;
    bool starts_run; // the next RUN - 1 keys follow it in memory
} key_rows;

// Keys from `end` on repeat the one before it.
INLINE key_rows find_rows(const attention_params *p, const attention_tile *tile, int key, int end)
{
    const int2 place = find_key(&tile->keys, min(key, end - 1));
    const int page_size = tile->keys.pages.size;
    const key_rows rows = {index_of(&p->k, place.x, tile->kv_head, place.y, 0) * KV_STRIDE_BYTES,
                           index_of(&p->v, place.x, tile->kv_head, place.y, 0) * KV_STRIDE_BYTES,
                           key + RUN <= end && (page_size == 0 || place.y + RUN <= page_size)};
    return rows;
}

// Where a block's rows of K or V are.
typedef struct {
    long at[BLOCK];
    global const char *data;
    uint skipped; // a bit for each row of V that must not be read
} block_rows;

#define ROW_OF(block, j) ((block)->data + (block)->at[j])

typedef struct {
    key_rows runs[2];               // of the next block
    global const char *k[2], *v[2]; // the same as addresses
    const line_pair *pairs;         // [RUN_PAIRS / 2]
} read_ahead;

// For a run that leaves its page or passes the end. It is apart so as to cost the others nothing.
OUTLINED void find_each_row(const attention_params *p, const attention_tile *tile, int first,
                            int end, long *keys, long *values)
{
    NO_UNROLL
    for (int j = 0; j < RUN; j++) {
        const key_rows own = find_rows(p, tile, first + j, end);
        keys[j] = own.k;
        values[j] = own.v;
    }
}

// Moves on to the block of these runs, which `ahead` has found, and finds the one `step` keys on.
OUTLINED void enter_block(const attention_params *p, const attention_tile *tile,
                          const run_plan *restrict plan, int2 runs, int step, int end,
                          block_rows *restrict keys, block_rows *restrict values,
                          read_ahead *restrict ahead)
{
    UNROLL
    for (int i = 0; i < 2; i++) {
        const int first = i ? runs.y : runs.x;
        const key_rows found = ahead->runs[i], next = find_rows(p, tile, first + step, end);
        ahead->runs[i] = next;
        ahead->k[i] = keys->data + next.k;
        ahead->v[i] = values->data + next.v;
        UNROLL
        for (int j = 0; j < RUN; j++) {
            keys->at[i * RUN + j] = found.k + plan->k_rows[j];
            values->at[i * RUN + j] = found.v + plan->v_rows[j];
        }
        if (!found.starts_run)
            find_each_row(p, tile, first, end, keys->at + i * RUN, values->at + i * RUN);
    }
    ahead->pairs = plan->pairs;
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
            PREFETCH_NEAR(ahead->k[turn % 2] + ahead->pairs[turn / 2].k);
            PREFETCH_NEAR(ahead->v[turn % 2] + ahead->pairs[turn / 2].v);
        }
    }
}
