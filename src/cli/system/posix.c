#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for sched_getaffinity
#include "cli/system/system.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Linux often wakes two of PoCL's threads on one core, which can double a short run's time.
// PoCL pins thread i to core i, so this is only right when the process may use every core.
static void pin_driver_threads(void)
{
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0 &&
        CPU_COUNT(&allowed) == sysconf(_SC_NPROCESSORS_CONF) && !getenv("POCL_MAX_PTHREAD_COUNT") &&
        !getenv("POCL_CPU_MAX_CU_COUNT"))
        setenv("POCL_AFFINITY", "1", 0);
#endif
}

// A write past the limit on file sizes then fails, as one to a full disk does.
static void survive_file_size_limit(void)
{
    signal(SIGXFSZ, SIG_IGN);
}

char **start_process(int *count, char **words) // NOLINT(readability-non-const-parameter)
{
    (void)count;
    pin_driver_threads();
    // PoCL would compile each kernel twice: for its binary, and for the size of its work-groups.
    setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
    survive_file_size_limit();
    return words;
}

bool stderr_is_terminal(void)
{
    return isatty(STDERR_FILENO);
}

const char null_device[] = "/dev/null";

// A rename needs the folder's permission, and none from the file that it replaces.
bool may_replace(const char *path)
{
    (void)path;
    return true;
}

// realpath() cannot do this: it fails for a file that is yet to be made, and for a link to one.
cla_path resolve_path(const char *path)
{
    enum { MAX_LINKS = 40 };
    cla_path resolved = {""}, link, rest;
    char *done = resolved.text;
    if (*path != '/' && !getcwd(done, CLA_PATH_SIZE))
        return (cla_path){""};
    for (int links = 0; *path;) {
        const size_t length = strcspn(path, "/"), used = strcmp(done, "/") ? strlen(done) : 0;
        const char *part = path;
        path += length + (path[length] == '/');
        if (length == 2 && strncmp(part, "..", 2) == 0 && used > 0)
            *strrchr(done, '/') = '\0';
        if (length <= 2 && strncmp(part, "..", length) == 0)
            continue;
        errno = links > MAX_LINKS ? ELOOP : ENAMETOOLONG;
        if (used + length + 2 > CLA_PATH_SIZE || links > MAX_LINKS)
            return (cla_path){""};
        snprintf(done + used, CLA_PATH_SIZE - used, "/%.*s", (int)length, part);
        const ssize_t size = readlink(done, link.text, CLA_PATH_SIZE - 1);
        if (size > 0) {
            link.text[size] = '\0';
            done[*link.text == '/' ? 0 : used] = '\0';
            rest = cla_path_join(link.text, path);
            errno = ENAMETOOLONG;
            if (!*rest.text)
                return rest;
            path = rest.text;
            links++;
        }
    }
    return *done ? resolved : (cla_path){"/"};
}

bool same_spelling(const char *path, const char *other, size_t length)
{
    return strncmp(path, other, length) == 0;
}

static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};

// A handler gets no argument of ours, and may run on one of the driver's threads.
static atomic_int noted;

static void note(int number)
{
    noted = number;
}

// A signal that is ignored, as under nohup, stays so.
static void handle_endings(void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, earlier;
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < sizeof endings / sizeof endings[0]; i++)
        if (sigaction(endings[i], NULL, &earlier) == 0 && earlier.sa_handler != SIG_IGN)
            sigaction(endings[i], &action, NULL);
}

void defer_interrupts(void)
{
    survive_file_size_limit(); // again, since a driver's compiler installs handlers of its own
    handle_endings(note);
}

bool interrupted(void)
{
    return noted != 0;
}

void resume_interrupts(void)
{
    handle_endings(SIG_DFL);
    if (noted)
        raise(noted);
}
