// The variants of a projection whose weights are in blocks.
#include "ops/linear/blocks.h"
#include "ops/linear/matrix_linear.h"
#include "ops/linear/panels.h"

#include <stdio.h>

enum { FLOAT4_BYTES = 16, BLOCK_OF_FLOATS = CLA_BLOCK * 4 };

// A variant's `item_rows` are what its registers hold.
static bool fit_lanes(const cla_fitting *fitting, int lanes, cla_tile *tile)
{
    tile->lanes = lanes;
    tile->panel_width = tile->tile_columns = fitting->request->panel_width;
    tile->stages_x = fitting->request->form == CLA_ONE_ROW;
    if (tile->stages_x)
        tile->tile_rows = tile->item_rows = 1;
    // In a narrower panel, a vector of words would not be aligned.
    return tile->panel_width >= 2 * lanes;
}

static bool fit_cpu(const cla_fitting *fitting, cla_tile *tile)
{
    return fit_lanes(fitting, fitting->request->panel_width / 2, tile);
}

// With more than a few rows, it is better to decode the blocks once for all of them.
static bool fit_slabs(const cla_fitting *fitting, cla_tile *tile)
{
    tile->item_rows = fitting->tuning->cpu_tile_height;
    return fitting->request->form > CLA_FEW_ROWS && fit_cpu(fitting, tile);
}

// An instruction has a width of its own, which the variant gives as its columns.
static bool fit_cpu_dots(const cla_fitting *fitting, cla_tile *tile)
{
    return fit_lanes(fitting, tile->tile_columns, tile);
}

static bool has_8_bits(const cla_request *request)
{
    return LEVEL_BITS(cla_block_layout(request->stored_dtype)) == 8;
}

// AVX-512 has no instruction that moves signs, which 8-bit codes would need.
static bool fit_avx512(const cla_fitting *fitting, cla_tile *tile)
{
    return !has_8_bits(fitting->request) && fit_cpu_dots(fitting, tile);
}

// With more than a few rows, floats in vectors of 16 are faster than 8-bit codes in half that
// width.
static bool fit_avx2(const cla_fitting *fitting, cla_tile *tile)
{
    const cla_request *request = fitting->request;
    return (request->form <= CLA_FEW_ROWS || !has_8_bits(request) || tile->lanes < 16) &&
           fit_cpu_dots(fitting, tile);
}

static bool fit_dot_slabs(const cla_fitting *fitting, cla_tile *tile)
{
    const cla_request *request = fitting->request;
    return request->form != CLA_ONE_ROW &&
           (!tile->tile_columns || request->panel_width == 2 * tile->tile_columns) &&
           fit_cpu(fitting, tile);
}

// Levels of 8 bits need more of x than one byte an element, and sdot then does as well.
static bool fit_i8mm(const cla_fitting *fitting, cla_tile *tile)
{
    return !has_8_bits(fitting->request) && fit_dot_slabs(fitting, tile);
}

// Each work-group of one row reads all of x, so it takes two panels, whose weights outweigh that.
static bool fit_gpu_row(const cla_fitting *fitting, cla_tile *tile)
{
    enum { MOST_STAGED = 4096, STAGED_BLOCK_BYTES = BLOCK_OF_FLOATS + FLOAT4_BYTES };
    tile->tile_rows = tile->item_rows = 1;
    tile->tile_columns = 2 * CLA_GPU_PANEL_WIDTH;
    const int64_t room = fitting->local_bytes - (int64_t)sizeof(float) * tile->group_size -
                         (int64_t)FLOAT4_BYTES * (tile->group_size + tile->tile_columns / 4);
    tile->tile_depth = (int)cla_min(room / STAGED_BLOCK_BYTES * CLA_BLOCK, MOST_STAGED);
    // A stage has a block for each slice.
    return tile->tile_depth >= tile->group_size / (tile->tile_columns / 4) * CLA_BLOCK;
}

// Several rows need more registers, so they have half the work-items unless the tuning says more.
static bool fit_gpu(const cla_fitting *fitting, cla_tile *tile)
{
    if (fitting->request->form == CLA_ONE_ROW)
        return fit_gpu_row(fitting, tile);
    if (tile->group_size > 128 && !fitting->tuned->group_size)
        return false;
    cla_tune_tile(fitting, 4 * fitting->tuning->gpu_matmul_quads, tile);
    if (fitting->request->form == CLA_MANY_ROWS) { // they give a GPU enough work without slices
        const int across = cla_items_across(tile->group_size);
        tile->tile_columns = 4 * across;
        tile->tile_rows = tile->group_size / across * tile->item_rows;
        return true;
    }
    const int across = tile->tile_columns / 4;
    tile->tile_rows = tile->item_rows = (int)cla_min(tile->item_rows, tile->group_size / across);
    if (tile->tile_rows == 1)
        return fit_gpu_row(fitting, tile);
    return (int64_t)tile->item_rows * (tile->group_size + across) * FLOAT4_BYTES <=
           fitting->local_bytes;
}

static bool fit_gpu_image(const cla_fitting *fitting, cla_tile *tile)
{
    return fitting->request->fits_image && fit_gpu_row(fitting, tile);
}

static bool fit_gpu_tiles(const cla_fitting *fitting, cla_tile *tile)
{
    return fitting->request->form == CLA_MANY_ROWS &&
           cla_fit_staged(fitting, 2, tile->item_rows, tile);
}

