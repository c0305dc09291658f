// The tables of the matrix products' variants, and how their tiles fit a request.
#include "linear/params.h"
#include "ops/operations.h"
#include "runtime/format.h"

#include <stdio.h>

static bool fit_cpu_panels(const clattn_context *context, const cla_request *request,
                           cla_tile *tile)
{
    // Weights that were packed under another tuning keep their vectors.
    tile->lanes = request->panel_width ? request->panel_width / 2 : tile->lanes;
    tile->panel_width = tile->tile_columns = 2 * tile->lanes;
    tile->item_rows = context->tuning.cpu_tile_height;
    return true;
}

static bool fit_cpu_matmul(const clattn_context *context, const cla_request *request,
                           cla_tile *tile)
{
    (void)request;
    tile->item_rows = context->tuning.cpu_tile_height;
    return true;
}

static bool fit_gpu_matmul(const clattn_context *context, const cla_request *request,
                           cla_tile *tile)
{
    (void)request;
    const int across = TILE_ACROSS(tile->group_size);
    tile->item_rows = tile->group_size >= 32 ? 4 * context->tuning.gpu_matmul_quads : 4;
    tile->tile_rows = tile->group_size / across * tile->item_rows;
    tile->tile_columns = 4 * across;
    tile->tile_depth = context->tuning.gpu_depth;
    return tile->group_size <= context->tuning.gpu_team;
}

#define CPU CLATTN_KERNEL_SHAPE_CPU
#define GPU CLATTN_KERNEL_SHAPE_GPU

// clang-format off
static const cla_variant linear[] = {
    {"linear_cpu", CPU, 0, &cla_source_linear_cpu, "", {.group_size = 1}, fit_cpu_panels},
};

static const cla_variant matmul[] = {
    {"matmul_cpu", CPU, 0, &cla_source_matmul_cpu, "", {.group_size = 1, .tile_rows = 96, .tile_columns = 128, .tile_depth = 128}, fit_cpu_matmul},
    {"matmul_gpu", GPU, 0, &cla_source_matmul_gpu, "", {.group_size = 256}, fit_gpu_matmul},
};

static const cla_variant matvec[] = {
    {"matvec_gpu", GPU, 0, &cla_source_matvec_gpu, "", {.group_size = 64, .tile_rows = 4, .tile_columns = 1}},
};
// clang-format on

static void describe(const cla_request *request, char *options, size_t capacity)
{
    snprintf(options, capacity, "-DWEIGHT_TYPE=%s",
             cla_format_of(request->stored_dtype)->kernel_name);
}

const cla_operation cla_op_linear = {"linear", CLA_VARIANTS(linear), describe},
                    cla_op_matmul = {"matmul", CLA_VARIANTS(matmul)},
                    cla_op_matvec = {"matvec", CLA_VARIANTS(matvec)};
