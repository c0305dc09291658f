#include "ops/attention/kv_cache.h"
#include "ops/attention/page_lists.h"

#include "common/q8_rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SIZE = 1 << 16 };

void *cla_enlarge(cla_call *call, void *array, int64_t kept, int64_t count, size_t size)
{
    void *larger = cla_allocate(call, (size_t)count, size);
    if (!larger)
        return array;
    if (kept > 0)
        memcpy(larger, array, (size_t)kept * size);
    free(array);
    return larger;
}

int64_t cla_pages_row_bytes(const cla_pages *pages, int which)
{
    const cla_pages_desc *desc = &pages->desc;
    const int64_t size = which ? desc->value_size : desc->head_size;
    return desc->dtype == CLATTN_Q8_0 ? Q8_ROW_BYTES(size)
                                      : size * (int64_t)clattn_dtype_size(desc->dtype);
}

static int64_t page_bytes(const cla_pages *pages, int which)
{
    return pages->desc.kv_heads * pages->desc.page_size * cla_pages_row_bytes(pages, which);
}

static bool check_desc(cla_call *call, cla_pages_desc *desc)
{
    desc->value_size = desc->value_size ? desc->value_size : desc->head_size;
    desc->page_size = desc->page_size ? desc->page_size : CLA_DEFAULT_PAGE_SIZE;
    const int64_t sizes[] = {desc->layers, desc->kv_heads, desc->head_size, desc->value_size,
                             desc->page_size};
    static const char *const names[] = {"number of layers", "kv_heads", "head_size", "value_size",
                                        "page_size"};
    for (size_t i = 0; i < CLA_COUNT(sizes); i++)
        cla_require(call, sizes[i] >= 1 && sizes[i] <= MAX_SIZE,
                    "the cache's %s is %" PRId64 "; it must be from 1 to %d", names[i], sizes[i],
                    MAX_SIZE);
    cla_require(call, desc->max_pages >= 0,
                "the cache's max_pages is %" PRId64 "; it cannot be negative", desc->max_pages);
    return cla_expect_cache_type(call, desc->dtype, "the cache's dtype");
}

static void form_groups(cla_pages *pages, const int64_t *windows)
{
    for (int64_t layer = 0; layer < pages->desc.layers; layer++) {
        const int64_t window =
            windows && windows[layer] >= 0 && windows[layer] < CLA_LONGEST_SEQUENCE ? windows[layer]
                                                                                    : CLA_NO_WINDOW;
        int64_t group = 0;
        while (group < pages->group_count && pages->groups[group].window != window)
            group++;
        pages->groups[group].window = window;
        pages->group_count = cla_max(pages->group_count, group + 1);
        pages->layers[layer].group = group;
    }
}

cla_pages *cla_pages_create(cla_call *call, const cla_pages_desc *desc)
{
    cla_pages_desc own = *desc;
    cla_pages *pages = check_desc(call, &own) ? cla_allocate(call, 1, sizeof *pages) : NULL;
    if (!pages)
        return NULL;
    pages->desc = own;
    pages->desc.windows = NULL;
    const uint64_t fitting = call->context->device.info.max_allocation_bytes /
                             (uint64_t)cla_max(page_bytes(pages, 0), page_bytes(pages, 1));
    pages->desc.max_pages = cla_min(own.max_pages ? own.max_pages : INT32_MAX,
                                    fitting < INT32_MAX ? (int64_t)fitting : INT32_MAX);
    pages->groups = cla_allocate(call, (size_t)own.layers, sizeof *pages->groups);
    pages->layers = cla_allocate(call, (size_t)own.layers, sizeof *pages->layers);
    cla_kernel_prepare(call, &cla_source_copy);
    if (cla_ok(call)) {
        form_groups(pages, own.windows);
        return pages;
    }
    cla_pages_destroy(pages);
    return NULL;
}

