// Windows takes UTF-16. Its narrow functions would read our UTF-8 in the user's code page.
#ifndef CLA_FILES_WINDOWS_H
#define CLA_FILES_WINDOWS_H

#include "runtime/files/files.h"

#include <windows.h>

typedef struct {
    wchar_t text[CLA_PATH_SIZE]; // empty if it is not UTF-8 or does not fit
} cla_wide_path;

cla_wide_path cla_widen(const char *text);
cla_path cla_narrow_path(const wchar_t *wide);

// A whole path, in a form that may be longer than MAX_PATH.
cla_wide_path cla_system_path(const char *path);

#endif
