#include "support.h"

#include <ftw.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static clattn_context *shared;
static char folder[] = "/tmp/clattn-test-XXXXXX";

bool mentions(const char *words)
{
    return strstr(clattn_last_error(), words) != NULL;
}

void assert_close(const float *got, const float *expected, int count, float tolerance)
{
    for (int i = 0; i < count; i++)
        if (!(fabsf(got[i] - expected[i]) <= tolerance))
            ck_abort_msg("element %d is %.9g, expected %.9g", i, got[i], expected[i]);
}

clattn_engine test_engine(void)
{
    const char *name = getenv("CLATTN_TEST_ENGINE");
    return name && strcmp(name, "clblast") == 0 ? CLATTN_ENGINE_CLBLAST : CLATTN_ENGINE_FUSED;
}

clattn_context *new_context(clattn_context_desc desc)
{
    clattn_context *context = NULL;
    desc.struct_size = sizeof desc;
    desc.flags |= (desc.cache_dir ? 0 : CLATTN_CONTEXT_NO_DISK_CACHE) |
                  (desc.tuning_dir ? 0 : CLATTN_CONTEXT_NO_TUNING_FILE);
    assert_ok(clattn_context_create(&desc, &context));
    return context;
}

clattn_context *test_context(void)
{
    if (shared)
        return shared;
    shared = new_context((clattn_context_desc){0});
    // On CPU devices this sends every size to CLBlast's indirect kernel, with KREG = 4.
    if (test_engine() == CLATTN_ENGINE_CLBLAST && !getenv("CLATTN_TEST_STOCK_CLBLAST"))
        assert_ok(clattn_tuning_apply_to_clblast(shared));
    return shared;
}

clattn_context_stats stats_of(clattn_context *context)
{
    clattn_context_stats stats = {sizeof stats};
    assert_ok(clattn_context_get_stats(context, &stats));
    return stats;
}

clattn_status trial_on(clattn_context *context, cla_trial_body *body, const void *spec, int seed)
{
    return cla_trial_run((cla_trial_setup){context, test_engine(), (uint64_t)seed}, body, spec,
                         NULL);
}

void fill(float *data, int count, int seed)
{
    uint32_t state = (uint32_t)seed * 2654435761U + 1;
    for (int i = 0; i < count; i++) {
        state = state * 1664525U + 1013904223U;
        data[i] = (float)(state >> 8) * 0x1p-23F - 1;
    }
}

const char *temporary(const char *name)
{
    static char paths[8][PATH_MAX];
    static unsigned next;
    char *path = paths[next++ % COUNT(paths)];
    snprintf(path, PATH_MAX, "%s/%s", folder, name);
    return path;
}

void write_file(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "wb");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(data, 1, size, file), size);
    ck_assert_int_eq(fclose(file), 0);
}

void write_text(const char *path, const char *text)
{
    write_file(path, text, strlen(text));
}

void add_tests(TCase *group, const test_entry *tests, int count)
{
    for (int i = 0; i < count; i++)
        tcase_add_loop_test(group, tests[i].test, 0, tests[i].rounds ? tests[i].rounds : 1);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int run_groups(const test_group *groups, int count, int argument_count, char **arguments)
{
    Suite *suite = suite_create("clattn");
    SRunner *runner = srunner_create(suite);
    int found = 0;
    for (int word = 1; word < argument_count; word++) {
        for (int i = 0; i < count; i++) {
            if (strcmp(arguments[word], groups[i].name) != 0)
                continue;
            TCase *group = tcase_create(groups[i].name);
            groups[i].add(group);
            suite_add_tcase(suite, group);
            found++;
        }
    }
    const bool ready = found > 0 && found == argument_count - 1 && mkdtemp(folder);
    for (int i = 0; !ready && i < count; i++)
        fprintf(stderr, "%s %s%s", i ? "" : "Name one or more of:", groups[i].name,
                i + 1 < count ? "" : "\n");
    srunner_set_fork_status(runner, CK_NOFORK);
    if (ready) {
        srunner_run_all(runner, CK_ENV);
        nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    }
    const bool passed =
        ready && srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    clattn_context_destroy(shared);
    clattn_release_clblast_programs();
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
