#include "runtime/files/windows.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <string.h>
#include <sys/utime.h>
#include <wchar.h>

cla_wide_path cla_widen(const char *text)
{
    cla_wide_path wide;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, wide.text, CLA_PATH_SIZE))
        wide.text[0] = L'\0';
    return wide;
}

cla_path cla_narrow_path(const wchar_t *wide)
{
    cla_path path;
    if (!WideCharToMultiByte(CP_UTF8, 0, wide, -1, path.text, CLA_PATH_SIZE, NULL, NULL))
        path.text[0] = '\0';
    return path;
}

// The prefix lifts the limit, but also turns off the reading of "/" and "..". So it goes only
// before a whole path that needs it.
cla_wide_path cla_system_path(const char *path)
{
    enum { SHORT_PATH = MAX_PATH - 13, LONGEST_PREFIX = 8 }; // a folder leaves room for a name
    cla_wide_path whole, prefixed;
    const DWORD length = GetFullPathNameW(cla_widen(path).text, CLA_PATH_SIZE, whole.text, NULL);
    if (length == 0 || length >= CLA_PATH_SIZE - LONGEST_PREFIX)
        return cla_widen("");
    if (length <= SHORT_PATH || whole.text[2] == L'?' || whole.text[2] == L'.')
        return whole;
    const bool is_remote = whole.text[0] == L'\\';
    prefixed = cla_widen(is_remote ? "\\\\?\\UNC" : "\\\\?\\");
    wmemcpy(prefixed.text + wcslen(prefixed.text), whole.text + is_remote, length + 1 - is_remote);
    return prefixed;
}

cla_path cla_long_path(const char *path)
{
    return cla_narrow_path(cla_system_path(path).text);
}

static bool failed(void)
{
    const DWORD cause = GetLastError();
    errno = cause == ERROR_FILE_NOT_FOUND || cause == ERROR_PATH_NOT_FOUND ||
                    cause == ERROR_INVALID_NAME
                ? ENOENT
            : cause == ERROR_ACCESS_DENIED || cause == ERROR_SHARING_VIOLATION ? EACCES
            : cause == ERROR_ALREADY_EXISTS || cause == ERROR_FILE_EXISTS      ? EEXIST
            : cause == ERROR_DISK_FULL                                         ? ENOSPC
            : cause == ERROR_NOT_ENOUGH_MEMORY                                 ? ENOMEM
                                                                               : EIO;
    return false;
}

cla_path cla_environment_path(const char *variable)
{
    cla_wide_path value;
    const DWORD length =
        GetEnvironmentVariableW(cla_widen(variable).text, value.text, CLA_PATH_SIZE);
    return cla_narrow_path(length > 0 && length < CLA_PATH_SIZE ? value.text : L"");
}

cla_path cla_user_folder(cla_folder_kind kind)
{
    // A tuning belongs to this machine's device, so it must not roam either.
    (void)kind;
    return cla_environment_path("LOCALAPPDATA");
}

static HANDLE handle_of(FILE *file)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the C runtime gives handles as integers
    return (HANDLE)_get_osfhandle(_fileno(file));
}

static bool handle_status(HANDLE handle, cla_file_status *status)
{
    BY_HANDLE_FILE_INFORMATION found;
    *status = (cla_file_status){0};
    if (GetFileType(handle) != FILE_TYPE_DISK)
        return true;
    if (!GetFileInformationByHandle(handle, &found))
        return failed();
    status->is_folder = found.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY;
    status->is_file = !status->is_folder;
    status->size = (int64_t)found.nFileSizeHigh << 32 | found.nFileSizeLow;
    status->links = found.nNumberOfLinks;
    status->volume = found.dwVolumeSerialNumber;
    status->inode = (uint64_t)found.nFileIndexHigh << 32 | found.nFileIndexLow;
    // Windows counts tenths of a microsecond from 1601.
    const uint64_t ticks =
        (uint64_t)found.ftLastWriteTime.dwHighDateTime << 32 | found.ftLastWriteTime.dwLowDateTime;
    status->written = status->changed = (int64_t)((ticks - 116444736000000000) * 100);
    return true;
}

