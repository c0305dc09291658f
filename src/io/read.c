// Reading one tensor that FILE or FILE:NAME names.
#include "io/archive.h"

#include <clattn/io.h>

#include <stdlib.h>
#include <string.h>

// Both a path and a name may hold colons, so the longest start of `spec` that exists is the file.
static const char *split_spec(char *spec)
{
    cla_file_status status;
    if (cla_path_status(spec, &status))
        return NULL;
    for (size_t i = strlen(spec); i-- > 0;) {
        if (spec[i] != ':')
            continue;
        spec[i] = '\0';
        if (cla_path_status(spec, &status))
            return spec + i + 1;
        spec[i] = ':';
    }
    return NULL;
}

static clattn_tensor read_spec(cla_call *call, const char *spec, int32_t dtype)
{
    char *path = cla_copy_text(call, spec, strlen(spec));
    if (!path)
        return (clattn_tensor){0};
    const char *name = split_spec(path);
    cla_archive archive;
    cla_archive_open(call, path, &archive);
    const clattn_tensor tensor =
        cla_archive_read(call, &archive, cla_archive_find(call, &archive, name), dtype);
    cla_archive_close(&archive);
    free(path);
    return tensor;
}

clattn_status clattn_io_read(const char *spec, clattn_dtype dtype, clattn_tensor *tensor)
{
    cla_call call = {0};
    if (!cla_given(&call, spec) || !cla_given(&call, tensor))
        return call.status;
    cla_require(&call, dtype == CLATTN_F32 || (dtype >= CLATTN_BOOL && dtype <= CLATTN_I64),
                "dtype is %d; files are read as f32, i32, i64 or bool", (int)dtype);
    *tensor = read_spec(&call, spec, (int32_t)dtype);
    return call.status;
}

clattn_status clattn_io_read_shape(const char *spec, clattn_tensor *tensor)
{
    cla_call call = {0};
    if (cla_given(&call, spec) && cla_given(&call, tensor))
        *tensor = read_spec(&call, spec, CLA_SHAPE_ONLY);
    return call.status;
}

void clattn_io_free(clattn_tensor *tensor)
{
    if (!tensor)
        return;
    free(tensor->host);
    *tensor = (clattn_tensor){0};
}
