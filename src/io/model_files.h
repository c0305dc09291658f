// The files of a model: its tensors, in one archive or in shards, and its config.json.
#ifndef CLA_MODEL_FILES_H
#define CLA_MODEL_FILES_H

#include "io/archive.h"

typedef struct {
    char *folder;
    json_t *config; // NULL without one; for a GGUF file, its keys under transformers' names
    bool is_gguf;
    json_t *tensors;      // name: the number of its shard, or the name that it is tied to
    json_t *shard_names;  // by number
    cla_archive *shards;  // without a path until one has been listed
    cla_archive *current; // the only one whose file is open, as there may be thousands
} cla_model_files;

// Close them even after a failure.
void cla_model_open(cla_call *call, const char *path, cla_model_files *files);
void cla_model_close(cla_model_files *files);

bool cla_model_has(const cla_model_files *files, const char *name);
const cla_entry *cla_model_entry(cla_call *call, cla_model_files *files, const char *name);
clattn_tensor cla_model_read(cla_call *call, cla_model_files *files, const char *name,
                             int32_t dtype);

cla_held cla_model_hold(cla_call *call, cla_model_files *files, const char *name);

// Whether two tensors have the same type, shape and bytes. May miss it in an npz.
bool cla_model_same(cla_call *call, cla_model_files *files, const char *name, const char *other);

// Another JSON file of the folder, to be released; NULL if there is none, as beside a GGUF file.
json_t *cla_model_json(cla_call *call, const cla_model_files *files, const char *name);

#endif
