#include "io/model_files.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char single_name[] = "model.safetensors",
                  index_name[] = "model.safetensors.index.json";

typedef struct {
    char text[PATH_MAX];
} path_text;

static path_text in_folder(const cla_model_files *files, const char *name)
{
    path_text path;
    snprintf(path.text, sizeof path.text, "%s%s%s", files->folder,
             *files->folder && !cla_ends_with(files->folder, "/") ? "/" : "", name);
    return path;
}

// A broken link counts, so that it is reported instead of passed over.
static bool exists(const cla_model_files *files, const char *name)
{
    struct stat status;
    return lstat(in_folder(files, name).text, &status) == 0;
}

// Python writes NaN and Infinity, which JSON lacks. No setting that we read can be either, so
// outside strings they become a number of the same length that is out of every range.
static void replace_python_constants(char *text)
{
    bool quoted = false;
    for (char *at = text; *at; at++) {
        if (quoted && *at == '\\' && at[1])
            at++;
        else if (*at == '"')
            quoted = !quoted;
        else if (!quoted && strncmp(at, "Infinity", 8) == 0)
            memcpy(at, (char[]){'1', '.', '0', 'e', '+', '3', '0', '0'}, 8);
        else if (!quoted && strncmp(at, "NaN", 3) == 0)
            memcpy(at, (char[]){'-', '9', ' '}, 3);
    }
}

// Windows editors add a byte order mark, and PowerShell writes UTF-16. Settings are ASCII, so other
// characters of UTF-16 need not survive.
static char *as_utf8(char *text, size_t size)
{
    const bool little = memcmp(text, "\xff\xfe", 2) == 0;
    if (!little && memcmp(text, "\xfe\xff", 2) != 0)
        return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? text + 3 : text;
    size_t used = 0;
    for (size_t i = 2; i + 1 < size; i += 2) {
        const unsigned char low = (unsigned char)text[i + !little],
                            high = (unsigned char)text[i + little];
        text[used++] = (char)(high == 0 && low < 0x80 ? low : '?');
    }
    text[used] = '\0';
    return text;
}

static json_t *read_json(cla_call *call, const char *path)
{
    enum { MAX_SIZE = 64 << 20 };
    struct stat status;
    if (!cla_expect_file(call, stat(path, &status) == 0, "%s: %s", path, strerror(errno)) ||
        !cla_expect_file(call, S_ISREG(status.st_mode) && status.st_size <= MAX_SIZE,
                         "%s is not a file of JSON", path))
        return NULL;
    const cla_archive source = {.path = (char *)path, .file = fopen(path, "rb")};
    if (!cla_expect_file(call, source.file, "%s: %s", path, strerror(errno)))
        return NULL;
    char *data = cla_allocate(call, (size_t)status.st_size + 2, 1);
    json_t *root = NULL;
    if (cla_read_at(call, &source, 0, data, status.st_size)) {
        char *text = as_utf8(data, (size_t)status.st_size);
        replace_python_constants(text);
        json_error_t error;
        errno = 0;
        root = json_loads(text, JSON_DECODE_INT_AS_REAL, &error);
        if (!root)
            cla_check_json_memory(call, path);
        if (strncmp(text, "version https://git-lfs", 23) == 0)
            cla_fail(call, CLATTN_BAD_FILE,
                     "%s is a Git LFS pointer, not the data; fetch it with 'git lfs pull'", path);
        else if (!root)
            cla_fail(call, CLATTN_BAD_FILE, "%s, line %d: %s", path, error.line, error.text);
        else if (!json_is_object(root))
            cla_fail(call, CLATTN_BAD_FILE, "%s holds a list; expected a JSON object", path);
    }
    free(data);
    fclose(source.file);
    return root;
}

static void check_added(cla_call *call, int result)
{
    if (result != 0)
        cla_fail(call, CLATTN_OUT_OF_MEMORY, "no memory for the list of tensors");
}

static void open_single(cla_call *call, cla_model_files *files, const char *path)
{
    check_added(call, json_array_append_new(files->shard_names, json_string("")));
    files->shards = cla_allocate(call, 1, sizeof(cla_archive));
    if (files->shards && cla_archive_open(call, path, files->shards))
        for (size_t i = 0; i < files->shards->count; i++)
            check_added(call, json_object_set_new_nocheck(
                                  files->tensors, files->shards->entries[i].name, json_integer(0)));
}

