// What the command needs of the system beyond files, for POSIX and for Windows.
#ifndef CLI_SYSTEM_H
#define CLI_SYSTEM_H

#include "runtime/files/files.h"

// Readies the process and its terminal, and returns the arguments in UTF-8. NULL without memory.
char **start_process(int *count, char **words);

bool stderr_is_terminal(void);

extern const char null_device[];

// Whether a file that exists would let another take its place. If not, errno says why.
bool may_replace(const char *path);

// The one absolute spelling of a file that may not exist yet, with "/" between its parts and no
// link, "." or "..". Empty, with errno set, if there is none.
cla_path resolve_path(const char *path);

// Whether the first `length` bytes of two such paths name the same thing.
bool same_spelling(const char *path, const char *other, size_t length);

// From here on, a signal that would end the process is only noted, since it has temporary files.
void defer_interrupts(void);
bool interrupted(void);

// Ends the process by the signal that was noted, if any.
void resume_interrupts(void);

#endif
