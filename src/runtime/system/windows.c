#include "runtime/system/system.h"

#include "runtime/files/windows.h"

void cla_mutex_lock(cla_mutex *mutex)
{
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void cla_mutex_unlock(cla_mutex *mutex)
{
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void cla_wait_for(cla_wakeup *wakeup, cla_mutex *mutex)
{
    SleepConditionVariableSRW((CONDITION_VARIABLE *)wakeup, (SRWLOCK *)mutex, INFINITE, 0);
}

void cla_wake_all(cla_wakeup *wakeup)
{
    WakeAllConditionVariable((CONDITION_VARIABLE *)wakeup);
}

void cla_run_once(cla_once *once, void (*function)(void))
{
    BOOL pending = FALSE;
    if (InitOnceBeginInitialize((INIT_ONCE *)once, 0, &pending, NULL) && pending) {
        function();
        InitOnceComplete((INIT_ONCE *)once, 0, NULL);
    }
}

void cla_on_fork(void (*function)(void))
{
    (void)function;
}

double cla_seconds(void)
{
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return (double)now.QuadPart / (double)rate.QuadPart;
}

// The working folder is not searched, so that a file beside a document cannot stand in for a
// driver. A library that is named by its path finds those that it needs beside it.
void *cla_open_library(const char *name)
{
    const bool is_path = cla_base_name(name) != name;
    return LoadLibraryExW((is_path ? cla_system_path(name) : cla_widen(name)).text, NULL,
                          LOAD_LIBRARY_SEARCH_DEFAULT_DIRS |
                              (is_path ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0));
}

void *cla_linked_libraries(void)
{
    return NULL;
}

cla_function cla_find_function(void *library, const char *name)
{
    return library ? (cla_function)GetProcAddress(library, name) : NULL;
}
