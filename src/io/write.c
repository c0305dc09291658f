// Writing tensors, so that a failure leaves an earlier file as it was.
#include "io/numpy/npy.h"
#include "io/safetensors/safetensors.h"

#include <clattn/io.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char *header;
    size_t header_size, count;
    const clattn_tensor *tensors;
} content;

static bool is_writable(const clattn_tensor *tensor)
{
    if (tensor->rank < 1 || tensor->rank > CLATTN_MAX_RANK || !clattn_dtype_size(tensor->dtype) ||
        tensor->offset < 0)
        return false;
    bool implied = true, packed = true;
    int64_t stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        if (tensor->shape[axis] < 0)
            return false;
        implied &= tensor->strides[axis] == 0;
        packed &= tensor->shape[axis] == 1 || tensor->strides[axis] == stride;
        stride = cla_times(stride, tensor->shape[axis]);
    }
    return stride == 0 || (tensor->host && (implied || packed));
}

static bool write_content(FILE *file, const void *user)
{
    const content *all = user;
    bool sound = fwrite(all->header, 1, all->header_size, file) == all->header_size;
    for (size_t i = 0; i < all->count && sound; i++) {
        const clattn_tensor *tensor = &all->tensors[i];
        const size_t size = clattn_dtype_size(tensor->dtype),
                     elements = (size_t)clattn_tensor_elements(*tensor);
        sound = elements == 0 || fwrite((const char *)tensor->host + (size_t)tensor->offset * size,
                                        size, elements, file) == elements;
    }
    return sound;
}

clattn_status clattn_io_write(const char *path, size_t count, const char *const *names,
                              const clattn_tensor *tensors)
{
    cla_call call = {0};
    if (!cla_given(&call, path) || !cla_given(&call, tensors))
        return call.status;
    for (size_t i = 0; i < count; i++)
        if (!cla_require(&call, is_writable(&tensors[i]),
                         "%s: tensor %zu is not a packed tensor in host memory", path, i))
            return call.status;
    content all = {.count = count, .tensors = tensors};
    if (cla_has_suffix(path, ".safetensors"))
        all.header = cla_safetensors_header(&call, count, names, tensors, &all.header_size);
    else if (cla_require(&call, count == 1,
                         "%s: an npy file holds one tensor, not %zu; name it .safetensors", path,
                         count))
        all.header = cla_npy_header(&call, tensors, &all.header_size);
    if (all.header && !cla_write_whole(path, write_content, &all))
        cla_fail(&call, CLATTN_WRITE_FAILED, "%s could not be written: %s", path, strerror(errno));
    free(all.header);
    return call.status;
}
