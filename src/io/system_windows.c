// Windows takes UTF-16 paths; its narrow functions would read ours in the user's code page.
#include "io/system.h"

#include <windows.h>

#include <errno.h>
#include <io.h>
#include <string.h>

typedef struct {
    wchar_t text[CLA_MAX_PATH]; // empty if it is not UTF-8 or does not fit
} wide_path;

static wide_path widen(const char *path)
{
    wide_path wide;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide.text, CLA_MAX_PATH))
        wide.text[0] = L'\0';
    return wide;
}

static bool failed(void)
{
    const DWORD cause = GetLastError();
    errno = cause == ERROR_FILE_NOT_FOUND || cause == ERROR_PATH_NOT_FOUND ||
                    cause == ERROR_INVALID_NAME
                ? ENOENT
            : cause == ERROR_ACCESS_DENIED || cause == ERROR_SHARING_VIOLATION ? EACCES
            : cause == ERROR_NOT_ENOUGH_MEMORY                                 ? ENOMEM
                                                                               : EIO;
    return false;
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
    status->modified =
        (int64_t)found.ftLastWriteTime.dwHighDateTime << 32 | found.ftLastWriteTime.dwLowDateTime;
    return true;
}

// Through a handle, since the other ways describe a link and not its target.
bool cla_path_status(const char *path, cla_file_status *status)
{
    HANDLE handle =
        CreateFileW(widen(path).text, 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                    NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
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
    return GetFileAttributesW(widen(path).text) != INVALID_FILE_ATTRIBUTES;
}

const char *cla_base_name(const char *path)
{
    for (const char *separator; (separator = strpbrk(path, "/\\"));)
        path = separator + 1;
    return path;
}

FILE *cla_open_to_read(const char *path)
{
    return _wfopen(widen(path).text, L"rb");
}

void cla_list_folder(const char *folder, void (*visit)(void *user, const char *name), void *user)
{
    char text[CLA_MAX_PATH];
    snprintf(text, sizeof text, "%s/*", folder);
    WIN32_FIND_DATAW found;
    HANDLE listing = FindFirstFileW(widen(text).text, &found);
    if (listing == INVALID_HANDLE_VALUE)
        return;
    do {
        if (WideCharToMultiByte(CP_UTF8, 0, found.cFileName, -1, text, sizeof text, NULL, NULL))
            visit(user, text);
    } while (FindNextFileW(listing, &found));
    FindClose(listing);
}

bool cla_map(FILE *file, int64_t offset, int64_t bytes, cla_mapping *mapping)
{
    SYSTEM_INFO system;
    GetSystemInfo(&system);
    const int64_t skipped = offset % system.dwAllocationGranularity, first = offset - skipped;
    const size_t size = (size_t)(skipped + bytes);
    errno = ENOMEM;
    if ((uint64_t)(skipped + bytes) > PTRDIFF_MAX)
        return false;
    HANDLE section = CreateFileMappingW(handle_of(file), NULL, PAGE_READONLY, 0, 0, NULL);
    if (!section)
        return failed();
    void *start = MapViewOfFile(section, FILE_MAP_READ, (DWORD)(first >> 32), (DWORD)first, size);
    if (start)
        *mapping = (cla_mapping){(const unsigned char *)start + skipped, start, size};
    else
        failed();
    CloseHandle(section);
    return start != NULL;
}

void cla_unmap(cla_mapping *mapping)
{
    if (mapping->start)
        UnmapViewOfFile(mapping->start);
    *mapping = (cla_mapping){0};
}

bool cla_write_whole(const char *path, cla_file_filler *fill, const void *content)
{
    char name[CLA_MAX_PATH];
    snprintf(name, sizeof name, "%.*s.clattn-%lu-%lu.tmp", (int)(cla_base_name(path) - path), path,
             GetCurrentProcessId(), GetCurrentThreadId());
    const wide_path temporary = widen(name);
    FILE *file = _wfopen(temporary.text, L"wb");
    if (!file)
        return false;
    const bool filled = fill(file, content) && fflush(file) == 0 && _commit(_fileno(file)) == 0;
    if (fclose(file) == 0 && filled &&
        (MoveFileExW(temporary.text, widen(path).text, MOVEFILE_REPLACE_EXISTING) || failed()))
        return true;
    DeleteFileW(temporary.text);
    return false;
}
