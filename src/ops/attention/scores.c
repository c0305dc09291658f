#include "ops/attention/scores.h"

#include <inttypes.h>
#include <math.h>

enum {
    KNOWN_FLAGS = CLATTN_CAUSAL | CLATTN_HAS_SCALE | CLATTN_HAS_WINDOW_LEFT |
                  CLATTN_HAS_WINDOW_RIGHT | CLATTN_OFFSET_END | CLATTN_UNIFORM_EMPTY_ROWS,
    // Kernels hold positions in 32 bits, and add up to three of these.
    MAX_LENGTH = 1 << 29,
    MAX_REACH = 1 << 20,
    DEFAULT_T5_DISTANCE = 128,
};

static bool within(cla_call *call, int64_t value, int64_t limit, const char *name)
{
    return cla_ensure(call, value >= -limit && value <= limit, CLATTN_UNSUPPORTED,
                      "%s is %" PRId64 ", beyond the limit of %" PRId64, name, value, limit);
}

static i32 window_side(cla_call *call, bool given, int64_t size, const char *name)
{
    if ((!given && size == 0) ||
        !cla_require(call, size >= 0, "%s is %" PRId64 "; leave it and its flag unset for no bound",
                     name, size))
        return INT32_MAX;
    return (i32)cla_min(size, INT32_MAX);
}

static void set_numbers(cla_call *call, const clattn_scores *options, const cla_sizes *sizes,
                        score_params *params)
{
    const uint32_t flags = options->flags;
    cla_known_flags(call, flags, KNOWN_FLAGS, "scores->flags");
    within(call, sizes->items, MAX_LENGTH, "the batch");
    within(call, sizes->sequences, MAX_LENGTH, "the number of sequences");
    within(call, sizes->heads, MAX_LENGTH, "the number of heads");
    within(call, sizes->keys, MAX_LENGTH, "the number of keys");
    within(call, options->query_offset, MAX_LENGTH, "query_offset");
    const int64_t group = cla_max(sizes->heads / cla_max(sizes->kv_heads, 1), 1);
    within(call, cla_times(group, sizes->queries), MAX_LENGTH,
           "the number of queries that share a key head");
    if (!cla_require(call, isfinite(options->scale), "scale is %g; it must be finite",
                     options->scale) ||
        !cla_require(call, isfinite(options->softcap) && options->softcap >= 0,
                     "softcap is %g; it must be finite and not negative", options->softcap) ||
        !cla_require(call, !(flags & CLATTN_OFFSET_END) || options->query_offset == 0,
                     "query_offset is %" PRId64 " although CLATTN_OFFSET_END is set",
                     options->query_offset))
        return;

    *params = (score_params){.items = (i32)sizes->items,
                             .heads = (i32)sizes->heads,
                             .group = (i32)group,
                             .queries = (i32)sizes->queries,
                             .keys = (i32)sizes->keys,
                             .offset = (i32)options->query_offset,
                             .scale = options->scale,
                             .softcap = options->softcap,
                             .dropout = cla_dropout_params(call, &options->dropout)};
    if (!(flags & CLATTN_HAS_SCALE) && options->scale == 0)
        params->scale = (float)(1 / sqrt((double)cla_max(sizes->head_size, 1)));
    params->window_left =
        window_side(call, flags & CLATTN_HAS_WINDOW_LEFT, options->window_left, "window_left");
    params->window_right =
        window_side(call, flags & CLATTN_HAS_WINDOW_RIGHT, options->window_right, "window_right");
    if (flags & CLATTN_CAUSAL)
        params->window_right = 0;
    params->flags = (flags & CLATTN_OFFSET_END ? SCORE_OFFSET_END : 0) |
                    (flags & CLATTN_UNIFORM_EMPTY_ROWS ? SCORE_UNIFORM : 0) |
                    (options->softcap > 0 ? SCORE_SOFTCAP : 0) |
                    (params->dropout.threshold ? SCORE_DROPOUT : 0);
}

