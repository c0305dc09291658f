// One row times a run of the panels of linear_cpu.cl, as one_row.cl describes.
//
//   WEIGHT_TYPE  how the weights are stored
//   PANEL_WIDTH  outputs in a panel: two vectors
#include "one_row.cl"

#define STEP_BYTES (PANEL_WIDTH * BYTES_OF(WEIGHT_TYPE))

typedef struct {
    floatv values[STAGED_INPUTS / LANES];
} staged_x;

INLINE void stage_x(const linear_params *p, global const void *x, global const void *norm_weight,
                    global const void *norm_bias, staged_x *staged)
{
    stage_row(p, x, norm_weight, norm_bias, staged->values);
}

INLINE long stream_start(const linear_params *p, long panel)
{
    return p->weights_offset * BYTES_OF(WEIGHT_TYPE) +
           panel * ROUND_UP(p->inputs, PANEL_STEP) * STEP_BYTES;
}

OUTLINED void project_run(const linear_params *p, const staged_x *staged,
                          global const uchar *weights, global const float *bias, result_buffers to,
                          panel_run run)
{
    const float *x = (const float *)staged->values;
    const int k = ROUND_UP(p->inputs, PANEL_STEP);
    for (int turn = 0; turn < run.turns; turn++) {
        global const uchar *steps[STREAMS];
        floatv sums[STREAMS][2][2]; // even and odd steps apart, to hide an FMA's latency
        UNROLL
        for (int s = 0; s < STREAMS; s++) {
            const long panel = min(PANEL_OF(run, s, turn), run.end - 1);
            steps[s] = weights + stream_start(p, panel);
            UNROLL
            for (int h = 0; h < 2; h++) {
                sums[s][0][h] = loadv(h, bias + p->bias.offset + panel * PANEL_WIDTH);
                sums[s][1][h] = 0;
            }
        }
        NO_UNROLL
        for (int i = 0; i < k; i += 4) {
            UNROLL
            for (int s = 0; s < STREAMS; s++) {
                UNROLL
                for (int line = 0; line < 4 * STEP_BYTES; line += 64)
                    PREFETCH_STREAM(steps[s] + line);
                UNROLL
                for (int v = 0; v < 8; v++)
                    sums[s][v / 2 % 2][v % 2] +=
                        x[i + v / 2] * load_vector(WEIGHT_TYPE, steps[s], v * LANES);
                steps[s] += 4 * STEP_BYTES;
            }
        }
        floatv results[STREAMS][2];
        UNROLL
        for (int i = 0; i < 2 * STREAMS; i++)
            results[i / 2][i % 2] = sums[i / 2][0][i % 2] + sums[i / 2][1][i % 2];
        for (int s = 0; s < STREAMS && PANEL_OF(run, s, turn) < run.end; s++)
            store_tile(p, to, 0, PANEL_OF(run, s, turn) * PANEL_WIDTH, results[s], 1, 2);
    }
}
