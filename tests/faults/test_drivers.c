// What real drivers are known to do, acted by the shim.
#include "shim.h"
#include "sweep.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

static char logged[4096];

static void keep_line(void *user, const char *message)
{
    (void)user;
    if (strstr(message, "is not used"))
        snprintf(logged, sizeof logged, "%s", message);
}

static clattn_context *gpu_context(clattn_context_desc desc)
{
    logged[0] = '\0';
    desc.kernel_shape = CLATTN_KERNEL_SHAPE_GPU;
    desc.log = keep_line;
    return new_context(desc);
}

static void reset_shim(void)
{
    shim = (shim_state){0};
}

enum { MOST_KERNELS = 128 };

static bool is_listed(const char *const *names, const char *name)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

static void note_launch(void *user, const char *kernel, cl_event event)
{
    (void)event;
    const char **names = user;
    if (is_listed(names, kernel))
        return;
    while (*names)
        names++;
    *names = kernel;
}

static bool is_due(const char *kernel, bool on_gpu)
{
    // These need particular hardware or drivers, and give a known answer before their first use.
    static const char *const special[] = {"chain_cpu",
                                          "dot_slabs_cpu",
                                          "linear_bf16_cpu",
                                          "linear_matrix",
                                          "prefill_matrix",
                                          "quantise_rows",
                                          NULL};
    // On a CPU, projections do not split their sums. No forward pass unpacks its weights.
    const bool for_gpus = strstr(kernel, "_gpu") || strcmp(kernel, "finish_projection") == 0;
    return !is_listed(special, kernel) && strcmp(kernel, "unpack_blocks") != 0 &&
           (on_gpu ? !strstr(kernel, "_cpu") : !for_gpus);
}

// The shim always refuses NULL buffers, sin(), cos() and more than 1024 bytes of arguments.
START_TEST(the_self_test_passes_on_a_strict_driver_and_launches_every_kernel)
{
    const char *launched[MOST_KERNELS + 1] = {0};
    glob_t programs;
    ck_assert_int_eq(glob(PROGRAM_FOLDER "/*.cl", 0, NULL, &programs), 0);
    ck_assert_uint_le(programs.gl_pathc, MOST_KERNELS);
    const clattn_context_desc desc = {sizeof desc, .on_launch = note_launch,
                                      .on_launch_user = (void *)launched};
    clattn_context *context = NULL;
    assert_ok(clattn_context_create(&desc, &context));
    assert_ok(clattn_selftest(context, CLATTN_ENGINE_FUSED, NULL, NULL));
    clattn_context_destroy(context);

    char missed[2048] = "";
    for (size_t i = 0; i < programs.gl_pathc; i++) {
        char *kernel = strrchr(programs.gl_pathv[i], '/') + 1;
        *strrchr(kernel, '.') = '\0';
        if (is_due(kernel, is_listed(launched, "prefill_gpu")) && !is_listed(launched, kernel))
            snprintf(missed + strlen(missed), sizeof missed - strlen(missed), " %s", kernel);
    }
    globfree(&programs);
    ck_assert_msg(!*missed, "src/selftest/selftest.c has no check that launches%s", missed);
}
END_TEST

static const cl_int refusals[] = {CL_SUCCESS, CL_BUILD_PROGRAM_FAILURE, CL_INVALID_BINARY,
                                  CL_INVALID_KERNEL, CL_OUT_OF_HOST_MEMORY};

// With CL_SUCCESS the kernel builds, and reports its limit.
START_TEST(work_groups_shrink_however_a_kernel_is_refused)
{
    clattn_context *context = gpu_context((clattn_context_desc){0});
    shim = (shim_state){.group_limit = 40, .refusal = refusals[_i / 2], .refuses_late = _i % 2};
    assert_ok(trial_on(context, cla_layer_trial,
                       &(cla_layer_case){{1, 2, 1, 40, 40, 20, 12, CLA_WITH_CAUSAL}, {18}}, 1));
    ck_assert_uint_eq(shim.largest_group, 32);
    clattn_context_destroy(context);
}
END_TEST

