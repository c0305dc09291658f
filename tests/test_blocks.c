// Weights in GGUF's block formats.
#include "groups.h"

#include <string.h>

enum { FORMATS = CLATTN_Q1_0 - CLATTN_Q4_0 + 1 };

static void assert_sizes(clattn_context *context, clattn_dtype format, clattn_math math)
{
    // Rows, stored blocks in a row, and outputs: around the tiles, the panels and a run of blocks.
    const int64_t sizes[][3] = {{1, 1, 5},  {1, 65, 33}, {2, 3, 16},  {5, 2, 31},
                                {8, 9, 17}, {9, 17, 32}, {64, 1, 65}, {65, 2, 131}};
    const int64_t block =
        format == CLATTN_Q1_0                                                       ? 128
        : format < CLATTN_Q4_K || format == CLATTN_IQ4_NL || format == CLATTN_MXFP4 ? 32
                                                                                    : 256;
    for (int i = 0; i < COUNT(sizes); i++) {
        const cla_linear_case spec = {sizes[i][0],     sizes[i][1] * block,
                                      sizes[i][2],     i % 4 == 3 ? CLATTN_F16 : CLATTN_F32,
                                      .gaps = i % 2,   .math = math,
                                      .blocks = format};
        assert_ok(trial_on(context, cla_blocks_trial, &spec, i));
    }
}

START_TEST(every_format_is_right_at_tile_edges)
{
    assert_sizes(test_context(), CLATTN_Q4_0 + _i, CLATTN_MATH_EXACT);
}
END_TEST

static bool has_run(clattn_context *context, const char *variant)
{
    bool ran = false;
    for (size_t i = 0; i < clattn_variant_count(); i++) {
        clattn_variant_info info = {sizeof info};
        assert_ok(clattn_variant_describe(context, i, &info));
        ran |= info.flags & CLATTN_VARIANT_RAN && strcmp(info.name, variant) == 0;
    }
    return ran;
}

// The formats differ in what the dot products see: the codes' bits, a table, a minimum, and two
// scales.
static const struct {
    const char *variant;
    clattn_dtype format;
} emulated[] = {{"blocks_cpu_unsigned", CLATTN_Q8_0},    {"blocks_cpu_signed", CLATTN_Q8_0},
                {"blocks_cpu_signed", CLATTN_Q5_K},      {"blocks_gpu_unsigned", CLATTN_Q6_K},
                {"blocks_gpu_signed", CLATTN_Q8_0},      {"blocks_gpu_signed", CLATTN_Q4_1},
                {"blocks_gpu_signed", CLATTN_IQ4_XS},    {"blocks_gpu_unsigned", CLATTN_MXFP4},
                {"blocks_gpu_signed", CLATTN_Q2_K},      {"dot_slabs_emulated", CLATTN_Q5_K},
                {"dot_slabs_emulated_i8mm", CLATTN_Q6_K}};

START_TEST(emulated_dot_products_are_right)
{
    const char *variant = emulated[_i].variant;
    clattn_context *context = new_context((clattn_context_desc){
        .kernel_shape = strstr(variant, "gpu") ? CLATTN_KERNEL_SHAPE_GPU : CLATTN_KERNEL_SHAPE_CPU,
        .variants = variant});
    if (strstr(variant, "i8mm"))
        assert_ok(clattn_tuning_set(context, "cpu_vector_width", 4));
    assert_sizes(context, emulated[_i].format, CLATTN_MATH_FAST);
    ck_assert(has_run(context, variant));
    clattn_context_destroy(context);
}
END_TEST

START_TEST(one_row_reads_its_weights_as_an_image)
{
    clattn_context *context = new_context((clattn_context_desc){
        .flags = CLATTN_CONTEXT_COMPILE_ON_USE, .kernel_shape = CLATTN_KERNEL_SHAPE_GPU});
    assert_ok(clattn_tuning_set(context, "gpu_images", 1));
    for (int i = 0; i < 2; i++)
        assert_ok(trial_on(
            context, cla_blocks_trial,
            &(cla_linear_case){1, i ? 4352 : 256, 67, .blocks = _i ? CLATTN_Q6_K : CLATTN_Q5_0},
            i));
    ck_assert(has_run(context, "blocks_gpu_image") && !has_run(context, "blocks_gpu"));
    clattn_context_destroy(context);
}
END_TEST

// A variant that fails its known answer gives way to another, and only the log says so.
static void count_refusals(void *count, const char *message)
{
    *(int *)count += strstr(message, "is not used") != NULL;
}

