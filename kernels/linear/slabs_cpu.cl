// out = x W^T + bias for many rows on a CPU. A work-item takes a tile of rows through one panel of
// W. It converts SLAB_DEPTH steps of the panel at a time to f32 on its stack, where they stay in
// the first-level cache while all its rows pass. x is f32 and read in place.
//
//   ITEM_ROWS  as in cpu_tile.cl
//
// The includer defines the two functions that know how the weights are stored, and SLAB_SPACE, the
// address space of a slab: weights that are f32 already need no copy.
#include "../common/cpu_tile.cl"
#include "epilogue.cl"

#define SLAB_DEPTH (2048 / LANES) // 16 KiB
#define RUN_ROWS (32 * ITEM_ROWS) // whose sums are kept between slabs

// Where step k of a panel starts, in bytes from the start of the weights.
INLINE long slab_start(const linear_params *p, long panel, int k);

// The slab [depth][2] from step k of a panel, in `room` if it needs any. Both numbers are multiples
// of PANEL_STEP.
OUTLINED SLAB_SPACE const floatv *stage_slab(const linear_params *p, global const uchar *weights,
                                             long panel, int k, int depth, floatv *room);

typedef struct {
    SLAB_SPACE const floatv *slab;
    int depth;
    global const float *x; // at the run's first row and the slab's first step
    long pitch;            // of x
    int last_row;          // of x, from there
    floatv *sums;          // [rows][2]
    // The tiles prefetch the next slab between them, `pace` bytes for each step.
    global const uchar *ahead;
    int pace;
    // With the last slab they prefetch their rows of the output; until then, anything near.
    global const uchar *out;
    long out_pitch;
} slab_job;

INLINE void add_step(floatv sums[][2], const int height, SLAB_SPACE const floatv *slab,
                     global const float *const *x, long k)
{
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++) {
        if (r < height) {
            sums[r][0] += x[r][k] * slab[2 * k];
            sums[r][1] += x[r][k] * slab[2 * k + 1];
        }
    }
}

INLINE void slab_tile(slab_job *job, int first_row, const int height)
{
    floatv sums[ITEM_ROWS][2], *kept = job->sums + 2 * first_row;
    global const float *x[ITEM_ROWS];
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++) {
        if (r < height) {
            sums[r][0] = kept[2 * r];
            sums[r][1] = kept[2 * r + 1];
            // The min() changes no row in use. It hides that they are evenly spaced, or else the
            // compiler steps one pointer through them, with an addition for every load.
            x[r] = job->x + min(first_row + r, job->last_row) * job->pitch;
            PREFETCH(job->out + (first_row + r) * job->out_pitch);
            PREFETCH(job->out + (first_row + r) * job->out_pitch + 4 * STRIP - 1);
        }
    }
    long k = 0;
    NO_UNROLL
    for (; k + 4 <= job->depth; k += 4) {
        UNROLL
        for (int step = 0; step < 4; step++) {
            PREFETCH(job->ahead);
            job->ahead += job->pace;
            add_step(sums, height, job->slab, x, k + step);
        }
    }
    NO_UNROLL
    for (; k < job->depth; k++)
        add_step(sums, height, job->slab, x, k);
    UNROLL
    for (int i = 0; i < 2 * ITEM_ROWS; i++) {
        if (i < 2 * height)
            kept[i] = sums[i / 2][i % 2];
    }
}

OUTLINED void multiply_slab(slab_job job, int rows)
{
#define TILE(height) slab_tile(&job, row, height)
    FOR_TILES(row, rows, TILE);
#undef TILE
}

// The end of the run of rows from `row` that are keys of one batch item, and not padding.
INLINE long end_of_keys(const linear_params *p, global const int *lengths, long row)
{
    const long item = row / p->item_rows;
    const long length = lengths[index_of(&p->lengths, 0, 0, 0, item)];
    return item * p->item_rows + clamp(length, 0l, p->item_rows);
}

INLINE void project_run(const linear_params *p, global const float *x, global const uchar *weights,
                        global const float *bias, result_buffers to, long panel, long first_row,
                        int rows)
{
    floatv room[2 * SLAB_DEPTH], sums[2 * RUN_ROWS];
    for (int i = 0; i < 2 * rows; i++)
        sums[i] = loadv(i % 2, bias + p->bias.offset + panel * STRIP);
    const view_params *out = &p->epilogue.out;
    const int slab_bytes = slab_start(p, 0, 2 * SLAB_DEPTH) / 2 - slab_start(p, 0, 0) / 2;
    NO_UNROLL
    for (int k = 0; k < p->inputs; k += SLAB_DEPTH) {
        const int depth = min(p->inputs - k, SLAB_DEPTH), last = k + depth == p->inputs;
        const slab_job job = {
            stage_slab(p, weights, panel, k, ROUND_UP(depth, PANEL_STEP), room),
            depth,
            x + index_of(&p->x, 0, 0, first_row, k),
            p->x.stride[2],
            rows - 1,
            sums,
            weights + slab_start(p, panel + last, last ? 0 : k + depth),
            min(CEIL_DIV(slab_bytes, CEIL_DIV(rows, ITEM_ROWS) * depth), 64),
            (global const uchar *)to.out +
                index_of(out, 0, 0, first_row, panel * STRIP >> p->epilogue.gated) *
                    type_size(out->type),
            last ? out->stride[2] * type_size(out->type) : 0};
        multiply_slab(job, rows);
    }
    store_tile(p, to, first_row, panel * STRIP, sums, rows, 2);
}

OUTLINED void project(long index, ARGUMENTS(linear_params, LINEAR_BUFFERS))
{
    const long panels = CEIL_DIV(p.n, STRIP), panel = index % panels;
    const long first_row = index / panels * p.tile_rows,
               end_row = min(first_row + p.tile_rows, p.m);
    const bool keyed = p.lengths.type != TYPE_ABSENT && panel * STRIP >= p.first_keyed;
    for (long start = first_row; start < end_row;) {
        const long end = keyed ? min(end_of_keys(&p, lengths, start), end_row) : end_row;
        NO_UNROLL
        for (long row = start; row < end; row += RUN_ROWS)
            project_run(&p, x, weights, bias, RESULTS, panel, row, min(end - row, (long)RUN_ROWS));
        start = keyed ? (start / p.item_rows + 1) * p.item_rows : end_row;
    }
}
