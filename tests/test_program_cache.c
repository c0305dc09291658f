// The disk cache. faults/ adds a full disk, a killed writer and a new driver.
#include "groups.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char cache[PATH_MAX];

static void use_folder(const char *name)
{
    snprintf(cache, sizeof cache, "%s", temporary(name));
}

// Runs one kernel in a new context; returns whether it had to be compiled.
static bool compiles(clattn_context *context)
{
    float value = 0;
    const clattn_tensor source = clattn_host_tensor(&(int32_t){7}, CLATTN_I32, CLATTN_SHAPE(1)),
                        target = HOST(&value, 1);
    for (int run = 0; run < 2; run++)
        assert_ok(clattn_copy(context, &source, &target, NULL));
    const clattn_context_stats stats = stats_of(context);
    clattn_context_destroy(context);
    ck_assert(value == 7 && stats.programs_compiled + stats.programs_from_cache == 1);
    return stats.programs_compiled;
}

static bool compiles_again(void)
{
    return compiles(new_context((clattn_context_desc){.cache_dir = cache}));
}

static clattn_program_cache_info cache_info(void)
{
    clattn_program_cache_info info = {sizeof info};
    assert_ok(clattn_program_cache_describe(cache, &info));
    return info;
}

static void only_entry(char *path)
{
    glob_t found;
    snprintf(path, PATH_MAX, "%s/*.clbin", cache_info().path);
    ck_assert(glob(path, 0, NULL, &found) == 0 && found.gl_pathc == 1);
    snprintf(path, PATH_MAX, "%s", found.gl_pathv[0]);
    globfree(&found);
}

START_TEST(damaged_entries_are_rebuilt)
{
    char path[PATH_MAX];
    use_folder("caché");
    ck_assert(compiles_again() == (_i == 0));
    only_entry(path);
    const off_t size = (off_t)cache_info().bytes,
                places[] = {0, 10, size - 1}; // its magic, key and binary
    const int file = open(path, O_RDWR);
    char byte = 0;
    if (_i < 3)
        ck_assert(pread(file, &byte, 1, places[_i]) == 1 &&
                  pwrite(file, &(char){(char)~byte}, 1, places[_i]) == 1);
    else
        ck_assert_int_eq(ftruncate(file, _i == 3 ? size / 2 : 0), 0);
    close(file);
    ck_assert(compiles_again());
    ck_assert(!compiles_again());
}
END_TEST

START_TEST(the_folder_is_private_and_a_shared_one_is_not_trusted)
{
    struct stat status;
    use_folder("private");
    ck_assert(compiles_again());
    ck_assert(stat(cache_info().path, &status) == 0 && (status.st_mode & 0777) == 0700);
    ck_assert_int_eq(chmod(cache_info().path, 0777), 0);
    ck_assert(compiles_again());
}
END_TEST

START_TEST(no_usable_folder_only_costs_time)
{
    write_text(temporary("a-file"), "");
    use_folder("a-file/below");
    ck_assert(compiles_again() && compiles_again());

    static const char *const names[] = {"HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME",
                                        "CLATTN_CACHE_DIR", "CLATTN_TUNING_DIR"};
    char *saved[COUNT(names)];
    for (int i = 0; i < COUNT(names); i++) {
        const char *value = getenv(names[i]);
        saved[i] = value ? strdup(value) : NULL;
        unsetenv(names[i]);
    }
    clattn_context *context = NULL;
    const clattn_status status = clattn_context_create(NULL, &context);
    for (int i = 0; i < COUNT(names); i++) {
        if (saved[i])
            setenv(names[i], saved[i], 1);
        free(saved[i]);
    }
    assert_ok(status);
    assert_fails(clattn_tuning_save(context, NULL, 0), CLATTN_WRITE_FAILED, "CLATTN_TUNING_DIR");
    ck_assert(compiles(context));
}
END_TEST

static const char *old_file(const char *name, off_t size, time_t written)
{
    const char *path = temporary(name);
    write_text(path, "");
    ck_assert(truncate(path, size) == 0 &&
              utimensat(AT_FDCWD, path, (struct timespec[]){{written}, {written}}, 0) == 0);
    return path;
}

START_TEST(the_oldest_entries_go_and_other_files_stay)
{
    use_folder("capped");
    ck_assert(mkdir(cache, 0700) == 0 && mkdir(cache_info().path, 0700) == 0);
    const off_t half = (off_t)cache_info().limit_bytes / 2;
    const char *older =
        old_file("capped/programs/00000000000000000000000000000000.clbin", half, 1000);
    const char *newer =
        old_file("capped/programs/11111111111111111111111111111111.clbin", half, 2000);
    const char *abandoned =
        old_file("capped/programs/22222222222222222222222222222222.clbin.1.tmp", 9, 3000);
    const char *foreign = old_file("capped/programs/notes.txt", 9, 1);
    ck_assert(compiles_again());
    ck_assert(access(older, F_OK) != 0 && access(newer, F_OK) == 0 && access(abandoned, F_OK) != 0);
    ck_assert_uint_eq(cache_info().programs, 2);
    assert_ok(clattn_program_cache_clear(cache));
    ck_assert(cache_info().programs == 0 && access(foreign, F_OK) == 0);
}
END_TEST

void add_program_cache_tests(TCase *group)
{
    ADD_TESTS(group, {damaged_entries_are_rebuilt, 5},
              {the_folder_is_private_and_a_shared_one_is_not_trusted},
              {no_usable_folder_only_costs_time}, {the_oldest_entries_go_and_other_files_stay});
}
