// The core headers of version 0.1, without their comments. Never edit: see client_0_1.c.
#ifndef CLATTN_STATUS_H
#define CLATTN_STATUS_H
#include <stddef.h>
#include <stdint.h>
#define CLATTN_VERSION_MAJOR 0
#define CLATTN_VERSION_MINOR 1
#define CLATTN_VERSION_PATCH 0
#if defined(_WIN32) && defined(CLATTN_BUILDING_DLL)
#define CLATTN_VISIBLE __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define CLATTN_VISIBLE __attribute__((visibility("default")))
#else
#define CLATTN_VISIBLE
#endif
#ifdef __cplusplus
#define CLATTN_API extern "C" CLATTN_VISIBLE
#else
#define CLATTN_API CLATTN_VISIBLE
#endif
typedef enum clattn_status {
    CLATTN_OK = 0,
    CLATTN_INVALID_ARGUMENT = 1,
    CLATTN_UNSUPPORTED = 2,
    CLATTN_NO_DEVICE = 3,
    CLATTN_OUT_OF_MEMORY = 4,
    CLATTN_BUILD_FAILED = 5,
    CLATTN_DRIVER_FAILED = 6,
    CLATTN_DEVICE_LOST = 7,
    CLATTN_KV_CACHE_FULL = 8,
    CLATTN_BAD_FILE = 9,
    CLATTN_WRITE_FAILED = 10,
    CLATTN_WRONG_RESULT = 11
} clattn_status;
CLATTN_API const char *clattn_version(void);
CLATTN_API const char *clattn_status_name(clattn_status status);
CLATTN_API const char *clattn_last_error(void);
CLATTN_API void clattn_set_last_error(const char *message);
#endif
#ifndef CLATTN_DEVICE_H
#define CLATTN_DEVICE_H
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif
typedef enum clattn_device_type {
    CLATTN_DEVICE_OTHER = 0,
    CLATTN_DEVICE_CPU = 1,
    CLATTN_DEVICE_GPU = 2
} clattn_device_type;
typedef struct clattn_device_info {
    uint32_t struct_size;
    int32_t type;
    uint32_t compute_units;
    uint32_t vector_width;
    uint64_t memory_bytes;
    uint64_t max_allocation_bytes;
    uint64_t local_memory_bytes;
    uint64_t max_work_group_size;
    char name[256];
    char vendor[128];
    char platform[128];
    char driver[128];
} clattn_device_info;
CLATTN_API clattn_status clattn_device_list(cl_device_id *devices, size_t capacity, size_t *count);
CLATTN_API clattn_status clattn_device_find(const char *spec, cl_device_id *device);
CLATTN_API clattn_status clattn_device_describe(cl_device_id device, clattn_device_info *info);
#endif
#ifndef CLATTN_CONTEXT_H
#define CLATTN_CONTEXT_H
typedef struct clattn_context clattn_context;
typedef enum clattn_engine {
    CLATTN_ENGINE_AUTO = 0,
    CLATTN_ENGINE_FUSED = 1,
    CLATTN_ENGINE_CLBLAST = 2
} clattn_engine;
typedef enum clattn_kernel_shape {
    CLATTN_KERNEL_SHAPE_AUTO = 0,
    CLATTN_KERNEL_SHAPE_CPU = 1,
    CLATTN_KERNEL_SHAPE_GPU = 2
} clattn_kernel_shape;
enum clattn_context_flags { CLATTN_CONTEXT_NO_DISK_CACHE = 1, CLATTN_CONTEXT_NO_TUNING_FILE = 2 };
typedef void (*clattn_log_fn)(void *user, const char *message);
typedef struct clattn_context_desc {
    uint32_t struct_size;
    uint32_t flags;
    int32_t kernel_shape;
    uint32_t reserved;
    uint64_t scratch_limit;
    const char *device;
    cl_command_queue queue;
    const char *cache_dir;
    const char *tuning_dir;
    clattn_log_fn log;
    void *log_user;
} clattn_context_desc;
typedef struct clattn_context_stats {
    uint32_t struct_size;
    int32_t kernel_shape;
    uint64_t programs_compiled;
    uint64_t programs_from_cache;
    uint64_t scratch_bytes;
    uint64_t buffers_created;
    uint64_t kernels_launched;
} clattn_context_stats;
typedef struct clattn_sync {
    uint32_t struct_size;
    uint32_t wait_count;
    const cl_event *wait_list;
    cl_event *event;
} clattn_sync;
CLATTN_API clattn_status clattn_context_create(const clattn_context_desc *desc,
                                               clattn_context **context);
