#include "runtime/files/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

cla_path cla_environment_path(const char *variable)
{
    const char *value = getenv(variable);
    cla_path path = {""};
    if (value && strlen(value) < sizeof path.text)
        memcpy(path.text, value, strlen(value) + 1);
    return path;
}

cla_path cla_user_folder(cla_folder_kind kind)
{
    const bool cache = kind == CLA_CACHE_FOLDER;
    const cla_path home = cla_environment_path("HOME");
#ifdef __APPLE__
    return cla_path_join(home.text, cache ? "Library/Caches" : "Library/Application Support");
#else
    const cla_path named = cla_environment_path(cache ? "XDG_CACHE_HOME" : "XDG_CONFIG_HOME");
    return named.text[0] == '/' ? named : cla_path_join(home.text, cache ? ".cache" : ".config");
#endif
}

const char *cla_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

cla_path cla_real_path(const char *path)
{
    cla_path real;
    return realpath(path, real.text) ? real : (cla_path){""};
}

cla_path cla_long_path(const char *path)
{
    cla_path same;
    snprintf(same.text, sizeof same.text, "%s", path);
    return same;
}

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

static bool convert(const struct stat *found, cla_file_status *status)
{
    *status = (cla_file_status){.is_file = S_ISREG(found->st_mode),
                                .is_folder = S_ISDIR(found->st_mode),
                                .permissions = (int)(found->st_mode & 0777),
                                .size = found->st_size,
                                .links = (int64_t)found->st_nlink,
                                .written = nanoseconds(found->st_mtim),
                                .changed = nanoseconds(found->st_ctim),
                                .volume = (uint64_t)found->st_dev,
                                .inode = found->st_ino};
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

bool cla_may_write(const char *path)
{
    struct stat found;
    return stat(path, &found) == 0 && access(path, W_OK | (S_ISDIR(found.st_mode) ? X_OK : 0)) == 0;
}

bool cla_create_folder(const char *path, int permissions)
{
    return mkdir(path, permissions == CLA_USUAL_PERMISSIONS ? 0777 : (mode_t)permissions) == 0;
}

bool cla_remove_folder(const char *path)
{
    return rmdir(path) == 0;
}

bool cla_make_folder(const char *path)
{
    cla_path parents = cla_path_join(path, "");
    for (char *at = parents.text; *at; at++) {
        if (*at == '/' && at != parents.text) {
            *at = '\0';
            mkdir(parents.text, S_IRWXU); // most exist already; the last check decides
            *at = '/';
        }
    }
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool cla_folder_is_private(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == geteuid() &&
           (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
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

static FILE *open_stream(const char *path, int flags, mode_t permissions, const char *mode)
{
    // O_NONBLOCK keeps a pipe in the file's place from stopping the application.
    const int descriptor = open(path, flags | O_CLOEXEC | O_NONBLOCK, permissions);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, mode);
    if (descriptor >= 0 && !file)
        close(descriptor);
    return file;
}

FILE *cla_open_file(const char *path)
{
    return open_stream(path, O_RDONLY, 0, "rb");
}

FILE *cla_open_device(const char *path)
{
    return fopen(path, "wb");
}

FILE *cla_create_file(const char *path, int permissions)
{
    const bool usual = permissions == CLA_USUAL_PERMISSIONS;
    FILE *file = open_stream(path, O_WRONLY | O_CREAT | O_EXCL, usual ? 0666 : 0600, "wb");
    if (file && !usual)
        fchmod(fileno(file), (mode_t)permissions);
    return file;
}

FILE *cla_claim_file(const char *path)
{
    FILE *file = open_stream(path, O_WRONLY | O_CREAT | O_APPEND, 0600, "ab");
    struct stat status;
    // Its last holder may have removed it since it was opened.
    if (!file || (flock(fileno(file), LOCK_EX | LOCK_NB) == 0 &&
                  fstat(fileno(file), &status) == 0 && status.st_nlink > 0))
        return file;
    fclose(file);
    return NULL;
}

FILE *cla_reopen_file(const char *path, int permissions)
{
    FILE *file = open_stream(path, O_WRONLY, 0, "wb");
    if (file)
        fchmod(fileno(file), (mode_t)permissions); // some file systems have none
    return file;
}

bool cla_seek(FILE *file, int64_t offset)
{
    return fseeko(file, (off_t)offset, SEEK_SET) == 0;
}

bool cla_sync_file(FILE *file)
{
    return fsync(fileno(file)) == 0;
}

bool cla_rename_file(const char *from, const char *to)
{
    return rename(from, to) == 0;
}

bool cla_link_file(const char *path, const char *second)
{
    return link(path, second) == 0;
}

bool cla_remove_file(const char *path)
{
    return unlink(path) == 0;
}

void cla_touch_file(const char *path)
{
    utimensat(AT_FDCWD, path, NULL, 0);
}

unsigned long cla_process_id(void)
{
    return (unsigned long)getpid();
}