void cla_pages_destroy(cla_pages *pages)
{
    if (!pages)
        return;
    for (int64_t layer = 0; pages->layers && layer < pages->desc.layers; layer++)
        for (int which = 0; which < 2; which++)
            cla_buffer_release(pages->layers[layer].pools[which].buffer);
    for (cla_page_group *group = pages->groups; group && group < pages->groups + pages->group_count;
         group++) {
        for (int64_t sequence = 0; sequence < pages->sequence_count; sequence++)
            free(group->lists[sequence].numbers);
        free(group->lists);
        free(group->users);
        free(group->free_pages);
    }
    free(pages->groups);
    free(pages->layers);
    free(pages->lengths);
    free(pages);
}

int64_t cla_pages_bytes(const cla_pages *pages)
{
    int64_t bytes = 0;
    for (int64_t layer = 0; layer < pages->desc.layers; layer++)
        for (int which = 0; which < 2; which++)
            bytes += pages->layers[layer].pools[which].shape[0] * page_bytes(pages, which);
    return bytes;
}

static bool is_known(const cla_pages *pages, int64_t sequence)
{
    return sequence >= 0 && sequence < pages->sequence_count;
}

int64_t cla_pages_length(const cla_pages *pages, int64_t sequence)
{
    return is_known(pages, sequence) ? pages->lengths[sequence] : 0;
}

bool cla_expect_sequence(cla_call *call, int64_t sequence)
{
    return cla_require(call, sequence >= 0 && sequence < CLA_MOST_SEQUENCES,
                       "a sequence's number is %" PRId64 "; it must be from 0 to 2^20 - 1",
                       sequence);
}

bool cla_pages_know(cla_call *call, cla_pages *pages, int64_t sequence)
{
    if (!cla_expect_sequence(call, sequence) || is_known(pages, sequence))
        return cla_ok(call);
    const int64_t had = pages->sequence_count,
                  count = cla_min(cla_max(sequence + 1, 2 * had), CLA_MOST_SEQUENCES);
    pages->lengths = cla_enlarge(call, pages->lengths, had, count, sizeof *pages->lengths);
    for (int64_t g = 0; g < pages->group_count; g++)
        pages->groups[g].lists =
            cla_enlarge(call, pages->groups[g].lists, had, count, sizeof(cla_page_list));
    if (cla_ok(call))
        pages->sequence_count = count;
    return cla_ok(call);
}

static void make_room(cla_call *call, cla_page_list *list, int64_t count)
{
    if (count <= list->room)
        return;
    const int64_t room = cla_max(count, 2 * list->room);
    list->numbers = cla_enlarge(call, list->numbers, list->count, room, sizeof *list->numbers);
    if (cla_ok(call))
        list->room = room;
}

static void copy_bytes(cla_call *call, cl_mem source, int64_t from, cl_mem target, int64_t to,
                       int64_t bytes)
{
    if (bytes > 0)
        cla_cl(call, clEnqueueCopyBuffer, call->queue, source, target, (size_t)from, (size_t)to,
               (size_t)bytes, 0, NULL, NULL);
    cla_keep_order(call);
}

// One pool at a time, so that only one is ever held twice.
static void grow_pool(cla_call *call, const cla_pages *pages, cla_page_layer *layer, int which,
                      int64_t count)
{
    const cla_pages_desc *desc = &pages->desc;
    const cla_page_group *group = &pages->groups[layer->group];
    cla_view *pool = &layer->pools[which];
    if (pool->shape[0] >= count)
        return;
    const cla_view larger = cla_cache_rows(call, desc->dtype,
                                           CLA_SHAPE(count, desc->kv_heads, desc->page_size,
                                                     which ? desc->value_size : desc->head_size),
                                           which ? "the cache's values" : "the cache's keys");
    if (group->free_count < group->pages)
        copy_bytes(call, pool->buffer, 0, larger.buffer, 0,
                   group->pages * page_bytes(pages, which));
    cla_buffer_release(cla_ok(call) ? pool->buffer : larger.buffer);
    if (cla_ok(call))
        *pool = larger;
}