START_TEST(the_devices_own_dot_products_are_right)
{
    int refusals = 0;
    clattn_context *context = new_context((clattn_context_desc){
        .flags = CLATTN_CONTEXT_COMPILE_ON_USE, .log = count_refusals, .log_user = &refusals});
    assert_sizes(context, CLATTN_Q4_0 + _i, CLATTN_MATH_FAST);
    bool supported = false, ran = false;
    for (size_t i = 0; i < clattn_variant_count(); i++) {
        clattn_variant_info info = {sizeof info};
        assert_ok(clattn_variant_describe(context, i, &info));
        const bool is_instruction = strcmp(info.operation, "block_linear") == 0 &&
                                    !(info.flags & CLATTN_VARIANT_PORTABLE) &&
                                    !strstr(info.name, "signed") &&
                                    !strstr(info.name, "emulated") && !strstr(info.name, "image") &&
                                    !strstr(info.name, "halves");
        supported |= is_instruction && info.flags & CLATTN_VARIANT_SUPPORTED;
        ran |= is_instruction && info.flags & CLATTN_VARIANT_RAN;
    }
    ck_assert_int_eq(ran, supported);
    ck_assert_int_eq(refusals, 0);
    clattn_context_destroy(context);
}
END_TEST

START_TEST(blocks_stay_about_their_size_on_the_device)
{
    enum { ROWS = 32, COLUMNS = 256 };
    // The bytes of 256 weights in a file, in the order of clattn_dtype.
    static const int64_t stored[FORMATS] = {144, 160, 176, 192, 272, 144, 176,
                                            210, 84,  110, 144, 136, 136, 36};
    static const char zeros[ROWS * 272];
    const clattn_weights_desc desc = {
        sizeof desc,       .dtype = CLATTN_Q4_0 + _i,  .outputs = ROWS,
        .inputs = COLUMNS, .bytes = ROWS * stored[_i], .blocks = zeros};
    clattn_weights *packed = NULL;
    assert_ok(clattn_weights_create(test_context(), &desc, &packed));
    ck_assert_int_ge(clattn_weights_bytes(packed), desc.bytes);
    ck_assert_int_le(clattn_weights_bytes(packed), desc.bytes + 4L * ROWS);
    clattn_weights_destroy(packed);
}
END_TEST

START_TEST(a_scratch_limit_unpacks_in_runs)
{
    clattn_context *context = new_context((clattn_context_desc){.scratch_limit = 1 << 20});
    assert_ok(trial_on(context, cla_blocks_trial,
                       &(cla_linear_case){1100, 256, 333, CLATTN_F16, .blocks = CLATTN_Q4_0}, 1));
    clattn_context_destroy(context);
}
END_TEST

enum { N = 35, K = 40 };

// Multiples of 1/8 from -1 to 7/8 with -1 in every block, which q4_0 holds exactly.
static void fill_exactly(float *weight, int count)
{
    for (int i = 0; i < count; i++)
        weight[i] = i % K % 32 == 0 ? -1 : (float)((i * 7 + i / K) % 16 - 8) / 8;
}

static clattn_weights *rounded(float *weight, int64_t outputs)
{
    clattn_weights *packed = NULL;
    const clattn_weights_desc desc = {sizeof desc, .dtype = CLATTN_Q4_0,
                                      .weight = HOST(weight, outputs, K)};
    assert_ok(clattn_weights_create(test_context(), &desc, &packed));
    return packed;
}

START_TEST(gradients_are_those_of_the_stored_values)
{
    float weight[N * K], x[K], upstream[N], x_grad[K], expected[K] = {0};
    fill_exactly(weight, N * K);
    fill(x, K, 1);
    fill(upstream, N, 2);
    for (int i = 0; i < N * K; i++)
        expected[i % K] += upstream[i / K] * weight[i];
    clattn_linear *linear = NULL;
    const clattn_linear_desc desc = {sizeof desc, 0, test_engine(), CLATTN_Q4_0,
                                     HOST(weight, N, K)};
    assert_ok(clattn_linear_create(test_context(), &desc, &linear));
    const clattn_tensor input = HOST(x, 1, K);
    const clattn_linear_grads grads = {sizeof grads, .out = HOST(upstream, 1, N),
                                       .x = HOST(x_grad, 1, K)};
    assert_ok(clattn_linear_backward(linear, &input, &grads, NULL));
    assert_close(x_grad, expected, K, 1e-5F);
    clattn_linear_destroy(linear);
}
END_TEST