START_TEST(a_poor_embedded_device_is_refused_by_name)
{
    const shim_state devices[] = {
        {.embedded = true}, {.no_infinities = true}, {.argument_bytes = 256}};
    const char *const lacks[] = {"64-bit integers", "infinities", "bytes of kernel arguments"};
    clattn_context *context = NULL;
    shim = devices[_i];
    assert_fails(clattn_context_create(NULL, &context), CLATTN_UNSUPPORTED, lacks[_i]);
    shim = (shim_state){.embedded = true, .extensions = "cles_khr_int64"};
    clattn_context_destroy(new_context((clattn_context_desc){0}));
}
END_TEST

START_TEST(running_out_of_memory_is_an_error)
{
    clattn_tensor tensor;
    clattn_context *context = test_context();
    shim = (shim_state){.host_memory = 1 << 20};
    assert_fails(clattn_tensor_create(context, CLATTN_F32, CLATTN_SHAPE(1 << 20), &tensor),
                 CLATTN_OUT_OF_MEMORY, "needs 4194304 bytes");
}
END_TEST

static uint32_t flags_of(clattn_context *context, const char *name)
{
    for (size_t i = 0; i < clattn_variant_count(); i++) {
        clattn_variant_info info = {sizeof info};
        assert_ok(clattn_variant_describe(context, i, &info));
        if (strcmp(info.name, name) == 0)
            return info.flags;
    }
    ck_abort_msg("there is no variant %s", name);
}

static clattn_status run_softmax(clattn_context *context)
{
    enum { KEYS = 200 };
    float x[KEYS] = {0};
    const clattn_tensor tensor = HOST(x, KEYS);
    const clattn_status status = clattn_softmax(context, &tensor, NULL, &tensor, NULL);
    if (status == CLATTN_OK)
        assert_close(x + KEYS - 1, &(float){1.0F / KEYS}, 1, 1e-8F);
    return status;
}

// Sub-groups of one work-item, which are right if the driver also says how many there are.
#define SUB_GROUPS(count)                                                                          \
    "#define sub_group_reduce_add(x) (x)\n#define sub_group_reduce_max(x) (x)\n"                   \
    "#define get_sub_group_local_id() 0\n#define get_sub_group_id() get_local_id(0)\n"             \
    "#define get_num_sub_groups() " count "\n"

static const struct {
    const char *prelude, *driver, *variants;
    const char *ran, *logged;
} sub_groups[] = {
    {SUB_GROUPS("GROUP_SIZE"), "Compiler E031.38.11.02", NULL, "softmax_sub_groups", ""},
    {SUB_GROUPS("GROUP_SIZE"), "Compiler E031.37.12.01", NULL, "softmax_gpu", ""},
    {SUB_GROUPS("GROUP_SIZE"), NULL, "portable", "softmax_gpu", ""},
    {SUB_GROUPS("2"), NULL, NULL, "softmax_gpu", "of its check"},
    {SUB_GROUPS("not C"), NULL, NULL, "softmax_gpu", "could not compile"},
};

START_TEST(a_variant_runs_only_if_it_proves_itself)
{
    shim = (shim_state){.extensions = "cl_khr_subgroups",
                        .driver = sub_groups[_i].driver,
                        .prelude = sub_groups[_i].prelude};
    clattn_context *context =
        gpu_context((clattn_context_desc){.variants = sub_groups[_i].variants});
    assert_ok(run_softmax(context));
    ck_assert(flags_of(context, sub_groups[_i].ran) & CLATTN_VARIANT_RAN);
    ck_assert((flags_of(context, "softmax_gpu") ^ flags_of(context, "softmax_sub_groups")) &
              CLATTN_VARIANT_RAN);
    ck_assert_msg(strstr(logged, sub_groups[_i].logged) && !*logged == !*sub_groups[_i].logged,
                  "%s", logged);
    clattn_context_destroy(context);
}
END_TEST

