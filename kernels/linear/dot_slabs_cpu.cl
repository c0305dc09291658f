// A projection of several rows in integers, with weights in blocks, for CPU devices. A work-item
// takes a tile of rows through one panel. It decodes a slab of the panel once, and all its rows
// then pass that, ITEM_ROWS at a time.
//
// x is slab_bytes, or for levels of 8 bits slab_shorts. The -D options are those of block_panels.cl
// and of the instructions' file, and DOT_BITS, the layout's LEVEL_BITS.
#include "block_panels.cl"
#include "epilogue.cl"

enum { SLAB_BLOCKS = 16, RUN_ROWS = 256 };

// A span is the part of a block that has one scale.
#define SPANS SPANS_OF(LAYOUT)
#if DOT_BITS == 8
typedef slab_shorts x_element;
#define WORDS 16
#else
typedef slab_bytes x_element;
#define WORDS 8
#endif

// Either file defines these two, where `v` is one of the panel's two vectors:
//
//   stage_levels(words, v, levels[8])            lays a block's levels out for its instruction
//   dot_span(dots, height, words, x, index, span)   dots[r][v] = x[r][index] . (levels - centre)
#ifdef DOT_I8MM
#include "slab_dots_i8mm.cl"
#else
#include "slab_dots_x86.cl"
#endif

// All are for the panel's two vectors.
typedef struct {
    intv words[WORDS][2];
    floatv scales[2][2], minimums[2][2]; // of each span
} slab_block;

OUTLINED void stage_slab(global const uchar *weights, long start, int first, int count,
                         slab_block *slab)
{
    NO_UNROLL
    for (int i = 0; i < count; i++) {
        UNROLL
        for (int v = 0; v < 2; v++) {
            const block_place place = place_block(LAYOUT, PANEL_WIDTH, start, first + i, v * LANES);
            const block_scales scales = read_scales(LAYOUT, PANEL_WIDTH, weights, place);
            intv levels[8];
            UNROLL
            for (int w = 0; w < 8; w++)
                levels[w] = as_intv(read_levels(LAYOUT, PANEL_WIDTH, weights, place, w));
            stage_levels(slab[i].words, v, levels);
            UNROLL
            for (int span = 0; span < SPANS; span++) {
                slab[i].scales[span][v] = scales.scale[span];
                if (LAYOUT.halves == 2)
                    slab[i].minimums[span][v] =
                        scales.offset[span] + (float)CENTRE_OF(LAYOUT) * scales.scale[span];
            }
        }
    }
}

// sums[height][2] += a block times x[height][index]. The sums stay in memory, which leaves the
// registers to the dot products.
INLINE void add_block(volatile floatv *sums, const int height, const slab_block *block,
                      global const x_element *const *x, long index)
{
    UNROLL
    for (int span = 0; span < SPANS; span++) {
        intv dots[ITEM_ROWS][2];
        dot_span(dots, height, block->words, x, index, span);
        UNROLL
        for (int r = 0; r < ITEM_ROWS; r++) {
            UNROLL
            for (int v = 0; v < 2 && r < height; v++) {
                global const x_element *own = x[r] + index;
                floatv sum = sums[2 * r + v];
#if DOT_BITS < 8
                if (LAYOUT.halves == 2)
                    sum += block->minimums[span][v] * own->totals[span];
#endif
                sums[2 * r + v] =
                    sum + to_floatv(dots[r][v]) * (block->scales[span][v] * own->scale);
            }
        }
    }
}

typedef struct {
    const slab_block *slab;
    int count;
    global const int *x; // at the run's first row and the slab's first block
    long pitch;          // of x
    int last_row;        // of x, from there
    int remainders;      // how many elements after a block its remainder is
    floatv *sums;        // [rows][2]
    // The tiles prefetch the next slab between them, `pace` cache lines for each block.
    global const uchar *ahead;
    int pace;
} slab_job;

