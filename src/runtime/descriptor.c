#include "runtime/descriptor.h"

#include <string.h>

// Anything larger is taken for an uninitialised field, not for a struct of the future.
enum { MAX_STRUCT_SIZE = 1 << 16 };

static size_t checked_size(cla_call *call, const void *given, const char *name)
{
    uint32_t size = 0;
    memcpy(&size, given, sizeof size);
    const bool valid =
        cla_require(call, size >= 8 && size <= MAX_STRUCT_SIZE && size % 4 == 0,
                    "%s->struct_size is %u; set it to the struct's sizeof", name, size);
    return valid ? size : 0;
}

bool cla_read_struct(cla_call *call, const void *given, void *own, size_t size, const char *name)
{
    memset(own, 0, size);
    if (!given)
        return cla_ok(call);
    const size_t given_size = checked_size(call, given, name);
    for (size_t i = size; i < given_size; i++)
        if (((const unsigned char *)given)[i] != 0)
            cla_fail(
                call, CLATTN_UNSUPPORTED,
                "%s sets byte %zu, beyond the %zu that clattn %s knows; it needs a newer library",
                name, i, size, clattn_version());
    if (cla_ok(call))
        memcpy(own, given, given_size < size ? given_size : size);
    return cla_ok(call);
}

bool cla_write_struct(cla_call *call, const void *own, size_t size, void *given, const char *name)
{
    if (!cla_require(call, given, "%s is NULL", name))
        return false;
    const size_t given_size = checked_size(call, given, name), prefix = sizeof(uint32_t);
    if (cla_ok(call)) {
        memset((char *)given + prefix, 0, given_size - prefix);
        memcpy((char *)given + prefix, (const char *)own + prefix,
               (given_size < size ? given_size : size) - prefix);
    }
    return cla_ok(call);
}

bool cla_known_flags(cla_call *call, uint32_t flags, uint32_t known, const char *name)
{
    return cla_ensure(call, (flags & ~known) == 0, CLATTN_UNSUPPORTED,
                      "%s has the bits 0x%x, which clattn %s does not know", name, flags & ~known,
                      clattn_version());
}
