#include "model/feed.h"

#include "ops/block/look_up.h"

#include <stdlib.h>

int64_t cla_step_rows(const cla_call *call, const clattn_model *model)
{
    // A CPU's activations should stay in its caches, and a GPU needs rows to be busy.
    enum { CPU_ROWS = 512, GPU_ROWS = 4096 };
    const cla_block *block = model->blocks;
    const int64_t row_bytes =
        (int64_t)sizeof(float) * (4 * model->width + block->qkv.columns + 2 * block->down.inputs);
    return cla_clamp(cla_scratch_room(call) / 2 / row_bytes, 1,
                     call->context->shape == CLATTN_KERNEL_SHAPE_CPU ? CPU_ROWS : GPU_ROWS);
}

typedef struct {
    int64_t first_item, items;
    int64_t *fed, *counts; // for each item: tokens before this step, and in it
    // The step's rows, then a record for each kept one: `id` is its row and `place` its target.
    cla_token *records;
    int64_t rows, kept;
} step_plan;

static void share_rows(const cla_feed *feed, int64_t room, step_plan *plan)
{
    plan->rows = 0;
    for (int64_t i = 0; i < plan->items; i++) {
        plan->fed[i] += plan->counts[i];
        const int64_t left = cla_length_of(feed->sequences, plan->first_item + i) - plan->fed[i];
        plan->counts[i] = cla_min(feed->step ? cla_min(left, feed->step) : left, room - plan->rows);
        plan->rows += plan->counts[i];
    }
}

static void list_rows(const cla_feed *feed, step_plan *plan)
{
    const cla_sequences *sequences = feed->sequences;
    const int64_t *starts = sequences->starts + plan->first_item;
    plan->kept = 0;
    for (int64_t i = 0, row = 0; i < plan->items; i++) {
        const int64_t first = starts[i] + plan->fed[i],
                      wanted = feed->keep == CLA_KEEP_FIRST ? starts[i] : starts[i + 1] - 1;
        for (int64_t at = first; at < first + plan->counts[i]; at++, row++) {
            const cla_token token = plan->records[row] = sequences->tokens[at];
            const int64_t targets[] = {
                [CLA_TO_PLACE] = token.place, [CLA_TO_ROW] = at - starts[0], [CLA_TO_ITEM] = i};
            if (feed->keep == CLA_KEEP_ALL || at == wanted)
                plan->records[plan->rows + plan->kept++] =
                    (cla_token){(int32_t)row, .place = (int32_t)targets[feed->target]};
        }
    }
}

static void run_step(cla_call *call, const cla_feed *feed, const step_plan *plan)
{
    clattn_model *model = feed->model;
    const int mark = cla_scratch_mark(call);
    cl_mem records = cla_buffer_create(call, (plan->rows + plan->kept) * (int64_t)sizeof(cla_token),
                                       plan->records, "tokens");
    const cla_view kept = CLA_TOKEN_FIELD(records, plan->rows, plan->kept, id),
                   targets = CLA_TOKEN_FIELD(records, plan->rows, plan->kept, place);
    cla_batch_begin(call, model->batch, plan->items, NULL, plan->counts);
    const cla_view hidden = cla_forward(call, model, records, plan->rows,
                                        plan->kept < plan->rows ? &kept : &(cla_view){0});
    cla_batch_end(call, model->batch);
    if (plan->kept && cla_ok(call))
        feed->take(call, feed, &hidden, &targets);
    cla_buffer_release(records);
    cla_scratch_rewind(call, mark);
}

static void report(cla_call *call, const cla_feed *feed)
{
    const cla_sequences *sequences = feed->sequences;
    // Without a wait, all steps would be reported at once, and too early to cancel any.
    if (feed->progress && feed->done < sequences->starts[sequences->items])
        cla_finish(call);
    cla_ensure(call,
               !feed->progress ||
                   !feed->progress(feed->user, feed->done, sequences->starts[sequences->items]),
               CLATTN_CANCELLED, "the progress function cancelled the call");
}

void cla_feed_group(cla_call *call, cla_feed *feed, int64_t first_item, int64_t count)
{
    const clattn_model *model = feed->model;
    const int64_t *starts = feed->sequences->starts + first_item, total = starts[count] - starts[0],
                  room = model->is_decoder ? cla_min(cla_step_rows(call, model), total) : total;
    step_plan plan = {first_item, count};
    plan.fed = cla_allocate(call, (size_t)count + 1, sizeof *plan.fed);
    plan.counts = cla_allocate(call, (size_t)count + 1, sizeof *plan.counts);
    plan.records = cla_allocate(call, 2 * (size_t)room + 1, sizeof *plan.records);
    for (int64_t i = 0; i < count && model->is_decoder && cla_ok(call); i++)
        feed->done += plan.fed[i] = cla_pages_length(model->pages, i);
    while (cla_ok(call)) {
        share_rows(feed, room, &plan);
        if (plan.rows == 0)
            break;
        list_rows(feed, &plan);
        run_step(call, feed, &plan);
        feed->done += plan.rows;
        report(call, feed);
    }
    free(plan.fed);
    free(plan.counts);
    free(plan.records);
}

void cla_take_rows(cla_call *call, const cla_feed *feed, const cla_view *hidden,
                   const cla_view *targets)
{
    cla_look_up(call, &(cla_look_up_job){*hidden, .targets = *targets, .out = feed->out});
}
