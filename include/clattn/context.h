/** @file
 * A context holds one device, one queue, the programs compiled for them, and scratch memory for
 * intermediate results. Plans, layers, caches and models are made from a context and keep it alive.
 *
 * Any thread may use a context and the objects made from it. Calls on one context run one at a
 * time, in order of arrival, and the device runs their work in that order. A model's long calls
 * work in steps, and let other calls run between them. Do not destroy an object while another
 * thread uses it.
 */
#ifndef CLATTN_CONTEXT_H
#define CLATTN_CONTEXT_H

#include "device.h"

/** See clattn_context_create(). */
typedef struct clattn_context clattn_context;

/** An engine is what multiplies the matrices. Both engines take every option, and with exact
 * arithmetic they give the same results. */
typedef enum clattn_engine {
    CLATTN_ENGINE_AUTO = 0,   /**< The one that the device's tuning names. */
    CLATTN_ENGINE_FUSED = 1,  /**< clattn's own kernels, which fuse the softmax. */
    CLATTN_ENGINE_CLBLAST = 2 /**< CLBlast's batched SGEMM, chained with clattn's softmax. */
} clattn_engine;

/** Kernels come in two families, called shapes. Both give right results on any device, and each is
 * fast on its own kind. */
typedef enum clattn_kernel_shape {
    /** Follow the environment variable `CLATTN_KERNEL_SHAPE` (cpu or gpu), or else the device's
     * type. */
    CLATTN_KERNEL_SHAPE_AUTO = 0,
    CLATTN_KERNEL_SHAPE_CPU = 1, /**< Work-groups of one item with wide vectors. */
    CLATTN_KERNEL_SHAPE_GPU = 2  /**< Work-groups that share tiles in local memory. */
} clattn_kernel_shape;

/** Flags of clattn_context_desc. */
enum clattn_context_flags {
    CLATTN_CONTEXT_NO_DISK_CACHE = 1,  /**< Neither read nor write compiled programs. */
    CLATTN_CONTEXT_NO_TUNING_FILE = 2, /**< Use the built-in tuning even if one was saved. */
    /** Compile each kernel when it is first run, not when a plan or layer is created. A program
     * that needs only a few kernels then starts sooner. But any run may stop to compile, unless it
     * was warmed up. */
    CLATTN_CONTEXT_COMPILE_ON_USE = 4,
    /** Always limit the work that waits in the queue, as clattn_sync describes. Any call may then
     * wait for earlier commands, so none of those may depend on a user event that this thread
     * completes later. */
    CLATTN_CONTEXT_BOUND_QUEUE = 8
};

/** Receives one line about compiling, caching or tuning. `message` is valid only during the
 * callback. The callback runs while the context is locked, so it must not call the library. A call
 * on that context is refused. */
typedef void (*clattn_log_fn)(void *user, const char *message);

/** Is told of each launch of one of clattn's own kernels, for profiling. The name `kernel` lasts as
 * long as the library. Retain `event` if you keep it. Events have times if the application's queue
 * has `CL_QUEUE_PROFILING_ENABLE`. The callback runs while the context is locked, so it must not
 * call the library. A call on that context is refused. */
typedef void (*clattn_launch_fn)(void *user, const char *kernel, cl_event event);

/** How to create a context. */
typedef struct clattn_context_desc {
    uint32_t struct_size; /**< `sizeof(clattn_context_desc)` */
    uint32_t flags;       /**< clattn_context_flags */
    int32_t kernel_shape; /**< A clattn_kernel_shape. */
    /** The most bytes of scratch memory. Work is cut into slices that fit. Default: no limit. */
    uint64_t scratch_limit;
    /** Which device to use, as for clattn_device_find(). It cannot be combined with `queue`. */
    const char *device;
    /** The application's own queue, in order or out of order. The context retains it, and uses its
     * `cl_context` and its device. By default the library makes its own `cl_context` and queue. */
    cl_command_queue queue;
    /** Where compiled programs are kept. Default: `CLATTN_CACHE_DIR`, else `clattn` in the user's
     * cache folder. A folder that cannot be used only costs compile time. */
    const char *cache_dir;
    /** Where tuning files are kept. Default: `CLATTN_TUNING_DIR`, else `clattn` in the user's
     * configuration folder. */
    const char *tuning_dir;
    clattn_log_fn log; /**< Default: no log. */
    void *log_user;    /**< Passed to `log`; must outlive the context and its objects. */
    /** Kernels to prefer, as names from variants.h with commas between them. It is an error if the
     * device cannot run one. The name "portable" rules out all others that need more than OpenCL
     * 1.2, and is the only name that every version has. Default: the environment variable
     * `CLATTN_VARIANTS`, or else the best kernels that the device can run. */
    const char *variants;
    clattn_launch_fn on_launch; /**< Default: none. */
    void *on_launch_user; /**< Passed to `on_launch`; must outlive the context and its objects. */
} clattn_context_desc;

