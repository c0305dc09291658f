// Generating tokens: the prompts in pieces, then one row for each item that has not ended.
#include "model/feed.h"
#include "ops/block/sample.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    clattn_model *model;
    const clattn_generate_args *args;
    const cla_sequences *prompts;
    clattn_sampling sampling;
    int64_t active;   // the items that go on
    int64_t *items;   // [active]
    int64_t *ones;    // [B]
    int32_t *counted; // [B], for cla_next_position()
    int32_t *latest;  // [B], the step's tokens by item
    int32_t *chosen;  // [active], as read from the device
    cla_token *rows;  // [active], whose `place` is the item
    int32_t *out;     // [B, N], if the caller wants it
    cl_mem device_rows;
    cla_view device_chosen;
} generation;

// How many of an item's tokens the cache has from the last generation. The last is never one of
// them, since its hidden state is needed.
static int64_t reusable(const clattn_model *model, const cla_sequences *prompts, int64_t item)
{
    const int32_t *known = model->history.tokens + model->history.starts[item];
    const cla_token *prompt = prompts->tokens + prompts->starts[item];
    const int64_t most =
        cla_min(cla_pages_length(model->pages, item), cla_length_of(prompts, item) - 1);
    int64_t same = 0;
    while (same < most && known[same] == prompt[same].id)
        same++;
    return cla_pages_can_truncate(model->pages, item, same) ? same : 0;
}

// Keeps what can be reused of the cache, and makes room there and in the history for the rest.
static void prepare_cache(cla_call *call, const generation *g)
{
    clattn_model *model = g->model;
    const cla_sequences *prompts = g->prompts;
    const int64_t items = prompts->items, added = g->args->max_tokens - 1;
    cla_history next = {items};
    next.starts = cla_allocate(call, (size_t)items, sizeof *next.starts);
    next.tokens =
        cla_allocate(call, (size_t)(prompts->starts[items] + items * added), sizeof *next.tokens);
    int64_t *lengths = cla_allocate(call, (size_t)items, sizeof *lengths);
    const bool reuses =
        g->args->flags & CLATTN_GENERATE_REUSE_CACHE && model->history.items == items;
    for (int64_t item = 0; item < items && cla_ok(call); item++) {
        if (reuses)
            cla_pages_truncate(model->pages, item, reusable(model, prompts, item));
        next.starts[item] = prompts->starts[item] + item * added;
        lengths[item] = cla_length_of(prompts, item) + added;
        for (int64_t i = 0; i < cla_length_of(prompts, item); i++) {
            const int32_t id = prompts->tokens[prompts->starts[item] + i].id;
            next.tokens[next.starts[item] + i] = id;
            cla_next_position(model, id, &g->counted[item]);
        }
    }
    if (reuses && cla_ok(call))
        model->history.items = 0; // so that forgetting leaves the pages
    cla_model_forget(model);
    next.items = cla_ok(call) ? items : 0;
    model->history = next;
    if (cla_ok(call))
        cla_batch_reserve(call, model->batch, items, lengths, cla_step_rows(call, model));
    free(lengths);
}

// Reads the next token of each active item into `chosen`.
static void choose(cla_call *call, const generation *g, int64_t step, const cla_view *hidden)
{
    const int mark = cla_scratch_mark(call);
    const int64_t slice = cla_head_rows(call, g->model);
    for (int64_t first = 0; first < g->active && cla_ok(call); first += slice) {
        const int64_t count = cla_min(slice, g->active - first);
        const cla_view some = cla_narrow(*hidden, 2, first, count),
                       items = cla_transposed(CLA_TOKEN_FIELD(g->device_rows, first, count, place)),
                       tokens = cla_narrow(g->device_chosen, 3, first, count),
                       logits =
                           cla_view_scratch(call, CLATTN_F32,
                                            CLA_SHAPE(1, 1, count, g->model->vocabulary), "logits");
        cla_apply_head(call, g->model, &some, &logits);
        cla_sample(call, &g->sampling, (uint64_t)step, &logits, &items, &tokens);
        cla_scratch_rewind(call, mark);
    }
    // Unlike a blocking read, finishing finds a lost device.
    cla_cl(call, clEnqueueReadBuffer, call->queue, g->device_chosen.buffer, CL_FALSE, 0,
           (size_t)g->active * sizeof *g->chosen, g->chosen, 0, NULL, NULL);
    cla_finish(call);
}

