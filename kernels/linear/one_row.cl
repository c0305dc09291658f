// What the CPU's kernels for one row share. Reading the weights is all their work, and a launch
// costs as much as a small matrix, so each work-item normalises x for itself, on its stack. It then
// takes a run of panels, STREAMS of them at a time, since a core reads faster from several places.
#include "../common/norm.cl"
#include "epilogue.cl"

#define STREAMS 2

// Fills `staged` with x, normalised if there is a norm, and zeros up to a whole block.
OUTLINED void stage_row(const linear_params *p, global const void *x,
                        global const void *norm_weight, global const void *norm_bias,
                        floatv *staged)
{
    const norm_row row = {x, x, p->x.offset, 0, p->x.type, TYPE_ABSENT, p->inputs};
    const norm_params norm = p->norm;
    row_moments moments = {0, 1};
    if (norm.kind != NORM_NONE)
        moments = moments_of(&norm, &row, 0);
    for (int column = 0; column < ROUND_UP(row.width, 32); column += LANES) {
        const floatv values = normalized(&norm, norm_weight, norm_bias, moments, column, row.width,
                                         load_row(&row, column));
        staged[column / LANES] = LANE_INDEX < row.width - column ? values : (floatv)0;
    }
}

// Stream s of a work-item has the panels from first + s * turns on, as far as they are before
// `end`.
typedef struct {
    long first, end;
    int turns;
} panel_run;

INLINE panel_run run_of(const linear_params *p, long group)
{
    const long first = group * p->run_panels,
               end = min(first + p->run_panels, CEIL_DIV(p->n, PANEL_WIDTH));
    const panel_run run = {first, end, CEIL_DIV(end - first, STREAMS)};
    return run;
}

#define PANEL_OF(run, stream, turn) ((run).first + (stream) * (run).turns + (turn))
