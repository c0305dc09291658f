// Files and folders, for the core and for clattn-io. Paths are UTF-8. Each function says whether it
// worked and leaves the cause of a failure in errno; none sets the error message.
#ifndef CLA_FILES_H
#define CLA_FILES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { CLA_PATH_SIZE = 4096 };
typedef struct {
    char text[CLA_PATH_SIZE]; // empty for none
} cla_path;

typedef struct {
    bool is_file, is_folder;
    int permissions;
    int64_t size, links;
    int64_t written, changed; // nanoseconds since 1970; `changed` also counts a change of status
    uint64_t volume, inode;
} cla_file_status;

typedef enum { CLA_CACHE_FOLDER, CLA_CONFIG_FOLDER } cla_folder_kind;

// `folder`/`name`; empty if `folder` is, or if it does not fit.
cla_path cla_path_join(const char *folder, const char *name);

// `chosen` if given, else the folder that the environment `variable` names, else the user's.
cla_path cla_choose_folder(const char *chosen, const char *variable, cla_folder_kind kind);

// Whether the path ends in `suffix`, which is in lower case, in any letter case.
bool cla_has_suffix(const char *path, const char *suffix);

// Whether two statuses are of one file, which nothing wrote to between them.
bool cla_same_content(const cla_file_status *before, const cla_file_status *after);

// The content with a zero byte after it, to be freed. NULL if unreadable or above `limit` bytes.
char *cla_read_file(const char *path, size_t limit, size_t *size);

// These two write under a temporary name and rename, so that readers see the old content or the
// new. The first is for the library's own files, which only this user may read.
bool cla_replace_file(const char *path, const void *data, size_t size);

// This one is for a file that the user named: a link stays a link, a file keeps its permissions,
// and a device or a pipe is written to directly.
typedef bool cla_file_filler(FILE *file, const void *content);
bool cla_write_whole(const char *path, cla_file_filler *fill, const void *content);

// --- one implementation a platform ---

cla_path cla_environment_path(const char *variable);
cla_path cla_user_folder(cla_folder_kind kind);

// The end of `path`, after its last separator.
const char *cla_base_name(const char *path);

// Where a path leads through symbolic links.
cla_path cla_real_path(const char *path);

// The path as another library must be given it, so that it may be long.
cla_path cla_long_path(const char *path);

// A broken link exists too.
bool cla_path_exists(const char *path);
bool cla_path_status(const char *path, cla_file_status *status);
bool cla_stream_status(FILE *file, cla_file_status *status);

// Whether this user may write to the file, or put files in the folder.
bool cla_may_write(const char *path);

// Creates the folder and its parents, for this user alone.
bool cla_make_folder(const char *path);

// Creates one folder, and fails if it exists. `permissions` are as in cla_create_file().
bool cla_create_folder(const char *path, int permissions);

// Fails unless it is empty.
bool cla_remove_folder(const char *path);

// Whether no other user can put files in the folder.
bool cla_folder_is_private(const char *path);

void cla_list_folder(const char *folder, void (*visit)(void *user, const char *name), void *user);

FILE *cla_open_file(const char *path);
FILE *cla_open_device(const char *path);

// Fails if the file exists. With CLA_USUAL_PERMISSIONS, the user's defaults apply.
enum { CLA_USUAL_PERMISSIONS = -1 };
FILE *cla_create_file(const char *path, int permissions);

// Opens or creates a file for appending, unless another stream has it open in this way. The claim
// ends with the stream or with its process, and the file can be removed while it lasts.
FILE *cla_claim_file(const char *path);

// Goes to a place from the start of a file, which may be past 4 GiB.
bool cla_seek(FILE *file, int64_t offset);

// Waits until what was flushed is on the disk.
bool cla_sync_file(FILE *file);

// Opens a file that exists for writing, leaves its content, and gives it these permissions.
FILE *cla_reopen_file(const char *path, int permissions);

// Replaces any file at `to` in one step.
bool cla_rename_file(const char *from, const char *to);

// Gives a file a second name.
bool cla_link_file(const char *path, const char *second);
bool cla_remove_file(const char *path);
void cla_touch_file(const char *path);
unsigned long cla_process_id(void);

#endif