// Turns an option on if its tensor is there.
static void attach(cla_scores *scores, cl_mem *slot, int flag, const cla_view *view)
{
    *slot = view->buffer;
    scores->params.flags |= cla_present(view) ? flag : 0;
}

static view_params attach_broadcast(cla_call *call, cla_scores *scores, cl_mem *slot, int flag,
                                    cla_view view, int32_t dtype)
{
    const score_params *params = &scores->params;
    for (int axis = 0; axis < 4; axis++) // so that a conversion does not spell a broadcast out
        view.shape[axis] = view.stride[axis] == 0 ? cla_min(view.shape[axis], 1) : view.shape[axis];
    view = cla_broadcast(cla_input_as(call, &view, dtype, CLA_CONTIGUOUS_ROWS),
                         CLA_SHAPE(params->items, params->heads, params->queries, params->keys));
    attach(scores, slot, flag, &view);
    return cla_view_params(&view);
}

static void bind_lengths(cla_call *call, const clattn_scores *options, const cla_sizes *sizes,
                         cla_scores *scores)
{
    const cla_view given =
        cla_bind(call, &options->valid_lens, "valid_lens", CLA_IN | CLA_OPTIONAL | CLA_INTEGERS);
    const bool per_query = given.rank > 1 && !sizes->sequences;
    int64_t lowest = 0, highest = 0;
    cla_host_range(call, &options->valid_lens, &lowest, &highest);
    if (!(sizes->sequences
              ? cla_expect_shape(call, &given, "[S]", CLA_SHAPE(1, 1, 1, sizes->sequences))
          : per_query ? cla_expect_shape(call, &given, "[B, Lq]",
                                         CLA_SHAPE(1, 1, sizes->items, sizes->queries))
                      : cla_expect_shape(call, &given, "[B]", CLA_SHAPE(1, 1, 1, sizes->items))) ||
        !cla_require(call, lowest >= 0, "valid_lens holds %" PRId64 "; a length cannot be negative",
                     lowest) ||
        !cla_require(call, !per_query || !(options->flags & CLATTN_OFFSET_END),
                     "a query offset of 'end' needs valid_lens [B], and it is %s",
                     CLA_SHAPE_OF(&given)))
        return;
    const cla_view lengths = cla_input_as(call, &given, CLATTN_I32, CLA_ANY_STRIDES);
    if (!per_query)
        scores->item_lengths = lengths;
    scores->params.lengths = attach_broadcast(
        call, scores, &scores->buffers.lengths, SCORE_LENGTHS,
        cla_permute(lengths, per_query ? CLA_ORDER(2, 1, 3, 0) : CLA_ORDER(3, 1, 2, 0)),
        CLATTN_I32);
}

static cla_view bind_mask(cla_call *call, const clattn_tensor *tensor, const char *name, int use,
                          const cla_sizes *sizes)
{
    const int64_t *full = CLA_SHAPE(sizes->items, sizes->heads, sizes->queries, sizes->keys);
    const cla_view view = cla_bind(call, tensor, name, CLA_IN | CLA_OPTIONAL | use);
    for (int axis = 0; axis < 4 && cla_present(&view); axis++)
        if (view.shape[axis] != 1 && view.shape[axis] != full[axis])
            cla_fail(call, CLATTN_INVALID_ARGUMENT,
                     "%s has shape %s, which does not broadcast to [B, H, Lq, Lk] = %s", name,
                     CLA_SHAPE_OF(&view), cla_format_shape(full, 4).text);
    return view;
}