/** What a context has done so far. Set `struct_size`; the library fills in the rest. */
typedef struct clattn_context_stats {
    uint32_t struct_size;         /**< `sizeof(clattn_context_stats)` */
    int32_t kernel_shape;         /**< The clattn_kernel_shape in use. */
    uint64_t programs_compiled;   /**< Built from source; CLBlast's are not counted. */
    uint64_t programs_from_cache; /**< Loaded from the disk cache. */
    uint64_t scratch_bytes;       /**< Held now; CLBlast's own buffers are not counted. */
    uint64_t buffers_created;     /**< Device buffers allocated, for any purpose. */
    uint64_t kernels_launched;    /**< Launches of clattn's own kernels. */
} clattn_context_stats;

/** Orders one call among the application's own OpenCL commands. Every call that takes one accepts
 * NULL.
 *
 * If all of a call's outputs are on the device, it enqueues its work and returns. If an output is
 * in host memory, it returns when that output is written. On an out-of-order queue, barriers keep a
 * call's commands in order, so its work also starts after whatever was enqueued before it.
 *
 * Some other calls may wait for the queue and the wait list too. Do not give them an event that you
 * complete only after they return. They are:
 * - clattn_model_generate(), and any call of a model that has a progress callback;
 * - clattn_model_feed(), unless its only output is logits on the device;
 * - clattn_model_run() with its integers on the device, since the host reads them to plan the work;
 * - attention over packed sequences whose starts are on the device, for the same reason.
 *
 * A long backlog can make a GPU's driver cancel work or freeze the screen. So on a GPU a call may
 * wait until only a fraction of a second of the library's own work is ahead. This stops once the
 * application has given a queue or a wait list, or has called clattn_context_queue(), unless the
 * context has CLATTN_CONTEXT_BOUND_QUEUE. */
typedef struct clattn_sync {
    uint32_t struct_size;      /**< `sizeof(clattn_sync)` */
    uint32_t wait_count;       /**< Length of `wait_list`. */
    const cl_event *wait_list; /**< The work starts after these events. */
    /** Optional. It receives an event for the end of the work, which you must release. After a
     * failure it receives NULL. */
    cl_event *event;
} clattn_sync;

/** Creates a context, without compiling anything. `desc` may be NULL. */
CLATTN_API clattn_status clattn_context_create(const clattn_context_desc *desc,
                                               clattn_context **context);

/** Gives up the application's hold on the context. The context is freed when the last object made
 * from it is destroyed too, and its enqueued work is waited for then. */
CLATTN_API void clattn_context_destroy(clattn_context *context);

/** Waits until all work on the context's queue has ended. */
CLATTN_API clattn_status clattn_context_finish(clattn_context *context);

/** Returns the OpenCL context. Retain it if you need it for longer than `context` lives. */
CLATTN_API cl_context clattn_context_cl_context(const clattn_context *context);

/** Returns the queue. Retain it if you need it for longer than `context` lives. */
CLATTN_API cl_command_queue clattn_context_queue(const clattn_context *context);

/** Returns the context's device. */
CLATTN_API cl_device_id clattn_context_device(const clattn_context *context);

/** Reads the context's counters. */
CLATTN_API clattn_status clattn_context_get_stats(clattn_context *context,
                                                  clattn_context_stats *stats);

/** Frees the scratch memory. Later calls allocate what they need again. */
CLATTN_API clattn_status clattn_context_release_scratch(clattn_context *context);

/** Frees all the programs that CLBlast has compiled, including those for the application's own
 * CLBlast calls. CLBlast otherwise keeps them until the process ends, and through them every
 * `cl_context` that it has run on. */
CLATTN_API void clattn_release_clblast_programs(void);

/** Returns "auto", "fused" or "clblast", or NULL for any other value. The string is static. */
CLATTN_API const char *clattn_engine_name(clattn_engine engine);

/** Returns 1 if `engine` can be used, and otherwise 0. For CLBlast's, it opens that library. */
CLATTN_API int clattn_engine_available(clattn_engine engine);

#endif