static bool can_give(cla_call *call, const cla_pages *pages, const cla_page_group *group,
                     int64_t wanted)
{
    const int64_t used = group->pages - group->free_count;
    return cla_ensure(call, wanted <= pages->desc.max_pages - used, CLATTN_KV_CACHE_FULL,
                      "the paged cache is full: %" PRId64 " of its %" PRId64 " pages of %" PRId64
                      " tokens are in use, and %" PRId64 " more are needed",
                      used, pages->desc.max_pages, pages->desc.page_size, wanted);
}

void cla_pages_provide(cla_call *call, cla_pages *pages, cla_page_group *group, int64_t wanted,
                       bool exactly)
{
    if (!can_give(call, pages, group, wanted) || wanted <= group->free_count)
        return;
    const int64_t had = group->pages,
                  count = cla_clamp(exactly ? 0 : had + had / 2, had + wanted - group->free_count,
                                    pages->desc.max_pages);
    group->users = cla_enlarge(call, group->users, had, count, sizeof *group->users);
    group->free_pages =
        cla_enlarge(call, group->free_pages, group->free_count, count, sizeof *group->free_pages);
    for (cla_page_layer *layer = pages->layers; layer < pages->layers + pages->desc.layers; layer++)
        for (int which = 0; which < 2 && &pages->groups[layer->group] == group; which++)
            grow_pool(call, pages, layer, which, count);
    if (!cla_ok(call))
        return;
    // The lowest come first, so that a sequence's pages tend to be neighbours.
    memmove(group->free_pages + count - had, group->free_pages,
            (size_t)group->free_count * sizeof *group->free_pages);
    for (int64_t i = 0; i < count - had; i++)
        group->free_pages[i] = (int32_t)(count - 1 - i);
    group->free_count += count - had;
    group->pages = count;
}

static int32_t take_page(cla_page_group *group)
{
    const int32_t page = group->free_pages[--group->free_count];
    group->users[page] = 1;
    return page;
}

static void leave_page(cla_page_group *group, int32_t page)
{
    if (--group->users[page] == 0)
        group->free_pages[group->free_count++] = page;
}

static void shorten(cla_page_group *group, cla_page_list *list, int64_t count)
{
    while (list->count > count)
        leave_page(group, list->numbers[--list->count]);
}

void cla_pages_clear(cla_page_group *group, cla_page_list *list)
{
    shorten(group, list, 0);
    free(list->numbers);
    *list = (cla_page_list){0};
}

void cla_pages_fill(cla_call *call, cla_pages *pages, int64_t group, int64_t length,
                    cla_page_list *list)
{
    list->oldest = cla_first_in_sight(pages->groups[group].window, length);
    list->dropped = list->oldest / pages->desc.page_size;
    const int64_t count = CEIL_DIV(length, pages->desc.page_size) - list->dropped;
    cla_pages_provide(call, pages, &pages->groups[group], count, false);
    make_room(call, list, count);
    while (cla_ok(call) && list->count < count)
        list->numbers[list->count++] = take_page(&pages->groups[group]);
}

void cla_pages_settle(cla_pages *pages, int64_t sequence, int64_t length)
{
    for (cla_page_group *group = pages->groups; group < pages->groups + pages->group_count;
         group++) {
        cla_page_list *list = &group->lists[sequence];
        if (length == 0)
            list->dropped = list->oldest = 0;
        shorten(group, list, CEIL_DIV(length, pages->desc.page_size) - list->dropped);
    }
    pages->lengths[sequence] = length;
}

int64_t cla_first_in_sight(int64_t window, int64_t length)
{
    return window == CLA_NO_WINDOW ? 0 : cla_max(length - window, 0);
}

