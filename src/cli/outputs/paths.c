#include "cli/outputs/paths.h"

#include <string.h>

char *join_path(session *cli, const char *folder, const char *name)
{
    const size_t length = strlen(folder), size = length + strlen(name) + 2;
    char *path = allocate(cli, (int64_t)size, 1);
    snprintf(path, size, "%s%s%s", folder, length && folder[length - 1] == '/' ? "" : "/", name);
    return path;
}

char *keep_path(session *cli, cla_path path)
{
    const size_t length = strlen(path.text);
    return length ? memcpy(allocate(cli, (int64_t)length, 1), path.text, length) : NULL;
}

bool same_file(const char *path, const char *other)
{
    cla_file_status one, two;
    return cla_path_status(path, &one) && cla_path_status(other, &two) &&
           one.volume == two.volume && one.inode == two.inode;
}
