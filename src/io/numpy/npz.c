#include "io/numpy/npz.h"

#include "io/numpy/npy.h"

#include <zip.h>

#include <stdlib.h>
#include <string.h>

enum { MAX_DEFLATE_RATIO = 1032 };

static bool open_zip(cla_call *call, const cla_source *source, zip_t **zip)
{
    int code = 0;
    if (cla_ok(call) && !*zip)
        *zip = zip_open(cla_long_path(source->path).text, ZIP_RDONLY, &code);
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    cla_expect_file(call, *zip, "%s is a cut or damaged npz: %s", source->path,
                    zip_error_strerror(&error));
    zip_error_fini(&error);
    return cla_ok(call);
}

void cla_npz_list(cla_call *call, const cla_source *source, cla_entries *entries)
{
    zip_t *zip = NULL;
    if (!open_zip(call, source, &zip))
        return;
    const uint64_t members = (uint64_t)zip_get_num_entries(zip, 0);
    entries->items = cla_allocate(call, members, sizeof(cla_entry));
    for (uint64_t i = 0; i < members && cla_ok(call); i++) {
        const char *name = zip_get_name(zip, i, 0);
        if (name && cla_ends_with(name, ".pkl"))
            cla_fail(call, CLATTN_BAD_FILE,
                     "%s is a PyTorch pickle (.bin or .pt), which could run code and is not read; "
                     "save it with safetensors",
                     source->path);
        else if (name && cla_ends_with(name, ".npy") && !cla_starts_with(name, "__MACOSX/"))
            entries->items[entries->count++] =
                (cla_entry){cla_copy_text(call, name, strlen(name) - 4), .member = i};
    }
    cla_npz_close(&zip);
}

// Reads `bytes` after skipping `skip`, which is at most a header.
static void read_member(cla_call *call, const cla_source *source, zip_t *zip,
                        const cla_entry *entry, int64_t skip, void *data, int64_t bytes,
                        bool to_end)
{
    char *skipped = cla_allocate(call, (size_t)skip + 1, 1);
    zip_file_t *member = skipped ? zip_fopen_index(zip, entry->member, 0) : NULL;
    // The checksum is verified by the read that finds the end.
    const bool whole = member && zip_fread(member, skipped, (zip_uint64_t)skip) == skip &&
                       zip_fread(member, data, (zip_uint64_t)bytes) == bytes &&
                       (!to_end || zip_fread(member, skipped, 1) >= 0);
    cla_source_unchanged(call, source);
    cla_expect_file(call, whole, "%s:%s is cut short or damaged: %s", source->path, entry->name,
                    member ? zip_file_strerror(member) : zip_strerror(zip));
    if (member)
        zip_fclose(member);
    free(skipped);
}

void cla_npz_describe(cla_call *call, const cla_source *source, zip_t **zip, cla_entry *entry)
{
    char what[CLA_MESSAGE_SIZE / 2];
    snprintf(what, sizeof what, "%s:%s", source->path, entry->name);
    zip_stat_t status;
    if (!open_zip(call, source, zip) ||
        !cla_expect_file(call,
                         zip_stat_index(*zip, entry->member, 0, &status) == 0 &&
                             status.comp_size <= (uint64_t)source->status.size &&
                             status.size <=
                                 status.comp_size *
                                     (status.comp_method == ZIP_CM_STORE ? 1 : MAX_DEFLATE_RATIO),
                         "%s claims more data than the file can hold", what))
        return;
    const int64_t head_size = cla_min((int64_t)status.size, CLA_NPY_HEAD_SIZE);
    char *head = cla_allocate(call, (size_t)head_size, 1);
    read_member(call, source, *zip, entry, 0, head, head_size, false);
    cla_npy_parse(call, what, head, (size_t)head_size, (int64_t)status.size, entry);
    free(head);
}

void cla_npz_read(cla_call *call, const cla_source *source, zip_t **zip, const cla_entry *entry,
                  void *data)
{
    if (open_zip(call, source, zip))
        read_member(call, source, *zip, entry, entry->offset, data,
                    cla_stored_bytes(&entry->stored), true);
}

void cla_npz_close(zip_t **zip)
{
    if (*zip)
        zip_discard(*zip);
    *zip = NULL;
}
