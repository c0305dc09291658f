// Statuses that stick. The first failure of a call is kept, and every later step sees it and does
// nothing, so a sequence of steps needs no check between them.
#ifndef CLA_ERROR_H
#define CLA_ERROR_H

#include <clattn/context.h>

#include <stdbool.h>

#if defined(__MINGW32__) && !defined(__clang__)
#define CLA_FORMAT(index, first) __attribute__((format(gnu_printf, index, first)))
#elif defined(__GNUC__)
#define CLA_FORMAT(index, first) __attribute__((format(printf, index, first)))
#else
#define CLA_FORMAT(index, first)
#endif
#define CLA_PRINTF(index) CLA_FORMAT(index, (index) + 1)

enum { CLA_MESSAGE_SIZE = 2048 };

struct cla_kernel;
struct cla_progress;
struct cla_scratch;
struct cla_staged;

// One call of the public API. Without a context, `cla_call call = {0}` is ready for use.
typedef struct cla_call {
    clattn_status status;
    clattn_context *context; // locked from cla_begin() to cla_end()
    cl_command_queue queue;  // the context's, as is the scratch memory, unless the call is aside
    struct cla_scratch *scratch;
    cl_event *event;
    struct cla_staged *staged;    // the buffers that stand in for host tensors
    bool dry;                     // it is on a context from cla_dry_context()
    bool may_wait;                // its documentation lets it wait for the queue
    struct cla_progress *loading; // optional; see cla_advance()
    struct cla_kernel *checked;   // whose known answer this call is computing
    bool avoided, insists;        // see cla_insist()
} cla_call;

static inline bool cla_ok(const cla_call *call)
{
    return call->status == CLATTN_OK;
}

// Records a failure, unless there is one already.
void cla_fail(cla_call *call, clattn_status status, const char *format, ...) CLA_PRINTF(3);

// Lets the macros below stand as statements.
static inline bool cla_outcome(bool holds)
{
    return holds;
}

// These fail unless `condition` holds, and say whether the call has not failed.
// Neither the condition nor the message is evaluated after a failure.
#define cla_ensure(call, condition, status, ...)                                                   \
    cla_outcome(cla_ok(call) && ((condition) || (cla_fail(call, status, __VA_ARGS__), false)))
#define cla_require(call, condition, ...)                                                          \
    cla_ensure(call, condition, CLATTN_INVALID_ARGUMENT, __VA_ARGS__)
#define cla_given(call, pointer) cla_require(call, (pointer) != NULL, "%s is NULL", #pointer)

// Zeroed memory, or NULL after a failure.
void *cla_allocate(cla_call *call, size_t count, size_t size);

// Replaces an array by one of `count` items: its first `kept`, then zeros. After a failure, it
// returns the array as it was.
void *cla_enlarge(cla_call *call, void *array, int64_t kept, int64_t count, size_t size);

#endif
