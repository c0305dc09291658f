// Stands in for npz.c in a build without libzip. No such archive opens, so none is read.
#include "io/archive.h"

void cla_npz_open(cla_call *call, cla_archive *archive)
{
    cla_fail(call, CLATTN_UNSUPPORTED,
             "%s is a zip archive, such as an npz or a PyTorch pickle, and this build has no "
             "libzip; save it with safetensors",
             archive->path);
}

void cla_npz_list(cla_call *call, cla_archive *archive)
{
    cla_npz_open(call, archive);
}

void cla_npz_describe(cla_call *call, const cla_archive *archive, cla_entry *entry)
{
    (void)call, (void)archive, (void)entry;
}

void cla_npz_read(cla_call *call, const cla_archive *archive, const cla_entry *entry, void *data,
                  int64_t bytes)
{
    (void)call, (void)archive, (void)entry, (void)data, (void)bytes;
}

void cla_npz_close(cla_archive *archive)
{
    (void)archive;
}
