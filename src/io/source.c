#include "io/source.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool cla_source_open(cla_call *call, const char *path, const char *expected, cla_source *source)
{
    *source = (cla_source){cla_copy_text(call, path, strlen(path))};
    cla_file_status *status = &source->status;
    char start[32] = "";
    return cla_expect_file(call, cla_path_status(path, status), "%s: %s", path, strerror(errno)) &&
           cla_expect_file(call, status->is_file, "%s is %s; expected %s", path,
                           status->is_folder ? "a folder" : "a pipe or a device", expected) &&
           cla_source_resume(call, source) &&
           cla_source_read(call, source, 0, start, cla_min(status->size, sizeof start - 1)) &&
           cla_expect_file(call, !cla_starts_with(start, "version https://git-lfs"),
                           "%s is a Git LFS pointer, not the data; fetch it with 'git lfs pull'",
                           path);
}

void cla_source_close(cla_source *source)
{
    cla_source_suspend(source);
    free(source->path);
    source->path = NULL;
}

void cla_source_suspend(cla_source *source)
{
    if (source->file)
        fclose(source->file);
    source->file = NULL;
}

bool cla_source_resume(cla_call *call, cla_source *source)
{
    if (cla_ok(call) && !source->file)
        source->file = cla_open_file(source->path);
    return cla_expect_file(call, source->file, "%s: %s", source->path, strerror(errno)) &&
           cla_source_unchanged(call, source);
}

bool cla_source_unchanged(cla_call *call, const cla_source *source)
{
    cla_file_status now;
    return cla_expect_file(
        call, cla_stream_status(source->file, &now) && cla_same_content(&source->status, &now),
        "%s has changed since it was opened; try again when nothing writes to it", source->path);
}

bool cla_source_read(cla_call *call, const cla_source *source, int64_t offset, void *data,
                     int64_t bytes)
{
    const bool whole = cla_ok(call) && cla_seek(source->file, offset) &&
                       fread(data, 1, (size_t)bytes, source->file) == (size_t)bytes;
    return cla_source_unchanged(call, source) &&
           cla_expect_file(call, whole, "%s: could not read %" PRId64 " bytes at %" PRId64,
                           source->path, bytes, offset);
}
