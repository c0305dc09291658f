// Absolute position encodings: sinusoids, learned tables and the shift.
#include "ops/rotary.h"

#include <inttypes.h>

static void add_sinusoids(cla_call *call, const clattn_encode_args *args, const cla_view *x,
                          const dropout_params *dropout, const cla_view *out)
{
    const int64_t length = out->shape[2], width = out->shape[3];
    const cla_view frequencies = cla_frequencies(call, &(clattn_rotary){.base = args->base}, width);
    if (!cla_ok(call) || cla_elements(out->shape) == 0)
        return;
    const int64_t step = cla_clamp(cla_scratch_budget(call) / (width * (int64_t)sizeof(float)), 1, length);
    const cla_view scratch = cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(1, 1, step, width), "the table");
    for (int64_t first = 0; first < length && cla_ok(call); first += step) {
        const int64_t rows = cla_min(step, length - first);
        const cla_view target = cla_narrow(*out, 2, first, rows), added = cla_narrow(*x, 2, first, rows);
        const cla_view table = cla_narrow(scratch, 2, 0, rows), repeated = cla_broadcast(table, target.shape);
        sinusoid_params params = {.first_position = args->offset + first};
        cla_launch_grid(call, &params.grid, table.shape,
                        (cla_work){cla_kernel_plain(call, &cla_source_sinusoids), CLA_PARAMS(params),
                                   .buffers = {frequencies.buffer, table.buffer}});
        cla_add_dropout(call, &repeated, &added, dropout, params.first_position, &target);
    }
}

static void add_learned(cla_call *call, const cla_view *table, int64_t offset, const cla_view *x,
                        const dropout_params *dropout, const cla_view *out)
{
    const int64_t length = out->shape[2], rows = table->shape[2];
    if (cla_expect_shape(call, table, "[max_len, E]", CLA_SHAPE(1, 1, rows, out->shape[3])) &&
        cla_require(call, offset >= 0 && offset + length <= rows,
                    "positions run from %" PRId64 " to %" PRId64 ", and the table has %" PRId64 " rows", offset,
                    offset + length - 1, rows)) {
        const cla_view repeated = cla_broadcast(cla_narrow(*table, 2, offset, length), out->shape);
        cla_add_dropout(call, &repeated, x, dropout, offset, out);
    }
}

clattn_status clattn_encode(clattn_context *context, const clattn_encode_args *args, const clattn_sync *sync)
{
    cla_call call;
    clattn_encode_args own;
    cla_begin(&call, context, sync);
    cla_read(&call, args, &own);
    cla_known_flags(&call, own.flags, 0, "args->flags");
    cla_expect_position(&call, own.offset, "offset");
    const dropout_params dropout = cla_dropout_params(&call, &own.dropout);
    const cla_view x = cla_bind(&call, &own.x, "x", CLA_IN | CLA_OPTIONAL);
    const cla_view table = cla_bind(&call, &own.table, "table", CLA_IN | CLA_OPTIONAL);
    const cla_view out = cla_bind(&call, &own.out, "out", CLA_OUT);
    cla_expect_rank(&call, cla_present(&x) ? &x : &out, "[L, E] or [B, L, E]", 2, 3);
    cla_expect_like(&call, &x, &out);
    if (cla_present(&table))
        add_learned(&call, &table, own.offset, &x, &dropout, &out);
    else
        add_sinusoids(&call, &own, &x, &dropout, &out);
    return cla_end(&call);
}

clattn_status clattn_encode_shift(clattn_context *context, const clattn_tensor *x, int64_t shift, double base,
                                  const clattn_tensor *out, const clattn_sync *sync)
{
    cla_call call;
    cla_begin(&call, context, sync);
    const cla_view input = cla_bind(&call, x, "x", CLA_IN), output = cla_bind(&call, out, "out", CLA_OUT);
    const int64_t width = input.shape[3];
    if (cla_expect_like(&call, &output, &input) && cla_expect_position(&call, shift, "shift") &&
        cla_require(&call, width % 2 == 0, "x has width %" PRId64 "; a shift needs an even one", width)) {
        // The pairs are (sine, cosine), so a later position is a turn backwards.
        const cla_rotation rotation = {.pairs = width / 2,
                                       .interleaved = true,
                                       .frequencies = cla_frequencies(&call, &(clattn_rotary){.base = base}, width),
                                       .offset = -shift};
        cla_rotate(&call, &rotation, &input, &output);
    }
    return cla_end(&call);
}
