// One run of a program. Each step works out its shapes and enqueues; none waits for the device.
#ifndef ORT_RUN_H
#define ORT_RUN_H

#include "program/program.h"

enum { TEMPORARIES = 16 };

struct run {
    job *work;
    device *device;
    clattn_context *context;
    OrtKernelContext *kernel;
    tensor *tensors; // by the values' indices
    tensor temporaries[TEMPORARIES];
    int temporary_count;
};

void run_program(job *work, const program *code, OrtKernelContext *kernel);

// Runs the steps that a fused one stands for. Each has one output, which only the next reads.
void run_parts(run *state, const step *fused);

// The content of a step's input, which may be NULL.
const tensor *run_read(const run *state, const value *input);

static inline clattn_tensor run_view(const run *state, const value *input)
{
    return run_read(state, input)->view;
}

// Packed memory for a step's output, which is the application's if the value leaves the program.
// It has the type of the value if that has one, and else `dtype`.
clattn_tensor run_write(run *state, const value *output, int32_t dtype, int rank,
                        const int64_t *shape);

// The same for an output that is shaped as `input`, whose memory it takes if nothing else needs
// that.
clattn_tensor run_overwrite(run *state, const step *self, const value *input);

// Makes a view the content of a step's output. It may be copied if the value leaves the program.
void run_alias(run *state, const value *output, tensor content);

// Packed memory on the device, and zeroed memory on the host, that last until the step ends.
tensor run_temporary(run *state, int32_t dtype, int rank, const int64_t *shape);
clattn_tensor run_on_host(run *state, int32_t dtype, int rank, const int64_t *shape);

void run_copy(run *state, clattn_tensor source, clattn_tensor target);
void run_fill(run *state, float number, clattn_tensor target);

// With no memory yet.
tensor tensor_packed(int32_t dtype, int rank, const int64_t *shape);

// Hands it a buffer, which may be NULL.
void tensor_place(tensor *content, buffer *memory, int64_t byte_offset);

int64_t tensor_bytes(const tensor *content);
void tensor_release(tensor *content);

// The type in which to keep what is computed from values of `dtype`. See widen.c.
static inline int32_t widened(int32_t dtype)
{
    return dtype == CLATTN_F16 ? CLATTN_F32 : dtype;
}

static inline bool is_integer(int32_t dtype)
{
    return dtype == CLATTN_I32 || dtype == CLATTN_I64;
}

static inline int64_t integer_at(const clattn_tensor *integers, int64_t index)
{
    return integers->dtype == CLATTN_I32 ? ((const int32_t *)integers->host)[index]
                                         : ((const int64_t *)integers->host)[index];
}

// A place from 0 to `size`. A negative one counts from the end.
static inline int64_t clamp_index(int64_t index, int64_t size)
{
    if (index < 0)
        return index < -size ? 0 : index + size;
    return index < size ? index : size;
}

// 0 if the tensor is absent.
static inline int64_t last_size(const clattn_tensor *view)
{
    return view->rank > 0 ? view->shape[view->rank - 1] : 0;
}

bool same_shape(const clattn_tensor *a, const clattn_tensor *b);

// "[2, 4, 100]"
typedef struct {
    char text[96];
} shape_text;
shape_text format_shape(const clattn_tensor *view);
#define SHAPE_OF(view) format_shape(&(view)).text

#endif
