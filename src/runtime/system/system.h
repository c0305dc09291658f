// Threads, the clock and shared libraries, with one implementation for POSIX and one for Windows.
// The plug-ins use these too.
#ifndef CLA_SYSTEM_H
#define CLA_SYSTEM_H

#include <stdbool.h>

// clang-format off
#ifdef _WIN32
// Each is laid out as the system's own, whose header would claim many common names.
typedef struct { void *state; } cla_mutex;
typedef struct { void *state; } cla_wakeup; // a condition variable
typedef struct { void *state; } cla_once;
#define CLA_NEW_MUTEX {0}
#define CLA_NEW_WAKEUP {0}
#define CLA_NEW_ONCE {0}
#else
#include <pthread.h>
typedef struct { pthread_mutex_t state; } cla_mutex;
typedef struct { pthread_cond_t state; } cla_wakeup; // a condition variable
typedef struct { pthread_once_t state; } cla_once;
#define CLA_NEW_MUTEX {PTHREAD_MUTEX_INITIALIZER}
#define CLA_NEW_WAKEUP {PTHREAD_COND_INITIALIZER}
#define CLA_NEW_ONCE {PTHREAD_ONCE_INIT}
#endif
// clang-format on

void cla_mutex_lock(cla_mutex *mutex);
void cla_mutex_unlock(cla_mutex *mutex);
void cla_wait_for(cla_wakeup *wakeup, cla_mutex *mutex);
void cla_wake_all(cla_wakeup *wakeup);
void cla_run_once(cla_once *once, void (*function)(void));

// Has each forked child of this process call `function` first. Windows has no forks.
void cla_on_fork(void (*function)(void));

// The host's clock, which never goes back.
double cla_seconds(void);

// NULL if it cannot be opened. It is never closed, since drivers do not survive that.
void *cla_open_library(const char *name);

// Stands for the libraries that the process was started with, or NULL on a system that keeps the
// functions of each apart.
void *cla_linked_libraries(void);

// Cast it to its real type. NULL if the library is, or if it has no such function.
typedef void (*cla_function)(void);
cla_function cla_find_function(void *library, const char *name);

#endif
