// out = x W^T + bias for CPU devices. W was packed once into panels [n / STRIP, k, STRIP], which
// stream through the cache; x is f32 and read in place. A work-item takes a block of rows through
// one panel.
//
//   WEIGHT_TYPE  how the weights are stored
//   ITEM_ROWS    as in cpu_tile.cl
#include "../common/cpu_tile.cl"
#include "epilogue.cl"

#define PREFETCH_STEP LARGER(16, 2 * LANES) // bytes for each step: four tiles prefetch a panel

typedef struct {
    global const float *x;
    global const void *weights;
    result_buffers to;
    long panel;  // where it starts in the weights
    long column; // its first
    floatv bias[2];
    // Each tile prefetches a piece of the next panel, so that its first tile need not wait for
    // memory.
    global const char *next_panel;
    long next_bytes; // of that panel, from there on
} panel_job;

INLINE void add_step(floatv sums[][2], const int height, const panel_job *job,
                     global const float *const *x, long k)
{
    const floatv left = load_vector(WEIGHT_TYPE, job->weights, job->panel + k * STRIP);
    const floatv right = load_vector(WEIGHT_TYPE, job->weights, job->panel + k * STRIP + LANES);
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++) {
        if (r < height) {
            sums[r][0] += x[r][k] * left;
            sums[r][1] += x[r][k] * right;
        }
    }
}

INLINE void linear_tile(const linear_params *p, panel_job *job, long first_row, const int height)
{
    floatv sums[ITEM_ROWS][2];
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++) {
        sums[r][0] = job->bias[0];
        sums[r][1] = job->bias[1];
    }
    // The min() changes no row in use. It hides that they are evenly spaced, or else the compiler
    // steps one pointer through them, with an addition for every load.
    global const float *x[ITEM_ROWS];
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++)
        x[r] = job->x + p->x.offset + min(first_row + r, p->m - 1) * p->x.stride[2];
    long k = 0;
    for (; k + 4 <= p->k; k += 4) {
        UNROLL
        for (int line = 0; line < PREFETCH_STEP / 16; line++)
            PREFETCH(job->next_panel + k * PREFETCH_STEP + line * 64);
        UNROLL
        for (int step = 0; step < 4; step++)
            add_step(sums, height, job, x, k + step);
    }
    NO_UNROLL
    for (; k < p->k; k++)
        add_step(sums, height, job, x, k);
    const long piece = p->k * PREFETCH_STEP;
    const long advance = 2 * piece <= job->next_bytes ? piece : 0;
    job->next_panel += advance;
    job->next_bytes -= advance;

    floatv results[2 * ITEM_ROWS]; // a copy, so that `sums` is never indexed by a variable
    UNROLL
    for (int i = 0; i < 2 * ITEM_ROWS; i++) {
        if (i < 2 * height)
            results[i] = sums[i / 2][i % 2];
    }
    store_tile(p, job->to, first_row, job->column, results, height, 2);
}

// The end of the run of rows from `row` that are keys of one batch item, and not padding.
INLINE long end_of_keys(const linear_params *p, global const int *lengths, long row)
{
    const long item = row / p->item_rows;
    const long length = lengths[index_of(&p->lengths, 0, 0, 0, item)];
    return item * p->item_rows + clamp(length, 0l, p->item_rows);
}

OUTLINED void project(long index, ARGUMENTS(linear_params, LINEAR_BUFFERS))
{
    const long panels = CEIL_DIV(p.n, STRIP), panel = index % panels;
    const long first_row = index / panels * p.tile_rows,
               end_row = min(first_row + p.tile_rows, p.m);
    panel_job job = {x, weights, RESULTS,
                     p.weights_offset + panel * ROUND_UP(p.k, PANEL_STEP) * STRIP, panel * STRIP};
    job.bias[0] = loadv(0, bias + p.bias.offset + job.column);
    job.bias[1] = loadv(1, bias + p.bias.offset + job.column);
    const long panel_bytes = ROUND_UP(p.k, PANEL_STEP) * STRIP * type_size(WEIGHT_TYPE);
    job.next_panel =
        (global const char *)weights + job.panel * type_size(WEIGHT_TYPE) + panel_bytes;
    job.next_bytes = panel_bytes;
    const bool keyed = p.lengths.type != TYPE_ABSENT && job.column >= p.first_keyed;

    for (long start = first_row; start < end_row;) {
        const int rows = (keyed ? min(end_of_keys(&p, lengths, start), end_row) : end_row) - start;
#define TILE(height) linear_tile(&p, &job, start + row, height)
        FOR_TILES(row, rows, TILE);
#undef TILE
        start = keyed ? (start / p.item_rows + 1) * p.item_rows : end_row;
    }
}

KERNEL linear_cpu(long first_group, ARGUMENTS(linear_params, LINEAR_BUFFERS))
{
    project(GROUP_ID, PASS_ARGUMENTS(LINEAR_BUFFERS));
}
