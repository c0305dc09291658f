#include "cli/tensors.h"

#include "cli/plot.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_INPUTS = 32 };

static const char *read_flags[MAX_INPUTS];
static int read_count;

static void release_host(void *tensor)
{
    clattn_io_free(tensor);
}

static void release_device(void *tensor)
{
    clattn_tensor_destroy(tensor);
}

static clattn_tensor *owned(void (*release)(void *))
{
    clattn_tensor *tensor = allocate(1, sizeof *tensor);
    at_finish(release, tensor);
    return tensor;
}

static clattn_tensor *read_owned(const char *flag, clattn_dtype dtype)
{
    clattn_tensor *tensor = owned(release_host);
    if (given(flag)) {
        check(clattn_io_read(text_option(flag), dtype, tensor), flag);
        if (read_count < MAX_INPUTS)
            read_flags[read_count++] = flag;
    }
    return tensor;
}

clattn_tensor read_tensor(const char *flag, clattn_dtype dtype)
{
    return *read_owned(flag, dtype);
}

static void release_checkpoint(void *checkpoint)
{
    clattn_checkpoint_close(checkpoint);
}

clattn_checkpoint *open_checkpoint(const char *path, const char *flag)
{
    clattn_checkpoint *checkpoint = NULL;
    check(clattn_checkpoint_open(path, &checkpoint), flag);
    at_finish(release_checkpoint, checkpoint);
    read_flags[read_count] = flag;
    read_count += flag != NULL;
    return checkpoint;
}

void protect_inputs(const char *flag, const char *path)
{
    struct stat target, source;
    for (int i = 0; i < read_count && stat(path, &target) == 0; i++)
        if (stat(text_option(read_flags[i]), &source) == 0 && source.st_dev == target.st_dev &&
            source.st_ino == target.st_ino)
            usage_error("--%s would replace %s, the input of --%s; choose another folder", flag,
                        path, read_flags[i]);
}

clattn_tensor upload(clattn_tensor tensor, clattn_dtype dtype)
{
    clattn_tensor *copy = owned(release_device);
    if (tensor.rank != 0)
        check(clattn_tensor_upload(context(), &tensor, dtype, copy), NULL);
    return *copy;
}

// Only a warning, since padding may hold anything.
static void warn_of_overflow(const char *flag, const clattn_tensor *host)
{
    const float *values = host->host;
    for (int64_t i = 0, count = clattn_tensor_elements(*host); i < count; i++) {
        if (isfinite(values[i]) && fabsf(values[i]) > 65504) {
            fprintf(
                stderr,
                "clattn: warning: --%s holds %g, which is infinite as f16; bf16 has the range\n",
                flag, values[i]);
            return;
        }
    }
}

clattn_tensor device_input(const char *flag)
{
    clattn_tensor *host = read_owned(flag, CLATTN_F32);
    if (dtype_option() == CLATTN_F16)
        warn_of_overflow(flag, host);
    const clattn_tensor copy = upload(*host, dtype_option());
    clattn_io_free(host);
    return copy;
}

clattn_tensor device_output(clattn_dtype dtype, int32_t rank, const int64_t *shape)
{
    clattn_tensor *tensor = owned(release_device);
    check(clattn_tensor_create(context(), dtype, rank, shape, tensor), NULL);
    return *tensor;
}

clattn_tensor download(clattn_tensor tensor)
{
    if (tensor.host || tensor.rank == 0)
        return tensor;
    const clattn_tensor copy =
        clattn_host_tensor(allocate(clattn_tensor_elements(tensor), sizeof(float)), CLATTN_F32,
                           tensor.rank, tensor.shape);
    check(clattn_copy(context(), &tensor, &copy, NULL), NULL);
    return copy;
}

void expect_rank(const char *flag, clattn_tensor tensor, int32_t lowest, int32_t highest,
                 const char *axes)
{
    if (tensor.rank == 0 || (tensor.rank >= lowest && tensor.rank <= highest))
        return;
    char shape[128] = "";
    for (int32_t axis = 0; axis < tensor.rank; axis++)
        snprintf(shape + strlen(shape), sizeof shape - strlen(shape), "%s%" PRId64,
                 axis ? ", " : "", tensor.shape[axis]);
    usage_error("--%s: %s has shape [%s]; expected %s", flag, text_option(flag), shape, axes);
}

clattn_tensor split_heads(const char *flag, clattn_tensor tensor, int64_t heads)
{
    expect_rank(flag, tensor, 3, 3, "[B, L, heads*size], since --heads is given");
    if (tensor.rank != 0 && tensor.shape[2] % heads != 0)
        usage_error("--%s: %s has width %" PRId64 ", which does not divide into %" PRId64 " heads",
                    flag, text_option(flag), tensor.shape[2], heads);
    return clattn_tensor_heads(tensor, heads);
}

static void check_output(const char *flag, const char *path)
{
    const char *slash = strrchr(path, '/'), *suffix = strrchr(path, '.');
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    struct stat status;
    const bool exists = stat(path, &status) == 0;
    if (!*path || (exists && S_ISDIR(status.st_mode)))
        usage_error("--%s: '%s' is not the name of a file", flag, path);
    if (strstr(path, ".safetensors:") || strstr(path, ".npz:"))
        usage_error("--%s: %s names a tensor, and an output is a whole file", flag, path);
    if (suffix && strcasecmp(suffix, ".npz") == 0)
        usage_error("--%s: %s would not be an npz; outputs are .npy or .safetensors", flag, path);
    if (access(exists && !S_ISREG(status.st_mode) ? path : folder, W_OK) != 0)
        usage_error("--%s: %s cannot be written: %s", flag, path, strerror(errno));
}

void check_outputs(void)
{
    static const char *const flags[] = {"output", "weights-out", "lse-out", "plot"};
    if (!given("plot"))
        required_option("output");
    check_plot_format();
    for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++) {
        const char *path = text_option(flags[i]);
        if (path)
            check_output(flags[i], path);
        for (size_t other = 0; path && other < i; other++)
            if (given(flags[other]) && strcmp(text_option(flags[other]), path) == 0 &&
                strcmp(path, "/dev/null") != 0)
                usage_error("--%s and --%s both name %s", flags[other], flags[i], path);
    }
}

void write_tensor(const char *flag, const char *name, clattn_tensor tensor)
{
    if (!given(flag))
        return;
    const clattn_tensor host = download(tensor);
    check(clattn_io_write(text_option(flag), 1, &name, &host), flag);
}

// Whether the message has the flag as a word, with underscores for its dashes.
static bool mentions(const char *message, const char *flag)
{
    for (const char *at = message; *at; at++) {
        size_t i = 0;
        while (flag[i] && at[i] == (flag[i] == '-' ? '_' : flag[i]))
            i++;
        if (!flag[i] && (at == message || at[-1] == ' ') && !isalnum((unsigned char)at[i]) &&
            at[i] != '_')
            return true;
    }
    return false;
}

void name_inputs_in(const char *message)
{
    for (int i = 0; i < read_count; i++)
        if (mentions(message, read_flags[i]))
            fprintf(stderr, "  where --%s is %s\n", read_flags[i], text_option(read_flags[i]));
}