// Only the name is judged: the Hugging Face cache links every file to a place outside the folder.
static bool stays_in_folder(const char *name)
{
    return name && *name && *name != '/' && !strchr(name, '\\') && strcmp(name, "..") != 0 &&
           strncmp(name, "../", 3) != 0 && !strstr(name, "/../") && !cla_ends_with(name, "/..");
}

static void open_index(cla_call *call, cla_model_files *files, const char *path)
{
    json_t *index = read_json(call, path), *map = json_object_get(index, "weight_map");
    if (!json_is_object(map))
        cla_fail(call, CLATTN_BAD_FILE,
                 "%s has no weight_map; expected the index of a sharded model", path);
    for (void *at = json_object_iter(map); at && cla_ok(call);
         at = json_object_iter_next(map, at)) {
        json_t *shard = json_object_iter_value(at);
        if (!cla_expect_file(call, stays_in_folder(json_string_value(shard)),
                             "%s puts '%s' in '%s', which is not a file in the model's folder",
                             path, json_object_iter_key(at),
                             json_is_string(shard) ? json_string_value(shard) : "?"))
            break;
        size_t number = 0;
        while (number < json_array_size(files->shard_names) &&
               !json_equal(json_array_get(files->shard_names, number), shard))
            number++;
        if (number == json_array_size(files->shard_names))
            check_added(call, json_array_append(files->shard_names, shard));
        check_added(call, json_object_set_new(files->tensors, json_object_iter_key(at),
                                              json_integer((json_int_t)number)));
    }
    files->shards = cla_allocate(call, json_array_size(files->shard_names), sizeof(cla_archive));
    json_decref(index);
}

static void open_folder(cla_call *call, cla_model_files *files)
{
    if (exists(files, single_name))
        open_single(call, files, in_folder(files, single_name).text);
    else if (exists(files, index_name))
        open_index(call, files, in_folder(files, index_name).text);
    else if (exists(files, "pytorch_model.bin") || exists(files, "pytorch_model.bin.index.json"))
        cla_fail(call, CLATTN_BAD_FILE,
                 "%s has only pytorch_model.bin, a pickle, which could run code and is not read; "
                 "load it in transformers and save it again to get safetensors",
                 files->folder);
    else
        cla_fail(call, CLATTN_BAD_FILE, "%s has neither %s nor %s", files->folder, single_name,
                 index_name);
}

void cla_model_open(cla_call *call, const char *path, cla_model_files *files)
{
    struct stat status;
    const bool is_folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    *files = (cla_model_files){
        .folder = cla_copy_text(call, path, is_folder ? strlen(path) : (size_t)(name - path)),
        .tensors = json_object(),
        .shard_names = json_array()};
    if (!cla_ok(call))
        return;
    if (is_folder)
        open_folder(call, files);
    else if (strcmp(name, index_name) == 0)
        open_index(call, files, path);
    else
        open_single(call, files, path);
    // A config.json beside a state dict of another name may well be another program's.
    const bool of_transformers = is_folder || !strcmp(name, single_name) ||
                                 !strcmp(name, index_name) || !strncmp(name, "model-0", 7);
    if (of_transformers && exists(files, "config.json"))
        files->config = read_json(call, in_folder(files, "config.json").text);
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

static cla_archive *archive_of(cla_call *call, cla_model_files *files, const char *name)
{
    if (!cla_expect_file(call, cla_model_has(files, name), "the checkpoint has no tensor '%s'",
                         name))
        return NULL;
    const size_t number = (size_t)json_integer_value(json_object_get(files->tensors, name));
    cla_archive *archive = &files->shards[number];
    if (!archive->path &&
        !cla_archive_open(
            call,
            in_folder(files, json_string_value(json_array_get(files->shard_names, number))).text,
            archive))
        cla_archive_close(archive);
    return cla_ok(call) ? archive : NULL;
}

const cla_entry *cla_model_entry(cla_call *call, cla_model_files *files, const char *name)
{
    cla_archive *archive = archive_of(call, files, name);
    return archive ? cla_archive_find(call, archive, name) : NULL;
}

clattn_tensor cla_model_read(cla_call *call, cla_model_files *files, const char *name,
                             int32_t dtype)
{
    const cla_entry *entry = cla_model_entry(call, files, name);
    return cla_archive_read(call, archive_of(call, files, name), entry, dtype);
}