bool cla_pages_can_truncate(const cla_pages *pages, int64_t sequence, int64_t length)
{
    if (length <= 0 || length > cla_pages_length(pages, sequence))
        return length == 0;
    for (const cla_page_group *group = pages->groups; group < pages->groups + pages->group_count;
         group++)
        if (cla_max(group->lists[sequence].dropped * pages->desc.page_size,
                    group->lists[sequence].oldest) > cla_first_in_sight(group->window, length))
            return false;
    return true;
}

void cla_pages_truncate(cla_pages *pages, int64_t sequence, int64_t length)
{
    if (is_known(pages, sequence) && cla_pages_can_truncate(pages, sequence, length))
        cla_pages_settle(pages, sequence, length);
}

void cla_pages_fork(cla_call *call, cla_pages *pages, int64_t source, int64_t target)
{
    if (!cla_pages_know(call, pages, source) || !cla_pages_know(call, pages, target) ||
        source == target)
        return;
    for (int64_t g = 0; g < pages->group_count; g++)
        make_room(call, &pages->groups[g].lists[target], pages->groups[g].lists[source].count);
    if (!cla_ok(call))
        return;
    cla_pages_settle(pages, target, 0);
    for (cla_page_group *group = pages->groups; group < pages->groups + pages->group_count;
         group++) {
        const cla_page_list *from = &group->lists[source];
        cla_page_list *to = &group->lists[target];
        to->oldest = from->oldest;
        for (to->dropped = from->dropped; to->count < from->count; to->count++)
            group->users[to->numbers[to->count] = from->numbers[to->count]]++;
    }
    pages->lengths[target] = pages->lengths[source];
}

// What more tokens do to a sequence's list.
typedef struct {
    cla_page_list *list;
    int64_t leaving, added; // pages at its start, and at its end
    bool reopens;           // its last page stays, and is written again
} list_change;

static list_change change_of(const cla_pages *pages, const cla_page_group *group, int64_t sequence,
                             int64_t tokens)
{
    cla_page_list *list = &group->lists[sequence];
    const int64_t size = pages->desc.page_size, length = pages->lengths[sequence];
    return (list_change){list, cla_first_in_sight(group->window, length) / size - list->dropped,
                         CEIL_DIV(length + tokens, size) - CEIL_DIV(length, size),
                         length % size != 0};
}

// How many more pages will be in use after the step. The users of pages are counted down as the
// step would, and then up again, so that of two sequences on one page only the first copies it.
static int64_t pages_wanted(const cla_pages *pages, cla_page_group *group, int64_t count,
                            const int64_t *sequences, const int64_t *counts)
{
    int64_t wanted = 0;
    for (int64_t i = 0; i < count; i++) {
        const list_change change = change_of(pages, group, sequences[i], counts[i]);
        for (int64_t n = 0; n < change.leaving; n++)
            wanted -= --group->users[change.list->numbers[n]] == 0;
    }
    for (int64_t i = 0; i < count; i++) {
        const list_change change = change_of(pages, group, sequences[i], counts[i]);
        wanted += change.added;
        if (change.reopens)
            wanted += --group->users[change.list->numbers[change.list->count - 1]] > 0;
    }
    for (int64_t i = 0; i < count; i++) {
        const list_change change = change_of(pages, group, sequences[i], counts[i]);
        for (int64_t n = 0; n < change.leaving; n++)
            group->users[change.list->numbers[n]]++;
        if (change.reopens)
            group->users[change.list->numbers[change.list->count - 1]]++;
    }
    return wanted;
}

static void drop_pages(cla_page_group *group, list_change change)
{
    cla_page_list *list = change.list;
    if (change.leaving == 0)
        return;
    for (int64_t n = 0; n < change.leaving; n++)
        leave_page(group, list->numbers[n]);
    list->dropped += change.leaving;
    list->count -= change.leaving;
    memmove(list->numbers, list->numbers + change.leaving,
            (size_t)list->count * sizeof *list->numbers);
}

