/** @file
 * Checks a user's driver before an application relies on it.
 */
#ifndef CLATTN_SELFTEST_H
#define CLATTN_SELFTEST_H

#include "context.h"

/** Hears how one check ended, and its largest relative error. After a failure,
 * clattn_last_error() has the details. */
typedef void (*clattn_selftest_fn)(void *user, const char *check, clattn_status status,
                                   double error);

/** Runs every kernel of `engine` on small inputs and compares with a float64 reference on the host.
 * Blocks; most of its time is compiling. Gives the status of the first check that failed, such as
 * CLATTN_WRONG_RESULT. `report` may be NULL. */
CLATTN_API clattn_status clattn_selftest(clattn_context *context, clattn_engine engine,
                                         clattn_selftest_fn report, void *user);

#endif
