// Absolute position encodings: sinusoids, learned tables and the shift.
#include "ops/position/rotary.h"

#include <clattn/training.h>

#include <inttypes.h>

static void add_sinusoids(cla_call *call, const clattn_encode_args *args, const cla_view *x,
                          const dropout_params *dropout, const cla_view *out)
{
    const int64_t length = out->shape[2], width = out->shape[3];
    const cla_view frequencies = cla_frequencies(call, &(clattn_rotary){.base = args->base}, width);
    if (!cla_ok(call) || cla_elements(out->shape) == 0)
        return;
    const int64_t step =
        cla_clamp(cla_scratch_budget(call) / (width * (int64_t)sizeof(float)), 1, length);
    const cla_view scratch =
        cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(1, 1, step, width), "the table");
    for (int64_t first = 0; first < length && cla_ok(call); first += step) {
        const int64_t rows = cla_min(step, length - first);
        const cla_view target = cla_narrow(*out, 2, first, rows),
                       added = cla_narrow(*x, 2, first, rows);
        const cla_view table = cla_narrow(scratch, 2, 0, rows),
                       repeated = cla_broadcast(table, target.shape);
        sinusoid_params params = {.first_position = args->offset + first};
        cla_launch_grid(call, &params.grid, table.shape,
                        (cla_work){cla_kernel_plain(call, &cla_source_sinusoids),
                                   CLA_PARAMS(params),
                                   CLA_BUFFERS(sinusoid_buffers, .turns = frequencies.buffer,
                                               .table = table.buffer)});
        cla_add_dropout(call, &repeated, &added, dropout, params.first_position, &target);
    }
}

// The rows of a learned table that the positions of `out` use.
static cla_view used_rows(cla_call *call, const cla_view *table, int64_t offset,
                          const cla_view *out)
{
    const int64_t length = out->shape[2], rows = table->shape[2];
    return cla_expect_shape(call, table, "[max_len, E]", CLA_SHAPE(1, 1, rows, out->shape[3])) &&
                   cla_require(call, offset >= 0 && offset + length <= rows,
                               "positions run from %" PRId64 " to %" PRId64
                               ", and the table has %" PRId64 " rows",
                               offset, offset + length - 1, rows)
               ? cla_narrow(*table, 2, offset, length)
               : (cla_view){0};
}

typedef struct {
    clattn_encode_args args;
    dropout_params dropout;
    cla_view x, table, out;
} encoding;

// `use` is that of x and the table; `out` has the other.
static encoding bind_encoding(cla_call *call, const clattn_encode_args *args, int use)
{
    encoding bound;
    cla_read(call, args, &bound.args);
    cla_known_flags(call, bound.args.flags, 0, "args->flags");
    cla_expect_position(call, bound.args.offset, "offset");
    bound.dropout = cla_dropout_params(call, &bound.args.dropout);
    bound.x = cla_bind(call, &bound.args.x, "x", use | CLA_OPTIONAL);
    bound.table = cla_bind(call, &bound.args.table, "table", use | CLA_OPTIONAL);
    bound.out = cla_bind(call, &bound.args.out, "out", use == CLA_IN ? CLA_OUT : CLA_IN);
    cla_expect_rank(call, cla_present(&bound.x) ? &bound.x : &bound.out, "[L, E] or [B, L, E]", 2,
                    3);
    cla_expect_like(call, &bound.x, &bound.out);
    return bound;
}

clattn_status clattn_encode(clattn_context *context, const clattn_encode_args *args,
                            const clattn_sync *sync)
{
    cla_call call;
    cla_begin(&call, context, sync);
    const encoding bound = bind_encoding(&call, args, CLA_IN);
    if (cla_present(&bound.table)) {
        const cla_view rows = cla_broadcast(
            used_rows(&call, &bound.table, bound.args.offset, &bound.out), bound.out.shape);
        cla_add_dropout(&call, &rows, &bound.x, &bound.dropout, bound.args.offset, &bound.out);
    } else {
        add_sinusoids(&call, &bound.args, &bound.x, &bound.dropout, &bound.out);
    }
    return cla_end(&call);
}

clattn_status clattn_encode_backward(clattn_context *context, const clattn_encode_args *grads,
                                     const clattn_sync *sync)
{
    cla_call call;
    cla_begin(&call, context, sync);
    const encoding bound = bind_encoding(&call, grads, CLA_GRADIENT);
    const cla_view dropped =
        cla_present(&bound.x) ? bound.x : cla_view_scratch(&call, CLATTN_F32, bound.out.shape, "x");
    const cla_view sum = cla_zeroed_sum(&call, &bound.table);
    const cla_view rows =
        cla_present(&sum) ? used_rows(&call, &sum, bound.args.offset, &bound.out) : sum;
    cla_add_dropout(&call, &bound.out, NULL, &bound.dropout, bound.args.offset, &dropped);
    if (cla_present(&rows))
        cla_accumulate(&call, &dropped, 1, &rows);
    cla_deliver(&call, &sum, &bound.table);
    return cla_end(&call);
}

clattn_status clattn_encode_shift(clattn_context *context, const clattn_tensor *x, int64_t shift,
                                  double base, const clattn_tensor *out, const clattn_sync *sync)
{
    cla_call call;
    cla_begin(&call, context, sync);
    const cla_view input = cla_bind(&call, x, "x", CLA_IN),
                   output = cla_bind(&call, out, "out", CLA_OUT);
    const int64_t width = input.shape[3];
    if (cla_expect_like(&call, &output, &input) && cla_expect_position(&call, shift, "shift") &&
        cla_require(&call, width % 2 == 0, "x has width %" PRId64 "; a shift needs an even one",
                    width)) {
        // The pairs are (sine, cosine), so a later position is a turn backwards.
        const cla_rotation rotation = {
            .pairs = width / 2,
            .interleaved = true,
            .frequencies = cla_frequencies(&call, &(clattn_rotary){.base = base}, width),
            .offset = -shift};
        cla_rotate(&call, &rotation, &input, &output);
    }
    return cla_end(&call);
}