CLATTN_API void clattn_context_destroy(clattn_context *context);
CLATTN_API clattn_status clattn_context_finish(clattn_context *context);
CLATTN_API cl_context clattn_context_cl_context(const clattn_context *context);
CLATTN_API cl_command_queue clattn_context_queue(const clattn_context *context);
CLATTN_API cl_device_id clattn_context_device(const clattn_context *context);
CLATTN_API clattn_status clattn_context_get_stats(clattn_context *context,
                                                  clattn_context_stats *stats);
CLATTN_API clattn_status clattn_context_release_scratch(clattn_context *context);
CLATTN_API void clattn_release_clblast_programs(void);
CLATTN_API const char *clattn_engine_name(clattn_engine engine);
CLATTN_API int clattn_engine_available(clattn_engine engine);
#endif
#ifndef CLATTN_TENSOR_H
#define CLATTN_TENSOR_H
#define CLATTN_MAX_RANK 4
typedef enum clattn_dtype {
    CLATTN_F32 = 0,
    CLATTN_F16 = 1,
    CLATTN_BF16 = 2,
    CLATTN_BOOL = 3,
    CLATTN_I32 = 4,
    CLATTN_I64 = 5
} clattn_dtype;
typedef struct clattn_tensor {
    cl_mem buffer;
    void *host;
    int64_t offset;
    int32_t dtype;
    int32_t rank;
    int64_t shape[CLATTN_MAX_RANK];
    int64_t strides[CLATTN_MAX_RANK];
} clattn_tensor;
#ifndef __cplusplus
#define CLATTN_SHAPE(...)                                                                          \
    (int32_t)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)),                           \
        ((const int64_t[]){__VA_ARGS__})
#endif
CLATTN_API size_t clattn_dtype_size(clattn_dtype dtype);
CLATTN_API const char *clattn_dtype_name(clattn_dtype dtype);
CLATTN_API clattn_tensor clattn_host_tensor(const void *data, clattn_dtype dtype, int32_t rank,
                                            const int64_t *shape);
CLATTN_API clattn_tensor clattn_device_tensor(cl_mem buffer, clattn_dtype dtype, int32_t rank,
                                              const int64_t *shape);
CLATTN_API int64_t clattn_tensor_elements(clattn_tensor tensor);
CLATTN_API clattn_tensor clattn_tensor_narrow(clattn_tensor tensor, int32_t axis, int64_t first,
                                              int64_t count);
CLATTN_API clattn_tensor clattn_tensor_transpose(clattn_tensor tensor, int32_t axis, int32_t other);
CLATTN_API clattn_tensor clattn_tensor_heads(clattn_tensor tensor, int64_t heads);
CLATTN_API clattn_status clattn_tensor_create(clattn_context *context, clattn_dtype dtype,
                                              int32_t rank, const int64_t *shape,
                                              clattn_tensor *tensor);
CLATTN_API clattn_status clattn_tensor_upload(clattn_context *context, const clattn_tensor *source,
                                              clattn_dtype dtype, clattn_tensor *tensor);
CLATTN_API void clattn_tensor_destroy(clattn_tensor *tensor);
CLATTN_API clattn_status clattn_copy(clattn_context *context, const clattn_tensor *source,
                                     const clattn_tensor *target, const clattn_sync *sync);
CLATTN_API clattn_status clattn_split_heads(clattn_context *context, const clattn_tensor *merged,
                                            const clattn_tensor *split, const clattn_sync *sync);
CLATTN_API clattn_status clattn_merge_heads(clattn_context *context, const clattn_tensor *split,
                                            const clattn_tensor *merged, const clattn_sync *sync);
#endif
#ifndef CLATTN_DROPOUT_H
#define CLATTN_DROPOUT_H
typedef struct clattn_dropout_pattern {
    double probability;
    uint64_t seed;
    uint64_t stream;
} clattn_dropout_pattern;
CLATTN_API clattn_status clattn_dropout(clattn_context *context, const clattn_tensor *x,
                                        const clattn_dropout_pattern *pattern,
                                        const clattn_tensor *out, const clattn_sync *sync);
