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

// sums[count][ITEM_ROWS] += a block of a panel, from its vector `first` on. The prefetches run on
// into the next panel.
INLINE void add_panel_block(floatv *sums, int first, const int count,
                            X_SPACE const x_element *const *rows, global const uchar *weights,
                            long start, uint block, int ahead)
{
    global const uchar *next = weights + place_block(LAYOUT, PANEL_WIDTH, start, block, 0).words +
                               ahead + 64L * (first * BLOCK_LINES / VECTORS);
    UNROLL
    for (int line = 0; line < CEIL_DIV(BLOCK_LINES * count, VECTORS); line++)
        PREFETCH(next + 64 * line);
    UNROLL
    for (int v = 0; v < count; v++)
        add_block(sums + v * ITEM_ROWS, ITEM_ROWS, rows, block, weights,
                  place_block(LAYOUT, PANEL_WIDTH, start, block, (first + v) * LANES));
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
                add_panel_block(sums[s], 0, VECTORS, &row, weights, starts[s], block, AHEAD_BYTES);
        }
        UNROLL
        for (int i = 0; i < STREAMS * VECTORS; i++)
            results[i / VECTORS][i % VECTORS] = sums[i / VECTORS][i % VECTORS];
        for (int s = 0; s < STREAMS && PANEL_OF(run, s, turn) < run.end; s++)
            store_tile(p, to, 0, PANEL_OF(run, s, turn) * PANEL_WIDTH, results[s], 1, VECTORS);
    }
}

#else

// Integer products take a panel's vectors in turn. Together, the compiler would share their
// broadcasts of x, and spill them.
#ifdef INTEGER_DOTS
#define TOGETHER 1
#else
#define TOGETHER VECTORS
#endif

OUTLINED void project_rows(const linear_params *p, global const void *x,
                           global const uchar *weights, global const float *bias, result_buffers to,
                           long row, long panel)
{
    const view_params *out = &p->epilogue.out;
    global const x_element *rows[ITEM_ROWS];
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++) {
        rows[r] = block_row(p, x, row + r);
        global const uchar *target =
            (global const uchar *)to.out +
            index_of(out, 0, 0, row + r, panel * PANEL_WIDTH >> p->epilogue.gated) *
                type_size(out->type);
        PREFETCH(target);
        PREFETCH(target + 4 * PANEL_WIDTH - 1);
    }
    const long start = panel_start(p, panel);
    floatv results[ITEM_ROWS * VECTORS];
    NO_UNROLL
    for (int first = 0; first < VECTORS; first += TOGETHER) {
        floatv sums[TOGETHER * ITEM_ROWS];
        UNROLL
        for (int i = 0; i < TOGETHER * ITEM_ROWS; i++)
            sums[i] = loadv(first + i / ITEM_ROWS, bias + p->bias.offset + panel * PANEL_WIDTH);
        NO_UNROLL
        for (uint block = 0; block < p->k / 32; block++)
            add_panel_block(sums, first, TOGETHER, rows, weights, start, block, 4096);
        UNROLL
        for (int i = 0; i < TOGETHER * ITEM_ROWS; i++)
            results[i % ITEM_ROWS * VECTORS + first + i / ITEM_ROWS] = sums[i];
    }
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
