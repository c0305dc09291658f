// Running a block. On a CPU, a decoded token's projections from one block's attention to the next
// one's share a launch, through the model's chain.
#include "model/block.h"
#include "ops/block/look_up.h"

static cla_view scratch_rows(cla_call *call, int32_t dtype, int64_t rows, int64_t columns)
{
    return cla_view_scratch(call, dtype, CLA_SHAPE(1, 1, rows, columns), "a block's activations");
}

static void normalize(cla_call *call, cla_chain *chain, const cla_norm *norm,
                      cla_norm_operands operands)
{
    cla_chain_flush(call, chain);
    cla_normalize(call, norm, operands);
}

// The input of some projections: x, and the norm that they have yet to apply.
typedef struct {
    cla_view x;
    const cla_norm *norm;
} normed;

static normed normed_for(cla_call *call, cla_chain *chain, cla_projection *projections, int count,
                         const cla_norm *norm, const cla_view *x)
{
    if (norm->kind == NORM_NONE)
        return (normed){*x};
    bool fused = true;
    for (int i = 0; i < count; i++)
        fused &= cla_projection_normalizes(call, &projections[i], x->shape[2]);
    if (fused)
        return (normed){*x, norm};
    const cla_view out = scratch_rows(call, CLATTN_F32, x->shape[2], x->shape[3]);
    normalize(call, chain, norm, (cla_norm_operands){*x, out});
    return (normed){out};
}

void cla_project_normed(cla_call *call, cla_chain *chain, cla_projection *projection,
                        const cla_norm *norm, const cla_view *x, const cla_results *results)
{
    const int mark = cla_scratch_mark(call);
    const normed input = normed_for(call, chain, projection, 1, norm, x);
    cla_chain_project(call, chain, projection, &input.x, input.norm, results);
    cla_scratch_rewind(call, mark);
}

// x = sum_norm(x + out_norm(projection(input))), which ends both halves.
static void add_to_stream(cla_call *call, cla_chain *chain, cla_projection *projection,
                          const cla_half_norms *norms, const cla_view *input, const cla_view *x)
{
    if (norms->out.kind == NORM_NONE) {
        cla_chain_project(call, chain, projection, input, NULL, &(cla_results){*x, .residual = *x});
    } else {
        const cla_view out = scratch_rows(call, CLATTN_F32, x->shape[2], x->shape[3]);
        cla_chain_project(call, chain, projection, input, NULL, &(cla_results){out});
        normalize(call, chain, &norms->out, (cla_norm_operands){out, *x, .addend = *x});
    }
    if (norms->sum.kind != NORM_NONE)
        normalize(call, chain, &norms->sum, (cla_norm_operands){*x, *x});
}

// Fills `heads` with attention's output, before its projection.
static void attend(cla_call *call, clattn_model *model, int64_t index, const cla_view *x,
                   const cla_view *heads)
{
    const int mark = cla_scratch_mark(call);
    cla_block *block = &model->blocks[index];
    cla_joint *joint = &block->qkv;
    const cla_view qkv = scratch_rows(call, heads->dtype, x->shape[2], joint->columns);
    const normed input =
        normed_for(call, &model->chain, joint->runs, joint->count, &block->attention_norms.in, x);
    for (int64_t i = 0, first = 0; i < joint->count; first += joint->runs[i++].outputs)
        cla_chain_project(call, &model->chain, &joint->runs[i], &input.x, input.norm,
                          &(cla_results){cla_narrow(qkv, 3, first, joint->runs[i].outputs)});
    cla_chain_flush(call, &model->chain);
    cla_view parts[CLA_MAX_PARTS];
    for (int i = 0; i < CLA_MAX_PARTS; i++)
        parts[i] = cla_narrow(qkv, 3, joint->starts[i], joint->sizes[i]);
    cla_multihead_run(call, &block->multihead, model->batch, index, &parts[0], &parts[1], &parts[2],
                      heads);
    cla_scratch_rewind(call, mark);
}

static void run_mlp(cla_call *call, clattn_model *model, cla_block *block, const cla_view *x)
{
    cla_chain *chain = &model->chain;
    const cla_norm *norm = &block->mlp_norms.in;
    const cla_view hidden = scratch_rows(call, CLATTN_F32, x->shape[2], block->down.inputs);
    const cla_results activated = {hidden, .activation = model->desc.activation,
                                   .gated = block->interleaved};
    if (block->gate.outputs) {
        cla_project_normed(call, chain, &block->gate, norm, x, &activated);
        cla_project_normed(call, chain, &block->up, norm, x,
                           &(cla_results){hidden, .factor = hidden});
    } else {
        cla_project_normed(call, chain, &block->up, norm, x, &activated);
    }
    add_to_stream(call, chain, &block->down, &block->mlp_norms, &hidden, x);
}

cla_view cla_block_run(cla_call *call, clattn_model *model, int64_t index, const cla_view *x,
                       const cla_view *kept)
{
    cla_block *block = &model->blocks[index];
    const cla_view stream =
        cla_present(kept) ? scratch_rows(call, CLATTN_F32, kept->shape[2], x->shape[3]) : *x;
    const int mark = cla_scratch_mark(call);
    cla_view heads =
        scratch_rows(call, model->options.dtype, x->shape[2], block->attention_out.inputs);
    attend(call, model, index, x, &heads);
    if (cla_present(kept)) {
        const cla_view all = heads;
        heads = scratch_rows(call, all.dtype, kept->shape[2], all.shape[3]);
        cla_look_up(call, &(cla_look_up_job){all, .ids = *kept, .out = heads});
        cla_look_up(call, &(cla_look_up_job){*x, .ids = *kept, .out = stream});
    }
    if (stream.shape[2] > 0)
        add_to_stream(call, &model->chain, &block->attention_out, &block->attention_norms, &heads,
                      &stream);
    cla_scratch_rewind(call, mark);
    if (stream.shape[2] > 0)
        run_mlp(call, model, block, &stream);
    cla_scratch_rewind(call, mark);
    return stream;
}