#endif
#ifndef CLATTN_SCORES_H
#define CLATTN_SCORES_H
enum clattn_scores_flags {
    CLATTN_CAUSAL = 1,
    CLATTN_HAS_SCALE = 2,
    CLATTN_HAS_WINDOW_LEFT = 4,
    CLATTN_HAS_WINDOW_RIGHT = 8,
    CLATTN_OFFSET_END = 16,
    CLATTN_UNIFORM_EMPTY_ROWS = 32
};
typedef struct clattn_scores {
    uint32_t struct_size;
    uint32_t flags;
    float scale;
    float softcap;
    int64_t query_offset;
    int64_t window_left;
    int64_t window_right;
    int64_t t5_max_distance;
    clattn_dropout_pattern dropout;
    clattn_tensor valid_lens;
    clattn_tensor key_mask;
    clattn_tensor keep_mask;
    clattn_tensor ignore_mask;
    clattn_tensor bias;
    clattn_tensor alibi_slopes;
    clattn_tensor t5_bias;
    clattn_tensor relative_keys;
    clattn_tensor relative_values;
    clattn_tensor sinks;
} clattn_scores;
CLATTN_API clattn_status clattn_softmax(clattn_context *context, const clattn_tensor *x,
                                        const clattn_scores *scores, const clattn_tensor *out,
                                        const clattn_sync *sync);
#endif
#ifndef CLATTN_ATTENTION_H
#define CLATTN_ATTENTION_H
typedef struct clattn_attention clattn_attention;
typedef struct clattn_attention_desc {
    uint32_t struct_size;
    int32_t engine;
    int32_t dtype;
    int32_t kv_dtype;
    int64_t head_size;
    int64_t value_size;
} clattn_attention_desc;
typedef struct clattn_attention_args {
    uint32_t struct_size;
    uint32_t flags;
    clattn_tensor q;
    clattn_tensor k;
    clattn_tensor v;
    clattn_tensor out;
    clattn_tensor weights;
    clattn_tensor lse;
} clattn_attention_args;
CLATTN_API clattn_status clattn_attention_create(clattn_context *context,
                                                 const clattn_attention_desc *desc,
                                                 clattn_attention **plan);
CLATTN_API void clattn_attention_destroy(clattn_attention *plan);
CLATTN_API clattn_engine clattn_attention_engine(const clattn_attention *plan);
CLATTN_API clattn_status clattn_attention_warm_up(clattn_attention *plan);
CLATTN_API clattn_status clattn_attention_run(clattn_attention *plan,
                                              const clattn_attention_args *args,
                                              const clattn_scores *scores, const clattn_sync *sync);
typedef struct clattn_merge_args {
    uint32_t struct_size;
    uint32_t flags;
    clattn_tensor out_a;
    clattn_tensor lse_a;
    clattn_tensor out_b;
    clattn_tensor lse_b;
    clattn_tensor out;
    clattn_tensor lse;
} clattn_merge_args;
CLATTN_API clattn_status clattn_attention_merge(clattn_context *context,
                                                const clattn_merge_args *args,
                                                const clattn_sync *sync);
#endif
#ifndef CLATTN_KV_CACHE_H
#define CLATTN_KV_CACHE_H
typedef struct clattn_kv_cache clattn_kv_cache;
typedef struct clattn_kv_cache_desc {
    uint32_t struct_size;
    int32_t dtype;
    int64_t batch;
    int64_t kv_heads;
    int64_t capacity;
    int64_t head_size;
    int64_t value_size;
} clattn_kv_cache_desc;
CLATTN_API clattn_status clattn_kv_cache_create(clattn_context *context,
                                                const clattn_kv_cache_desc *desc,
                                                clattn_kv_cache **cache);
CLATTN_API void clattn_kv_cache_destroy(clattn_kv_cache *cache);
CLATTN_API clattn_status clattn_kv_cache_append(clattn_kv_cache *cache, const clattn_tensor *k,
                                                const clattn_tensor *v, const int64_t *counts,
                                                const clattn_sync *sync);
CLATTN_API clattn_status clattn_kv_cache_truncate(clattn_kv_cache *cache, const int64_t *lengths,
                                                  const clattn_sync *sync);
CLATTN_API clattn_status clattn_kv_cache_reset(clattn_kv_cache *cache, const clattn_sync *sync);
CLATTN_API clattn_status clattn_kv_cache_reorder(clattn_kv_cache *cache, const int64_t *sources,
                                                 const clattn_sync *sync);
CLATTN_API clattn_status clattn_kv_cache_lengths(clattn_kv_cache *cache, int64_t *lengths);
CLATTN_API clattn_status clattn_kv_cache_view(clattn_kv_cache *cache, clattn_tensor *k,
                                              clattn_tensor *v, clattn_tensor *valid_lens);
