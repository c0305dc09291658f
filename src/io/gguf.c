// GGUF: counts, typed keys, a record for each tensor, and then the data at aligned offsets.
#include "io/json.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    MAX_HEADER_SIZE = 128 << 20, // the largest vocabularies take a tenth of it
    MAX_KEYS = 1 << 16,
    MAX_TENSORS = 1 << 16,
    MAX_NAME_LENGTH = 255, // of keys and tensors; longer values are cut there
    MAX_RANK = 4,
    DEFAULT_ALIGNMENT = 32
};

enum { U8, I8, U16, I16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64, VALUE_TYPES };
static const int value_sizes[VALUE_TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

// By ggml's numbers. Those with only a name cannot be read.
static const struct {
    const char *name;
    cla_kind kind;
    int bytes, elements; // of a block
    clattn_dtype block_dtype;
} tensor_types[] = {
    [0] = {"F32", CLA_FLOAT, 4, 1},
    [1] = {"F16", CLA_FLOAT, 2, 1},
    [2] = {"Q4_0", CLA_BLOCKS, 18, 32, CLATTN_Q4_0},
    [3] = {"Q4_1", CLA_BLOCKS, 20, 32, CLATTN_Q4_1},
    [6] = {"Q5_0", CLA_BLOCKS, 22, 32, CLATTN_Q5_0},
    [7] = {"Q5_1", CLA_BLOCKS, 24, 32, CLATTN_Q5_1},
    [8] = {"Q8_0", CLA_BLOCKS, 34, 32, CLATTN_Q8_0},
    [9] = {"Q8_1"},
    [10] = {"Q2_K"},
    [11] = {"Q3_K"},
    [12] = {"Q4_K", CLA_BLOCKS, 144, 256, CLATTN_Q4_K},
    [13] = {"Q5_K", CLA_BLOCKS, 176, 256, CLATTN_Q5_K},
    [14] = {"Q6_K", CLA_BLOCKS, 210, 256, CLATTN_Q6_K},
    [15] = {"Q8_K"},
    [16] = {"IQ2_XXS"},
    [17] = {"IQ2_XS"},
    [18] = {"IQ3_XXS"},
    [19] = {"IQ1_S"},
    [20] = {"IQ4_NL"},
    [21] = {"IQ3_S"},
    [22] = {"IQ2_S"},
    [23] = {"IQ4_XS"},
    [24] = {"I8", CLA_SIGNED, 1, 1},
    [25] = {"I16", CLA_SIGNED, 2, 1},
    [26] = {"I32", CLA_SIGNED, 4, 1},
    [27] = {"I64", CLA_SIGNED, 8, 1},
    [28] = {"F64", CLA_FLOAT, 8, 1},
    [29] = {"IQ1_M"},
    [30] = {"BF16", CLA_BFLOAT, 2, 1},
    [34] = {"TQ1_0"},
    [35] = {"TQ2_0"},
    [39] = {"MXFP4"},
};

typedef struct {
    cla_call *call;
    const cla_archive *archive;
    const unsigned char *header;
    uint64_t at, size;
} cursor;

typedef struct {
    char text[MAX_NAME_LENGTH + 1];
} name;

// The next `bytes`, or NULL after a failure.
static const unsigned char *take(cursor *from, uint64_t bytes)
{
    if (cla_ok(from->call) && bytes <= from->size - from->at) {
        from->at += bytes;
        return from->header + from->at - bytes;
    }
    if (bytes > (uint64_t)from->archive->size - from->at)
        cla_fail(from->call, CLATTN_BAD_FILE,
                 "%s is cut short or damaged: its header needs %" PRIu64 " more bytes at %" PRIu64,
                 from->archive->path, bytes, from->at);
    cla_fail(from->call, CLATTN_BAD_FILE, "%s has a header beyond the limit of %d bytes",
             from->archive->path, MAX_HEADER_SIZE);
    return NULL;
}

static uint64_t take_integer(cursor *from, int size)
{
    const unsigned char *bytes = take(from, (uint64_t)size);
    uint64_t value = 0;
    for (int i = 0; bytes && i < size; i++)
        value |= (uint64_t)bytes[i] << (8 * i);
    return value;
}

// As much of a string as fits, with '?' for NUL.
static name take_text(cursor *from, uint64_t *length)
{
    name kept = {""};
    *length = take_integer(from, 8);
    const unsigned char *bytes = take(from, *length);
    for (uint64_t i = 0; bytes && i < *length && i < MAX_NAME_LENGTH; i++)
        kept.text[i] = (char)(bytes[i] ? bytes[i] : '?');
    return kept;
}

// Fails if `seen` has it already.
static name take_name(cursor *from, const json_t *seen)
{
    uint64_t length = 0;
    const name kept = take_text(from, &length);
    cla_expect_file(from->call, length <= MAX_NAME_LENGTH,
                    "%s: the name '%.80s...' has %" PRIu64 " bytes; the limit is %d",
                    from->archive->path, kept.text, length, MAX_NAME_LENGTH);
    cla_expect_file(from->call, !json_object_get(seen, kept.text), "%s has '%s' twice",
                    from->archive->path, kept.text);
    return kept;
}

static int take_value_type(cursor *from, const char *key)
{
    const uint64_t type = take_integer(from, 4);
    return cla_expect_file(from->call, type < VALUE_TYPES,
                           "%s is damaged: '%s' has the unknown type %" PRIu64, from->archive->path,
                           key, type)
               ? (int)type
               : U8;
}

// No setting is a list, and the tokenizer's are long, so none is kept.
static void skip_array(cursor *from, const char *key)
{
    const int type = take_value_type(from, key);
    const uint64_t count = take_integer(from, 8);
    cla_ensure(from->call, type != ARRAY, CLATTN_UNSUPPORTED,
               "%s: '%s' is a list of lists, which is not supported", from->archive->path, key);
    if (type != STRING)
        take(from, count > INT64_MAX / 8 ? count : count * (uint64_t)value_sizes[type]);
    for (uint64_t i = 0; type == STRING && i < count && cla_ok(from->call); i++)
        take(from, take_integer(from, 8));
}

// A number is a real, as in config.json, and a list is empty.
static json_t *take_value(cursor *from, const char *key)
{
    const int type = take_value_type(from, key);
    if (type == ARRAY) {
        skip_array(from, key);
        return json_array();
    }
    if (type == STRING)
        return json_string_nocheck(take_text(from, &(uint64_t){0}).text);
    const unsigned char *bytes = take(from, (uint64_t)value_sizes[type]);
    const cla_stored stored = {type == F32 || type == F64 ? CLA_FLOAT
                               : type == I8 || type == I16 || type == I32 || type == I64
                                   ? CLA_SIGNED
                                   : CLA_UNSIGNED,
                               value_sizes[type]};
    const double value = bytes ? cla_stored_value(&stored, bytes) : 0;
    if (type == BOOL)
        return json_boolean(value != 0);
    return isfinite(value) ? json_real(value)
                           : json_string(isnan(value) ? "NaN"
                                         : value > 0  ? "Infinity"
                                                      : "-Infinity");
}

// Leaves in `offset` the place among the data.
static void take_tensor(cursor *from, json_t *seen, cla_entry *entry)
{
    cla_call *call = from->call;
    const char *path = from->archive->path;
    const name own = take_name(from, seen);
    cla_json_put(call, seen, own.text, json_null());
    entry->name = cla_copy_text(call, own.text, strlen(own.text));
    entry->described = true;
    const uint64_t rank = take_integer(from, 4);
    cla_expect_file(call, rank <= MAX_RANK, "%s: '%s' has %" PRIu64 " dimensions; the limit is %d",
                    path, own.text, rank, MAX_RANK);
    uint64_t sizes[MAX_RANK] = {1}; // the innermost first
    for (uint64_t axis = 0; axis < rank && cla_ok(call); axis++) {
        sizes[axis] = take_integer(from, 8);
        cla_expect_file(call, sizes[axis] <= INT32_MAX,
                        "%s: '%s' has an axis of %" PRIu64 "; the limit is %d", path, own.text,
                        sizes[axis], INT32_MAX);
    }
    const uint64_t type = take_integer(from, 4), offset = take_integer(from, 8);
    if (!cla_ok(call))
        return;
    entry->offset = offset > INT64_MAX ? INT64_MAX : (int64_t)offset;
    cla_stored *stored = &entry->stored;
    stored->elements = 1;
    for (uint64_t axis = rank; axis-- > 0;)
        cla_add_axis(stored, (int64_t)sizes[axis]);
    // A type that we do not know only matters if its tensor is read.
    if (type >= CLA_COUNT(tensor_types) || !tensor_types[type].name) {
        snprintf(stored->type_name, sizeof stored->type_name, "number %" PRIu64, type);
        return;
    }
    snprintf(stored->type_name, sizeof stored->type_name, "%s", tensor_types[type].name);
    stored->kind = tensor_types[type].kind;
    stored->size = tensor_types[type].bytes;
    if (stored->kind != CLA_BLOCKS)
        return;
    stored->block_dtype = tensor_types[type].block_dtype;
    stored->block_elements = tensor_types[type].elements;
    cla_expect_file(call, sizes[0] % (uint64_t)stored->block_elements == 0,
                    "%s: '%s' has rows of %" PRIu64 ", and a block of %s holds %d", path, own.text,
                    sizes[0], stored->type_name, stored->block_elements);
}

static void place_tensors(cla_call *call, cla_archive *archive, int64_t header_size)
{
    const json_t *given = json_object_get(archive->gguf_keys, "general.alignment");
    const double alignment = given ? json_number_value(given) : DEFAULT_ALIGNMENT;
    if (!cla_expect_file(
            call,
            alignment >= 1 && alignment <= MAX_HEADER_SIZE && frexp(alignment, &(int){0}) == 0.5,
            "%s: general.alignment is %g; expected a power of two", archive->path, alignment))
        return;
    const int64_t step = (int64_t)alignment, start = (header_size + step - 1) / step * step,
                  room = cla_max(archive->size - start, 0);
    for (cla_entry *entry = archive->entries; entry < archive->entries + archive->count; entry++) {
        const int64_t bytes = cla_stored_bytes(&entry->stored);
        if (!cla_expect_file(call,
                             bytes <= room - entry->offset && entry->stored.elements < INT64_MAX,
                             "%s is cut short: '%s' takes %" PRId64 " bytes from byte %" PRId64
                             " of data that has %" PRId64,
                             archive->path, entry->name, bytes, entry->offset, room))
            return;
        entry->offset += start;
    }
}

static void take_header(cursor *from, cla_archive *archive)
{
    cla_call *call = from->call;
    take(from, strlen("GGUF"));
    const uint64_t version = take_integer(from, 4);
    cla_ensure(call, version == 0 || (version & 0xffff) != 0, CLATTN_UNSUPPORTED,
               "%s is a big-endian GGUF file, which is not supported", archive->path);
    cla_ensure(call, version == 2 || version == 3, CLATTN_UNSUPPORTED,
               "%s has GGUF version %" PRIu64 "; 2 and 3 are supported", archive->path, version);
    const uint64_t tensors = take_integer(from, 8), keys = take_integer(from, 8);
    if (!cla_expect_file(call, tensors <= MAX_TENSORS && keys <= MAX_KEYS,
                         "%s has %" PRIu64 " tensors and %" PRIu64
                         " keys; the limits are %d and %d",
                         archive->path, tensors, keys, MAX_TENSORS, MAX_KEYS))
        return;
    archive->gguf_keys = json_object();
    cla_ensure(call, archive->gguf_keys, CLATTN_OUT_OF_MEMORY, "no memory for a table of names");
    for (uint64_t i = 0; i < keys && cla_ok(call); i++) {
        const name key = take_name(from, archive->gguf_keys);
        cla_json_put(call, archive->gguf_keys, key.text, take_value(from, key.text));
    }
    json_t *seen = json_object();
    archive->entries = cla_allocate(call, (size_t)tensors, sizeof(cla_entry));
    while (archive->count < tensors && cla_ok(call))
        take_tensor(from, seen, &archive->entries[archive->count++]);
    json_decref(seen);
}

void cla_gguf_list(cla_call *call, cla_archive *archive)
{
    const int64_t size = cla_min(archive->size, MAX_HEADER_SIZE);
    cla_mapping header = cla_archive_map(call, archive, 0, size);
    cursor from = {call, archive, header.data, 0, (uint64_t)size};
    if (header.data)
        take_header(&from, archive);
    cla_unmap(&header);
    place_tensors(call, archive, (int64_t)from.at);
}