static void bind_masks(cla_call *call, const clattn_scores *options, const cla_sizes *sizes,
                       cla_scores *scores)
{
    score_params *params = &scores->params;
    const cla_view keys =
        cla_bind(call, &options->key_mask, "key_mask", CLA_IN | CLA_OPTIONAL | CLA_ANY_TYPE);
    cla_expect_shape(call, &keys, "[B, Lk]",
                     CLA_SHAPE(1, 1, keys.shape[2] == 1 ? 1 : sizes->items, sizes->keys));
    params->key_mask = attach_broadcast(call, scores, &scores->buffers.key_mask, SCORE_KEY_MASK,
                                        cla_permute(keys, CLA_ORDER(2, 0, 1, 3)), CLATTN_BOOL);
    params->keep = attach_broadcast(
        call, scores, &scores->buffers.keep, SCORE_KEEP,
        bind_mask(call, &options->keep_mask, "keep_mask", CLA_ANY_TYPE, sizes), CLATTN_BOOL);
    params->ignore = attach_broadcast(
        call, scores, &scores->buffers.ignore, SCORE_IGNORE,
        bind_mask(call, &options->ignore_mask, "ignore_mask", CLA_ANY_TYPE, sizes), CLATTN_BOOL);
    scores->bias = bind_mask(call, &options->bias, "bias", 0, sizes);
    params->bias =
        attach_broadcast(call, scores, &scores->buffers.bias, SCORE_BIAS, scores->bias, CLATTN_F32);

    // A keep mask that is the same for all rows is a key mask, whose padding the kernels skip.
    if ((params->flags & (SCORE_KEEP | SCORE_KEY_MASK)) == SCORE_KEEP &&
        params->keep.stride[1] == 0 && params->keep.stride[2] == 0) {
        params->flags ^= SCORE_KEEP | SCORE_KEY_MASK;
        params->key_mask = params->keep;
        scores->buffers.key_mask = scores->buffers.keep;
    }
}

// A packed f32 table with `columns` columns, and any number of rows if `rank` is 2.
static cla_view bind_table(cla_call *call, const clattn_tensor *tensor, const char *name,
                           const char *axes, int rank, int64_t columns)
{
    const cla_view view = cla_bind(call, tensor, name, CLA_IN | CLA_OPTIONAL);
    cla_expect_shape(call, &view, axes, CLA_SHAPE(1, 1, rank == 2 ? view.shape[2] : 1, columns));
    return cla_input_as(call, &view, CLATTN_F32, CLA_PACKED);
}

static i32 shaw_reach(cla_call *call, const cla_view *table)
{
    const int64_t rows = table->shape[2];
    return cla_present(table) &&
                   cla_require(call, rows % 2 == 1,
                               "%s has %" PRId64 " rows; expected an odd number, 2c+1", table->name,
                               rows) &&
                   within(call, rows / 2, MAX_REACH, "the reach of a relative table")
               ? (i32)(rows / 2)
               : 0;
}

static void bind_t5(cla_call *call, const clattn_scores *options, int64_t heads, cla_scores *scores)
{
    const cla_view table = bind_table(call, &options->t5_bias, "t5_bias", "[buckets, H]", 2, heads);
    const int64_t buckets = table.shape[2];
    const int64_t distance =
        options->t5_max_distance ? options->t5_max_distance : DEFAULT_T5_DISTANCE;
    const bool two_sided = !(options->flags & CLATTN_CAUSAL);
    const int64_t exact = buckets / (two_sided ? 4 : 2);
    if (!cla_present(&table) || !within(call, distance, MAX_REACH, "t5_max_distance") ||
        !cla_require(call, exact >= 1 && distance > exact,
                     "t5_bias has %" PRId64 " buckets and t5_max_distance is %" PRId64
                     "; expected at least %d buckets, and a distance above %" PRId64,
                     buckets, distance, two_sided ? 4 : 2, exact))
        return;
    scores->t5_bias = table;
    scores->t5 = (t5_params){(i32)buckets, (i32)heads, (i32)distance, two_sided, table.offset};
    scores->params.t5_reach = (i32)distance;
    const cla_view expanded =
        cla_view_scratch(call, CLATTN_F32, CLA_SHAPE(1, 1, heads, 2 * distance + 1), "t5_bias");
    cla_launch(call,
               &(cla_work){
                   cla_kernel_plain(call, &cla_source_expand_t5), heads, CLA_PARAMS(scores->t5),
                   CLA_BUFFERS(t5_buffers, .table = table.buffer, .by_distance = expanded.buffer)});
    attach(scores, &scores->buffers.t5_by_distance, SCORE_T5, &expanded);
}

