#include "layer/append.h"

#include "ops/attention/kv_cache.h"

bool cla_changes_heads(const cla_multihead *multihead)
{
    return multihead->rotation.pairs > 0 || cla_present(&multihead->q_norm) ||
           cla_present(&multihead->k_norm);
}

// Deals the heads out, and launches. `params` says how many there are of each kind.
static void launch(cla_call *call, const int64_t shape[4], append_params *params,
                   const append_buffers *buffers)
{
    const cla_kernel *kernel = cla_kernel_plain(call, cla_append_source(params->k_target.type));
    if (!kernel)
        return;
    const int64_t width =
        ROUND_UP(CEIL_DIV(cla_max(params->head_size, params->value_size), 2), kernel->lanes);
    // Heads share their angles as far as that leaves the device enough work-items.
    const int64_t busy = cla_wanted_groups(call->context, kernel->group_size) * kernel->group_size,
                  each_head = cla_max(shape[0] * shape[2] * width / kernel->lanes, 1),
                  chunk_heads = cla_clamp(cla_times(each_head, shape[1]) / busy, 1, shape[1]);
    params->chunk_heads = (i32)chunk_heads;
    params->query_chunks = (i32)CEIL_DIV(params->heads, chunk_heads);
    const int64_t chunks = params->query_chunks + CEIL_DIV(params->kv_heads, chunk_heads);
    cla_launch_grid(call, &params->grid, CLA_SHAPE(shape[0], shape[2], chunks, width),
                    (cla_work){kernel, CLA_PARAMS(*params), buffers, sizeof *buffers});
}

// A norm reads a whole head, of which other work-items write parts, so it cannot work in place.
static cla_view target_of(cla_call *call, const cla_view *heads, const cla_view *norm)
{
    const int64_t *shape = heads->shape;
    return cla_present(norm)
               ? cla_heads(cla_view_scratch(call, heads->dtype,
                                            CLA_SHAPE(1, shape[0], shape[2], shape[1] * shape[3]),
                                            "normalised heads"),
                           shape[1])
               : *heads;
}

cla_view cla_normalized_heads(cla_call *call, const cla_multihead *multihead, const cla_view *heads,
                              const cla_view *norm)
{
    const cla_view target = target_of(call, heads, norm);
    append_params params = {.q = cla_view_params(heads),
                            .q_target = cla_view_params(&target),
                            .positions.type = TYPE_ABSENT,
                            .heads = (i32)heads->shape[1],
                            .head_size = (i32)heads->shape[3],
                            .norms_q = true,
                            .epsilon = multihead->epsilon,
                            .norm_addend = multihead->plus_one};
    if (cla_present(norm))
        launch(call, heads->shape, &params,
               &(append_buffers){
                   .q = heads->buffer, .q_target = target.buffer, .q_norm = norm->buffer});
    return target;
}

static token_heads heads_of(const view_params *view)
{
    return (token_heads){view->offset, view->stride[0], view->stride[1]};
}

static cla_new_tokens for_attention(const append_params *p, const append_buffers *buffers)
{
    return (cla_new_tokens){
        {heads_of(&p->q), heads_of(&p->k), heads_of(&p->v), p->dropped, true, p->pairs,
         p->interleaved, p->norms_q, p->norms_k, p->amplitude, p->epsilon, p->norm_addend},
        {buffers->q, buffers->k, buffers->v, buffers->turns, buffers->q_norm, buffers->k_norm}};
}

void cla_append(cla_call *call, const cla_multihead *multihead, const cla_view given[3],
                const cla_view *positions, bool advances, cla_problem *problem)
{
    const cla_scores *scores = &problem->scores;
    const cla_rotation *rotation = &multihead->rotation;
    const bool cached = scores->params.flags & SCORE_SPAN_END,
               norms_q = cla_present(&multihead->q_norm);
    if (!cached && !cla_changes_heads(multihead))
        return;
    problem->q = target_of(call, &given[0], &multihead->q_norm);
    if (!cached)
        problem->k = target_of(call, &given[1], &multihead->k_norm);
    append_params params = {.q = cla_view_params(&given[0]),
                            .k = cla_view_params(&given[1]),
                            .v = cla_view_params(&given[2]),
                            .q_target = cla_view_params(&problem->q),
                            .k_target = cla_view_params(&problem->k),
                            .v_target = cla_view_params(&problem->v),
                            .positions = cla_view_params(positions),
                            .places = scores->params.places,
                            .dropped = scores->dropped,
                            .cached = cached,
                            .first_item = scores->params.first_item,
                            .span_end = scores->params.span_end,
                            .advances = advances,
                            .heads = rotation->pairs > 0 || norms_q ? (i32)multihead->heads : 0,
                            .kv_heads = (i32)multihead->kv_heads,
                            .head_size = (i32)given[0].shape[3],
                            .value_size = cached ? (i32)given[2].shape[3] : 0,
                            .pairs = (i32)rotation->pairs,
                            .interleaved = rotation->interleaved,
                            .query_offset = scores->params.offset,
                            .norms_q = norms_q,
                            .norms_k = cla_present(&multihead->k_norm),
                            .amplitude = cla_amplitude(rotation),
                            .epsilon = multihead->epsilon,
                            .norm_addend = multihead->plus_one};
    const append_buffers buffers = {given[0].buffer,
                                    given[1].buffer,
                                    given[2].buffer,
                                    problem->q.buffer,
                                    problem->k.buffer,
                                    problem->v.buffer,
                                    scores->buffers.spans,
                                    scores->buffers.starts,
                                    scores->buffers.key_places,
                                    rotation->frequencies.buffer,
                                    positions->buffer,
                                    multihead->q_norm.buffer,
                                    multihead->k_norm.buffer};
    if (!cla_present(positions) && cla_attention_appends(call, problem))
        problem->tokens = for_attention(&params, &buffers);
    else
        launch(call, given[0].shape, &params, &buffers);
}
