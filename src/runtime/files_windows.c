// Windows takes UTF-16 paths; its narrow functions would read ours in the user's code page.
#include "runtime/files.h"

#include <windows.h>

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/utime.h>

typedef struct {
    wchar_t text[CLA_PATH_SIZE]; // empty if it is not UTF-8 or does not fit
} wide_path;

static wide_path widen(const char *path)
{
    wide_path wide;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide.text, CLA_PATH_SIZE))
        wide.text[0] = L'\0';
    return wide;
}

static cla_path narrow(const wchar_t *wide)
{
    cla_path path;
    if (!WideCharToMultiByte(CP_UTF8, 0, wide, -1, path.text, CLA_PATH_SIZE, NULL, NULL))
        path.text[0] = '\0';
    return path;
}

cla_path cla_environment_path(const char *variable)
{
    wide_path value;
    const DWORD length = GetEnvironmentVariableW(widen(variable).text, value.text, CLA_PATH_SIZE);
    return narrow(length > 0 && length < CLA_PATH_SIZE ? value.text : L"");
}

cla_path cla_user_folder(cla_folder_kind kind)
{
    // A tuning belongs to this machine's device, so it must not roam either.
    (void)kind;
    return cla_environment_path("LOCALAPPDATA");
}

static bool is_folder(const char *path)
{
    const DWORD attributes = GetFileAttributesW(widen(path).text);
    return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY);
}

bool cla_make_folder(const char *path)
{
    wide_path parents = widen(cla_path_join(path, "").text);
    for (wchar_t *at = parents.text; *at; at++) {
        if (*at == L'/' || *at == L'\\') {
            *at = L'\0';
            CreateDirectoryW(parents.text, NULL); // most exist already; the last check decides
            *at = L'\\';
        }
    }
    return is_folder(path);
}

// Folders under LOCALAPPDATA inherit an access list that admits only the user. That of a folder
// which the application chose is not looked into.
bool cla_folder_is_private(const char *path)
{
    return is_folder(path);
}

static int64_t seconds_of(FILETIME time)
{
    return (int64_t)(((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) / 10000000);
}

void cla_list_files(const char *folder, void (*visit)(void *user, const cla_file_entry *),
                    void *user)
{
    WIN32_FIND_DATAW found;
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    HANDLE listing = FindFirstFileW(widen(cla_path_join(folder, "*").text).text, &found);
    if (listing == INVALID_HANDLE_VALUE)
        return;
    do {
        const cla_path name = narrow(found.cFileName);
        if (!(found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY))
            visit(user, &(cla_file_entry){name.text,
                                          (uint64_t)found.nFileSizeHigh << 32 | found.nFileSizeLow,
                                          seconds_of(now) - seconds_of(found.ftLastWriteTime)});
    } while (FindNextFileW(listing, &found));
    FindClose(listing);
}

static FILE *open_stream(const char *path, int flags, const char *mode)
{
    const int descriptor =
        _wopen(widen(path).text, flags | _O_BINARY | _O_NOINHERIT, _S_IREAD | _S_IWRITE);
    FILE *file = descriptor < 0 ? NULL : _fdopen(descriptor, mode);
    if (descriptor >= 0 && !file)
        _close(descriptor);
    return file;
}

void *cla_open_file(const char *path)
{
    return open_stream(path, _O_RDONLY, "rb");
}

void *cla_create_file(const char *path)
{
    return open_stream(path, _O_WRONLY | _O_CREAT | _O_EXCL, "wb");
}

// rename() refuses to replace a file here.
bool cla_rename_file(const char *from, const char *to)
{
    return MoveFileExW(widen(from).text, widen(to).text, MOVEFILE_REPLACE_EXISTING);
}

bool cla_remove_file(const char *path)
{
    return DeleteFileW(widen(path).text);
}

void cla_touch_file(const char *path)
{
    _wutime(widen(path).text, NULL);
}

unsigned long cla_process_id(void)
{
    return GetCurrentProcessId();
}
