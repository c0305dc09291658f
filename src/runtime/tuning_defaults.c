// Tunings that ship with the library, as data in the tuning file's own syntax.
#include "runtime/tuning.h"

#include "runtime/arithmetic.h"

enum { ANY = -1 };

// Every row that matches a device is applied, in order, so general rows come first: type, then
// vendor, then device. To add a device, paste what `clattn tune` changed for it.
static const struct {
    int type;
    int vector_width;
    const char *vendor, *name; // parts, in any letter case
    const char *values;
} rows[] = {
    {ANY, ANY, "", "",
     "engine 1\n slice_mib 256\n launch_mflop 2000\n"
     "cpu_vector_width 4\n cpu_tile_height 6\n cpu_key_block 144\n cpu_strips 16\n"
     "cpu_linear_kib 256\n"
     "gpu_team 256\n gpu_attention_quads 1\n gpu_matmul_quads 1\n gpu_depth 16\n"
     "gpu_groups_per_unit 4\n gpu_sub_groups 1\n"
     "clblast_tile 0\n clblast_team_side 4\n clblast_vector_m 8\n clblast_vector_n 4\n"
     "clblast_kreg 4\n"},
    // No watchdog limits a CPU's launches, and CLBlast's own table has little for CPUs.
    {CLATTN_DEVICE_CPU, ANY, "", "",
     "slice_mib 32\n launch_mflop 100000\n gpu_groups_per_unit 2\n clblast_tile 32\n"},
    {CLATTN_DEVICE_CPU, 8, "", "", "cpu_vector_width 8\n"},
    // AVX-512 has registers for 12 rows, but rows 4 KiB apart would then fill one set of the cache.
    {CLATTN_DEVICE_CPU, 16, "", "",
     "cpu_vector_width 16\n cpu_tile_height 8\n cpu_linear_kib 512\n"},
};

cla_tuning cla_tuning_defaults(const cla_device *device)
{
    const clattn_device_info *info = &device->info;
    cla_tuning tuning = {0};
    cla_call call = {0};
    for (size_t i = 0; i < CLA_COUNT(rows); i++)
        if ((rows[i].type == ANY || rows[i].type == info->type) &&
            (rows[i].vector_width == ANY || rows[i].vector_width == (int)info->vector_width) &&
            cla_contains(info->vendor, rows[i].vendor) && cla_contains(info->name, rows[i].name))
            cla_tuning_parse(&call, rows[i].values, &tuning);
    return tuning;
}