START_TEST(a_layer_takes_packed_weights_beside_tensors)
{
    float weight[K * K], x[3 * K], out[2][3 * K];
    fill_exactly(weight, K * K);
    fill(x, 3 * K, 1);
    const clattn_tensor plain = HOST(weight, K, K);
    clattn_weights *packed = rounded(weight, K);
    const clattn_layer_weights weights[] = {{sizeof *weights, 0, plain, plain, plain, plain},
                                            {sizeof *weights, .k_weight = plain, .q_packed = packed,
                                             .v_packed = packed, .out_packed = packed}};
    for (int i = 0; i < 2; i++) {
        clattn_layer *layer = NULL;
        const clattn_layer_desc desc = {sizeof desc, 0, test_engine(), .heads = 2};
        assert_ok(clattn_layer_create(test_context(), &desc, &weights[i], &layer));
        if (i == 1) {
            assert_refused(clattn_layer_set_weights(layer, &weights[0], NULL), "q_weight cannot");
            assert_refused(clattn_layer_set_weights(layer, &weights[1], NULL), "only a new layer");
        }
        const clattn_layer_args args = {sizeof args, .x = HOST(x, 3, K), .out = HOST(out[i], 3, K)};
        assert_ok(clattn_layer_run(layer, &args, NULL, NULL));
        clattn_layer_destroy(layer);
    }
    assert_close(out[1], out[0], 3 * K, 1e-4F);
    ck_assert_int_eq(clattn_weights_bytes(packed), 64L * 2 * 18);
    clattn_weights_destroy(packed);
}
END_TEST

START_TEST(bad_weights_are_refused_by_name)
{
    float weight[N * K] = {0};
    clattn_weights *packed = NULL;
    const struct {
        clattn_weights_desc desc;
        const char *words;
    } cases[] = {
        {{.dtype = CLATTN_I32, .weight = HOST(weight, N, K)}, "dtype"},
        {{.dtype = CLATTN_F16, .outputs = 1, 32, 64, weight}, "no type of blocks"},
        {{.dtype = CLATTN_Q4_0}, "weight"},
        {{.dtype = CLATTN_Q4_0, .weight = HOST(weight, N, K), .outputs = N}, "describe blocks"},
        {{0, 0, CLATTN_Q4_0, HOST(weight, N, K), 1, 32, 18, weight}, "both"},
        {{.dtype = CLATTN_Q4_K, .outputs = 1, 32, 18, weight}, "multiples of 256"},
        {{.dtype = CLATTN_Q8_0, .outputs = 2, 32, 34, weight}, "takes 68"},
        {{.dtype = CLATTN_Q8_0, .outputs = -1, 32, 34, weight}, "positive"},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        clattn_weights_desc desc = cases[i].desc;
        desc.struct_size = sizeof desc;
        assert_refused(clattn_weights_create(test_context(), &desc, &packed), cases[i].words);
        ck_assert_ptr_null(packed);
    }
    clattn_linear *linear = NULL;
    clattn_linear_desc desc = {sizeof desc, 0, test_engine(), CLATTN_Q5_K, HOST(weight, N, K)};
    assert_fails(clattn_linear_create(test_context(), &desc, &linear), CLATTN_UNSUPPORTED, "q5_k");
    desc = (clattn_linear_desc){sizeof desc, .packed = packed = rounded(weight, N)};
    clattn_context *other = new_context((clattn_context_desc){0});
    assert_refused(clattn_linear_create(other, &desc, &linear), "another context");
    clattn_context_destroy(other);
    desc.weight_dtype = CLATTN_Q8_0;
    assert_refused(clattn_linear_create(test_context(), &desc, &linear), "zero or q4_0");
    clattn_weights_destroy(packed);
}
END_TEST

void add_blocks_tests(TCase *group)
{
    ADD_TESTS(group, {every_format_is_right_at_tile_edges, FORMATS},
              {blocks_stay_about_their_size_on_the_device, FORMATS},
              {a_scratch_limit_unpacks_in_runs, 1}, {gradients_are_those_of_the_stored_values, 1},
              {a_layer_takes_packed_weights_beside_tensors, 1},
              {bad_weights_are_refused_by_name, 1});
}

void add_integer_dots_tests(TCase *group)
{
    ADD_TESTS(group, {the_devices_own_dot_products_are_right, FORMATS});
}

void add_emulated_dots_tests(TCase *group)
{
    ADD_TESTS(group, {one_row_reads_its_weights_as_an_image, 2},
              {emulated_dot_products_are_right, COUNT(emulated)});
}
