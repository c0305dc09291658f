// Every OpenCL call and allocation fails in turn; and devices and disks that misbehave.
#include "paged_walk.h"
#include "selftest/case_model.h"
#include "shim.h"
#include "sweep.h"

#include <malloc.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

extern char **environ;

const char *this_program;
static const char *cache_folder;
static clattn_context *warm_context;
static uint64_t programs_compiled;

static clattn_status from_a_cold_start(float *results)
{
    clattn_context *context = NULL;
    clattn_context_stats stats = {sizeof stats};
    const clattn_context_desc desc = {sizeof desc, CLATTN_CONTEXT_NO_TUNING_FILE,
                                      .cache_dir = cache_folder};
    const clattn_tensor source = clattn_host_tensor((int32_t[VALUES]){7, 8}, CLATTN_I32,
                                                    CLATTN_SHAPE(VALUES)),
                        target = HOST(results, VALUES);
    clattn_status status = clattn_context_create(&desc, &context);
    TRY(clattn_copy(context, &source, &target, NULL));
    TRY(clattn_context_get_stats(context, &stats));
    programs_compiled = stats.programs_compiled;
    clattn_context_destroy(context);
    return status;
}

static clattn_status with_an_empty_cache(float *results)
{
    clattn_program_cache_clear(cache_folder);
    return from_a_cold_start(results);
}

static clattn_status on_the_applications_queue(float *results)
{
    clattn_context *context = NULL;
    const clattn_context_desc desc = {sizeof desc, CLATTN_CONTEXT_NO_TUNING_FILE,
                                      .queue = clattn_context_queue(warm_context)};
    const clattn_status status = clattn_context_create(&desc, &context);
    results[0] = clattn_context_queue(context) == desc.queue ? 1.0F : 0.0F;
    clattn_context_destroy(context);
    return status;
}

static clattn_status through_a_layer(float *results)
{
    float x[VALUES];
    fill(x, VALUES, 1);
    clattn_layer *layer = NULL;
    clattn_tensor hidden = {0};
    cl_event event = NULL;
    clattn_layer_args args = small_args(x, results, 1, L);
    const clattn_tensor result = args.out;
    clattn_status status = create_small_layer(warm_context, &layer);
    TRY(clattn_tensor_create(warm_context, CLATTN_F32, result.rank, result.shape, &hidden));
    TRY(clattn_layer_create_cache(layer, 1, L, &args.cache));
    args.out = hidden;
    TRY(clattn_layer_run(layer, &args, NULL, &(clattn_sync){sizeof(clattn_sync), .event = &event}));
    TRY(clattn_kv_cache_reorder(args.cache, (int64_t[]){0},
                                &(clattn_sync){sizeof(clattn_sync), 1, &event}));
    clattn_kv_cache_destroy(args.cache);
    args.cache = NULL;
    TRY(clattn_layer_backward(layer, &args, NULL,
                              &(clattn_layer_grads){sizeof(clattn_layer_grads), 0, hidden, result},
                              NULL, NULL, NULL));
    if (event)
        clReleaseEvent(event);
    clattn_tensor_destroy(&hidden);
    clattn_layer_destroy(layer);
    clattn_context_release_scratch(warm_context);
    return status;
}

START_TEST(every_failure_is_a_status_and_leaks_nothing)
{
    scenario *const scenarios[] = {through_a_layer, on_the_applications_queue, from_a_cold_start,
                                   with_an_empty_cache};
    warm_context = test_context();
    cache_folder = temporary("cache");
    ck_assert_int_eq(fail_each_call(scenarios[_i]), 0);
}
END_TEST

static clattn_layer *walking_layer;
static paged_walk *walk;
static const char *wrong_in_a_walk;

static clattn_status through_pages(float *results)
{
    const char *wrong = NULL;
    const clattn_status status = take_walk(walking_layer, walk, &wrong);
    results[0] = 1;
    wrong_in_a_walk = wrong_in_a_walk ? wrong_in_a_walk : wrong;
    clattn_context_release_scratch(test_context());
    return status;
}

START_TEST(a_paged_cache_survives_every_failure)
{
    assert_ok(create_small_layer(test_context(), &walking_layer));
    walk = plan_walk(walking_layer, (walk_spec){3, 8, 4, 6});
    ck_assert_int_eq(fail_each_call(through_pages), 0);
    ck_assert_msg(!wrong_in_a_walk, "%s", wrong_in_a_walk);
    free(walk);
    clattn_layer_destroy(walking_layer);
}
END_TEST

static cla_case_model *described;
static bool retry_differed;

static clattn_status generate(clattn_model *model, int32_t tokens[2])
{
    const clattn_sampling sampling = {sizeof sampling, .temperature = 1, .seed = 5};
    const clattn_generate_args args = {
        sizeof args,
        CLATTN_GENERATE_REUSE_CACHE,
        2,
        clattn_host_tensor((int32_t[]){7, 8, 9}, CLATTN_I32, CLATTN_SHAPE(3)),
        .out = clattn_host_tensor(tokens, CLATTN_I32, CLATTN_SHAPE(2)),
        &sampling};
    return clattn_model_generate(model, &args, NULL);
}

