// The public merge of two partial attention results.
#include "ops/attention/attention.h"

static cla_view bind_lse(cla_call *call, const clattn_tensor *tensor, const char *name, int use,
                         const cla_view *out)
{
    const cla_view view = cla_bind(call, tensor, name, use);
    cla_expect_shape(call, &view, "[B, H, Lq]",
                     CLA_SHAPE(1, out->shape[0], out->shape[1], out->shape[2]));
    return cla_per_row(view);
}

clattn_status clattn_attention_merge(clattn_context *context, const clattn_merge_args *args,
                                     const clattn_sync *sync)
{
    cla_call call;
    clattn_merge_args own;
    cla_begin(&call, context, sync);
    cla_read(&call, args, &own);
    cla_known_flags(&call, own.flags, 0, "args->flags");
    const cla_view out_a = cla_bind(&call, &own.out_a, "out_a", CLA_IN),
                   out_b = cla_bind(&call, &own.out_b, "out_b", CLA_IN);
    const cla_view out = cla_bind(&call, &own.out, "out", CLA_OUT);
    cla_expect_like(&call, &out_b, &out_a);
    cla_expect_like(&call, &out, &out_a);
    const cla_view lse_a = bind_lse(&call, &own.lse_a, "lse_a", CLA_IN, &out);
    const cla_view lse_b = bind_lse(&call, &own.lse_b, "lse_b", CLA_IN, &out);
    const cla_view lse = bind_lse(&call, &own.lse, "lse", CLA_OUT | CLA_OPTIONAL, &out);

    // Several work-items read each input's log-sum-exp, so the new one cannot go there at once.
    const cla_view merged_lse = cla_view_scratch(&call, CLATTN_F32, lse_a.shape, "lse");
    merge_params params = {.out_a = cla_view_params(&out_a),
                           .lse_a = cla_view_params(&lse_a),
                           .out_b = cla_view_params(&out_b),
                           .lse_b = cla_view_params(&lse_b),
                           .out = cla_view_params(&out),
                           .lse = cla_view_params(&merged_lse)};
    cla_launch_grid(
        &call, &params.grid, out.shape,
        (cla_work){cla_kernel_plain(&call, &cla_source_merge_results), CLA_PARAMS(params),
                   CLA_BUFFERS(merge_buffers, .out_a = out_a.buffer, .lse_a = lse_a.buffer,
                               .out_b = out_b.buffer, .lse_b = lse_b.buffer, .out = out.buffer,
                               .lse = merged_lse.buffer)});
    cla_copy(&call, &merged_lse, &lse);
    return cla_end(&call);
}