// Few blocks of x have a remainder, so the tiles only note whether any has.
OUTLINED void add_remainders(slab_job job, int first_row, int height)
{
#if DOT_BITS == 6
    for (int row = first_row; row < first_row + height; row++) {
        global const x_element *x = (global const x_element *)(job.x + row * job.pitch);
        for (int i = 0; i < job.count; i++)
            if (x[i].has_remainder)
                add_block(job.sums + 2 * row, 1, job.slab + i, &x, job.remainders + i);
    }
#endif
}

INLINE void slab_tile(slab_job *job, int first_row, const int height)
{
    global const x_element *x[ITEM_ROWS];
    // As in slabs_cpu.cl, the min() keeps a pointer for each row.
    UNROLL
    for (int r = 0; r < ITEM_ROWS; r++)
        x[r] = (global const x_element *)(job->x + min(first_row + r, job->last_row) * job->pitch);
    int has_remainder = 0;
    NO_UNROLL
    for (long i = 0; i < job->count; i++) {
        NO_UNROLL
        for (int line = 0; line < job->pace; line++, job->ahead += 64)
            PREFETCH(job->ahead);
        UNROLL
        for (int r = 0; r < ITEM_ROWS; r++) {
            if (r < height)
                PREFETCH_NEAR((global const int *)(x[r] + i) + ITEM_ROWS * job->pitch);
#if DOT_BITS == 6
            has_remainder |= r < height ? x[r][i].has_remainder : 0;
#endif
        }
        add_block(job->sums + 2 * first_row, height, job->slab + i, x, i);
    }
    if (has_remainder)
        add_remainders(*job, first_row, height);
}

OUTLINED void multiply_slab(slab_job job, int rows)
{
    int row = 0;
    NO_UNROLL
    for (; row + ITEM_ROWS <= rows; row += ITEM_ROWS)
        slab_tile(&job, row, ITEM_ROWS);
    NO_UNROLL
    for (; row + 2 <= rows; row += 2)
        slab_tile(&job, row, 2);
    if (row < rows)
        slab_tile(&job, row, 1);
}

OUTLINED void project_run(const linear_params *p, global const int *x, global const uchar *weights,
                          global const float *bias, result_buffers to, long panel, long first_row,
                          int rows)
{
    const int block_bytes = RECORD_BYTES(LAYOUT) * PANEL_WIDTH / BLOCKS;
    slab_block slab[SLAB_BLOCKS];
    floatv sums[2 * RUN_ROWS];
    for (int i = 0; i < 2 * rows; i++)
        sums[i] = loadv(i % 2, bias + p->bias.offset + panel * PANEL_WIDTH);
    const long start = panel_start(p, panel);
    const int blocks = p->k / 32;
    NO_UNROLL
    for (int first = 0; first < blocks; first += SLAB_BLOCKS) {
        const int count = min(blocks - first, (int)SLAB_BLOCKS);
        stage_slab(weights, start, first, count, slab);
        const slab_job job = {slab,
                              count,
                              x + index_of(&p->x, 0, 0, first_row, 0) +
                                  first * (sizeof(x_element) / sizeof(int)),
                              p->x.stride[2],
                              rows - 1,
                              blocks,
                              sums,
                              weights + start + (long)(first + SLAB_BLOCKS) * block_bytes,
                              CEIL_DIV(block_bytes, 64 * CEIL_DIV(rows, ITEM_ROWS))};
        multiply_slab(job, rows);
    }
    store_tile(p, to, first_row, panel * PANEL_WIDTH, sums, rows, 2);
}

KERNEL dot_slabs_cpu(long first_group, ARGUMENTS(linear_params, LINEAR_BUFFERS))
{
    ENTER_TASK;
    const long panels = CEIL_DIV(p.n, PANEL_WIDTH), first_row = group / panels * p.tile_rows,
               end_row = min(first_row + p.tile_rows, p.m);
    for (long row = first_row; row < end_row; row += RUN_ROWS)
        project_run(&p, x, weights, bias, RESULTS, group % panels, row,
                    min(end_row - row, (long)RUN_ROWS));
}