// clang-format off
#define CPU(name, needs, options, lanes, rows, fit) \
    {name, 0, CLATTN_KERNEL_SHAPE_CPU, needs, &cla_source_blocks_cpu, options, \
     {.group_size = 1, .tile_columns = (lanes), .item_rows = (rows), .alignment = BLOCK_OF_FLOATS}, fit}
#define SLABS(name, needs, options, lanes, fit) \
    {name, 0, CLATTN_KERNEL_SHAPE_CPU, needs, &cla_source_dot_slabs_cpu, options, \
     {.group_size = 1, .tile_columns = (lanes), .item_rows = 4, .alignment = BLOCK_OF_FLOATS}, fit}
#define FITTED_GPU(name, needs, options, fit) \
    {name, 0, CLATTN_KERNEL_SHAPE_GPU, needs, &cla_source_blocks_gpu, options, \
     {.group_size = 256, .item_rows = 8, .tile_columns = CLA_GPU_PANEL_WIDTH, \
      .panel_width = CLA_GPU_PANEL_WIDTH, .alignment = BLOCK_OF_FLOATS}, fit}
#define GPU(name, needs, options) FITTED_GPU(name, needs, options, fit_gpu)
#define IMAGE(name, needs, options) \
    FITTED_GPU(name, (needs) | CLA_IMAGES, options " -DWEIGHT_IMAGE", fit_gpu_image)
#define DOTS(instruction) "-DINTEGER_DOTS -DDOT_" instruction

static const cla_variant variants[] = {
    CPU("blocks_vnni",         CLA_AVX512_VNNI, DOTS("VNNI"),       16, 8, fit_cpu_dots),
    CPU("blocks_avx_vnni",     CLA_AVX_VNNI,    DOTS("AVX_VNNI"),    8, 4, fit_cpu_dots),
    CPU("blocks_avx512",       CLA_AVX512,      DOTS("AVX512"),     16, 8, fit_avx512),
    SLABS("dot_slabs_avx2",    CLA_AVX2,        "-DDOT_AVX2",        8, fit_dot_slabs),
    CPU("blocks_avx2",         CLA_AVX2,        DOTS("AVX2"),        8, 4, fit_avx2),
    SLABS("dot_slabs_i8mm",    CLA_ARM_I8MM,    "-DDOT_I8MM=1",      4, fit_i8mm),
    CPU("blocks_sdot",         CLA_ARM_SDOT,    DOTS("SDOT"),        4, 4, fit_cpu_dots),
    CPU("blocks_cpu_unsigned", CLA_EMULATION,   DOTS("EMULATED=1"),  0, 8, fit_cpu),
    CPU("blocks_cpu_signed",   CLA_EMULATION,   DOTS("EMULATED=2"),  0, 4, fit_cpu),
    SLABS("dot_slabs_emulated", CLA_EMULATION,  "",                  0, fit_dot_slabs),
    SLABS("dot_slabs_emulated_i8mm", CLA_EMULATION, "-DDOT_I8MM=0",  4, fit_i8mm),
    {"block_slabs_cpu", 0, CLATTN_KERNEL_SHAPE_CPU, 0, &cla_source_block_slabs_cpu, "", {.group_size = 1}, fit_slabs},
    CPU("blocks_cpu",          0,               "",                  0, 4, fit_cpu),
    CLA_MATRIX_UNITS(CLA_MATRIX_BLOCKS)
    GPU("blocks_ptx",          CLA_PTX_ARITHMETIC, DOTS("PTX")),
    GPU("blocks_amd",          CLA_AMD_DOT,        DOTS("AMD")),
    GPU("blocks_mali",         CLA_MALI_DOT,       DOTS("MALI")),
    IMAGE("blocks_khr_image",  CLA_KHR_DOT,        DOTS("KHR")),
    GPU("blocks_khr",          CLA_KHR_DOT,        DOTS("KHR")),
    GPU("blocks_khr_signed",   CLA_KHR_SIGNED_DOT, DOTS("KHR_SIGNED")),
    GPU("blocks_gpu_unsigned", CLA_EMULATION,      DOTS("EMULATED=1")),
    GPU("blocks_gpu_signed",   CLA_EMULATION,      DOTS("EMULATED=2")),
    CLA_HALVES(CLA_MATRIX_BLOCKS, 8)
    {"block_tiles_gpu", 0, CLATTN_KERNEL_SHAPE_GPU, 0, &cla_source_block_tiles_gpu, "",
     {.group_size = 256, .item_rows = 8, .tile_depth = 16, .panel_width = CLA_GPU_PANEL_WIDTH, .alignment = FLOAT4_BYTES}, fit_gpu_tiles},
    IMAGE("blocks_gpu_image",  0,                  ""),
    GPU("blocks_gpu",          0,                  ""),
};
// clang-format on

static void describe(const cla_request *request, char *options, size_t capacity)
{
    const block_layout layout = cla_block_layout(request->stored_dtype);
    snprintf(options, capacity, "-DBLOCK_LAYOUT=%d,%d,%d,%d,%d,%d -DDOT_BITS=%d", layout.bits,
             layout.zero, layout.halves, layout.blocks, layout.factors, layout.levels,
             LEVEL_BITS(layout));
}

static cla_tuning_case tuning_case(const cla_request *request)
{
    return (cla_tuning_case)(CLA_CASE_blocks_one + request->form);
}

const cla_operation cla_op_block_linear = {"block_linear", CLA_VARIANTS(variants),
                                           describe,       cla_check_linear,
                                           tuning_case,    .shares_tuning = true};
