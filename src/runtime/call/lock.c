#include "runtime/call/lock.h"

// Its address differs in each thread.
static _Thread_local char this_thread;

void cla_fair_lock_init(cla_fair_lock *lock)
{
    *lock = (cla_fair_lock){CLA_NEW_MUTEX, CLA_NEW_WAKEUP};
}

bool cla_fair_lock_acquire(cla_fair_lock *lock)
{
    cla_mutex_lock(&lock->mutex);
    const bool can_wait = lock->holder != &this_thread;
    if (can_wait) {
        const uint64_t ticket = lock->next_ticket++;
        while (ticket != lock->served_ticket)
            cla_wait_for(&lock->moved_on, &lock->mutex);
        lock->holder = &this_thread;
    }
    cla_mutex_unlock(&lock->mutex);
    return can_wait;
}

void cla_fair_lock_release(cla_fair_lock *lock)
{
    cla_mutex_lock(&lock->mutex);
    lock->holder = NULL;
    lock->served_ticket++;
    cla_wake_all(&lock->moved_on);
    cla_mutex_unlock(&lock->mutex);
}
