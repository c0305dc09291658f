// A projection with weights in blocks, for CPU devices. A work-item takes a tile of rows through
// one panel, ITEM_ROWS at a time. If that is 1, the work is divided as one_row.cl says, and x is
// floats whatever the instruction. The other -D options are those of block_product.cl.
#if ITEM_ROWS == 1
#define X_SPACE private
#endif
#include "block_product.cl"
#include "epilogue.cl"

#define VECTORS (PANEL_WIDTH / LANES)
#define BLOCK_LINES CEIL_DIV(RECORD_BYTES(LAYOUT) * PANEL_WIDTH / BLOCKS, 64)

// sums[VECTORS][ITEM_ROWS] += a block of a panel. The prefetches run on into the next panel.
INLINE void add_panel_block(floatv *sums, X_SPACE const x_element *const *rows,
                            global const uchar *weights, long start, uint block, int ahead)
{
    const long here = place_block(LAYOUT, PANEL_WIDTH, start, block, 0).words;
    UNROLL
    for (int line = 0; line < BLOCK_LINES; line++)
        PREFETCH(weights + here + ahead + 64 * line);
    UNROLL
    for (int v = 0; v < VECTORS; v++)
        add_block(sums + v * ITEM_ROWS, ITEM_ROWS, rows, block, weights,
                  place_block(LAYOUT, PANEL_WIDTH, start, block, v * LANES));
}

#if ITEM_ROWS == 1
#include "one_row.cl"
#include "x_blocks.cl"

OUTLINED void project_run(const linear_params *p, const floatv *staged, global const uchar *weights,
                          global const float *bias, result_buffers to, panel_run run)
{
    const uint blocks = p->k / 32;
#ifdef INTEGER_DOTS
    x_block rounded[STAGED_INPUTS / 32];
    for (uint block = 0; block < blocks; block++)
        rounded[block] = round_block(staged + block * (32 / LANES));
    const x_element *const row = rounded;
#else
    const x_element *const row = (const x_element *)staged;
#endif
    for (int turn = 0; turn < run.turns; turn++) {
        long starts[STREAMS];
        floatv sums[STREAMS][VECTORS], results[STREAMS][VECTORS];
        UNROLL
        for (int i = 0; i < STREAMS * VECTORS; i++) {
            const long panel = min(PANEL_OF(run, i / VECTORS, turn), run.end - 1);
            starts[i / VECTORS] = panel_start(p, panel);
            sums[i / VECTORS][i % VECTORS] =
                loadv(i % VECTORS, bias + p->bias.offset + panel * PANEL_WIDTH);
        }
        NO_UNROLL
        for (uint block = 0; block < blocks; block++) {
            UNROLL
            for (int s = 0; s < STREAMS; s++)
                add_panel_block(sums[s], &row, weights, starts[s], block, AHEAD_BYTES);
        }
        UNROLL
        for (int i = 0; i < STREAMS * VECTORS; i++)
            results[i / VECTORS][i % VECTORS] = sums[i / VECTORS][i % VECTORS];
        for (int s = 0; s < STREAMS && PANEL_OF(run, s, turn) < run.end; s++)
            store_tile(p, to, 0, PANEL_OF(run, s, turn) * PANEL_WIDTH, results[s], 1, VECTORS);
    }
}

#else

OUTLINED void project_rows(const linear_params *p, global const void *x,
                           global const uchar *weights, global const float *bias, result_buffers to,
                           long row, long panel)
{
    global const x_element *rows[ITEM_ROWS];
    floatv sums[VECTORS * ITEM_ROWS];
    UNROLL
    for (int i = 0; i < ITEM_ROWS * VECTORS; i++) {
        rows[i % ITEM_ROWS] = block_row(p, x, row + i % ITEM_ROWS);
        sums[i] = loadv(i / ITEM_ROWS, bias + p->bias.offset + panel * PANEL_WIDTH);
    }
    const long start = panel_start(p, panel);
    NO_UNROLL
    for (uint block = 0; block < p->k / 32; block++)
        add_panel_block(sums, rows, weights, start, block, 4096);
    floatv results[ITEM_ROWS * VECTORS]; // a copy, so that `sums` is never indexed by a variable
    UNROLL
    for (int i = 0; i < ITEM_ROWS * VECTORS; i++)
        results[i] = sums[i % VECTORS * ITEM_ROWS + i / VECTORS];
    store_tile(p, to, row, panel * PANEL_WIDTH, results, min((long)ITEM_ROWS, p->m - row), VECTORS);
}

#endif

KERNEL blocks_cpu(long first_group, LINEAR_ARGUMENTS)
{
#if ITEM_ROWS == 1
    floatv staged[STAGED_INPUTS / LANES];
    stage_row(&p, x, norm_weight, norm_bias, staged);
    project_run(&p, staged, weights, bias, RESULTS, run_of(&p, GROUP_ID));
#else
    const long panels = CEIL_DIV(p.n, PANEL_WIDTH), panel = GROUP_ID % panels;
    const long first = GROUP_ID / panels * p.tile_rows, end = min(first + p.tile_rows, p.m);
    NO_UNROLL
    for (long row = first; row < end; row += ITEM_ROWS)
        project_rows(&p, x, weights, bias, RESULTS, row, panel);
#endif
}
