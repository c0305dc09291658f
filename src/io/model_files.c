#include "io/model_files.h"

#include "io/config.h"
#include "io/gguf_config.h"
#include "io/model_folder.h"

#include <stdlib.h>
#include <string.h>

// Room for the labels of 100,000 classes, and for an index of several hundred thousand tensors.
static const cla_json_limits config_limits = {8 << 20, 1 << 18}, index_limits = {64 << 20, 1 << 20};

// Only the name is judged: the Hugging Face cache links every file to a place outside the folder.
static bool stays_in_folder(const char *name)
{
    return name && *name && *name != '/' && name[1] != ':' && !strchr(name, '\\') &&
           strcmp(name, "..") != 0 && strncmp(name, "../", 3) != 0 && !strstr(name, "/../") &&
           !cla_ends_with(name, "/..");
}

static void add_shard(cla_call *call, cla_model_files *files, const char *name)
{
    if (json_array_append_new(files->shard_names, json_string_nocheck(name)) != 0)
        cla_fail(call, CLATTN_OUT_OF_MEMORY, "no memory for the list of shards");
}

static cla_archive *open_shard(cla_call *call, cla_model_files *files, size_t number)
{
    if (!cla_ok(call))
        return NULL;
    cla_archive *shard = &files->shards[number];
    if (files->current && files->current != shard)
        cla_archive_suspend(files->current);
    files->current = shard;
    const char *name = json_string_value(json_array_get(files->shard_names, number));
    if (shard->path)
        cla_archive_resume(call, shard);
    else if (!cla_archive_open(call, cla_in_folder(files->folder, name).text, shard))
        cla_archive_close(shard);
    return cla_ok(call) ? shard : NULL;
}

static void add_tensors(cla_call *call, cla_model_files *files, size_t number)
{
    const cla_archive *shard = &files->shards[number];
    for (size_t i = 0; i < shard->count && cla_ok(call); i++)
        if (!cla_model_has(files, shard->entries[i].name))
            cla_json_put(call, files->tensors, shard->entries[i].name,
                         json_integer((json_int_t)number));
}

// A tensor with several names is stored once, and the metadata maps the other names to that one.
// A pair that only looks like one counts too, so that a lost bias is an error.
static void add_ties(cla_call *call, cla_model_files *files, json_t *metadata)
{
    for (void *at = json_object_iter(metadata); at && cla_ok(call);
         at = json_object_iter_next(metadata, at)) {
        const char *name = json_object_iter_key(at),
                   *stored = json_string_value(json_object_iter_value(at));
        if (!stored || cla_model_has(files, name) || strcmp(name, "format") == 0)
            continue;
        if (cla_model_has(files, stored) ||
            (cla_ends_with(name, "bias") && cla_ends_with(stored, "bias")))
            cla_json_put(call, files->tensors, name, json_incref(json_object_iter_value(at)));
    }
}

static void open_single(cla_call *call, cla_model_files *files, const char *name)
{
    add_shard(call, files, name);
    files->shards = cla_allocate(call, 1, sizeof(cla_archive));
    if (!open_shard(call, files, 0))
        return;
    add_tensors(call, files, 0);
    add_ties(call, files, files->shards->metadata);
    files->is_gguf = files->shards->gguf_keys != NULL;
    if (files->is_gguf) {
        json_decref(files->config);
        files->config = cla_gguf_config(call, files->shards);
    }
}

static void read_weight_map(cla_call *call, cla_model_files *files, const char *path, json_t *map)
{
    json_t *numbers = json_object();
    cla_expect_file(call, json_is_object(map),
                    "%s has no weight_map; expected the index of a sharded model", path);
    for (void *at = json_object_iter(map); at && cla_ok(call);
         at = json_object_iter_next(map, at)) {
        const char *shard = json_string_value(json_object_iter_value(at));
        if (!cla_expect_file(call, stays_in_folder(shard),
                             "%s puts '%s' in '%s', which is not a file in the model's folder",
                             path, json_object_iter_key(at), shard ? shard : "?"))
            break;
        if (!json_object_get(numbers, shard)) {
            cla_json_put(call, numbers, shard,
                         json_integer((json_int_t)json_array_size(files->shard_names)));
            add_shard(call, files, shard);
        }
        cla_json_put(call, files->tensors, json_object_iter_key(at),
                     json_incref(json_object_get(numbers, shard)));
    }
    json_decref(numbers);
}

static void open_index(cla_call *call, cla_model_files *files, const char *path)
{
    json_t *index = cla_json_read(call, path, index_limits);
    read_weight_map(call, files, path, json_object_get(index, "weight_map"));
    const size_t count = json_array_size(files->shard_names);
    files->shards = cla_allocate(call, count, sizeof(cla_archive));
    // A shard's own header may name more than the index does. One that cannot be read is only an
    // error when a tensor of it is wanted, so that a part of a large model can be used.
    for (size_t i = 0; i < count && cla_ok(call); i++) {
        cla_call attempt = {0};
        if (open_shard(&attempt, files, i))
            add_tensors(call, files, i);
        else if (attempt.status != CLATTN_BAD_FILE)
            call->status = attempt.status;
    }
    add_ties(call, files, json_object_get(index, "metadata"));
    for (size_t i = 0; i < count && cla_ok(call); i++)
        add_ties(call, files, files->shards[i].metadata);
    json_decref(index);
}

