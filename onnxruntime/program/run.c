#include "program/run.h"

#include "device/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Beyond any memory, and small enough that sizes cannot overflow.
#define TOO_MANY ((int64_t)1 << 56)

tensor tensor_packed(int32_t dtype, int rank, const int64_t *shape)
{
    tensor made = {{.dtype = dtype, .rank = rank ? rank : 1, .shape = {1}}, .scalar = rank == 0};
    int64_t stride = 1;
    for (int axis = made.view.rank - 1; axis >= 0; axis--) {
        const int64_t size = made.view.shape[axis] = rank ? shape[axis] : 1;
        made.view.strides[axis] = stride;
        if (size > 1)
            stride = stride < TOO_MANY / size ? stride * size : TOO_MANY;
    }
    return made;
}

void tensor_place(tensor *content, buffer *memory, int64_t byte_offset)
{
    content->memory = memory;
    if (memory) {
        content->view.buffer = memory->bytes.buffer;
        content->view.offset = byte_offset / (int64_t)clattn_dtype_size(content->view.dtype);
    }
}

int64_t tensor_bytes(const tensor *content)
{
    const int64_t count = clattn_tensor_elements(content->view);
    return (count < TOO_MANY ? count : TOO_MANY) * (int64_t)clattn_dtype_size(content->view.dtype);
}

void tensor_release(tensor *content)
{
    buffer_release(content->memory);
    free(content->owned);
    *content = (tensor){0};
}