static void copy_on_write(cla_call *call, const cla_pages *pages, cla_page_group *group,
                          int32_t *page)
{
    if (group->users[*page] == 1)
        return;
    const int32_t own = take_page(group);
    for (const cla_page_layer *layer = pages->layers; layer < pages->layers + pages->desc.layers;
         layer++) {
        for (int which = 0; which < 2 && &pages->groups[layer->group] == group; which++) {
            const int64_t bytes = page_bytes(pages, which);
            copy_bytes(call, layer->pools[which].buffer, *page * bytes, layer->pools[which].buffer,
                       own * bytes, bytes);
        }
    }
    leave_page(group, cla_ok(call) ? *page : own);
    if (cla_ok(call))
        *page = own;
}

void cla_pages_extend(cla_call *call, cla_pages *pages, int64_t count, const int64_t *sequences,
                      const int64_t *counts)
{
    cla_page_group *const end = pages->groups + pages->group_count;
    for (cla_page_group *group = pages->groups; group < end && cla_ok(call); group++) {
        cla_pages_provide(call, pages, group, pages_wanted(pages, group, count, sequences, counts),
                          false);
        for (int64_t i = 0; i < count && cla_ok(call); i++) {
            const list_change change = change_of(pages, group, sequences[i], counts[i]);
            make_room(call, change.list, change.list->count - change.leaving + change.added);
        }
    }
    for (cla_page_group *group = pages->groups; group < end && cla_ok(call); group++) {
        for (int64_t i = 0; i < count; i++)
            drop_pages(group, change_of(pages, group, sequences[i], counts[i]));
        for (int64_t i = 0; i < count && cla_ok(call); i++) {
            const list_change change = change_of(pages, group, sequences[i], counts[i]);
            cla_page_list *list = change.list;
            if (change.reopens)
                copy_on_write(call, pages, group, &list->numbers[list->count - 1]);
            for (int64_t n = 0; n < change.added; n++)
                list->numbers[list->count++] = take_page(group);
        }
    }
}

// The most pages that a sequence holds on its way to `length`, and how many of them it must still
// get. A window makes it leave every shared page in the end; without one it copies only the last.
static int64_t pages_on_the_way(const cla_pages *pages, const cla_page_group *group,
                                int64_t sequence, int64_t length, int64_t step, int64_t *missing)
{
    const cla_page_list *list = &group->lists[sequence];
    const int64_t size = pages->desc.page_size, all = CEIL_DIV(length, size);
    if (group->window == CLA_NO_WINDOW) {
        *missing =
            all - list->count +
            (pages->lengths[sequence] % size && group->users[list->numbers[list->count - 1]] > 1);
        return all;
    }
    const int64_t most =
        cla_min(all, CEIL_DIV(group->window + cla_min(step, length) - 1, size) + 1);
    *missing = most;
    for (int64_t n = 0; n < list->count; n++)
        *missing -= group->users[list->numbers[n]] == 1;
    return most;
}

void cla_pages_reserve(cla_call *call, cla_pages *pages, int64_t count, const int64_t *lengths,
                       int64_t step, int64_t *widths)
{
    if (count == 0 || !cla_pages_know(call, pages, count - 1))
        return;
    for (int64_t s = 0; s < count; s++)
        cla_require(call, lengths[s] <= CLA_LONGEST_SEQUENCE,
                    "a sequence would have %" PRId64 " tokens, beyond the limit of 2^29",
                    lengths[s]);
    for (int64_t g = 0; g < pages->group_count && cla_ok(call); g++) {
        cla_page_group *group = &pages->groups[g];
        int64_t wanted = 0;
        for (int64_t s = 0; s < count && cla_ok(call); s++) {
            if (lengths[s] <= pages->lengths[s])
                continue;
            int64_t missing = 0;
            const int64_t most =
                pages_on_the_way(pages, group, s, lengths[s], cla_max(step, 1), &missing);
            wanted += cla_max(missing, 0);
            widths[g] = cla_max(widths[g], most);
            if (can_give(call, pages, group, wanted))
                make_room(call, &group->lists[s], most);
        }
        cla_pages_provide(call, pages, group, wanted, true);
    }
}
