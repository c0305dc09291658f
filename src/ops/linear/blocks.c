#include "ops/linear/blocks.h"

enum { WORD_BYTES = 4 };

block_layout cla_block_layout(int32_t dtype)
{
    // clang-format off
    static const block_layout layouts[] = {
        //                 bits, zero, halves, blocks
        [CLATTN_Q1_0]   = {1,   1, 1, 4, FACTORS_NONE, LEVELS_DOUBLED},
        [CLATTN_Q2_K]   = {2,   0, 2, 8, FACTORS_NIBBLES},
        [CLATTN_Q3_K]   = {3,   4, 1, 8, FACTORS_TWO},
        [CLATTN_Q4_0]   = {4,   8, 1, 1},
        [CLATTN_Q4_1]   = {4,   0, 2, 1},
        [CLATTN_Q4_K]   = {4,   0, 2, 8, FACTORS_MINIMUM},
        [CLATTN_IQ4_NL] = {4, 128, 1, 1, FACTORS_NONE, LEVELS_IQ4},
        [CLATTN_IQ4_XS] = {4, 128, 1, 8, FACTORS_ONE, LEVELS_IQ4},
        [CLATTN_MXFP4]  = {4,  12, 0, 2, FACTORS_EXPONENT, LEVELS_FP4},
        [CLATTN_Q5_0]   = {5,  16, 1, 1},
        [CLATTN_Q5_1]   = {5,   0, 2, 1},
        [CLATTN_Q5_K]   = {5,   0, 2, 8, FACTORS_MINIMUM},
        [CLATTN_Q6_K]   = {6,  32, 1, 8, FACTORS_TWO},
        [CLATTN_Q8_0]   = {8, 128, 1, 1}};
    // clang-format on
    return layouts[dtype];
}

int64_t cla_stored_elements(cla_call *call, const cla_view *bytes, int32_t dtype)
{
    if (!cla_require(call, cla_in_blocks(dtype),
                     "the blocks of %s have type %d, which is no type of blocks", bytes->name,
                     (int)dtype))
        return 0;
    const cla_format *format = cla_format_of(dtype);
    cla_require(call,
                bytes->dtype == CLATTN_BOOL && bytes->stride[3] == 1 &&
                    bytes->shape[3] % format->block_bytes == 0,
                "%s has type %s and shape %s; stored %s needs the type bool, and contiguous rows "
                "of a multiple of %d bytes",
                bytes->name, clattn_dtype_name(bytes->dtype), CLA_SHAPE_OF(bytes), format->name,
                format->block_bytes);
    return bytes->shape[3] / format->block_bytes * format->block_elements;
}

cla_view cla_blocks_shape(const cla_projection *projection)
{
    const block_layout layout = cla_block_layout(projection->kind.dtype);
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): only the rows of other types are zero.
    const int64_t records = CEIL_DIV(projection->inputs, (int64_t)CLA_BLOCK * layout.blocks),
                  width = projection->panel_width;
    return cla_view_packed(NULL, CLATTN_I32,
                           CLA_SHAPE(1, ROUND_UP(projection->outputs, CLA_PROJECTION_STEP) / width,
                                     records, RECORD_BYTES(layout) * width / WORD_BYTES),
                           "weight");
}

static pack_params params_of(const cla_projection *projection, const cla_view *matrix)
{
    const cla_view *words = &projection->weights;
    return (pack_params){cla_view_params(matrix),
                         cla_block_layout(projection->kind.dtype),
                         .start = words->offset * WORD_BYTES,
                         .panel_bytes = words->shape[2] * words->shape[3] * WORD_BYTES,
                         .type = projection->kind.dtype,
                         .width = projection->panel_width,
                         .k = (i32)projection->inputs,
                         .blocks = (i32)CEIL_DIV(projection->inputs, CLA_BLOCK)};
}

// Roughly, for one work-group of one output.
static const double run_operations = 16.0 * CLA_BLOCK * PACK_RUN;