static void bind_tables(cla_call *call, const clattn_scores *options, const cla_sizes *sizes,
                        cla_scores *scores)
{
    score_params *params = &scores->params;
    const cla_view slopes =
        bind_table(call, &options->alibi_slopes, "alibi_slopes", "[H]", 1, sizes->heads);
    scores->sinks = bind_table(call, &options->sinks, "sinks", "[H]", 1, sizes->heads);
    scores->relative_keys = bind_table(call, &options->relative_keys, "relative_keys", "[2c+1, D]",
                                       2, sizes->head_size);
    scores->relative_values = bind_table(call, &options->relative_values, "relative_values",
                                         "[2c+1, Dv]", 2, sizes->value_size);
    attach(scores, &scores->buffers.slopes, SCORE_ALIBI, &slopes);
    attach(scores, &scores->buffers.sinks, SCORE_SINKS, &scores->sinks);
    attach(scores, &scores->buffers.relative_keys, SCORE_RELATIVE_KEYS, &scores->relative_keys);
    attach(scores, &scores->buffers.relative_values, SCORE_RELATIVE_VALUES,
           &scores->relative_values);
    params->slopes = slopes.offset;
    params->sinks = scores->sinks.offset;
    params->relative_keys = scores->relative_keys.offset;
    params->relative_values = scores->relative_values.offset;
    params->key_reach = shaw_reach(call, &scores->relative_keys);
    params->value_reach = shaw_reach(call, &scores->relative_values);
    bind_t5(call, options, sizes->heads, scores);
}

cla_scores cla_scores_bind(cla_call *call, const clattn_scores *options, const cla_sizes *sizes)
{
    cla_scores scores = {0};
    set_numbers(call, options, sizes, &scores.params);
    bind_lengths(call, options, sizes, &scores);
    bind_masks(call, options, sizes, &scores);
    bind_tables(call, options, sizes, &scores);
    return scores;
}

bool cla_refuse_options(cla_call *call, const cla_scores *scores, int flags, const char *reason)
{
    static const struct {
        int flag;
        const char *name;
    } options[] = {{SCORE_LENGTHS, "valid_lens"},  {SCORE_OFFSET_END, "a query offset of 'end'"},
                   {SCORE_KEY_MASK, "a key mask"}, {SCORE_KEEP, "keep_mask"},
                   {SCORE_IGNORE, "ignore_mask"},  {SCORE_BIAS, "bias"},
                   {SCORE_DROPOUT, "dropout"},     {SCORE_UNIFORM, "uniform empty rows"}};
    for (size_t i = 0; i < CLA_COUNT(options); i++)
        cla_require(call, !(scores->params.flags & flags & options[i].flag), "%s cannot be used %s",
                    options[i].name, reason);
    return cla_ok(call);
}

void cla_scores_shift(cla_scores *scores, int64_t first_query, int64_t first_key)
{
    score_params *params = &scores->params;
    view_params *const views[] = {&params->key_mask, &params->keep, &params->ignore, &params->bias};
    for (size_t i = 0; i < CLA_COUNT(views); i++)
        views[i]->offset += first_query * views[i]->stride[2] + first_key * views[i]->stride[3];
}

cla_scores cla_scores_narrow(cla_scores scores, int64_t first_item, int64_t items)
{
    score_params *params = &scores.params;
    view_params *const views[] = {&params->lengths, &params->key_mask, &params->keep,
                                  &params->ignore, &params->bias};
    for (size_t i = 0; i < CLA_COUNT(views); i++)
        views[i]->offset += first_item * views[i]->stride[0];
    scores.item_lengths = cla_narrow(scores.item_lengths, 3, first_item, items);
    params->first_item += (i32)first_item;
    params->items = (i32)items;
    return scores;
}