START_TEST(a_verdict_is_cached_and_a_named_variant_is_never_replaced)
{
    shim = (shim_state){.extensions = "cl_khr_subgroups", .prelude = SUB_GROUPS("2")};
    clattn_context *context = gpu_context((clattn_context_desc){.cache_dir = temporary("verdicts"),
                                                                .variants = "softmax_sub_groups"});
    assert_fails(run_softmax(context), CLATTN_WRONG_RESULT, "its check");
    clattn_context_destroy(context);
    context = gpu_context((clattn_context_desc){.cache_dir = temporary("verdicts")});
    assert_ok(run_softmax(context));
    ck_assert_msg(strstr(logged, "earlier run"), "%s", logged);
    clattn_context_destroy(context);
    shim = (shim_state){.extensions = "cl_khr_subgroups_of_another_kind"};
    clattn_context_desc desc = {sizeof desc, 0, CLATTN_KERNEL_SHAPE_GPU,
                                .variants = "portable, softmax_sub_groups"};
    assert_fails(clattn_context_create(&desc, &context), CLATTN_UNSUPPORTED, "cl_khr_subgroups");
    desc.variants = "softmax";
    assert_refused(clattn_context_create(&desc, &context), "no variant 'softmax'");
}
END_TEST

// The cause may have been a full disk.
START_TEST(a_variant_that_did_not_compile_is_tried_again)
{
    shim = (shim_state){.extensions = "cl_khr_subgroups", .prelude = SUB_GROUPS("not C")};
    const char *folder = temporary("failures");
    for (int run = 0; run < 2; run++) {
        clattn_context *context = gpu_context((clattn_context_desc){.cache_dir = folder});
        assert_ok(run_softmax(context));
        ck_assert_int_eq(!!(flags_of(context, "softmax_sub_groups") & CLATTN_VARIANT_RAN), run);
        ck_assert_msg(run || strstr(logged, "OpenCL error"), "%s", logged);
        clattn_context_destroy(context);
        shim.prelude = SUB_GROUPS("GROUP_SIZE");
    }
}
END_TEST

// The check waits for the device, and the application's queue may be waiting for the application.
START_TEST(a_check_does_not_wait_for_the_applications_events)
{
    shim = (shim_state){.extensions = "cl_khr_subgroups", .prelude = SUB_GROUPS("GROUP_SIZE")};
    clattn_context *context = gpu_context((clattn_context_desc){0});
    clattn_tensor x;
    assert_ok(clattn_tensor_create(context, CLATTN_F32, CLATTN_SHAPE(9), &x));
    cl_event gate = clCreateUserEvent(clattn_context_cl_context(context), NULL);
    const clattn_status status =
        clattn_softmax(context, &x, NULL, &x, &(clattn_sync){sizeof(clattn_sync), 1, &gate});
    clSetUserEventStatus(gate, CL_COMPLETE);
    assert_ok(status);
    ck_assert(flags_of(context, "softmax_sub_groups") & CLATTN_VARIANT_RAN);
    clReleaseEvent(gate);
    clattn_tensor_destroy(&x);
    clattn_context_destroy(context);
}
END_TEST

enum { UNTOUCHED, QUEUE_TAKEN, WAIT_LIST, OPTED_IN, SHARINGS };

START_TEST(a_gpus_backlog_is_bounded_unless_that_could_deadlock)
{
    enum { CALLS = 2000 };
    shim = (shim_state){.gpu = true};
    clattn_context *context = gpu_context(
        (clattn_context_desc){.flags = _i == OPTED_IN ? CLATTN_CONTEXT_BOUND_QUEUE : 0});
    clattn_tensor a, b;
    assert_ok(clattn_tensor_create(context, CLATTN_F32, CLATTN_SHAPE(1), &a));
    assert_ok(clattn_tensor_create(context, CLATTN_F32, CLATTN_SHAPE(1), &b));
    cl_event gate = clCreateUserEvent(clattn_context_cl_context(context), NULL);
    if (_i == WAIT_LIST)
        assert_ok(clattn_copy(context, &a, &b, &(clattn_sync){sizeof(clattn_sync), 1, &gate}));
    else if (_i != UNTOUCHED)
        clEnqueueBarrierWithWaitList(clattn_context_queue(context), _i == QUEUE_TAKEN,
                                     _i == QUEUE_TAKEN ? &gate : NULL, NULL);
    for (int i = 0; i < CALLS; i++)
        assert_ok(clattn_copy(context, &a, &b, NULL));
    clSetUserEventStatus(gate, CL_COMPLETE);
    ck_assert_int_eq(shim.largest_backlog < CALLS / 2, _i == UNTOUCHED || _i == OPTED_IN);
    clReleaseEvent(gate);
    clattn_tensor_destroy(&a);
    clattn_tensor_destroy(&b);
    clattn_context_destroy(context);
}
END_TEST

