#include "runtime/files.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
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

bool cla_replace_file(const char *path, const void *data, size_t size)
{
    // The time keeps a reused process number clear of what a killed writer left.
    static atomic_uint serial;
    char suffix[64];
    snprintf(suffix, sizeof suffix, ".%lu-%lx-%u.tmp", cla_process_id(), (unsigned long)time(NULL),
             atomic_fetch_add(&serial, 1));
    const cla_path temporary = join(path, "", suffix);
    FILE *file = cla_create_file(temporary.text);
    if (!file)
        return false;
    const bool written = fwrite(data, 1, size, file) == size;
    if (fclose(file) == 0 && written && cla_rename_file(temporary.text, path))
        return true;
    cla_remove_file(temporary.text);
    return false;
}
