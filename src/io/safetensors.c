// safetensors: a 64-bit length, a JSON object that places each tensor, and the data.
#include "io/json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    LENGTH_SIZE = 8,
    MAX_HEADER_SIZE = 100000000, // the format's own limit
    MAX_HEADER_VALUES = 1 << 20  // a tensor takes 7 to 10
};

// The first rows are in the order of clattn_dtype.
static const struct {
    const char *name;
    cla_kind kind;
    int size;
} types[] = {
    {"F32", CLA_FLOAT, 4},     {"F16", CLA_FLOAT, 2},           {"BF16", CLA_BFLOAT, 2},
    {"BOOL", CLA_UNSIGNED, 1}, {"I32", CLA_SIGNED, 4},          {"I64", CLA_SIGNED, 8},
    {"F64", CLA_FLOAT, 8},     {"I8", CLA_SIGNED, 1},           {"I16", CLA_SIGNED, 2},
    {"U8", CLA_UNSIGNED, 1},   {"U16", CLA_UNSIGNED, 2},        {"U32", CLA_UNSIGNED, 4},
    {"U64", CLA_UNSIGNED, 8},  {"F8_E4M3", CLA_FLOAT8_E4M3, 1}, {"F8_E5M2", CLA_FLOAT8_E5M2, 1}};

static bool parse_shape(const json_t *shape, cla_stored *stored)
{
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        const json_t *size = json_array_get(shape, axis);
        if (!json_is_integer(size) || json_integer_value(size) < 0)
            return false;
        cla_add_axis(stored, json_integer_value(size));
    }
    return json_is_array(shape);
}

static void parse_entry(cla_call *call, const cla_archive *archive, int64_t data_start,
                        json_t *record, cla_entry *entry)
{
    const char *type = NULL;
    json_t *shape = NULL;
    json_int_t first = 0, end = 0;
    cla_stored *stored = &entry->stored;
    stored->elements = 1;
    errno = 0;
    const bool unpacked = json_unpack(record, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape",
                                      &shape, "data_offsets", &first, &end) == 0;
    if (!unpacked)
        cla_check_json_memory(call, archive->path);
    if (!cla_expect_file(
            call, unpacked && parse_shape(shape, stored) && first >= 0 && end >= first,
            "%s: the record of '%s' is damaged; expected dtype, shape and data_offsets",
            archive->path, entry->name))
        return;
    snprintf(stored->type_name, sizeof stored->type_name, "%s", type);
    for (size_t i = 0; i < CLA_COUNT(types); i++) {
        if (strcmp(types[i].name, type) == 0) {
            stored->kind = types[i].kind;
            stored->size = types[i].size;
        }
    }
    // A type that we do not know only matters if its tensor is read.
    entry->described =
        cla_expect_file(call, end <= archive->size - data_start,
                        "%s is cut short: '%s' ends at byte %" PRId64 " of data that has %" PRId64,
                        archive->path, entry->name, (int64_t)end, archive->size - data_start) &&
        cla_expect_file(
            call, stored->size == 0 || cla_times(stored->elements, stored->size) == end - first,
            "%s: '%s' has %" PRId64 " bytes, which is not what its shape and type need",
            archive->path, entry->name, (int64_t)(end - first));
    entry->offset = entry->described ? data_start + first : 0;
}

void cla_safetensors_list(cla_call *call, cla_archive *archive)
{
    unsigned char bytes[LENGTH_SIZE] = {0};
    cla_read_at(call, archive, 0, bytes, LENGTH_SIZE);
    const int64_t length =
        bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (int64_t)bytes[3] << 24; // the rest are zero
    if (!cla_expect_file(call, length <= archive->size - LENGTH_SIZE,
                         "%s is cut short or damaged: it claims a header of %" PRId64
                         " bytes, and has %" PRId64,
                         archive->path, length, archive->size) ||
        !cla_expect_file(call, length <= MAX_HEADER_SIZE,
                         "%s has a header of %" PRId64 " bytes; the limit is %d", archive->path,
                         length, MAX_HEADER_SIZE))
        return;
    char *text = cla_allocate(call, (size_t)length, 1);
    char what[CLA_MESSAGE_SIZE / 2];
    snprintf(what, sizeof what, "the safetensors header of %s", archive->path);
    cla_read_at(call, archive, LENGTH_SIZE, text, length);
    json_t *header =
        cla_json_parse(call, what, text, (size_t)length, MAX_HEADER_VALUES, JSON_REJECT_DUPLICATES);
    free(text);
    archive->entries = cla_allocate(call, json_object_size(header), sizeof(cla_entry));
    archive->metadata = json_incref(json_object_get(header, "__metadata__"));
    for (void *at = json_object_iter(header); at && cla_ok(call);
         at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, "__metadata__") == 0)
            continue;
        cla_entry *entry = &archive->entries[archive->count++];
        entry->name = cla_copy_text(call, name, strlen(name));
        parse_entry(call, archive, LENGTH_SIZE + length, json_object_iter_value(at), entry);
    }
    json_decref(header);
}

static json_t *describe_tensors(cla_call *call, size_t count, const char *const *names,
                                const clattn_tensor *tensors)
{
    errno = 0;
    json_t *header = json_pack("{s:{s:s}}", "__metadata__", "format", "pt");
    json_int_t offset = 0;
    for (size_t i = 0; i < count && cla_ok(call); i++) {
        const clattn_tensor *tensor = &tensors[i];
        const json_int_t end = offset + clattn_tensor_elements(*tensor) * types[tensor->dtype].size;
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->rank; axis++)
            json_array_append_new(shape, json_integer(tensor->shape[axis]));
        const bool fresh = names && names[i] && !json_object_get(header, names[i]) &&
                           json_array_size(shape) == (size_t)tensor->rank;
        json_t *record = json_pack("{s:s, s:o, s:[II]}", "dtype", types[tensor->dtype].name,
                                   "shape", shape, "data_offsets", offset, end);
        if (json_object_set_new(header, fresh ? names[i] : NULL, record) != 0) {
            cla_check_json_memory(call, "a safetensors header");
            cla_fail(call, CLATTN_INVALID_ARGUMENT, "tensor %zu needs a name of its own, in UTF-8",
                     i);
        }
        offset = end;
    }
    return header;
}

char *cla_safetensors_header(cla_call *call, size_t count, const char *const *names,
                             const clattn_tensor *tensors, size_t *size)
{
    json_t *header = describe_tensors(call, count, names, tensors);
    const size_t text_size = json_dumpb(header, NULL, 0, JSON_COMPACT);
    const size_t length = (text_size + 7) / 8 * 8; // so that the data is aligned
    char *bytes =
        cla_ensure(call, text_size > 0, CLATTN_OUT_OF_MEMORY, "no memory for a safetensors header")
            ? cla_allocate(call, LENGTH_SIZE + length, 1)
            : NULL;
    if (bytes) {
        for (int i = 0; i < LENGTH_SIZE; i++)
            bytes[i] = (char)((uint64_t)length >> (8 * i));
        memset(bytes + LENGTH_SIZE, ' ', length);
    }
    if (bytes && json_dumpb(header, bytes + LENGTH_SIZE, text_size, JSON_COMPACT) != text_size) {
        cla_fail(call, CLATTN_OUT_OF_MEMORY, "no memory for a safetensors header");
        free(bytes);
        bytes = NULL;
    }
    json_decref(header);
    *size = LENGTH_SIZE + length;
    return bytes;
}