// PoCL compiles again when a kernel is first launched, which only the shim can see.
static void warm_layer(clattn_context *context, clattn_dtype cache_dtype)
{
    enum { D = 20, DV = 12, E = 24 };
    float zeros[2 * D * E] = {0};
    const clattn_layer_weights weights = {sizeof weights,         0,
                                          HOST(zeros, 2L * D, E), HOST(zeros, D, E),
                                          HOST(zeros, DV, E),     HOST(zeros, E, 2L * DV)};
    const clattn_layer_desc desc = {sizeof desc, .engine = test_engine(),
                                    .cache_dtype = cache_dtype, .heads = 2,
                                    .rotary = &(clattn_rotary){sizeof(clattn_rotary)}};
    clattn_layer *layer = NULL;
    assert_ok(clattn_layer_create(context, &desc, &weights, &layer));
    assert_ok(clattn_layer_warm_up(layer));
    clattn_layer_destroy(layer);
}

START_TEST(nothing_compiles_after_a_warm_up)
{
    clattn_context *context =
        new_context((clattn_context_desc){.flags = CLATTN_CONTEXT_COMPILE_ON_USE});
    reset_shim();
    warm_layer(context, CLATTN_F16);
    const uint64_t compiled = stats_of(context).programs_compiled;
    const int launched = shim.kernels_seen;
    const unsigned options[] = {0, CLA_WITH_KEY_MASK | CLA_WITH_SINKS, CLA_WITH_T5,
                                CLA_WITH_DROPOUT, CLA_WITH_SHAW_KEYS | CLA_WITH_SHAW_VALUES};
    const int64_t steps[] = {0, 1, 3, 70};
    for (int i = 0; i < COUNT(options) * COUNT(steps); i++)
        assert_ok(trial_on(
            context, cla_layer_trial,
            &(cla_layer_case){{1 + i % 3, 2, 1, 270, 270, 20, 12, CLA_WITH_CAUSAL | options[i / 4],
                               .gaps = i % 3 == 1, .mixed = true, .kv_dtype = CLATTN_F16},
                              {24 - i % 2},
                              true,
                              &(clattn_rotary){sizeof(clattn_rotary)},
                              steps[i % 4]},
            i));
    assert_ok(trial_on(context, cla_attention_trial,
                       &(cla_attention_case){1, 2, 1, 5, 9, 20, 12, CLA_WITH_ALL, .weights = true},
                       1));
    ck_assert_uint_eq(stats_of(context).programs_compiled, compiled);
    ck_assert_int_eq(shim.kernels_seen, launched);
    clattn_context_destroy(context);
}
END_TEST

void add_strict_driver(TCase *group)
{
    tcase_add_checked_fixture(group, reset_shim, reset_shim);
    ADD_TESTS(group, {the_self_test_passes_on_a_strict_driver_and_launches_every_kernel},
              {nothing_compiles_after_a_warm_up});
}

void add_odd_drivers(TCase *group)
{
    tcase_add_checked_fixture(group, reset_shim, reset_shim);
    ADD_TESTS(group, {work_groups_shrink_however_a_kernel_is_refused, 2 * COUNT(refusals)},
              {a_poor_embedded_device_is_refused_by_name, 3}, {running_out_of_memory_is_an_error},
              {a_variant_runs_only_if_it_proves_itself, COUNT(sub_groups)},
              {a_verdict_is_cached_and_a_named_variant_is_never_replaced},
              {a_variant_that_did_not_compile_is_tried_again},
              {a_check_does_not_wait_for_the_applications_events},
              {a_gpus_backlog_is_bounded_unless_that_could_deadlock, SHARINGS});
}
