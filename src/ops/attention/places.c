#include "ops/attention/places.h"

#include <inttypes.h>
#include <stdlib.h>

page_params cla_page_params(int64_t page_size, int64_t pool_pages, int64_t table_width)
{
    // Rounded up at this precision, the inverse gives the exact quotient of every key below 2^30.
    int shift = 0;
    while ((int64_t)1 << shift < page_size)
        shift++;
    return (page_params){(i32)page_size, (i32)(pool_pages - 1), (i32)table_width,
                         (u32)CEIL_DIV((int64_t)1 << (30 + shift), page_size), shift};
}

// Element [row, column] of a checked host tensor of integers, or [column] of one with one axis.
static int64_t host_integer(const clattn_tensor *tensor, int64_t row, int64_t column)
{
    const clattn_tensor full = cla_with_strides(*tensor);
    const int64_t at = full.offset + row * full.strides[0] + column * full.strides[full.rank - 1];
    return full.dtype == CLATTN_I32 ? ((const int32_t *)full.host)[at]
                                    : ((const int64_t *)full.host)[at];
}

static int32_t *checked_starts(cla_call *call, const clattn_tensor *tensor, const char *name,
                               int64_t total, const char *counted)
{
    const int64_t count = tensor->shape[0];
    int32_t *starts = tensor->host ? cla_allocate(call, (size_t)count, sizeof *starts) : NULL;
    for (int64_t s = 0, previous = 0; starts && s < count && cla_ok(call); s++) {
        const int64_t start = host_integer(tensor, 0, s);
        cla_require(call,
                    start >= previous && start <= total && (s > 0 || start == 0) &&
                        (s < count - 1 || start == total),
                    "%s[%" PRId64 "] is %" PRId64
                    "; %s must rise from 0 to the number of %s, %" PRId64,
                    name, s, start, name, counted, total);
        starts[s] = (int32_t)start;
        previous = start;
    }
    return starts;
}

static cla_view bind_integers(cla_call *call, const clattn_tensor *tensor, const char *name,
                              const char *axes, int rank)
{
    const cla_view view = cla_bind(call, tensor, name, CLA_IN | CLA_OPTIONAL | CLA_INTEGERS);
    cla_expect_rank(call, &view, axes, rank, rank);
    cla_require(call, !cla_present(&view) || view.shape[3] > 0,
                "%s has shape %s; expected %s, with at least one column", name, CLA_SHAPE_OF(&view),
                axes);
    return cla_input_as(call, &view, CLATTN_I32, CLA_PACKED);
}

static void bind_starts(cla_call *call, const clattn_attention_args *args, cla_sizes *sizes,
                        cla_places *places)
{
    const bool paged = cla_present(&places->table), own_keys = cla_present(&places->key_starts);
    if (!cla_require(call, sizes->items == 1,
                     "with starts the batch must be 1, and q has %" PRId64 " items",
                     sizes->items) ||
        !cla_require(call, paged || !args->cache,
                     "starts go with a KV cache only as the pool of a page_table") ||
        !cla_require(call, !paged || !own_keys, "key_starts cannot be used with a page_table") ||
        !cla_require(call, paged || own_keys || sizes->queries == sizes->keys,
                     "there are %" PRId64 " queries and %" PRId64
                     " keys, so starts needs key_starts",
                     sizes->queries, sizes->keys) ||
        !cla_expect_like(call, &places->key_starts, &places->starts))
        return;
    sizes->sequences = places->starts.shape[3] - 1;
    cla_require(call, sizes->sequences > 0 || (sizes->queries == 0 && !paged),
                "starts has one entry; expected [S + 1], with at least one sequence");
    places->host_starts = checked_starts(call, &args->starts, "starts", sizes->queries, "queries");
    places->host_key_starts =
        checked_starts(call, &args->key_starts, "key_starts", sizes->keys, "keys");
}

