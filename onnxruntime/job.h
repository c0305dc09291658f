// ONNX Runtime's functions, and statuses that stick: a job keeps its first failure, and its later
// steps do nothing.
#ifndef ORT_JOB_H
#define ORT_JOB_H

#include <clattn/clattn.h>

#include <onnxruntime_c_api.h>

#include <inttypes.h>
#include <stdbool.h>

#define PROVIDER_NAME "ClattnExecutionProvider"
#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

// The version of ONNX Runtime's interface that is used, whichever headers it is built with.
enum { INTERFACE_VERSION = 24 };

extern const OrtApi *ort;
extern const OrtEpApi *ort_ep;

typedef struct {
    OrtStatus *status;   // NULL until something fails
    const char *subject; // starts the message, if set
} job;

static inline bool ok(const job *work)
{
    return !work->status;
}

#if defined(__MINGW32__) && !defined(__clang__)
#define PRINTS __attribute__((format(gnu_printf, 3, 4)))
#elif defined(__GNUC__)
#define PRINTS __attribute__((format(printf, 3, 4)))
#else
#define PRINTS
#endif

PRINTS void fail(job *work, OrtErrorCode code, const char *format, ...);

bool accept_clattn_status(job *work, clattn_status status);

// Lets the macros below stand as statements.
static inline bool outcome(bool holds)
{
    return holds;
}

// Each says whether the job has not failed, and evaluates nothing after a failure.
#define require(work, condition, ...)                                                              \
    outcome(ok(work) && ((condition) || (fail(work, ORT_INVALID_ARGUMENT, __VA_ARGS__), false)))
#define CALL_ORT(work, call) outcome(ok(work) && !((work)->status = (call)))
#define CALL(work, call) outcome(ok(work) && accept_clattn_status(work, call))

// A fork copies the locks of the driver and of the plug-in, but not the threads that would release
// them. So once the driver is open, a child takes no lock: its jobs fail, and it frees nothing.
void watch_for_forks(void);
bool is_forked(void);

// Each entry from ONNX Runtime that may use the device starts its job here.
job start_job(void);

// Zeroed memory, or NULL after a failure.
void *allocate(job *work, size_t count, size_t size);
void *duplicate(job *work, const void *data, size_t size);

PRINTS void log_line(const OrtLogger *logger, OrtLoggingLevel level, const char *format, ...);

#endif
