// The few file operations that the program cache and tuning files need. Paths are UTF-8.
// Each says whether it worked; none sets the error message.
#ifndef CLA_FILES_H
#define CLA_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { CLA_PATH_SIZE = 4096 };
typedef struct {
    char text[CLA_PATH_SIZE]; // empty for none
} cla_path;

typedef enum { CLA_CACHE_FOLDER, CLA_CONFIG_FOLDER } cla_folder_kind;

// `folder`/`name`; empty if `folder` is, or if it does not fit.
cla_path cla_path_join(const char *folder, const char *name);

// `chosen` if given, else the folder that the environment `variable` names, else the user's.
cla_path cla_choose_folder(const char *chosen, const char *variable, cla_folder_kind kind);

// The content with a zero byte after it, to be freed. NULL if unreadable or above `limit` bytes.
char *cla_read_file(const char *path, size_t limit, size_t *size);

// Writes under a temporary name and renames, so that readers see the old content or the new.
bool cla_replace_file(const char *path, const void *data, size_t size);

// --- one implementation a platform ---

cla_path cla_environment_path(const char *variable);
cla_path cla_user_folder(cla_folder_kind kind);

// Creates the folder and its parents, for this user alone.
bool cla_make_folder(const char *path);

// Whether no other user can put files in the folder.
bool cla_folder_is_private(const char *path);

typedef struct {
    const char *name;
    uint64_t size;
    int64_t age_seconds; // since it was written or touched
} cla_file_entry;
void cla_list_files(const char *folder, void (*visit)(void *user, const cla_file_entry *),
                    void *user);

// These return a FILE *. Creating fails if the file exists.
void *cla_open_file(const char *path);
void *cla_create_file(const char *path);

bool cla_rename_file(const char *from, const char *to);
bool cla_remove_file(const char *path);
void cla_touch_file(const char *path);
unsigned long cla_process_id(void);

#endif
