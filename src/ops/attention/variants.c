// The tables of attention's variants, and how their tiles fit a request.
#include "ops/attention/fused.h"
#include "ops/attention/known_answers.h"

#include <stdio.h>

enum {
    CPU_DECODE_ROWS = 8,
    CPU_TILE_FLOATS = 32768, // of q and the output in one tile, to stay in the second-level cache
    CPU_STRIP_HEAD_LIMIT = 512, // beyond it, a block of keys no longer fits the stack
    GPU_WIDTH_LIMIT = 256,      // beyond it, the sums no longer fit the registers
};

static int widest_head(const cla_request *request)
{
    return (int)cla_max(request->head_size, request->value_size);
}

static bool fit_cpu_strips(const clattn_context *context, const cla_request *request,
                           cla_tile *tile)
{
    const cla_tuning *tuning = &context->tuning;
    tile->row_step = 2 * tile->lanes;
    tile->tile_rows = tile->row_step *
                      (int)cla_clamp(CPU_TILE_FLOATS / (tile->row_step *
                                                        (request->head_size + request->value_size)),
                                     1, tuning->cpu_strips);
    tile->tile_columns = tuning->cpu_key_block;
    tile->item_rows = tuning->cpu_tile_height;
    tile->fewest_rows = tile->lanes + 1;
    return widest_head(request) <= CPU_STRIP_HEAD_LIMIT && !(request->form & CLA_SHAW_FORM);
}

static bool fit_cpu_decode(const clattn_context *context, const cla_request *request,
                           cla_tile *tile)
{
    (void)context;
    tile->tile_rows = (int)cla_clamp(CPU_TILE_FLOATS / (request->head_size + request->value_size),
                                     1, CPU_DECODE_ROWS);
    return true;
}

static bool fit_gpu_tiles(const clattn_context *context, const cla_request *request, cla_tile *tile)
{
    const int widest = tile->item_rows ? widest_head(request) : request->value_size;
    if (!tile->item_rows)
        tile->item_rows = tile->group_size >= 32 ? 4 * context->tuning.gpu_attention_quads : 4;
    const int rows = tile->tile_rows =
                  tile->group_size / TILE_ACROSS(tile->group_size) * tile->item_rows,
              columns = tile->tile_columns = 4 * TILE_ACROSS(tile->group_size);
    tile->tile_depth = context->tuning.gpu_depth;
    tile->fewest_rows = 9;
    const int64_t stage = tile->tile_depth * cla_max(rows + columns + 8, ROUND_UP(widest, columns));
    const int64_t bytes =
        (columns * (rows + 4) + stage + cla_max(tile->group_size + 9 * rows, 13 * columns) + 8) *
            4 +
        (int64_t)sizeof(backward_params);
    return widest <= GPU_WIDTH_LIMIT && !(request->form & CLA_SHAW_FORM) &&
           tile->group_size <= context->tuning.gpu_team &&
           (uint64_t)bytes <= context->device.info.local_memory_bytes;
}

#define CPU CLATTN_KERNEL_SHAPE_CPU
#define GPU CLATTN_KERNEL_SHAPE_GPU

// clang-format off
static const cla_variant prefill[] = {
    {"prefill_cpu", CPU, 0, &cla_source_prefill_cpu, "", {.group_size = 1}, fit_cpu_strips, CLA_GENERAL_FORM},
    {"prefill_gpu", GPU, 0, &cla_source_prefill_gpu, "", {.group_size = 256}, fit_gpu_tiles},
};

static const cla_variant decode[] = {
    {"decode_cpu", CPU, 0, &cla_source_decode_cpu, "", {.group_size = 1}, fit_cpu_decode, CLA_GENERAL_FORM | CLA_SHAW_FORM},
    {"decode_gpu", GPU, 0, &cla_source_decode_gpu, "", {.group_size = 64, .tile_rows = 4}},
};

static const cla_variant backward_by_rows[] = {
    {"backward_cpu", CPU, 0, &cla_source_backward_cpu, "", {.group_size = 1}, fit_cpu_strips, CLA_GENERAL_FORM},
};

static const cla_variant backward_by_keys[] = {
    {"backward_gpu", GPU, 0, &cla_source_backward_gpu, "", {.group_size = 256, .item_rows = 4}, fit_gpu_tiles},
};

static const cla_variant softmax[] = {
    {"softmax_cpu",        CPU, 0,              &cla_source_softmax, "",             {.group_size = 1}},
    {"softmax_sub_groups", GPU, CLA_SUB_GROUPS, &cla_source_softmax, "-DSUB_GROUPS", {.group_size = 64}},
    {"softmax_gpu",        GPU, 0,              &cla_source_softmax, "",             {.group_size = 64}},
};
// clang-format on

static void describe(const cla_request *request, char *options, size_t capacity)
{
    const int left_out = (request->form & CLA_GENERAL_FORM ? 0 : SCORE_RARE) |
                         (request->form & CLA_SHAW_FORM ? 0 : SCORE_SHAW);
    snprintf(options, capacity,
             "-DHEAD_SIZE=%d -DVALUE_SIZE=%d -DQ_TYPE=%s -DKV_TYPE=%s -DOPTIONS=%d -DGRADS=%d",
             request->head_size, request->value_size, cla_format_of(request->dtype)->kernel_name,
             cla_format_of(request->stored_dtype)->kernel_name, SCORE_ALL & ~left_out,
             request->form / CLA_GRADS_FORM);
}

const cla_operation cla_op_prefill = {"prefill", CLA_VARIANTS(prefill), describe,
                                      cla_check_forward},
                    cla_op_decode = {"decode", CLA_VARIANTS(decode), describe, cla_check_forward},
                    cla_op_backward_by_rows = {"backward", CLA_VARIANTS(backward_by_rows),
                                               describe},
                    cla_op_backward_by_keys = {"backward", CLA_VARIANTS(backward_by_keys),
                                               describe},
                    cla_op_softmax = {"softmax", CLA_VARIANTS(softmax), NULL, cla_check_softmax};