// As on other systems, a file may be written, renamed or removed while it is open.
enum { SHARED = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

static HANDLE open_to_ask(const char *path)
{
    return CreateFileW(cla_system_path(path).text, 0, SHARED, NULL, OPEN_EXISTING,
                       FILE_FLAG_BACKUP_SEMANTICS, NULL);
}

// Through a handle, since the other ways describe a link and not its target.
bool cla_path_status(const char *path, cla_file_status *status)
{
    HANDLE handle = open_to_ask(path);
    if (handle == INVALID_HANDLE_VALUE)
        return failed();
    const bool known = handle_status(handle, status);
    CloseHandle(handle);
    return known;
}

bool cla_stream_status(FILE *file, cla_file_status *status)
{
    return handle_status(handle_of(file), status);
}

bool cla_path_exists(const char *path)
{
    return GetFileAttributesW(cla_system_path(path).text) != INVALID_FILE_ATTRIBUTES;
}

const char *cla_base_name(const char *path)
{
    for (const char *separator; (separator = strpbrk(path, "/\\"));)
        path = separator + 1;
    return path;
}

// A few drives cannot say where a file is. The path then stands for itself.
cla_path cla_real_path(const char *path)
{
    cla_wide_path real;
    HANDLE handle = open_to_ask(path);
    if (handle == INVALID_HANDLE_VALUE) {
        failed();
        return cla_narrow_path(L"");
    }
    const DWORD length = GetFinalPathNameByHandleW(handle, real.text, CLA_PATH_SIZE, 0);
    CloseHandle(handle);
    if (length == 0 || length >= CLA_PATH_SIZE)
        return cla_long_path(path);
    // It comes with the prefix of cla_system_path().
    const bool is_remote = wcsncmp(real.text + 4, L"UNC\\", 4) == 0;
    if (is_remote)
        real.text[6] = L'\\';
    return cla_narrow_path(real.text + (is_remote ? 6 : 4));
}

// Access lists are not read, so a write may still fail.
bool cla_may_write(const char *path)
{
    cla_file_status status;
    if (!cla_path_status(path, &status))
        return false;
    errno = EACCES;
    return !status.is_file ||
           !(GetFileAttributesW(cla_system_path(path).text) & FILE_ATTRIBUTE_READONLY);
}

bool cla_create_folder(const char *path, int permissions)
{
    (void)permissions;
    return CreateDirectoryW(cla_system_path(path).text, NULL) || failed();
}

bool cla_remove_folder(const char *path)
{
    return RemoveDirectoryW(cla_system_path(path).text) || failed();
}

static bool is_folder(const char *path)
{
    const DWORD attributes = GetFileAttributesW(cla_system_path(path).text);
    return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY);
}

bool cla_make_folder(const char *path)
{
    cla_wide_path parents = cla_system_path(cla_path_join(path, "").text);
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

void cla_list_folder(const char *folder, void (*visit)(void *user, const char *name), void *user)
{
    WIN32_FIND_DATAW found;
    HANDLE listing = FindFirstFileW(cla_system_path(cla_path_join(folder, "*").text).text, &found);
    if (listing == INVALID_HANDLE_VALUE)
        return;
    do {
        visit(user, cla_narrow_path(found.cFileName).text);
    } while (FindNextFileW(listing, &found));
    FindClose(listing);
}

static FILE *open_stream(const char *path, DWORD sharing, DWORD disposition, const char *mode)
{
    const bool reads = *mode == 'r', appends = *mode == 'a';
    HANDLE handle = CreateFileW(cla_system_path(path).text,
                                reads ? GENERIC_READ : GENERIC_WRITE | FILE_READ_ATTRIBUTES,
                                sharing, NULL, disposition, FILE_ATTRIBUTE_NORMAL, NULL);
    if (handle == INVALID_HANDLE_VALUE) {
        failed();
        return NULL;
    }
    const int descriptor =
        _open_osfhandle((intptr_t)handle, _O_NOINHERIT | (appends ? _O_APPEND : 0));
    FILE *file = descriptor < 0 ? NULL : _fdopen(descriptor, mode);
    if (descriptor < 0)
        CloseHandle(handle);
    else if (!file)
        _close(descriptor);
    return file;
}

FILE *cla_open_file(const char *path)
{
    return open_stream(path, SHARED, OPEN_EXISTING, "rb");
}

FILE *cla_open_device(const char *path)
{
    return open_stream(path, SHARED, OPEN_EXISTING, "wb");
}

// A new file inherits its folder's access list.
FILE *cla_create_file(const char *path, int permissions)
{
    (void)permissions;
    return open_stream(path, SHARED, CREATE_NEW, "wb");
}

FILE *cla_reopen_file(const char *path, int permissions)
{
    (void)permissions;
    return open_stream(path, SHARED, OPEN_EXISTING, "wb");
}

FILE *cla_claim_file(const char *path)
{
    return open_stream(path, FILE_SHARE_DELETE, OPEN_ALWAYS, "ab");
}

bool cla_seek(FILE *file, int64_t offset)
{
    return _fseeki64(file, offset, SEEK_SET) == 0;
}

bool cla_sync_file(FILE *file)
{
    return _commit(_fileno(file)) == 0;
}

// A file cannot be replaced while it is open, and virus scanners open each new one for a moment.
bool cla_rename_file(const char *from, const char *to)
{
    enum { TRIES = 20, PAUSE_MS = 25 };
    for (int tried = 1;; tried++) {
        if (MoveFileExW(cla_system_path(from).text, cla_system_path(to).text,
                        MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH))
            return true;
        failed();
        if (errno != EACCES || tried == TRIES)
            return false;
        Sleep(PAUSE_MS);
    }
}

bool cla_link_file(const char *path, const char *second)
{
    return CreateHardLinkW(cla_system_path(second).text, cla_system_path(path).text, NULL) ||
           failed();
}

bool cla_remove_file(const char *path)
{
    return DeleteFileW(cla_system_path(path).text);
}

void cla_touch_file(const char *path)
{
    _wutime(cla_system_path(path).text, NULL);
}

unsigned long cla_process_id(void)
{
    return GetCurrentProcessId();
}
