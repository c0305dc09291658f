#include "cli/system/system.h"

#include "runtime/files/windows.h"

#include <errno.h>
#include <shellapi.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static UINT earlier_code_page;

// The console outlives the process.
static void restore_console(void)
{
    SetConsoleOutputCP(earlier_code_page);
}

static BOOL WINAPI restore_on_interrupt(DWORD event)
{
    (void)event;
    restore_console();
    return FALSE;
}

// main() gets its arguments in the user's code page, which lacks most characters.
char **start_process(int *count, char **words)
{
    earlier_code_page = GetConsoleOutputCP();
    if (SetConsoleOutputCP(CP_UTF8)) {
        atexit(restore_console);
        SetConsoleCtrlHandler(restore_on_interrupt, TRUE);
    }
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), count);
    words = wide ? calloc((size_t)*count + 1, sizeof *words) : NULL;
    for (int i = 0; words && i < *count; i++) {
        const int size = WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, NULL, 0, NULL, NULL);
        words[i] = malloc((size_t)size);
        if (!words[i])
            return NULL; // NOLINT(clang-analyzer-unix.Malloc): the process ends
        WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, words[i], size, NULL, NULL);
    }
    LocalFree(wide);
    return words;
}

// Only a console that obeys escape sequences counts.
bool stderr_is_terminal(void)
{
    HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
    DWORD mode = 0;
    return GetConsoleMode(console, &mode) &&
           SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

const char null_device[] = "NUL";

bool may_replace(const char *path)
{
    return cla_may_write(path);
}

// The longest start of the path that exists is followed through its links.
cla_path resolve_path(const char *path)
{
    cla_path whole = cla_long_path(path), resolved = {""};
    for (size_t end = strlen(whole.text); end > 0 && !*resolved.text; end--) {
        if (whole.text[end] && whole.text[end - 1] != '\\')
            continue;
        cla_path start = whole;
        start.text[end] = '\0';
        start = cla_real_path(start.text);
        const size_t length = strlen(start.text);
        if (length && whole.text[end] && start.text[length - 1] == '\\')
            start.text[length - 1] = '\0';
        resolved = whole.text[end] ? cla_path_join(start.text, whole.text + end) : start;
    }
    for (char *separator = resolved.text; (separator = strchr(separator, '\\'));)
        *separator = '/';
    errno = ENOENT;
    return resolved;
}

// Names that differ only in their letter case are one name here.
bool same_spelling(const char *path, const char *other, size_t length)
{
    cla_path starts[2];
    snprintf(starts[0].text, CLA_PATH_SIZE, "%.*s", (int)length, path);
    snprintf(starts[1].text, CLA_PATH_SIZE, "%.*s", (int)length, other);
    return CompareStringOrdinal(cla_widen(starts[0].text).text, -1, cla_widen(starts[1].text).text,
                                -1, TRUE) == CSTR_EQUAL;
}

// The handler runs on a thread of its own.
static atomic_bool noted;

static BOOL WINAPI note(DWORD event)
{
    noted = true;
    return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
}

void defer_interrupts(void)
{
    SetConsoleCtrlHandler(note, TRUE);
}

bool interrupted(void)
{
    return noted;
}

void resume_interrupts(void)
{
    SetConsoleCtrlHandler(note, FALSE);
    if (noted)
        exit((int)STATUS_CONTROL_C_EXIT);
}