bool same_shape(const clattn_tensor *a, const clattn_tensor *b)
{
    return a->rank == b->rank && a->rank >= 0 &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

shape_text format_shape(const clattn_tensor *view)
{
    shape_text made = {"["};
    size_t length = 1;
    for (int axis = 0; axis < view->rank; axis++)
        length += (size_t)snprintf(made.text + length, sizeof made.text - length, "%s%" PRId64,
                                   axis ? ", " : "", view->shape[axis]);
    made.text[length] = ']';
    return made;
}

const tensor *run_read(const run *state, const value *input)
{
    static const tensor absent;
    if (!input)
        return &absent;
    return input->constant ? &input->resident : &state->tensors[input->index];
}

// Gives the tensor the memory of one of ONNX Runtime's.
static void attach(run *state, tensor *content, const OrtValue *outside, bool kept)
{
    const range bytes = memory_of(state->work, outside);
    if (is_integer(content->view.dtype) || (!kept && bytes.size > device_limit(state->device))) {
        memory_on_host(state->work, bytes, kept);
        content->view.host = bytes.start;
    } else if (ok(state->work) && bytes.size > 0 && !memory_is_ours(outside)) {
        tensor_place(content,
                     kept ? buffer_upload(state->work, state->device, bytes.start, bytes.size)
                          : buffer_take(state->work, state->device, bytes.size),
                     0);
        content->destination = kept ? NULL : bytes.start;
    } else {
        int64_t offset = 0;
        buffer *memory = memory_on_device(state->work, state->device, bytes, kept, &offset);
        tensor_place(content, memory, offset);
    }
}

static void read_input(run *state, const value *input)
{
    job *work = state->work;
    const OrtValue *outside = NULL;
    OrtTensorTypeAndShapeInfo *info = NULL;
    size_t rank = 0;
    int64_t shape[4] = {0};
    CALL_ORT(work, ort->KernelContext_GetInput(state->kernel, (size_t)input->input, &outside));
    CALL_ORT(work, ort->GetTensorTypeAndShape(outside, &info));
    CALL_ORT(work, ort->GetDimensionsCount(info, &rank));
    require(work, rank <= 4, "%s has %zu axes, and the most is 4", input->name, rank);
    if (CALL_ORT(work, ort->GetDimensions(info, shape, rank))) {
        state->tensors[input->index] = tensor_packed(input->dtype, (int)rank, shape);
        attach(state, &state->tensors[input->index], outside, true);
    }
    ort->ReleaseTensorTypeAndShapeInfo(info);
}

static void give_memory(run *state, tensor *content, bool on_host)
{
    const int64_t size = tensor_bytes(content);
    if (!on_host)
        tensor_place(content, buffer_take(state->work, state->device, size), 0);
    else if (require(state->work, size < PTRDIFF_MAX, "%s is too large", SHAPE_OF(content->view)))
        content->view.host = content->owned = allocate(state->work, (size_t)size, 1);
}

static const OrtValue *outside_of(run *state, const value *output, int rank, const int64_t *shape)
{
    OrtValue *outside = NULL;
    CALL_ORT(state->work, ort->KernelContext_GetOutput(state->kernel, (size_t)output->output, shape,
                                                       (size_t)rank, &outside));
    return outside;
}

clattn_tensor run_write(run *state, const value *output, int32_t dtype, int rank,
                        const int64_t *shape)
{
    if (!output || !ok(state->work))
        return (clattn_tensor){0};
    tensor *content = &state->tensors[output->index];
    *content = tensor_packed(output->dtype >= 0 ? output->dtype : widened(dtype), rank, shape);
    const OrtValue *outside = output->output < 0 ? NULL : outside_of(state, output, rank, shape);
    if (outside)
        attach(state, content, outside, false);
    else
        give_memory(state, content, is_integer(content->view.dtype));
    return content->view;
}

// Whether the tensor could be the output's memory: it is packed, has the right type, and fills most
// of a buffer that this run has taken for itself.
static bool can_become(const tensor *content, const value *output)
{
    const clattn_tensor *view = &content->view,
                        packed = tensor_packed(view->dtype, view->rank, view->shape).view;
    bool fits = content->memory && content->memory->pooled && !content->memory->is_mirror &&
                view->offset == 0 && 2 * tensor_bytes(content) > content->memory->bytes.shape[0] &&
                view->dtype == (output->dtype >= 0 ? output->dtype : widened(view->dtype));
    for (int axis = 0; axis < view->rank; axis++)
        fits &= view->shape[axis] == 1 || view->strides[axis] == packed.strides[axis];
    return fits;
}

clattn_tensor run_overwrite(run *state, const step *self, const value *input)
{
    const tensor *content = run_read(state, input);
    const clattn_tensor *view = &content->view;
    const value *output = self->out[0];
    if (input->last_reader != self || output->output >= 0 || !can_become(content, output) ||
        atomic_load(&content->memory->users) > 1)
        return run_write(state, output, view->dtype, view->rank, view->shape);
    run_alias(state, output, *content);
    return *view;
}

void run_copy(run *state, clattn_tensor source, clattn_tensor target)
{
    CALL(state->work, clattn_copy(state->context, &source, &target, NULL));
}

void run_fill(run *state, float number, clattn_tensor target)
{
    const int64_t width = last_size(&target);
    clattn_tensor row = run_on_host(state, CLATTN_F32, 1, &width);
    if (!row.host)
        return;
    for (int64_t i = 0; i < width; i++)
        ((float *)row.host)[i] = number;
    row = clattn_host_tensor(row.host, CLATTN_F32, target.rank, target.shape);
    row.strides[target.rank - 1] = 1;
    run_copy(state, row, target);
}

void run_alias(run *state, const value *output, tensor content)
{
    const clattn_tensor *view = &content.view;
    if (!ok(state->work))
        return;
    const int rank = content.scalar ? 0 : view->rank;
    if (output->output >= 0) {
        const OrtValue *outside = outside_of(state, output, rank, view->shape);
        if (!outside || !memory_is_ours(outside) || !can_become(&content, output)) {
            run_copy(state, *view, run_write(state, output, view->dtype, rank, view->shape));
            return;
        }
        memory_adopt(state->work, memory_of(state->work, outside), content.memory);
    }
    state->tensors[output->index] = (tensor){*view, content.scalar, buffer_retain(content.memory)};
}

static tensor add_temporary(run *state, int32_t dtype, int rank, const int64_t *shape, bool on_host)
{
    if (!require(state->work, state->temporary_count < TEMPORARIES, "too many temporary tensors"))
        return (tensor){0};
    tensor *made = &state->temporaries[state->temporary_count++];
    *made = tensor_packed(dtype, rank, shape);
    give_memory(state, made, on_host);
    return *made;
}

tensor run_temporary(run *state, int32_t dtype, int rank, const int64_t *shape)
{
    return add_temporary(state, dtype, rank, shape, false);
}

clattn_tensor run_on_host(run *state, int32_t dtype, int rank, const int64_t *shape)
{
    return add_temporary(state, dtype, rank, shape, true).view;
}

static void run_step(run *state, const step *current)
{
    state->work->subject = current->subject;
    for (int i = 0; i < STEP_INPUTS; i++) {
        const value *input = current->in[i];
        if (input && input->input >= 0 && !run_view(state, input).rank)
            read_input(state, input);
    }
    if (ok(state->work))
        current->kind->run(state, current);
    for (int i = 0; i < STEP_OUTPUTS; i++) {
        const tensor *made = run_read(state, current->out[i]);
        const clattn_tensor *view = &made->view;
        if (made->destination)
            run_copy(state, *view,
                     clattn_host_tensor(made->destination, view->dtype, view->rank, view->shape));
    }
    while (state->temporary_count > 0)
        tensor_release(&state->temporaries[--state->temporary_count]);
    for (int i = 0; i < STEP_INPUTS; i++)
        if (current->in[i] && current->in[i]->last_reader == current)
            tensor_release(&state->tensors[current->in[i]->index]);
    for (int i = 0; i < STEP_OUTPUTS; i++)
        if (current->out[i] && !current->out[i]->last_reader)
            tensor_release(&state->tensors[current->out[i]->index]);
}

void run_parts(run *state, const step *fused)
{
    for (const step *part = fused->parts; part && ok(state->work); part = part->next)
        part->kind->run(state, part);
    for (const step *part = fused->parts; part && part->next; part = part->next)
        tensor_release(&state->tensors[part->out[0]->index]);
}

void run_program(job *work, const program *code, OrtKernelContext *kernel)
{
    run state = {work, code->session->device, device_context(code->session->device), kernel,
                 allocate(work, (size_t)code->value_count, sizeof(tensor))};
    if (!state.tensors)
        return;
    for (const step *each = code->steps; each && ok(work); each = each->next)
        run_step(&state, each);
    for (int i = 0; !ok(work) && i < code->value_count; i++)
        tensor_release(&state.tensors[i]);
    free(state.tensors);
}