#endif
#ifndef CLATTN_POSITION_H
#define CLATTN_POSITION_H
typedef struct clattn_encode_args {
    uint32_t struct_size;
    uint32_t flags;
    int64_t offset;
    double base;
    clattn_dropout_pattern dropout;
    clattn_tensor x;
    clattn_tensor table;
    clattn_tensor out;
} clattn_encode_args;
CLATTN_API clattn_status clattn_encode(clattn_context *context, const clattn_encode_args *args,
                                       const clattn_sync *sync);
CLATTN_API clattn_status clattn_encode_shift(clattn_context *context, const clattn_tensor *x,
                                             int64_t shift, double base, const clattn_tensor *out,
                                             const clattn_sync *sync);
enum clattn_rotary_flags { CLATTN_ROTARY_INTERLEAVED = 1 };
typedef enum clattn_rotary_scaling {
    CLATTN_ROTARY_SCALING_NONE = 0,
    CLATTN_ROTARY_SCALING_LINEAR = 1,
    CLATTN_ROTARY_SCALING_LLAMA3 = 2
} clattn_rotary_scaling;
typedef struct clattn_rotary {
    uint32_t struct_size;
    uint32_t flags;
    int64_t dim;
    double base;
    clattn_tensor frequencies;
    int32_t scaling;
    int32_t original_length;
    double factor;
    double low_freq_factor;
    double high_freq_factor;
} clattn_rotary;
typedef struct clattn_rope_args {
    uint32_t struct_size;
    uint32_t flags;
    int64_t offset;
    clattn_tensor x;
    clattn_tensor out;
    clattn_tensor positions;
    clattn_tensor cos;
    clattn_tensor sin;
} clattn_rope_args;
CLATTN_API clattn_status clattn_rope(clattn_context *context, const clattn_rope_args *args,
                                     const clattn_rotary *rotary, const clattn_sync *sync);
#endif
#ifndef CLATTN_LAYER_H
#define CLATTN_LAYER_H
typedef struct clattn_layer clattn_layer;
typedef struct clattn_layer_weights {
    uint32_t struct_size;
    uint32_t flags;
    clattn_tensor q_weight;
    clattn_tensor k_weight;
    clattn_tensor v_weight;
    clattn_tensor out_weight;
    clattn_tensor q_bias;
    clattn_tensor k_bias;
    clattn_tensor v_bias;
    clattn_tensor out_bias;
} clattn_layer_weights;
typedef struct clattn_layer_desc {
    uint32_t struct_size;
    uint32_t flags;
    int32_t engine;
    int32_t dtype;
    int32_t weight_dtype;
    int32_t cache_dtype;
    int64_t heads;
    int64_t kv_heads;
    const clattn_scores *scores;
    const clattn_rotary *rotary;
} clattn_layer_desc;
enum clattn_layer_flags { CLATTN_LAYER_REUSE_CACHE = 1 };
typedef struct clattn_layer_args {
    uint32_t struct_size;
    uint32_t flags;
    clattn_tensor x;
    clattn_tensor key;
    clattn_tensor value;
    clattn_tensor out;
    clattn_tensor weights;
    clattn_tensor lse;
    clattn_tensor positions;
    clattn_kv_cache *cache;
    const int64_t *cache_counts;
} clattn_layer_args;
CLATTN_API clattn_status clattn_layer_create(clattn_context *context, const clattn_layer_desc *desc,
                                             const clattn_layer_weights *weights,
                                             clattn_layer **layer);
CLATTN_API void clattn_layer_destroy(clattn_layer *layer);
CLATTN_API clattn_engine clattn_layer_engine(const clattn_layer *layer);
CLATTN_API clattn_status clattn_layer_warm_up(clattn_layer *layer);
CLATTN_API clattn_status clattn_layer_create_cache(clattn_layer *layer, int64_t batch,
                                                   int64_t capacity, clattn_kv_cache **cache);
CLATTN_API clattn_status clattn_layer_run(clattn_layer *layer, const clattn_layer_args *args,
                                          const clattn_scores *scores, const clattn_sync *sync);
#endif
#ifndef CLATTN_LINEAR_H
#define CLATTN_LINEAR_H
typedef struct clattn_linear clattn_linear;
typedef struct clattn_linear_desc {
    uint32_t struct_size;
    uint32_t flags;
    int32_t engine;
    int32_t weight_dtype;
    clattn_tensor weight;
    clattn_tensor bias;
} clattn_linear_desc;
CLATTN_API clattn_status clattn_linear_create(clattn_context *context,
                                              const clattn_linear_desc *desc,
                                              clattn_linear **linear);
