#include "cli/outputs/model_files.h"

#include "cli/outputs/paths.h"
#include "runtime/files/files.h"

#include <clattn/io.h>

#include <string.h>

bool is_one_tensor(const char *path)
{
    return clattn_io_read_shape(path, &(clattn_tensor){0}) == CLATTN_OK;
}

typedef struct {
    const char *folder, *path;
    bool found;
} search;

static void visit(void *user, const char *name)
{
    static const char *const suffixes[] = {".json", ".jinja", ".txt", ".model", ".bin", ".gguf"};
    static const char *const of_modules[] = {"config.json", "model.safetensors"};
    search *in = user;
    if (*name == '.')
        return;
    const cla_path entry = cla_path_join(in->folder, name);
    for (size_t i = 0; i < sizeof of_modules / sizeof of_modules[0]; i++)
        in->found |= same_file(cla_path_join(entry.text, of_modules[i]).text, in->path);
    if (!same_file(entry.text, in->path))
        return;
    for (size_t i = 0; i < sizeof suffixes / sizeof suffixes[0]; i++)
        in->found |= cla_has_suffix(name, suffixes[i]);
    // One tensor there is the result of an earlier run.
    in->found |= cla_has_suffix(name, ".safetensors") && !is_one_tensor(in->path);
}

bool belongs_to_model(session *cli, const char *model, const char *path, bool companions)
{
    clattn_checkpoint *checkpoint = NULL;
    check(cli, clattn_checkpoint_open(model, &checkpoint), "model");
    search in = {.path = path};
    const char *own = NULL;
    for (size_t i = 0; (own = clattn_checkpoint_file(checkpoint, i)); i++) {
        in.found |= same_file(own, path);
        // Only a config.json shows that the folder is the model's own.
        const char *name = cla_base_name(own);
        if (companions && strcmp(name, "config.json") == 0) {
            cla_path folder;
            snprintf(folder.text, sizeof folder.text, "%.*s.", (int)(name - own), own);
            in.folder = folder.text;
            cla_list_folder(in.folder, visit, &in);
        }
    }
    clattn_checkpoint_close(checkpoint);
    return in.found;
}
