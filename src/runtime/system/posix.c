#include "runtime/system/system.h"

#include <dlfcn.h>
#include <string.h>
#include <time.h>

void cla_mutex_lock(cla_mutex *mutex)
{
    pthread_mutex_lock(&mutex->state);
}

void cla_mutex_unlock(cla_mutex *mutex)
{
    pthread_mutex_unlock(&mutex->state);
}

void cla_wait_for(cla_wakeup *wakeup, cla_mutex *mutex)
{
    pthread_cond_wait(&wakeup->state, &mutex->state);
}

void cla_wake_all(cla_wakeup *wakeup)
{
    pthread_cond_broadcast(&wakeup->state);
}

void cla_run_once(cla_once *once, void (*function)(void))
{
    pthread_once(&once->state, function);
}

void cla_on_fork(void (*function)(void))
{
    pthread_atfork(NULL, NULL, function);
}

double cla_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void *cla_open_library(const char *name)
{
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

void *cla_linked_libraries(void)
{
    return dlopen(NULL, RTLD_NOW);
}

cla_function cla_find_function(void *library, const char *name)
{
    void *address = library ? dlsym(library, name) : NULL;
    cla_function function = NULL;
    memcpy((void *)&function, (const void *)&address, sizeof function); // C has no such cast
    return function;
}