CLATTN_API void clattn_linear_destroy(clattn_linear *linear);
CLATTN_API clattn_status clattn_linear_run(clattn_linear *linear, const clattn_tensor *x,
                                           const clattn_tensor *out, const clattn_sync *sync);
#endif
#ifndef CLATTN_TRAINING_H
#define CLATTN_TRAINING_H
typedef struct clattn_score_grads {
    uint32_t struct_size;
    uint32_t flags;
    clattn_tensor bias;
    clattn_tensor t5_bias;
    clattn_tensor relative_keys;
    clattn_tensor relative_values;
    clattn_tensor sinks;
} clattn_score_grads;
typedef struct clattn_attention_grads {
    uint32_t struct_size;
    uint32_t flags;
    clattn_tensor out;
    clattn_tensor q;
    clattn_tensor k;
    clattn_tensor v;
} clattn_attention_grads;
CLATTN_API clattn_status clattn_attention_backward(clattn_attention *plan,
                                                   const clattn_attention_args *args,
                                                   const clattn_scores *scores,
                                                   const clattn_attention_grads *grads,
                                                   const clattn_score_grads *score_grads,
                                                   const clattn_sync *sync);
typedef struct clattn_layer_grads {
    uint32_t struct_size;
    uint32_t flags;
    clattn_tensor out;
    clattn_tensor x;
    clattn_tensor key;
    clattn_tensor value;
} clattn_layer_grads;
CLATTN_API clattn_status clattn_layer_backward(clattn_layer *layer, const clattn_layer_args *args,
                                               const clattn_scores *scores,
                                               const clattn_layer_grads *grads,
                                               const clattn_layer_weights *weight_grads,
                                               const clattn_score_grads *score_grads,
                                               const clattn_sync *sync);
CLATTN_API clattn_status clattn_layer_set_weights(clattn_layer *layer,
                                                  const clattn_layer_weights *weights,
                                                  const clattn_sync *sync);
typedef struct clattn_linear_grads {
    uint32_t struct_size;
    uint32_t flags;
    clattn_tensor out;
    clattn_tensor x;
    clattn_tensor weight;
    clattn_tensor bias;
} clattn_linear_grads;
CLATTN_API clattn_status clattn_linear_backward(clattn_linear *linear, const clattn_tensor *x,
                                                const clattn_linear_grads *grads,
                                                const clattn_sync *sync);
CLATTN_API clattn_status clattn_linear_set_weights(clattn_linear *linear,
                                                   const clattn_tensor *weight,
                                                   const clattn_tensor *bias,
                                                   const clattn_sync *sync);
CLATTN_API clattn_status clattn_rope_backward(clattn_context *context, const clattn_rope_args *args,
                                              const clattn_rotary *rotary, const clattn_sync *sync);
CLATTN_API clattn_status clattn_encode_backward(clattn_context *context,
                                                const clattn_encode_args *grads,
                                                const clattn_sync *sync);
CLATTN_API clattn_status clattn_accumulate(clattn_context *context, const clattn_tensor *source,
                                           float scale, const clattn_tensor *target,
                                           const clattn_sync *sync);
#endif
#ifndef CLATTN_PROGRAM_CACHE_H
#define CLATTN_PROGRAM_CACHE_H
typedef struct clattn_program_cache_info {
    uint32_t struct_size;
    uint32_t programs;
    uint64_t bytes;
    uint64_t limit_bytes;
    char path[4096];
} clattn_program_cache_info;
CLATTN_API clattn_status clattn_program_cache_describe(const char *cache_dir,
                                                       clattn_program_cache_info *info);
CLATTN_API clattn_status clattn_program_cache_clear(const char *cache_dir);
#endif
#ifndef CLATTN_SELFTEST_H
#define CLATTN_SELFTEST_H
typedef void (*clattn_selftest_fn)(void *user, const char *check, clattn_status status,
                                   double error);
CLATTN_API clattn_status clattn_selftest(clattn_context *context, clattn_engine engine,
                                         clattn_selftest_fn report, void *user);
#endif
#ifndef CLATTN_TUNING_H
#define CLATTN_TUNING_H
CLATTN_API const char *clattn_tuning_name(size_t index);
CLATTN_API clattn_status clattn_tuning_get(clattn_context *context, const char *name,
                                           int64_t *value);
CLATTN_API clattn_status clattn_tuning_set(clattn_context *context, const char *name,
                                           int64_t value);
CLATTN_API clattn_status clattn_tuning_save(clattn_context *context, char *path, size_t capacity);
CLATTN_API clattn_status clattn_tuning_apply_to_clblast(clattn_context *context);
#endif