void cla_blocks_pack(cla_call *call, const cla_projection *projection, int64_t first, int step,
                     const cla_view *source)
{
    if (!cla_ok(call))
        return;
    pack_params params = params_of(projection, source);
    params.first_output = first;
    params.output_step = step;
    cla_launch(call, &(cla_work){cla_kernel_plain(call, &cla_source_pack_blocks),
                                 source->shape[2] * CEIL_DIV(params.blocks, PACK_RUN),
                                 run_operations, CLA_PARAMS(params),
                                 CLA_BUFFERS(pack_buffers, .source = source->buffer,
                                             .weights = projection->weights.buffer)});
}

// Weights that were packed under another tuning may have panels narrower than today's vectors.
static const cla_kernel *unpacking_kernel(cla_call *call, const cla_projection *projection)
{
    return cla_kernel_of_width(call, &cla_source_unpack_blocks,
                               (int)cla_min(cla_lanes(call->context), projection->panel_width));
}

void cla_blocks_unpack(cla_call *call, const cla_projection *projection, const cla_view *target)
{
    if (!cla_ok(call))
        return;
    const pack_params params = params_of(projection, target);
    cla_launch(call, &(cla_work){unpacking_kernel(call, projection),
                                 target->shape[1] * CEIL_DIV(params.blocks, PACK_RUN),
                                 run_operations * params.width, CLA_PARAMS(params),
                                 CLA_BUFFERS(unpack_buffers, .weights = projection->weights.buffer,
                                             .target = target->buffer)});
}

void cla_blocks_restore(cla_call *call, const cla_projection *projection, const cla_view *target)
{
    const cla_kernel *kernel = cla_kernel_plain(call, &cla_source_restore_blocks);
    const cla_format *format = cla_format_of(projection->kind.dtype);
    restore_params params = {.pack = params_of(projection, target),
                             format->block_elements / CLA_BLOCK,
                             format->block_bytes};
    if (kernel)
        cla_launch_grid(
            call, &params.grid,
            CLA_SHAPE(1, 1, target->shape[2],
                      target->shape[3] / format->block_bytes * kernel->lanes),
            (cla_work){kernel, CLA_PARAMS(params),
                       CLA_BUFFERS(restore_buffers, .weights = projection->weights.buffer,
                                   .target = target->buffer)});
}

// The room for 32 elements of x.
static int64_t rounded_bytes(block_layout layout, bool for_slabs)
{
    if (for_slabs && LEVEL_BITS(layout) == 8)
        return sizeof(slab_shorts);
    return (int64_t)(for_slabs ? sizeof(slab_bytes) : sizeof(x_block)) * X_PARTS(layout);
}

cla_view cla_quantise_rows(cla_call *call, const cla_view *x, const cla_norm *norm,
                           const cla_choice *reader)
{
    cla_view rows = cla_input_as(call, x, x->dtype, CLA_EVEN_ROWS);
    cla_flatten_rows(&rows);
    const block_layout layout = cla_block_layout(reader->request.stored_dtype);
    const bool for_slabs = reader->variant->source == &cla_source_dot_slabs_cpu;
    const int64_t blocks = CEIL_DIV(rows.shape[3], CLA_BLOCK),
                  row_words = blocks * rounded_bytes(layout, for_slabs) / WORD_BYTES;
    const quantise_params params = {cla_view_params(&rows), cla_norm_params(norm), layout,
                                    (i32)rows.shape[3],     (i32)blocks,           for_slabs,
                                    (i32)row_words};
    const cla_view words = cla_view_scratch(
        call, CLATTN_I32, CLA_SHAPE(1, 1, rows.shape[2], row_words), "x in blocks");
    cla_launch(call, &(cla_work){cla_kernel_plain(call, &cla_source_quantise_rows),
                                 rows.shape[2] * CEIL_DIV(params.blocks, PACK_RUN), run_operations,
                                 CLA_PARAMS(params),
                                 CLA_BUFFERS(quantise_buffers, .x = rows.buffer,
                                             .norm_weight = norm ? norm->weight.buffer : NULL,
                                             .norm_bias = norm ? norm->bias.buffer : NULL,
                                             .rounded = words.buffer)});
    return words;
}

void cla_blocks_prepare(cla_call *call, const cla_projection *projection)
{
    unpacking_kernel(call, projection);
    if (projection->kind.math == CLATTN_MATH_FAST)
        cla_kernel_prepare(call, &cla_source_quantise_rows);
}