// A generation that failed is tried again, on whatever it left in the cache.
static clattn_status through_a_model(float *results)
{
    static int32_t expected[2] = {-1};
    int32_t tokens[2] = {0};
    clattn_model *model = NULL;
    clattn_status status =
        clattn_model_create(test_context(), &described->desc, &described->options, &model);
    TRY(generate(model, tokens));
    if (expected[0] < 0)
        memcpy(expected, tokens, sizeof tokens);
    if (model && status != CLATTN_OK)
        retry_differed |= generate(model, tokens) || memcmp(tokens, expected, sizeof tokens) != 0;
    const clattn_model_args args = {sizeof args, .pooling = CLATTN_POOL_MEAN,
                                    .tokens =
                                        clattn_host_tensor(tokens, CLATTN_I32, CLATTN_SHAPE(1, 2)),
                                    .out = HOST(results, 1, described->width)};
    TRY(clattn_model_run(model, &args, NULL));
    clattn_model_destroy(model);
    clattn_context_release_scratch(test_context());
    return status;
}

static void sweep_a_model(cla_trial *trial, const void *spec)
{
    described = cla_describe_model(trial, spec);
    described->desc.blocks = 1;
    ck_assert_int_eq(fail_each_call(through_a_model), 0);
    ck_assert(!retry_differed);
}

START_TEST(a_model_survives_every_failure)
{
    assert_trial(sweep_a_model, 1, (cla_model_case){.decoder = true});
}
END_TEST

START_TEST(a_lost_device_stays_lost)
{
    float results[VALUES];
    warm_context = new_context((clattn_context_desc){0});
    shim.device_lost = true;
    assert_fails(through_a_layer(results), CLATTN_DEVICE_LOST, "is lost");
    shim.device_lost = false;
    assert_fails(through_a_layer(results), CLATTN_DEVICE_LOST, "create a new context");
    clattn_context_destroy(warm_context);
}
END_TEST

START_TEST(a_thousand_rounds_leave_memory_flat)
{
    float results[VALUES];
    size_t before = 0;
    warm_context = test_context();
    for (int round = -20; round < 1000; round++) {
        before = round == 0 ? mallinfo2().uordblks : before;
        assert_ok(through_a_layer(results));
        assert_ok(on_the_applications_queue(results));
    }
    assert_ok(clattn_context_finish(warm_context));
    ck_assert_uint_lt(mallinfo2().uordblks, before + 100000);
}
END_TEST

START_TEST(work_fits_a_small_largest_allocation)
{
    shim = (shim_state){.max_allocation = 200000};
    clattn_context *context = new_context((clattn_context_desc){0});
    shim.max_allocation = 0;
    assert_ok(trial_on(context, cla_layer_trial,
                       &(cla_layer_case){{6, 2, 1, 200, 200, 20, 12, CLA_WITH_CAUSAL}, {18}}, 1));
    ck_assert_uint_le(shim.largest_buffer, 200000);
    assert_fails(trial_on(context, cla_linear_trial, &(cla_linear_case){300, 300, 3}, 1),
                 CLATTN_OUT_OF_MEMORY, "largest buffer");
    clattn_context_destroy(context);
}
END_TEST

static bool compiles(void)
{
    float results[VALUES] = {0};
    assert_ok(from_a_cold_start(results));
    ck_assert(results[1] == 8);
    return programs_compiled > 0;
}

START_TEST(the_cache_survives_a_full_disk_a_kill_and_a_new_driver)
{
    cache_folder = temporary("troubled");
    float results[VALUES];
    shim = (shim_state){.disk = DISK_FULL};
    const clattn_status status = from_a_cold_start(results);
    shim.disk = DISK_FINE;
    assert_ok(status);

    pid_t child = 0;
    int ending = 0;
    ck_assert_int_eq(
        posix_spawn(&child, this_program, NULL, NULL,
                    (char *[]){(char *)this_program, "--die-writing", (char *)cache_folder, NULL},
                    environ),
        0);
    ck_assert(waitpid(child, &ending, 0) == child && WIFSIGNALED(ending) &&
              WTERMSIG(ending) == SIGKILL);
    clattn_program_cache_info info = {sizeof info};
    assert_ok(clattn_program_cache_describe(cache_folder, &info));
    ck_assert_uint_eq(info.programs, 0);
    ck_assert(compiles() && !compiles());
    shim.driver = "another";
    ck_assert(compiles() && !compiles());
    shim.driver = NULL;
}
END_TEST

static void add_calls(TCase *group)
{
    ADD_TESTS(
        group,
        {every_failure_is_a_status_and_leaks_nothing, test_engine() == CLATTN_ENGINE_FUSED ? 4 : 1},
        {a_paged_cache_survives_every_failure}, {work_fits_a_small_largest_allocation});
}

static void add_surroundings(TCase *group)
{
    ADD_TESTS(group, {a_model_survives_every_failure}, {a_lost_device_stays_lost},
              {a_thousand_rounds_leave_memory_flat},
              {the_cache_survives_a_full_disk_a_kill_and_a_new_driver});
}

int main(int count, char **arguments)
{
    if (!shim_install()) {
        fputs("these tests need the libraries of OpenCL and CLBlast\n", stderr);
        return EXIT_FAILURE;
    }
    this_program = arguments[0];
    if (count == 4 && strcmp(arguments[1], "--die-building") == 0)
        return die_building(arguments + 2);
    if (count == 3 && strcmp(arguments[1], "--die-writing") == 0) {
        cache_folder = arguments[2];
        shim.disk = DISK_KILLS;
        return (int)from_a_cold_start((float[VALUES]){0});
    }
    return run_groups((const test_group[]){{"calls", add_calls},
                                           {"surroundings", add_surroundings},
                                           {"shards", add_shards},
                                           {"files", add_file_faults},
                                           {"strict", add_strict_driver},
                                           {"drivers", add_odd_drivers},
                                           {"trust", add_wrong_drivers},
                                           {"devices", add_devices}},
                      8, count, arguments);
}
