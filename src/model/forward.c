#include "model/forward.h"

#include "model/block.h"
#include "ops/block/look_up.h"

enum { BLOCKS_PER_FLUSH = 4 };

cla_view cla_token_field(cl_mem tokens, int64_t first, int64_t count, size_t field_offset)
{
    const cla_view all = cla_view_packed(
        tokens, CLATTN_I32, CLA_SHAPE(1, 1, first + count, sizeof(cla_token) / sizeof(int32_t)),
        "tokens");
    return cla_narrow(cla_narrow(all, 2, first, count), 3,
                      (int64_t)(field_offset / sizeof(int32_t)), 1);
}

static void add_rows(cla_call *call, const cla_projection *table, cla_view ids, const cla_view *x)
{
    if (table->outputs)
        cla_look_up(call,
                    &(cla_look_up_job){.weights = table, .ids = ids, .out = *x, .adds = true});
}

cla_view cla_forward(cla_call *call, clattn_model *model, cl_mem tokens, int64_t rows,
                     const cla_view *kept)
{
    cla_view x =
        cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(1, 1, rows, model->width), "the hidden state");
    cla_look_up(call, &(cla_look_up_job){.weights = &model->tokens,
                                         .ids = CLA_TOKEN_FIELD(tokens, 0, rows, id),
                                         .out = x,
                                         .scale = model->desc.embedding_scale});
    add_rows(call, &model->types, CLA_TOKEN_FIELD(tokens, 0, rows, type), &x);
    add_rows(call, &model->positions, CLA_TOKEN_FIELD(tokens, 0, rows, position), &x);
    if (model->embedding_norm.kind != NORM_NONE)
        cla_normalize(call, &model->embedding_norm, (cla_norm_operands){x, x});
    const int64_t last = model->desc.blocks - 1;
    for (int64_t i = 0; i <= last && cla_ok(call); i++) {
        x = cla_block_run(call, model, i, &x, i == last ? kept : &(cla_view){0});
        // A driver may hold launches back, and its GPU would idle while the host enqueues the rest.
        if (i % BLOCKS_PER_FLUSH == 0)
            cla_cl(call, clFlush, call->queue);
    }
    cla_chain_flush(call, &model->chain);
    return x;
}

void cla_apply_head(cla_call *call, clattn_model *model, const cla_view *hidden,
                    const cla_view *out)
{
    const float softcap = model->desc.logit_softcap;
    const cla_results logits = {*out, .activation = softcap > 0 ? CLATTN_TANH : CLATTN_IDENTITY,
                                .softcap = softcap};
    const int mark = cla_scratch_mark(call);
    cla_chain *chain = &model->chain;
    if (model->pooler.outputs) {
        const cla_view pooled =
            cla_view_scratch(call, CLATTN_F32, hidden->shape, "the pooler's output");
        cla_project_normed(call, chain, &model->pooler, &model->final_norm, hidden,
                           &(cla_results){pooled, .activation = model->desc.pooler_activation});
        cla_chain_project(call, chain, &model->output, &pooled, NULL, &logits);
    } else {
        cla_project_normed(call, chain, cla_model_output(model), &model->final_norm, hidden,
                           &logits);
    }
    cla_chain_flush(call, chain);
    cla_scratch_rewind(call, mark);
}

int64_t cla_head_rows(const cla_call *call, clattn_model *model)
{
    enum { MOST_BYTES = 64 << 20 };
    return cla_max(cla_min(cla_scratch_budget(call) / 4, MOST_BYTES) /
                       (cla_model_outputs(model) * (int64_t)sizeof(float)),
                   1);
}