static bool is_end(const generation *g, int32_t token)
{
    const clattn_model_desc *desc = &g->model->desc;
    for (int64_t i = 0; i < desc->end_token_count; i++)
        if (desc->end_tokens[i] == token)
            return !(g->args->flags & CLATTN_GENERATE_IGNORE_END);
    return false;
}

// Hands the step's tokens over, and drops the items that have ended. False if the caller stops.
static bool deliver(generation *g, int64_t step)
{
    const clattn_generate_args *args = g->args;
    const int64_t count = g->active;
    memset(g->latest, -1, (size_t)g->prompts->items * sizeof *g->latest);
    g->active = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t item = g->items[i];
        g->latest[item] = g->chosen[i];
        if (g->out)
            g->out[item * args->max_tokens + step] = g->chosen[i];
        if (!is_end(g, g->chosen[i]))
            g->items[g->active++] = item;
    }
    return !args->on_tokens || !args->on_tokens(args->user, step, g->latest, g->prompts->items);
}

// Feeds each active item its latest token. Returns their hidden states.
static cla_view decode(cla_call *call, const generation *g)
{
    clattn_model *model = g->model;
    for (int64_t i = 0; i < g->active; i++) {
        const int64_t item = g->items[i];
        const int32_t id = g->latest[item];
        model->history.tokens[model->history.starts[item] + cla_pages_length(model->pages, item)] =
            id;
        g->rows[i] =
            (cla_token){id, 0, cla_next_position(model, id, &g->counted[item]), (int32_t)item};
    }
    // The rows stay as they are until the step's tokens have been read.
    cla_cl(call, clEnqueueWriteBuffer, call->queue, g->device_rows, CL_FALSE, 0,
           (size_t)g->active * sizeof *g->rows, g->rows, 0, NULL, NULL);
    cla_keep_order(call);
    cla_batch_begin(call, model->batch, g->active, g->items, g->ones);
    const cla_view hidden = cla_forward(call, model, g->device_rows, g->active, &(cla_view){0});
    cla_batch_end(call, model->batch);
    return hidden;
}

static void take_steps(cla_call *call, generation *g)
{
    const clattn_generate_args *args = g->args;
    const int mark = cla_scratch_mark(call);
    cla_view hidden = cla_view_scratch(
        call, CLATTN_F32, CLA_SHAPE(1, 1, g->active, g->model->width), "the prompts' last states");
    cla_feed_group(call,
                   &(cla_feed){g->model, g->prompts, 0, CLA_KEEP_LAST, CLA_TO_ITEM, cla_take_rows,
                               hidden, args->progress, args->user},
                   0, g->active);
    const clattn_context_stats *stats = &call->context->stats;
    for (int64_t step = 0, launched = 0; cla_ok(call); step++) {
        choose(call, g, step, &hidden);
        if (step > 0)
            g->model->step_launches = (int64_t)stats->kernels_launched - launched;
        cla_scratch_rewind(call, mark);
        if (!cla_ok(call) || !deliver(g, step) || !g->active || step + 1 == args->max_tokens)
            break;
        launched = (int64_t)stats->kernels_launched;
        hidden = decode(call, g);
    }
    // A transfer that is still waiting would use freed memory.
    if (!cla_ok(call))
        clFinish(call->queue);
    // The cache may count keys that were never written.
    if (!cla_ok(call) && call->status != CLATTN_CANCELLED)
        cla_model_forget(g->model);
}

