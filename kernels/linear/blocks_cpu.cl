// A projection with weights in blocks, for CPU devices. A work-item takes a tile of rows through
// one panel, ITEM_ROWS at a time. The other -D options are those of block_product.cl.
#include "block_product.cl"

#define VECTORS (PANEL_WIDTH / LANES)
#define BLOCK_LINES CEIL_DIV(RECORD_BYTES(LAYOUT) * PANEL_WIDTH / BLOCKS, 64)

INLINE void project_rows(const linear_params *p, global const void *x, global const uchar *weights,
                         global const float *bias, global void *out, long row, long panel,
                         const int height)
{
    global const x_element *rows[ITEM_ROWS];
    floatv sums[VECTORS][ITEM_ROWS];
    UNROLL
    for (int i = 0; i < ITEM_ROWS * VECTORS; i++) {
        rows[i % ITEM_ROWS] = block_row(p, x, row + i % ITEM_ROWS);
        sums[i / ITEM_ROWS][i % ITEM_ROWS] =
            loadv(i / ITEM_ROWS, bias + p->bias.offset + panel * PANEL_WIDTH);
    }
    const long start = panel_start(p, panel);
    NO_UNROLL
    for (uint block = 0; block < p->k / 32; block++) {
        // One row only streams the weights. The lines ahead run on into the next panel.
        const long here = place_block(LAYOUT, PANEL_WIDTH, start, block, 0).words;
        UNROLL
        for (int line = 0; line < BLOCK_LINES; line++)
            PREFETCH(weights + here + 4096 + 64 * line);
        UNROLL
        for (int v = 0; v < VECTORS; v++)
            add_block(sums[v], height, rows, block, weights,
                      place_block(LAYOUT, PANEL_WIDTH, start, block, v * LANES));
    }
    floatv results[ITEM_ROWS * VECTORS]; // a copy, so that `sums` is never indexed by a variable
    UNROLL
    for (int i = 0; i < ITEM_ROWS * VECTORS; i++)
        results[i] = sums[i % VECTORS][i / VECTORS];
    NO_UNROLL
    for (int i = 0; i < min((long)height, p->m - row) * VECTORS; i++) {
        const long column = panel * PANEL_WIDTH + i % VECTORS * LANES;
        store_lanes(p->out.type, out, index_of(&p->out, 0, 0, row + i / VECTORS, column), 1,
                    p->n - column, results[i]);
    }
}

#define DEFINE_HEIGHT(name, height)                                                                \
    OUTLINED void name(const linear_params *p, global const void *x, global const uchar *weights,  \
                       global const float *bias, global void *out, long row, long panel)           \
    {                                                                                              \
        project_rows(p, x, weights, bias, out, row, panel, height);                                \
    }
DEFINE_HEIGHT(project_several, ITEM_ROWS)
DEFINE_HEIGHT(project_one, 1)

KERNEL blocks_cpu(long first_group, ARGUMENTS(linear_params, LINEAR_BUFFERS))
{
    const long panels = CEIL_DIV(p.n, PANEL_WIDTH), panel = GROUP_ID % panels;
    const long first = GROUP_ID / panels * p.tile_rows, end = min(first + p.tile_rows, p.m);
    NO_UNROLL
    for (long row = first; row < end; row += ITEM_ROWS) {
        if (row + 1 < end)
            project_several(&p, x, weights, bias, out, row, panel);
        else
            project_one(&p, x, weights, bias, out, row, panel);
    }
}
