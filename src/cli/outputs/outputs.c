#include "cli/outputs/outputs.h"

#include "cli/outputs/model_files.h"
#include "cli/outputs/paths.h"
#include "cli/system/system.h"

#include <errno.h>
#include <string.h>

static bool is_inside(const char *path, const char *folder)
{
    return strlen(path) > strlen(folder) && same_spelling(path, folder, strlen(folder)) &&
           path[strlen(folder)] == '/';
}

static void refuse_clash(session *cli, const output *one, const output *other)
{
    const bool files = one->target && other->target;
    if ((files && same_spelling(one->target, other->target, CLA_PATH_SIZE)) ||
        (same_file(one->path, other->path) && !same_file(one->path, null_device)))
        usage_error(cli, "--%s and --%s both name one file, as %s and %s", one->flag, other->flag,
                    one->path, other->path);
    if (files && is_inside(other->target, one->target))
        usage_error(cli, "--%s names %s as a file, and --%s needs it as a folder", one->flag,
                    one->path, other->flag);
}

// The folder of a resolved path; with `or_above`, the nearest one that exists.
static bool folder_is_writable(session *cli, const char *target, bool or_above)
{
    char *folder = join_path(cli, target, "");
    folder[strlen(folder) - 1] = '\0';
    for (char *slash = strrchr(folder, '/'); slash; slash = strrchr(folder, '/')) {
        slash[1] = '\0';
        if (cla_may_write(folder))
            return true;
        if (!or_above || errno != ENOENT)
            break;
        *slash = '\0';
    }
    return false;
}

static output *plan(session *cli, const char *flag, const char *path, bool makes_folder)
{
    cla_file_status status;
    const bool exists = cla_path_status(path, &status), is_stream = exists && !status.is_file;
    if (!*cla_base_name(path) || (exists && status.is_folder))
        usage_error(cli, "--%s: '%s' is not the name of a file", flag, path);
    output *file = allocate(cli, 1, sizeof *file), **end = &cli->outputs;
    *file = (output){NULL, flag, path, is_stream ? NULL : keep_path(cli, resolve_path(path))};
    if (is_stream ? !cla_may_write(path)
                  : !file->target || (exists && !may_replace(path)) ||
                        !folder_is_writable(cli, file->target, makes_folder))
        usage_error(cli, "--%s: %s cannot be written: %s", flag, path, strerror(errno));
    for (; *end; end = &(*end)->next)
        refuse_clash(cli, *end, file);
    return *end = file;
}

// An input is FILE or FILE:NAME, and both parts may hold colons.
static bool is_read_from(session *cli, const char *spec, const char *path)
{
    const size_t length = strlen(spec);
    char *file = memcpy(allocate(cli, (int64_t)length, 1), spec, length);
    while (!cla_path_exists(file) && strchr(file, ':'))
        *strrchr(file, ':') = '\0';
    return same_file(file, path);
}

static void refuse_loss(session *cli, const output *file)
{
    int row = 0;
    for (const char *flag = NULL; file->target && (flag = next_file_option(cli, &row));) {
        const char *spec = text_option(cli, flag);
        // A result may take the place of one tensor, as in `rope --x a.npy -o a.npy`.
        if (!output_of(cli, flag) && is_read_from(cli, spec, file->path) &&
            !is_one_tensor(file->path))
            usage_error(cli,
                        "--%s would replace %s, which --%s reads and which is more than one "
                        "tensor; choose another name",
                        file->flag, file->path, flag);
    }
}

static void protect_model(session *cli, const output *file, bool with_companions)
{
    const char *model = text_option(cli, "model");
    if (model && file->target && cla_path_exists(file->target) &&
        belongs_to_model(cli, model, file->path, with_companions))
        usage_error(cli, "--%s would replace %s, which --model reads or needs; choose another name",
                    file->flag, file->path);
}

void plan_outputs(session *cli)
{
    static const char *const flags[] = {"output", "weights-out", "lse-out", "plot"};
    const char *plot = text_option(cli, "plot");
    if (!plot)
        required_option(cli, "output");
    else if (!cla_has_suffix(plot, ".png") && !cla_has_suffix(plot, ".svg"))
        usage_error(cli, "--plot is '%s'; expected a name that ends in .png or .svg", plot);
    for (size_t i = 0; i < sizeof flags / sizeof flags[0]; i++) {
        const char *flag = flags[i], *path = text_option(cli, flag);
        if (!path)
            continue;
        if (strstr(path, ".safetensors:") || strstr(path, ".npz:"))
            usage_error(cli, "--%s: %s names a tensor, and an output is a whole file", flag, path);
        if (cla_has_suffix(path, ".npz"))
            usage_error(cli, "--%s: %s would not be an npz; outputs are .npy or .safetensors", flag,
                        path);
        plan(cli, flag, path, false);
    }
    for (const output *file = cli->outputs; file; file = file->next) {
        protect_model(cli, file, true);
        refuse_loss(cli, file);
    }
}

output *plan_output_in_folder(session *cli, const char *flag, const char *name)
{
    const char *folder = required_option(cli, flag), *path = join_path(cli, folder, name);
    if (!*folder)
        usage_error(cli, "--%s is empty; expected a folder", flag);
    for (const input_file *input = cli->inputs; input; input = input->next)
        if (is_read_from(cli, input->spec, path))
            usage_error(cli, "--%s would replace %s, the input of --%s; choose another folder",
                        flag, path, input->flag);
    output *file = plan(cli, flag, path, true);
    protect_model(cli, file, false); // an earlier run's gradients may lie beside the model
    return file;
}

output *output_of(session *cli, const char *flag)
{
    output *file = cli->outputs;
    while (file && strcmp(file->flag, flag) != 0)
        file = file->next;
    return file;
}

void set_content(output *file, output_writer *write, const void *content)
{
    if (!file)
        return;
    file->write = write;
    file->content = content;
}
