#include "io/system.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool convert(const struct stat *found, cla_file_status *status)
{
    *status = (cla_file_status){S_ISREG(found->st_mode), S_ISDIR(found->st_mode), found->st_size,
                                found->st_mtime, found->st_ino};
    return true;
}

bool cla_path_status(const char *path, cla_file_status *status)
{
    struct stat found;
    return stat(path, &found) == 0 && convert(&found, status);
}

bool cla_stream_status(FILE *file, cla_file_status *status)
{
    struct stat found;
    return fstat(fileno(file), &found) == 0 && convert(&found, status);
}

bool cla_path_exists(const char *path)
{
    struct stat found;
    return lstat(path, &found) == 0;
}

const char *cla_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

FILE *cla_open_to_read(const char *path)
{
    return fopen(path, "rb");
}

void cla_list_folder(const char *folder, void (*visit)(void *user, const char *name), void *user)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));)
        visit(user, entry->d_name);
    closedir(listing);
}

bool cla_map(FILE *file, int64_t offset, int64_t bytes, cla_mapping *mapping)
{
    const int64_t skipped = offset % sysconf(_SC_PAGESIZE);
    const size_t size = (size_t)(skipped + bytes);
    errno = ENOMEM;
    void *start = (uint64_t)(skipped + bytes) > PTRDIFF_MAX
                      ? MAP_FAILED
                      : mmap(NULL, size, PROT_READ, MAP_PRIVATE, fileno(file), offset - skipped);
    if (start == MAP_FAILED)
        return false;
    *mapping = (cla_mapping){(const unsigned char *)start + skipped, start, size};
    return true;
}

void cla_unmap(cla_mapping *mapping)
{
    if (mapping->start)
        munmap(mapping->start, mapping->size);
    *mapping = (cla_mapping){0};
}

// Closes the file, whatever happens.
static bool fill_and_close(FILE *file, cla_file_filler *fill, const void *content, bool durable)
{
    const bool sound =
        fill(file, content) && fflush(file) == 0 && (!durable || fsync(fileno(file)) == 0);
    const int cause = errno;
    if (fclose(file) != 0)
        return false;
    errno = cause;
    return sound;
}

static bool replace(const char *target, const struct stat *earlier, cla_file_filler *fill,
                    const void *content)
{
    enum { ATTEMPTS = 100 };
    char temporary[PATH_MAX + 64];
    FILE *file = NULL;
    for (int attempt = 0; !file && attempt < ATTEMPTS && (attempt == 0 || errno == EEXIST);
         attempt++) {
        snprintf(temporary, sizeof temporary, "%.*s.clattn-%ld-%d.tmp",
                 (int)(cla_base_name(target) - target), target, (long)getpid(), attempt);
        file = fopen(temporary, "wbx");
    }
    if (!file)
        return false;
    if (earlier)
        fchmod(fileno(file), earlier->st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
    if (fill_and_close(file, fill, content, earlier != NULL) && rename(temporary, target) == 0)
        return true;
    const int cause = errno;
    unlink(temporary);
    errno = cause;
    return false;
}

bool cla_write_whole(const char *path, cla_file_filler *fill, const void *content)
{
    struct stat earlier;
    char target[PATH_MAX];
    if (stat(path, &earlier) != 0)
        return replace(path, NULL, fill, content);
    if (S_ISREG(earlier.st_mode)) // a symbolic link stays one
        return realpath(path, target) && replace(target, &earlier, fill, content);
    FILE *file = fopen(path, "wb"); // a device or a pipe
    return file && fill_and_close(file, fill, content, false);
}
