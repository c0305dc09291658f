// Statuses that stick. The first failure of a call is kept, and every later step sees it and does
// nothing, so a sequence of steps needs no check between them.
#ifndef CLA_ERROR_H
#define CLA_ERROR_H

#include <clattn/context.h>

#include <stdbool.h>

#ifdef __MINGW32__
#define CLA_PRINTF(format_index) __attribute__((format(gnu_printf, format_index, format_index + 1)))
#elif defined(__GNUC__)
#define CLA_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#else
#define CLA_PRINTF(format_index)
#endif

#define CLA_COUNT(array) (sizeof(array) / sizeof((array)[0]))

enum { CLA_MESSAGE_SIZE = 2048 };

struct cla_staged;

// One call of the public API. Without a context, `cla_call call = {0}` is ready for use.
typedef struct cla_call {
    clattn_status status;
    clattn_context *context; // locked from cla_begin() to cla_end()
    cl_event *event;
    struct cla_staged *staged; // the buffers that stand in for host tensors
} cla_call;

static inline bool cla_ok(const cla_call *call)
{
    return call->status == CLATTN_OK;
}

// Records a failure, unless there is one already.
void cla_fail(cla_call *call, clattn_status status, const char *format, ...) CLA_PRINTF(3);

// Lets the macros below stand as statements.
static inline bool cla_sound(bool sound)
{
    return sound;
}

// These fail unless `condition` holds, and say whether the call is still sound.
// Neither the condition nor the message is evaluated after a failure.
#define cla_ensure(call, condition, status, ...)                                                   \
    cla_sound(cla_ok(call) && ((condition) || (cla_fail(call, status, __VA_ARGS__), false)))
#define cla_require(call, condition, ...)                                                          \
    cla_ensure(call, condition, CLATTN_INVALID_ARGUMENT, __VA_ARGS__)
#define cla_given(call, pointer) cla_require(call, (pointer) != NULL, "%s is NULL", #pointer)

// Turns the result of the OpenCL function `what` into a status.
bool cla_cl_result(cla_call *call, cl_int result, const char *what);
#define cla_cl(call, function, ...)                                                                \
    cla_sound(cla_ok(call) && cla_cl_result(call, function(__VA_ARGS__), #function))

// Zeroed memory, or NULL after a failure.
void *cla_allocate(cla_call *call, size_t count, size_t size);

// Reads a caller's size-prefixed struct into ours. NULL gives all defaults.
bool cla_read_struct(cla_call *call, const void *given, void *own, size_t size, const char *name);
#define cla_read(call, given, own) cla_read_struct(call, given, own, sizeof *(own), #given)

// Fills as much of a caller's size-prefixed struct as it has, and zeroes what we do not know.
bool cla_write_struct(cla_call *call, const void *own, size_t size, void *given, const char *name);
#define cla_write(call, own, given) cla_write_struct(call, own, sizeof *(own), given, #given)

bool cla_known_flags(cla_call *call, uint32_t flags, uint32_t known, const char *name);

static inline int64_t cla_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t cla_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t cla_clamp(int64_t value, int64_t low, int64_t high)
{
    return cla_max(low, cla_min(value, high));
}

// The product of two sizes, or INT64_MAX if it does not fit.
static inline int64_t cla_times(int64_t a, int64_t b)
{
    return b != 0 && a > INT64_MAX / b ? INT64_MAX : a * b;
}

#endif
