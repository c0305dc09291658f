/** @file
 * Tile sizes and other choices that change speed but not results.
 *
 * A context starts from built-in values for its device, then reads the device's tuning file if
 * there is one. docs/tuning.md lists the parameters.
 */
#ifndef CLATTN_TUNING_H
#define CLATTN_TUNING_H

#include "context.h"

/** The name of parameter number `index`, or NULL past the last. */
CLATTN_API const char *clattn_tuning_name(size_t index);

/** Reads a parameter. */
CLATTN_API clattn_status clattn_tuning_get(clattn_context *context, const char *name,
                                           int64_t *value);

/** Sets a parameter. Create plans and layers afterwards: older ones stay right, but may compile at
 * their next run. */
CLATTN_API clattn_status clattn_tuning_set(clattn_context *context, const char *name,
                                           int64_t value);

/** Saves the parameters as the device's tuning file, for later contexts. If `path` is not NULL it
 * receives the file's name, cut to `capacity` bytes. */
CLATTN_API clattn_status clattn_tuning_save(clattn_context *context, char *path, size_t capacity);

/** Gives CLBlast the `clblast_*` parameters for this device; does nothing while `clblast_tile` is
 * 0. This cannot be undone, and reaches every CLBlast call of the process on that device, the
 * application's too. That is why the library never does it unasked. */
CLATTN_API clattn_status clattn_tuning_apply_to_clblast(clattn_context *context);

#endif
