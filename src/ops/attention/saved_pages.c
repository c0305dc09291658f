#include "ops/attention/saved_pages.h"

#include "ops/attention/page_lists.h"
#include "runtime/context.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MAGIC "clattnKV"
#define PROBE_TOLERANCE 0.05

enum { VERSION = 1 };

// The probe follows; then for each layer its first token's number, its keys [G, tokens, D] and its
// values. Nothing depends on the page size.
typedef struct {
    char magic[8];
    uint32_t version;
    int32_t dtype;
    uint64_t checksum; // of all that follows it
    int64_t length, layers, kv_heads, head_size, value_size;
} header;

int64_t cla_probe_size(const cla_pages *pages)
{
    return pages->desc.kv_heads * (pages->desc.head_size + pages->desc.value_size);
}

static int64_t opening_bytes(const cla_pages *pages)
{
    return (int64_t)sizeof(header) + cla_probe_size(pages) * (int64_t)sizeof(float);
}

static int64_t rows_bytes(const cla_pages *pages, int which, int64_t tokens)
{
    return cla_times(pages->desc.kv_heads * cla_pages_row_bytes(pages, which), tokens);
}

static int64_t first_needed(const cla_pages *pages, int64_t layer, int64_t length)
{
    return cla_first_in_sight(pages->groups[pages->layers[layer].group].window, length);
}

int64_t cla_saved_bytes(const cla_pages *pages, int64_t sequence)
{
    const int64_t length = cla_pages_length(pages, sequence);
    int64_t bytes = opening_bytes(pages);
    for (int64_t layer = 0; layer < pages->desc.layers; layer++) {
        const int64_t tokens = length - first_needed(pages, layer, length);
        bytes +=
            (int64_t)sizeof(int64_t) + rows_bytes(pages, 0, tokens) + rows_bytes(pages, 1, tokens);
    }
    return bytes;
}

static uint64_t checksum_of(const void *saved, int64_t size)
{
    return XXH64((const char *)saved + offsetof(header, length),
                 (size_t)size - offsetof(header, length), 0);
}

// The saved keys or values of one layer, [G, length - first, row], and the pages that they go with.
typedef struct {
    const cla_page_list *list;
    int64_t layer, first, length;
    int which;
    bool saving;
} transfer;

// A page at a time, since its heads lie apart in the saved rows. Those are written only if saving.
static void move_rows(cla_call *call, const cla_pages *pages, const transfer *job, char *rows)
{
    const int64_t size = pages->desc.page_size, row = cla_pages_row_bytes(pages, job->which),
                  bytes = rows_bytes(pages, job->which, size);
    cl_mem pool = pages->layers[job->layer].pools[job->which].buffer;
    char *page = cla_allocate(call, (size_t)bytes, 1);
    for (int64_t token = first_needed(pages, job->layer, job->length), count = 0;
         token < job->length && cla_ok(call); token += count) {
        const size_t at = (size_t)(job->list->numbers[token / size - job->list->dropped] * bytes);
        count = cla_min(size - token % size, job->length - token);
        if (job->saving)
            cla_cl(call, clEnqueueReadBuffer, call->queue, pool, CL_TRUE, at, (size_t)bytes, page,
                   0, NULL, NULL);
        for (int64_t head = 0; head < pages->desc.kv_heads; head++) {
            char *in_page = page + (head * size + token % size) * row,
                 *in_rows = rows + (head * (job->length - job->first) + token - job->first) * row;
            memcpy(job->saving ? in_rows : in_page, job->saving ? in_page : in_rows,
                   (size_t)(count * row));
        }
        if (!job->saving)
            cla_cl(call, clEnqueueWriteBuffer, call->queue, pool, CL_TRUE, at, (size_t)bytes, page,
                   0, NULL, NULL);
    }
    free(page);
}

// Moves a layer's keys and values, and returns where they end.
static char *move_layer(cla_call *call, const cla_pages *pages, transfer job, char *rows)
{
    for (job.which = 0; job.which < 2; job.which++) {
        move_rows(call, pages, &job, rows);
        rows += rows_bytes(pages, job.which, job.length - job.first);
    }
    return rows;
}

void cla_pages_save(cla_call *call, const cla_pages *pages, int64_t sequence, const float *probe,
                    void *saved)
{
    cla_finish(call);
    if (!cla_ok(call))
        return;
    const cla_pages_desc *desc = &pages->desc;
    header head = {.version = VERSION,
                   desc->dtype,
                   0,
                   cla_pages_length(pages, sequence),
                   desc->layers,
                   desc->kv_heads,
                   desc->head_size,
                   desc->value_size};
    memcpy(saved, &head, sizeof head);
    memcpy((char *)saved + sizeof head, probe, (size_t)cla_probe_size(pages) * sizeof *probe);
    char *next = (char *)saved + opening_bytes(pages);
    for (int64_t layer = 0; layer < desc->layers; layer++) {
        const transfer job = {
            head.length ? &pages->groups[pages->layers[layer].group].lists[sequence] : NULL, layer,
            first_needed(pages, layer, head.length), head.length, .saving = true};
        memcpy(next, &job.first, sizeof job.first);
        next = move_layer(call, pages, job, next + sizeof job.first);
    }
    if (!cla_ok(call))
        return;
    memcpy(head.magic, MAGIC, sizeof head.magic);
    head.checksum = checksum_of(saved, next - (char *)saved);
    memcpy(saved, &head, sizeof head);
}

