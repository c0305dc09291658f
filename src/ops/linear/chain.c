#include "ops/linear/chain.h"

#include "ops/linear/panels.h"

// The chain's kernel for this projection, or NULL.
static const cla_choice *choose(cla_call *call, cla_projection *projection)
{
    clattn_context *context = call->context;
    // A larger matrix gains nothing by saving a launch, and would miss a work-item that has left.
    enum { MOST_WEIGHTS_PER_CORE = 1 << 24 };
    const bool is_small = projection->inputs * projection->outputs <=
                          (int64_t)MOST_WEIGHTS_PER_CORE * context->device.info.compute_units;
    const cla_choice *link = cla_ok(call) && is_small &&
                                     context->device.capabilities & CLA_HOST_CORES &&
                                     projection->kind.engine == CLATTN_ENGINE_FUSED
                                 ? cla_panels_staging(call, projection)
                                 : NULL;
    if (!link)
        return NULL;
    cla_request request = link->request;
    request.form = (int32_t)(link->variant - link->operation->variants);
    const cla_choice *choice = cla_resolve(call, &projection->chained, &cla_op_chain, request);
    // It is ruled out, does not build or is wrong. Its stand-in is a launch for each link.
    if (call->status == CLATTN_UNSUPPORTED) {
        call->status = CLATTN_OK;
        context->device.capabilities &= ~(unsigned)CLA_HOST_CORES;
    }
    return choice;
}

static void create_counters(cla_call *call, cla_chain *chain)
{
    static const i32 zeros[CHAIN_DRAWN(CHAIN_LINKS + 1)];
    cl_mem *counters = &chain->buffers[CHAIN_BUFFER_COUNT];
    if (!*counters && cla_ok(call))
        *counters = cla_buffer_create(call, sizeof zeros, zeros, "a chain's counters");
}

void cla_chain_prepare(cla_call *call, cla_chain *chain, cla_projection *projection)
{
    if (!call->context->compiles_on_use && choose(call, projection))
        create_counters(call, chain);
}

// A view's place in the chain's buffers; CHAIN_BUFFER_COUNT if they are full.
static chain_operand operand_of(cla_call *call, cla_chain *chain, const cla_view *view)
{
    int slot = 0;
    while (view->buffer && slot < chain->buffer_count && chain->buffers[slot] != view->buffer)
        slot++;
    if (view->buffer && slot == chain->buffer_count && slot < CHAIN_BUFFER_COUNT &&
        cla_cl(call, clRetainMemObject, view->buffer))
        chain->buffers[chain->buffer_count++] = view->buffer;
    return (chain_operand){(i32)view->offset, (short)cla_view_params(view).type, (short)slot};
}

// False if the chain has no room for the link's buffers.
static bool add_link(cla_call *call, cla_chain *chain, const cla_projection *projection,
                     const cla_view *x, const cla_norm *norm, const cla_results *results)
{
    const cla_tile *tile = &chain->choice->tile;
    const int64_t panels = CEIL_DIV(projection->outputs, tile->tile_columns),
                  run = cla_panels_per_run(call->context, tile, panels);
    const cla_view *weights = &projection->weights;
    chain_link link = {.inputs = (i32)projection->inputs,
                       .outputs = (i32)projection->outputs,
                       .run_panels = (i32)run,
                       .runs = (i32)CEIL_DIV(panels, run),
                       .activation = results->activation,
                       .gated = results->gated,
                       .all_f32 = cla_epilogue_params(results).all_f32,
                       .norm = norm->kind,
                       .softcap = results->softcap,
                       .epsilon = norm->epsilon,
                       .weight_offset = norm->weight_offset,
                       .run_bytes =
                           (i32)cla_bytes(weights->dtype,
                                          CLA_SHAPE(1, run, weights->shape[2], weights->shape[3]))};
    const struct {
        chain_operand *operand;
        const cla_view *view;
    } operands[] = {{&link.x, x},
                    {&link.weights, &projection->weights},
                    {&link.bias, &projection->bias},
                    {&link.norm_weight, &norm->weight},
                    {&link.norm_bias, &norm->bias},
                    {&link.out, &results->out},
                    {&link.factor, &results->factor},
                    {&link.residual, &results->residual}};
    for (size_t i = 0; i < CLA_COUNT(operands); i++) {
        *operands[i].operand = operand_of(call, chain, operands[i].view);
        if (operands[i].operand->buffer == CHAIN_BUFFER_COUNT)
            return false;
    }
    chain->params.links[chain->params.count++] = link;
    chain->flops += 2.0 * (double)(projection->inputs * projection->outputs);
    return true;
}

