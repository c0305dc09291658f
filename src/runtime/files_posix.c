#include "runtime/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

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

void cla_list_files(const char *folder, void (*visit)(void *user, const cla_file_entry *),
                    void *user)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    const time_t now = time(NULL);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(status.st_mode))
            visit(user, &(cla_file_entry){entry->d_name, (uint64_t)status.st_size,
                                          now - status.st_mtime});
    }
    closedir(listing);
}

static FILE *open_stream(const char *path, int flags, const char *mode)
{
    // O_NONBLOCK keeps a pipe in the file's place from stopping the application.
    const int descriptor = open(path, flags | O_CLOEXEC | O_NONBLOCK, S_IRUSR | S_IWUSR);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, mode);
    if (descriptor >= 0 && !file)
        close(descriptor);
    return file;
}

void *cla_open_file(const char *path)
{
    return open_stream(path, O_RDONLY, "rb");
}

void *cla_create_file(const char *path)
{
    return open_stream(path, O_WRONLY | O_CREAT | O_EXCL, "wb");
}

bool cla_rename_file(const char *from, const char *to)
{
    return rename(from, to) == 0;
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
