#include "runtime/files/files.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static cla_path join(const char *first, const char *separator, const char *second)
{
    cla_path path;
    const int length = snprintf(path.text, sizeof path.text, "%s%s%s", first, separator, second);
    if (!*first || length < 0 || length >= CLA_PATH_SIZE)
        path.text[0] = '\0';
    return path;
}

cla_path cla_path_join(const char *folder, const char *name)
{
    return join(folder, "/", name);
}

cla_path cla_choose_folder(const char *chosen, const char *variable, cla_folder_kind kind)
{
    if (chosen && *chosen)
        return join(chosen, "", "");
    const cla_path named = cla_environment_path(variable);
    if (named.text[0])
        return named;
    const cla_path user = cla_user_folder(kind);
    return cla_path_join(user.text, "clattn");
}

bool cla_has_suffix(const char *path, const char *suffix)
{
    const size_t length = strlen(path), wanted = strlen(suffix);
    for (size_t back = 1; back <= wanted; back++) {
        const int letter = back <= length ? path[length - back] : 0;
        if ((letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter) != suffix[wanted - back])
            return false;
    }
    return true;
}

// A writer can put the time of writing back, but not that of the status. A new or removed link
// moves only the latter, and leaves the content alone.
bool cla_same_content(const cla_file_status *before, const cla_file_status *after)
{
    return before->inode == after->inode && before->size == after->size &&
           before->written == after->written &&
           (before->changed == after->changed || before->links != after->links);
}

char *cla_read_file(const char *path, size_t limit, size_t *size)
{
    FILE *file = cla_open_file(path);
    if (!file)
        return NULL;
    const long length = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    char *data = NULL;
    if (length >= 0 && (size_t)length <= limit && fseek(file, 0, SEEK_SET) == 0)
        data = calloc((size_t)length + 1, 1);
    if (data && fread(data, 1, (size_t)length, file) != (size_t)length) {
        free(data);
        data = NULL;
    }
    fclose(file);
    *size = data ? (size_t)length : 0;
    return data;
}

// Closes the file, whatever happens.
static bool fill_and_close(FILE *file, cla_file_filler *fill, const void *content, bool durable)
{
    const bool sound =
        fill(file, content) && fflush(file) == 0 && (!durable || cla_sync_file(file));
    const int cause = errno;
    if (fclose(file) != 0)
        return false;
    errno = cause;
    return sound;
}

static cla_path temporary_beside(const char *path)
{
    enum { LONG_NAME = 200 }; // with the suffix, it would be too long for a file system
    static atomic_uint serial;
    const char *name = cla_base_name(path);
    cla_path temporary;
    // The time keeps a reused process number clear of what a killed writer left.
    snprintf(temporary.text, sizeof temporary.text, "%.*s%s.%lu-%lx-%u.tmp", (int)(name - path),
             path, strlen(name) < LONG_NAME ? name : "clattn", cla_process_id(),
             (unsigned long)time(NULL), atomic_fetch_add(&serial, 1));
    return temporary;
}

static bool replace(const char *path, int permissions, bool durable, cla_file_filler *fill,
                    const void *content)
{
    const cla_path temporary = temporary_beside(path);
    errno = ENOENT;
    FILE *file = *path ? cla_create_file(temporary.text, permissions) : NULL;
    if (!file)
        return false;
    if (fill_and_close(file, fill, content, durable) && cla_rename_file(temporary.text, path))
        return true;
    const int cause = errno;
    cla_remove_file(temporary.text);
    errno = cause;
    return false;
}

typedef struct {
    const void *data;
    size_t size;
} span;

static bool write_span(FILE *file, const void *content)
{
    const span *bytes = content;
    return fwrite(bytes->data, 1, bytes->size, file) == bytes->size;
}

bool cla_replace_file(const char *path, const void *data, size_t size)
{
    return replace(path, 0600, false, write_span, &(span){data, size});
}

bool cla_write_whole(const char *path, cla_file_filler *fill, const void *content)
{
    cla_file_status earlier;
    if (!cla_path_status(path, &earlier))
        return replace(path, CLA_USUAL_PERMISSIONS, false, fill, content);
    if (earlier.is_file)
        return replace(cla_real_path(path).text, earlier.permissions, true, fill, content);
    FILE *file = cla_open_device(path);
    return file && fill_and_close(file, fill, content, false);
}
