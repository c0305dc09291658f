#include "ops/matmul.h"

// Up to this many rows, a GPU tile would be mostly padding.
enum { MATVEC_LIMIT = 2 * MATVEC_ROWS };

typedef struct {
    const cla_kernel *kernel;
    int rows, columns; // of one unit
} matmul_plan;

static matmul_plan plan_for(cla_call *call, bool few_rows)
{
    const clattn_context *context = call->context;
    const cla_tuning *tuning = &context->tuning;
    if (!context->gpu_shape)
        return (matmul_plan){cla_kernel_get(call, &cla_source_matmul_cpu, cla_lanes(context), 1,
                                            "-DTILE_HEIGHT=%d", tuning->cpu_tile_height),
                             MATMUL_CPU_ROWS, MATMUL_CPU_COLUMNS};
    if (few_rows)
        return (matmul_plan){cla_kernel_reducing(call, &cla_source_matvec_gpu), MATVEC_ROWS, 1};
    const cla_kernel *kernel =
        cla_kernel_get(call, &cla_source_matmul_gpu, 4, tuning->gpu_team,
                       "-DROW_QUADS=%d -DDEPTH=%d", tuning->gpu_matmul_quads, tuning->gpu_depth);
    const int team = kernel ? kernel->team : CLA_SMALLEST_TEAM;
    return (matmul_plan){kernel, TILE_ROWS(team, tuning->gpu_matmul_quads), TILE_COLUMNS(team)};
}

static void multiply(cla_call *call, const cla_view *a, const cla_view *b, const cla_view *bias,
                     const cla_view *c, bool accumulate)
{
    if (!cla_ok(call) || cla_elements(c->shape) == 0)
        return;
    const matmul_params params = {cla_view_params(a),      cla_view_params(b),
                                  cla_view_params(c),      cla_view_params(bias),
                                  .m = c->shape[2],        .n = c->shape[3],
                                  .k = a->shape[3],        .inner_batch = (i32)c->shape[1],
                                  .accumulate = accumulate};
    const matmul_plan plan = plan_for(call, params.m <= MATVEC_LIMIT && b->stride[3] == 1);
    const int64_t tiles = CEIL_DIV(params.m, plan.rows) * CEIL_DIV(params.n, plan.columns);
    cla_launch(call,
               &(cla_work){plan.kernel, c->shape[0] * c->shape[1] * tiles,
                           2.0 * plan.rows * plan.columns * (double)params.k, CLA_PARAMS(params),
                           .buffers = {a->buffer, b->buffer, c->buffer, bias->buffer}});
}

void cla_matmul(cla_call *call, const cla_view *a, const cla_view *b, const cla_view *c,
                bool accumulate)
{
    multiply(call, a, b, &(cla_view){0}, c, accumulate);
}

void cla_matmul_bias(cla_call *call, const cla_view *a, const cla_view *b, const cla_view *bias,
                     const cla_view *c)
{
    multiply(call, a, b, bias, c, false);
}

void cla_matmul_prepare(cla_call *call)
{
    plan_for(call, false);
    plan_for(call, true);
}