static cla_path model_of_folder(cla_call *call, const cla_model_files *files)
{
    const char *named = cla_config_text(call, files->config, "transformers_weights", NULL);
    if (!named)
        return cla_folder_model(call, files->folder);
    cla_expect_file(call, stays_in_folder(named),
                    "config.json: transformers_weights is '%s', which is not a file in the "
                    "model's folder",
                    named);
    return cla_in_folder("", named);
}

void cla_model_open(cla_call *call, const char *path, cla_model_files *files)
{
    cla_file_status status;
    const bool is_folder = cla_path_status(path, &status) && status.is_folder;
    const char *name = cla_base_name(path);
    *files = (cla_model_files){
        .folder = cla_copy_text(call, path, is_folder ? strlen(path) : (size_t)(name - path)),
        .tensors = json_object(),
        .shard_names = json_array()};
    if (!cla_ok(call))
        return;
    // A config.json beside a state dict of another name may well be another program's.
    if ((is_folder || cla_is_model_file_name(name)) && cla_folder_has(files->folder, "config.json"))
        files->config =
            cla_json_read(call, cla_in_folder(files->folder, "config.json").text, config_limits);
    const cla_path model =
        is_folder ? model_of_folder(call, files) : cla_whole_model(files->folder, name);
    if (cla_ends_with(model.text, ".json") && strstr(model.text, ".index."))
        open_index(call, files, cla_in_folder(files->folder, model.text).text);
    else
        open_single(call, files, model.text);
}

void cla_model_close(cla_model_files *files)
{
    for (size_t i = 0; files->shards && i < json_array_size(files->shard_names); i++)
        cla_archive_close(&files->shards[i]);
    free(files->shards);
    free(files->folder);
    json_decref(files->config);
    json_decref(files->tensors);
    json_decref(files->shard_names);
}

bool cla_model_has(const cla_model_files *files, const char *name)
{
    return json_object_get(files->tensors, name) != NULL;
}

const cla_entry *cla_model_entry(cla_call *call, cla_model_files *files, const char *name)
{
    const json_t *place = json_object_get(files->tensors, name);
    const char *stored = json_is_string(place) ? json_string_value(place) : name;
    const json_t *number = json_object_get(files->tensors, stored);
    if (!cla_expect_file(call, place, "the checkpoint has no tensor '%s'", name) ||
        !cla_expect_file(call, json_is_integer(number),
                         "'%s' is tied to '%s', which the checkpoint does not store", name, stored))
        return NULL;
    cla_archive *shard = open_shard(call, files, (size_t)json_integer_value(number));
    return shard ? cla_archive_find(call, shard, stored) : NULL;
}

clattn_tensor cla_model_read(cla_call *call, cla_model_files *files, const char *name,
                             int32_t dtype)
{
    const cla_entry *entry = cla_model_entry(call, files, name);
    return cla_archive_read(call, files->current, entry, dtype);
}

cla_held cla_model_hold(cla_call *call, cla_model_files *files, const char *name)
{
    const cla_entry *entry = cla_model_entry(call, files, name);
    return cla_archive_hold(call, files->current, entry);
}

static cla_mapping map_part(cla_call *call, cla_model_files *files, const char *name, int64_t first,
                            int64_t bytes)
{
    const cla_entry *entry = cla_model_entry(call, files, name);
    return entry && !files->current->is_npz
               ? cla_archive_map(call, files->current, entry->offset + first, bytes)
               : (cla_mapping){0};
}

bool cla_model_same(cla_call *call, cla_model_files *files, const char *name, const char *other)
{
    enum { PIECE = 8 << 20 };
    const cla_entry *a = cla_model_entry(call, files, name),
                    *b = cla_model_entry(call, files, other);
    if (!a || !b || a == b)
        return a && b;
    const int64_t bytes = cla_stored_bytes(&a->stored);
    bool same = strcmp(a->stored.type_name, b->stored.type_name) == 0 &&
                bytes == cla_stored_bytes(&b->stored) &&
                memcmp(a->stored.shape, b->stored.shape, sizeof a->stored.shape) == 0;
    for (int64_t first = 0; same && first < bytes; first += PIECE) {
        const int64_t size = cla_min(PIECE, bytes - first);
        cla_mapping left = map_part(call, files, name, first, size),
                    right = map_part(call, files, other, first, size);
        same = left.data && right.data && memcmp(left.data, right.data, (size_t)size) == 0;
        cla_unmap(&left);
        cla_unmap(&right);
    }
    return same;
}

json_t *cla_model_json(cla_call *call, const cla_model_files *files, const char *name)
{
    return !files->is_gguf && cla_folder_has(files->folder, name)
               ? cla_json_read(call, cla_in_folder(files->folder, name).text, config_limits)
               : NULL;
}