static bool is_near(const char *saved, const float *own, int64_t count)
{
    double distance = 0, size = 0;
    for (int64_t i = 0; i < count; i++) {
        float value = 0;
        memcpy(&value, saved + i * (int64_t)sizeof value, sizeof value);
        distance += ((double)value - own[i]) * ((double)value - own[i]);
        size += (double)own[i] * own[i];
    }
    return distance <= PROBE_TOLERANCE * PROBE_TOLERANCE * size;
}

static bool check_header(cla_call *call, const cla_pages_desc *desc, const void *saved, size_t size,
                         header *head)
{
    if (!cla_ensure(call, size >= sizeof *head && memcmp(saved, MAGIC, sizeof head->magic) == 0,
                    CLATTN_BAD_FILE, "the %zu bytes are no saved sequence: they lack its header",
                    size))
        return false;
    memcpy(head, saved, sizeof *head);
    const char *type = clattn_dtype_name(head->dtype);
    return cla_ensure(call, head->version == VERSION, CLATTN_UNSUPPORTED,
                      "the saved sequence has version %" PRIu32
                      ", and this library reads version %d",
                      head->version, VERSION) &&
           cla_ensure(call,
                      head->checksum == checksum_of(saved, (int64_t)size) && head->length >= 0 &&
                          head->length <= CLA_LONGEST_SEQUENCE,
                      CLATTN_BAD_FILE,
                      "the saved sequence is damaged or cut short: its %zu bytes do not match "
                      "their checksum or limits",
                      size) &&
           cla_require(call, head->dtype == desc->dtype,
                       "the saved sequence is %s, and the cache is %s",
                       type ? type : "of no known type", clattn_dtype_name(desc->dtype)) &&
           cla_require(
               call,
               head->layers == desc->layers && head->kv_heads == desc->kv_heads &&
                   head->head_size == desc->head_size && head->value_size == desc->value_size,
               "the saved sequence has [layers, G, D, Dv] = %s, and the cache has %s",
               cla_format_shape(
                   CLA_SHAPE(head->layers, head->kv_heads, head->head_size, head->value_size), 4)
                   .text,
               cla_format_shape(
                   CLA_SHAPE(desc->layers, desc->kv_heads, desc->head_size, desc->value_size), 4)
                   .text);
}

static bool check_layers(cla_call *call, const cla_pages *pages, int64_t length, const char *saved,
                         int64_t size)
{
    int64_t at = opening_bytes(pages), layer = 0;
    for (; layer < pages->desc.layers && at <= size - (int64_t)sizeof at; layer++) {
        int64_t first = 0;
        memcpy(&first, saved + at, sizeof first);
        if (!cla_require(call, first >= 0 && first <= first_needed(pages, layer, length),
                         "the saved sequence has its tokens from %" PRId64
                         " on, and the cache's window needs those from %" PRId64,
                         first, first_needed(pages, layer, length)))
            return false;
        at += (int64_t)sizeof first + cla_min(rows_bytes(pages, 0, length - first), size) +
              cla_min(rows_bytes(pages, 1, length - first), size);
    }
    return cla_ensure(call, layer == pages->desc.layers && at == size, CLATTN_BAD_FILE,
                      "the saved sequence is damaged: its %" PRId64 " bytes do not fit its %" PRId64
                      " tokens",
                      size, length);
}

static bool check_probe(cla_call *call, const cla_pages *pages, const float *probe,
                        const char *saved)
{
    const int64_t keys = pages->desc.kv_heads * pages->desc.head_size;
    return cla_require(call,
                       is_near(saved, probe, keys) &&
                           is_near(saved + keys * (int64_t)sizeof *probe, probe + keys,
                                   cla_probe_size(pages) - keys),
                       "the sequence was saved from another layer: this one makes other keys or "
                       "values of the same token");
}

void cla_pages_restore(cla_call *call, cla_pages *pages, int64_t sequence, const float *probe,
                       const void *saved, size_t size)
{
    header head;
    if (!check_header(call, &pages->desc, saved, size, &head) ||
        !check_layers(call, pages, head.length, saved, (int64_t)size) ||
        !check_probe(call, pages, probe, (const char *)saved + sizeof head) ||
        !cla_pages_know(call, pages, sequence))
        return;
    cla_page_list *lists = cla_allocate(call, (size_t)pages->group_count, sizeof *lists);
    if (!lists)
        return;
    for (int64_t g = 0; g < pages->group_count; g++)
        cla_pages_fill(call, pages, g, head.length, &lists[g]);
    cla_finish(call);
    char *next = (char *)saved + opening_bytes(pages);
    for (int64_t layer = 0; layer < head.layers && cla_ok(call); layer++) {
        transfer job = {&lists[pages->layers[layer].group], layer, .length = head.length};
        memcpy(&job.first, next, sizeof job.first);
        next = move_layer(call, pages, job, next + sizeof job.first);
    }
    for (int64_t g = 0; g < pages->group_count; g++) {
        cla_page_list *old = &pages->groups[g].lists[sequence];
        cla_pages_clear(&pages->groups[g], cla_ok(call) ? old : &lists[g]);
        if (cla_ok(call))
            *old = lists[g];
    }
    if (cla_ok(call))
        pages->lengths[sequence] = head.length;
    free(lists);
}
