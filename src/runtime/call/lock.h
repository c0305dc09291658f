// A context's lock. Threads get it in the order in which they ask, so a long call that lets go
// between its steps cannot starve the others.
#ifndef CLA_LOCK_H
#define CLA_LOCK_H

#include "runtime/system/system.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    cla_mutex mutex;
    cla_wakeup moved_on;
    uint64_t next_ticket, served_ticket;
    const void *holder; // stands for the thread that has the lock, or NULL
} cla_fair_lock;

void cla_fair_lock_init(cla_fair_lock *lock);

// Waits for the lock. False if this thread has it already, and would wait for ever.
bool cla_fair_lock_acquire(cla_fair_lock *lock);
void cla_fair_lock_release(cla_fair_lock *lock);

#endif