static void allocate(cla_call *call, generation *g, bool keeps_output)
{
    const size_t items = (size_t)g->active, tokens = items * (size_t)g->args->max_tokens;
    g->items = cla_allocate(call, items, sizeof *g->items);
    g->ones = cla_allocate(call, items, sizeof *g->ones);
    g->counted = cla_allocate(call, items, sizeof *g->counted);
    g->latest = cla_allocate(call, items, sizeof *g->latest);
    g->chosen = cla_allocate(call, items, sizeof *g->chosen);
    g->rows = cla_allocate(call, items, sizeof *g->rows);
    g->out = keeps_output ? cla_allocate(call, tokens, sizeof *g->out) : NULL;
    if (!cla_ok(call))
        return;
    if (g->out)
        memset(g->out, -1, tokens * sizeof *g->out);
    for (int64_t i = 0; i < g->active; i++) {
        g->items[i] = g->rows[i].place = (int32_t)i;
        g->ones[i] = 1;
    }
    g->device_rows = cla_buffer_create(call, (int64_t)(items * sizeof *g->rows), g->rows, "tokens");
    g->device_chosen = cla_view_create(call, CLATTN_I32, CLA_SHAPE(1, 1, 1, g->active), "tokens");
}

static void release(const generation *g)
{
    void *arrays[] = {g->items, g->ones, g->counted, g->latest, g->chosen, g->rows, g->out};
    for (size_t i = 0; i < CLA_COUNT(arrays); i++)
        free(arrays[i]);
    cla_buffer_release(g->device_rows);
    cla_buffer_release(g->device_chosen.buffer);
}

static void check_lengths(cla_call *call, const clattn_model *model, const cla_sequences *prompts,
                          int64_t max_tokens)
{
    cla_ensure(call, cla_times(prompts->items, max_tokens) < 1 << 28, CLATTN_UNSUPPORTED,
               "%" PRId64 " items of %" PRId64 " new tokens are past the limit of 2^28 tokens",
               prompts->items, max_tokens);
    for (int64_t item = 0; item < prompts->items && cla_ok(call); item++) {
        const int64_t length = cla_length_of(prompts, item);
        cla_require(call, length > 0, "the prompt of item %" PRId64 " is empty", item);
        // The last new token is never fed.
        cla_require(call, length + max_tokens - 1 <= model->desc.max_length,
                    "item %" PRId64 " has %" PRId64 " tokens and would get %" PRId64
                    " more, and the model takes at most %" PRId64,
                    item, length, max_tokens, model->desc.max_length);
    }
}

static void generate(cla_call *call, generation *g)
{
    const int64_t *shape = CLA_SHAPE(1, 1, g->active, g->args->max_tokens);
    const int use = CLA_OUT | CLA_OPTIONAL | CLA_INTEGERS;
    check_lengths(call, g->model, g->prompts, g->args->max_tokens);
    const cla_view described = cla_describe(call, &g->args->out, "out", use);
    if (!cla_expect_shape(call, &described, "[B, N]", shape) || cla_elements(shape) == 0)
        return;
    const cla_view out = cla_bind(call, &g->args->out, "out", use);
    allocate(call, g, cla_present(&out));
    prepare_cache(call, g);
    take_steps(call, g);
    if (g->out) {
        const cla_view tokens =
            cla_view_packed(cla_buffer_create(call, cla_bytes(CLATTN_I32, shape), g->out, "out"),
                            CLATTN_I32, shape, "out");
        cla_copy(call, &tokens, &out);
        cla_buffer_release(tokens.buffer);
    }
    release(g);
}

clattn_status clattn_model_generate(clattn_model *model, const clattn_generate_args *args,
                                    const clattn_sync *sync)
{
    cla_call call;
    clattn_generate_args own;
    if (!cla_begin_on(&call, model, sync) || !cla_read(&call, args, &own) ||
        !cla_known_flags(&call, own.flags, CLATTN_GENERATE_IGNORE_END | CLATTN_GENERATE_REUSE_CACHE,
                         "args->flags") ||
        !cla_require(&call, model->is_decoder && model->desc.head == CLATTN_HEAD_LANGUAGE,
                     "generating needs a decoder with a language head, and this model %s",
                     model->is_decoder ? "has no such head" : "is an encoder") ||
        !cla_require(&call, own.max_tokens >= 0,
                     "max_tokens is %" PRId64 "; it must not be negative", own.max_tokens))
        return cla_end(&call);
    const clattn_sampling sampling = cla_read_sampling(&call, own.sampling);
    const cla_sequences prompts = cla_read_sequences(&call, model, &own.tokens, &own.mask, NULL);
    if (cla_ok(&call))
        generate(&call, &(generation){model, &own, &prompts, sampling, prompts.items});
    cla_free_sequences(&prompts);
    return cla_end(&call);
}
