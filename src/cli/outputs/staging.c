#include "cli/outputs/staging.h"

#include "cli/outputs/paths.h"
#include "cli/system/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct staged_file {
    struct staged_file *next;
    const output *file;
    char *folder, *path; // the hidden folder, and the new file in it
    char *earlier;       // where the file that it replaces is kept until all are in place
    bool has_earlier, undo;
} staged_file;

static _Noreturn void fail(session *cli, const output *file, const char *cause)
{
    complain("--%s: %s could not be written: %s", file->flag, file->path, cause);
    finish(cli, EXIT_FAILURE);
}

static void write_as(session *cli, const output *file, const char *path)
{
    const char *cause = file->write(cli, path, file->content);
    // The library's message starts with the path, which is not the one that the user knows.
    if (cause && strncmp(cause, path, strlen(path)) == 0 && strstr(cause + strlen(path), ": "))
        cause = strstr(cause + strlen(path), ": ") + 2;
    if (cause)
        fail(cli, file, cause);
}

static void remove_if_empty(void *folder)
{
    cla_remove_folder(folder);
}

// Returns the folder of the file's target. Those that it makes go again if they stay empty.
static char *make_folders(session *cli, const output *file)
{
    char *folder = NULL;
    for (const char *slash = file->target; slash; slash = strchr(slash + 1, '/')) {
        const int64_t length = slash + 1 - file->target;
        folder = memcpy(allocate(cli, length, 1), file->target, (size_t)length);
        // Most of them exist. One that cannot be made fails the write later.
        if (cla_create_folder(folder, CLA_USUAL_PERMISSIONS))
            at_finish(cli, remove_if_empty, folder);
    }
    return folder;
}

static void clear_away(void *object)
{
    staged_file *staged = object;
    const char *target = staged->file->target;
    if (staged->undo && staged->has_earlier && !cla_rename_file(staged->earlier, target)) {
        complain("the earlier %s is kept as %s", staged->file->path, staged->earlier);
        return;
    }
    if (staged->undo && !staged->has_earlier)
        cla_remove_file(target);
    cla_remove_file(staged->earlier);
    cla_remove_file(staged->path);
    cla_remove_folder(staged->folder);
}

// The new file takes the earlier one's permissions, and is on the disk before that one goes.
static bool prepare_to_replace(const char *path, const cla_file_status *earlier)
{
    FILE *file = cla_reopen_file(path, earlier->permissions);
    const bool stored = file && cla_sync_file(file);
    return file && fclose(file) == 0 && stored;
}

// A new folder beside the file's target, which only this user may enter.
static char *make_hidden_folder(session *cli, const output *file)
{
    const char *parent = make_folders(cli, file);
    for (unsigned number = 0;; number++) {
        char name[64];
        snprintf(name, sizeof name, ".clattn-%lu-%u", cla_process_id(), number);
        char *folder = join_path(cli, parent, name);
        if (cla_create_folder(folder, 0700))
            return folder;
        if (errno != EEXIST)
            fail(cli, file, strerror(errno));
    }
}

static staged_file *stage(session *cli, const output *file)
{
    staged_file *staged = allocate(cli, 1, sizeof *staged);
    char *folder = make_hidden_folder(cli, file);
    // The suffix chooses the format.
    const char *suffix = strrchr(cla_base_name(file->path), '.');
    *staged = (staged_file){NULL, file, folder,
                            join_path(cli, folder, suffix && suffix[1] ? suffix : "new"),
                            join_path(cli, folder, "earlier")};
    at_finish(cli, clear_away, staged);
    write_as(cli, file, staged->path);
    cla_file_status earlier;
    staged->has_earlier = cla_path_status(file->target, &earlier);
    if (staged->has_earlier && !earlier.is_file)
        fail(cli, file, "it is no longer a plain file");
    if (staged->has_earlier && !prepare_to_replace(staged->path, &earlier))
        fail(cli, file, strerror(errno));
    return staged;
}

static void move_in(session *cli, staged_file *staged)
{
    const char *target = staged->file->target;
    // With a link, the name never lacks a file. Where there are no links, the file is moved aside.
    if (staged->has_earlier && !cla_link_file(target, staged->earlier)) {
        if (!cla_rename_file(target, staged->earlier))
            fail(cli, staged->file, strerror(errno));
        staged->undo = true;
    }
    if (!cla_rename_file(staged->path, target))
        fail(cli, staged->file, strerror(errno));
    staged->undo = true;
}

static void resume(void *unused)
{
    (void)unused;
    resume_interrupts();
}

void write_outputs(session *cli)
{
    // A pipe may wait for ever, so those go first, while a signal still ends the run at once.
    for (const output *file = cli->outputs; file; file = file->next)
        if (!file->target)
            write_as(cli, file, file->path);

    const struct cleanup *before = cli->cleanups;
    at_finish(cli, resume, NULL);
    defer_interrupts();
    staged_file *all = NULL, **end = &all;
    for (const output *file = cli->outputs; file; file = file->next) {
        if (file->target) {
            *end = stage(cli, file);
            end = &(*end)->next;
        }
        if (interrupted())
            finish(cli, EXIT_FAILURE);
    }
    for (staged_file *staged = all; staged; staged = staged->next)
        move_in(cli, staged);
    for (staged_file *staged = all; staged; staged = staged->next)
        staged->undo = false;
    release_since(cli, before);
}
