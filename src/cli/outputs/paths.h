// Paths of files that may not exist yet.
#ifndef CLI_PATHS_H
#define CLI_PATHS_H

#include "cli/session.h"
#include "runtime/files/files.h"

// A new string that lives until the finish.
char *join_path(session *cli, const char *folder, const char *name);

// A copy that lives as long, or NULL for the empty path.
char *keep_path(session *cli, cla_path path);

// Whether both exist and are one file.
bool same_file(const char *path, const char *other);

#endif
