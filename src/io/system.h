// Files and folders, with one implementation a platform. Paths are UTF-8. A failure sets errno.
#ifndef CLA_SYSTEM_H
#define CLA_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { CLA_MAX_PATH = 4096 };

typedef struct {
    bool is_file, is_folder;
    int64_t size, modified;
    uint64_t inode; // 0 where there are none
} cla_file_status;

bool cla_path_status(const char *path, cla_file_status *status);
bool cla_stream_status(FILE *file, cla_file_status *status);

// A broken link exists too.
bool cla_path_exists(const char *path);

// The end of `path`, after its last separator.
const char *cla_base_name(const char *path);

FILE *cla_open_to_read(const char *path);

void cla_list_folder(const char *folder, void (*visit)(void *user, const char *name), void *user);

// A part of a file as read-only memory. It outlasts the stream.
typedef struct {
    const unsigned char *data;
    void *start; // of the page that `data` is in
    size_t size; // from there
} cla_mapping;

// `bytes` is at least 1, and the file has them.
bool cla_map(FILE *file, int64_t offset, int64_t bytes, cla_mapping *mapping);
void cla_unmap(cla_mapping *mapping);

// Has `fill` write the file under another name and renames it, so that a failure leaves an earlier
// file as it was.
typedef bool cla_file_filler(FILE *file, const void *content);
bool cla_write_whole(const char *path, cla_file_filler *fill, const void *content);

#endif