void cla_chain_link(cla_call *call, cla_chain *chain, const cla_projection *projection,
                    const cla_view *x, const cla_norm *norm, const cla_results *results)
{
    if (chain->params.count == CHAIN_LINKS)
        cla_chain_flush(call, chain);
    while (!add_link(call, chain, projection, x, norm ? norm : &(cla_norm){NORM_NONE}, results))
        cla_chain_flush(call, chain);
}

static bool is_one_row(const cla_view *view)
{
    return !cla_present(view) || (cla_elements(view->shape) == view->shape[3] &&
                                  cla_is_packed(view) && view->offset <= INT32_MAX);
}

void cla_chain_project(cla_call *call, cla_chain *chain, cla_projection *projection,
                       const cla_view *x, const cla_norm *norm, const cla_results *results)
{
    const bool suits = chain && is_one_row(x) && is_one_row(&results->out) &&
                       is_one_row(&results->factor) && is_one_row(&results->residual) &&
                       (!norm || (is_one_row(&norm->weight) && is_one_row(&norm->bias))) &&
                       !projection->shards.outputs && projection->weights.offset <= INT32_MAX;
    const cla_choice *choice = suits ? choose(call, projection) : NULL;
    if (!choice || choice != chain->choice)
        cla_chain_flush(call, chain);
    if (!choice) {
        cla_project_fused(call, projection, x, norm, results);
        return;
    }
    chain->choice = choice;
    cla_use(call, cla_panels_staging(call, projection));
    cla_chain_link(call, chain, projection, x, norm, results);
}

void cla_chain_normalize(cla_call *call, cla_chain *chain, const cla_norm *norm,
                         cla_norm_operands operands)
{
    cla_chain_flush(call, chain);
    cla_normalize(call, norm, operands);
}

cla_normed cla_normed_for(cla_call *call, cla_chain *chain, cla_projection *projections, int count,
                          const cla_norm *norm, const cla_view *x)
{
    if (norm->kind == NORM_NONE)
        return (cla_normed){*x};
    bool fused = true;
    for (int i = 0; i < count; i++)
        fused &= cla_projection_normalizes(call, &projections[i], x->shape[2]);
    if (fused)
        return (cla_normed){*x, norm};
    const cla_view out = cla_view_scratch(call, CLATTN_F32, x->shape, "normalised rows");
    cla_chain_normalize(call, chain, norm, (cla_norm_operands){*x, out});
    return (cla_normed){out};
}

void cla_project_normed(cla_call *call, cla_chain *chain, cla_projection *projection,
                        const cla_norm *norm, const cla_view *x, const cla_results *results)
{
    const int mark = cla_scratch_mark(call);
    const cla_normed input = cla_normed_for(call, chain, projection, 1, norm, x);
    cla_chain_project(call, chain, projection, &input.x, input.norm, results);
    cla_scratch_rewind(call, mark);
}

void cla_chain_flush(cla_call *call, cla_chain *chain)
{
    if (!chain)
        return;
    if (chain->choice && chain->params.count > 0 && cla_ok(call)) {
        create_counters(call, chain);
        const i32 workers = chain->params.workers = (i32)call->context->device.info.compute_units;
        cla_launch(call,
                   &(cla_work){cla_use(call, chain->choice), workers, chain->flops / workers,
                               CLA_PARAMS(chain->params), chain->buffers, sizeof chain->buffers});
    }
    for (int i = 0; i < chain->buffer_count; i++) {
        cla_buffer_release(chain->buffers[i]);
        chain->buffers[i] = NULL;
    }
    chain->params.count = chain->buffer_count = 0;
    chain->flops = 0;
}

void cla_chain_release(const cla_chain *chain)
{
    cla_buffer_release(chain->buffers[CHAIN_BUFFER_COUNT]);
}