cla_places cla_places_bind(cla_call *call, const clattn_attention_args *args, const cla_view *k,
                           cla_sizes *sizes)
{
    cla_places places = {.pool_pages = k->shape[0], .page_size = k->shape[2]};
    places.table = bind_integers(call, &args->page_table, "page_table", "[B, N]", 2);
    places.starts = bind_integers(call, &args->starts, "starts", "[S + 1]", 1);
    places.key_starts = bind_integers(call, &args->key_starts, "key_starts", "[S + 1]", 1);
    if (cla_present(&places.starts))
        bind_starts(call, args, sizes, &places);
    else
        cla_require(call, !cla_present(&places.key_starts), "key_starts is given without starts");
    if (cla_present(&places.table)) {
        const int64_t width = places.table.shape[3];
        cla_expect_shape(
            call, &places.table, sizes->sequences ? "[S, N]" : "[B, N]",
            CLA_SHAPE(1, 1, sizes->sequences ? sizes->sequences : sizes->items, width));
        cla_require(call,
                    places.pool_pages > 0 && places.pool_pages <= INT32_MAX && places.page_size > 0,
                    "the pool has %" PRId64 " pages of %" PRId64
                    " tokens; expected 1 to 2^31 - 1 pages that are not empty",
                    places.pool_pages, places.page_size);
        sizes->keys = cla_times(width, places.page_size);
    }
    return places;
}

void cla_places_release(cla_places *places)
{
    free(places->host_starts);
    free(places->host_key_starts);
}

static void check_entries(cla_call *call, const cla_places *places, const clattn_tensor *table,
                          const clattn_tensor *lengths)
{
    for (int64_t item = 0; table->host && lengths->host && item < table->shape[0]; item++) {
        const int64_t length = host_integer(lengths, 0, item);
        for (int64_t n = 0; n < table->shape[1] && n * places->page_size < length; n++) {
            const int64_t page = host_integer(table, item, n);
            if (!cla_require(call, page >= 0 && page < places->pool_pages,
                             "page_table[%" PRId64 ", %" PRId64 "] is %" PRId64
                             ", and the pool has the pages 0 to %" PRId64,
                             item, n, page, places->pool_pages - 1))
                return;
        }
    }
}

static void attach_table(cla_call *call, const cla_places *places,
                         const clattn_attention_args *args, const clattn_scores *options,
                         cla_problem *problem)
{
    cla_scores *scores = &problem->scores;
    if (!cla_require(call, options->valid_lens.rank == 1,
                     "a page_table needs valid_lens, with one length for each of its rows") ||
        !cla_refuse_options(call, scores, SCORE_UNIFORM, "with a page_table"))
        return;
    if (cla_present(&places->starts)) {
        cla_refuse_options(call, scores, CLA_BY_KEY, "with both starts and a page_table");
        cla_require(call, !cla_present(&problem->weights),
                    "there is no output of weights with both starts and a page_table");
    }
    check_entries(call, places, &args->page_table, &options->valid_lens);
    scores->params.flags |= SCORE_PAGED;
    scores->params.places.pages =
        cla_page_params(places->page_size, places->pool_pages, places->table.shape[3]);
}

void cla_places_attach(cla_call *call, const cla_places *places, const clattn_attention_args *args,
                       const clattn_scores *options, cla_problem *problem)
{
    if (!cla_ok(call))
        return;
    cla_scores *scores = &problem->scores;
    const cla_view *of_keys = &places->starts;
    scores->starts = scores->key_starts = places->host_starts;
    if (cla_present(&places->table) || cla_present(&places->key_starts)) {
        of_keys = cla_present(&places->table) ? &places->table : &places->key_starts;
        scores->key_starts = places->host_key_starts;
    }
    scores->buffers.starts = places->starts.buffer;
    scores->buffers.key_places = of_keys->buffer;
    scores->params.places =
        (place_params){.starts = places->starts.offset, .key_places = of_keys->offset};
    if (cla_present(&places->starts) && places->starts.shape[3] > 1) {
        scores->params.flags |= SCORE_PACKED;
        scores->params.places.sequences = (i32)places->starts.shape[3] - 1;
    }
    if (cla_present(&places->table))
        attach_table(call, places, args, options, problem);
}
