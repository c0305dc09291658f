// Fast arithmetic rounds x to 8 bits, and real models have elements a hundred times the others.
#include "groups.h"
#include "wide_model.h"

#include <math.h>
#include <string.h>

// The device's own instruction, and then each kind of instruction in each kernel shape.
static const char *const variants[] = {"",
                                       "blocks_cpu_unsigned",
                                       "blocks_cpu_signed",
                                       "dot_slabs_emulated",
                                       "blocks_gpu_unsigned",
                                       "blocks_gpu_signed"};

static clattn_context *context_for(const char *variant)
{
    clattn_context_desc desc = {.flags = CLATTN_CONTEXT_COMPILE_ON_USE, .variants = variant};
    if (*variant)
        desc.kernel_shape =
            strstr(variant, "gpu") ? CLATTN_KERNEL_SHAPE_GPU : CLATTN_KERNEL_SHAPE_CPU;
    return new_context(desc);
}

enum { N = 37, K = 512, MOST_ROWS = 70 };

// Random blocks with a scale of 1/64, and the values that they stand for.
static clattn_weights *random_weights(clattn_context *context, clattn_dtype dtype, float *values)
{
    static uint8_t bytes[N * K / 32 * 34];
    const int size = dtype == CLATTN_Q8_0 ? 34 : 210, scale = dtype == CLATTN_Q8_0 ? 0 : 208,
              count = N * K / (dtype == CLATTN_Q8_0 ? 32 : 256) * size;
    fill(values, N * K, 1);
    for (int i = 0; i < count; i++)
        bytes[i] = i % size == scale       ? 0
                   : i % size == scale + 1 ? 0x24
                                           : (uint8_t)(128 * (values[i % (N * K)] + 1));
    const clattn_weights_desc desc = {sizeof desc, .dtype = dtype, .outputs = N,
                                      .inputs = K, .bytes = count, .blocks = bytes};
    clattn_weights *packed = NULL;
    assert_ok(clattn_weights_create(context, &desc, &packed));
    int32_t ids[N];
    for (int i = 0; i < N; i++)
        ids[i] = i;
    const clattn_embed_args args = {sizeof args,
                                    .ids = clattn_host_tensor(ids, CLATTN_I32, CLATTN_SHAPE(N)),
                                    .out = HOST(values, N, K), .packed = packed};
    assert_ok(clattn_embed(context, &args, NULL));
    return packed;
}

// Every other block has outliers, in words of their own, and each row has them elsewhere.
static void assert_outliers_are_harmless(clattn_linear *linear, const float *weight, int rows,
                                         int outliers)
{
    static float x[MOST_ROWS * K], out[MOST_ROWS * N];
    fill(x, rows * K, rows);
    for (int block = 0; block < rows * K / 32; block++)
        for (int i = 0; i < outliers && (block + block * 32 / K) % 2; i++)
            x[block * 32 + (block * 5 + i * 9) % 32] = block % 3 ? 100 : -100;
    const clattn_tensor input = HOST(x, rows, K), output = HOST(out, rows, N);
    assert_ok(clattn_linear_run(linear, &input, &output, NULL));
    double error = 0, ordinary = 0;
    for (int i = 0; i < rows * N; i++) {
        double sums[2] = {0, 0};
        for (int k = 0; k < K; k++)
            sums[fabsf(x[i / N * K + k]) > 1] += (double)x[i / N * K + k] * weight[i % N * K + k];
        error += pow(out[i] - sums[0] - sums[1], 2);
        ordinary += pow(sums[0], 2);
    }
    // Without outliers this is 0.4%. One scale for all 32 would make it 28%.
    ck_assert_double_lt(sqrt(error / ordinary), 0.006);
}

START_TEST(outliers_leave_their_neighbours_precise)
{
    static float weight[N * K];
    const clattn_dtype dtype = _i % 2 ? CLATTN_Q6_K : CLATTN_Q8_0;
    clattn_context *context = context_for(variants[_i / 2]);
    clattn_weights *packed = random_weights(context, dtype, weight);
    const clattn_linear_desc desc = {sizeof desc, .engine = CLATTN_ENGINE_FUSED,
                                     .math = CLATTN_MATH_FAST, .packed = packed};
    clattn_linear *linear = NULL;
    assert_ok(clattn_linear_create(context, &desc, &linear));
    // With more outliers in a block, the format's own error outweighs that of x.
    const int most = dtype == CLATTN_Q8_0 ? 3 : 1, rows[] = {1, 5, MOST_ROWS};
    for (int i = 0; i < COUNT(rows) * (most + 1); i++)
        assert_outliers_are_harmless(linear, weight, rows[i % COUNT(rows)], i / COUNT(rows));
    clattn_linear_destroy(linear);
    clattn_weights_destroy(packed);
    clattn_context_destroy(context);
}
END_TEST

// Rounds a matrix as GGUF's q8_0 and q4_0 do, but for keeping each scale in f16.
static void round_to_blocks(cla_array *matrix, clattn_dtype dtype)
{
    const int64_t columns = matrix->shape[3];
    for (int64_t first = 0, size = 0; first < cla_array_size(matrix); first += size) {
        double *block = matrix->data + first, extreme = 0;
        size = columns - first % columns < 32 ? columns - first % columns : 32;
        for (int i = 0; i < size; i++)
            extreme = fabs(block[i]) > fabs(extreme) ? block[i] : extreme;
        const double scale = dtype == CLATTN_Q8_0 ? extreme / 127 : extreme / -8;
        for (int i = 0; i < size; i++)
            block[i] = fmin(round(block[i] / scale), dtype == CLATTN_Q8_0 ? 127 : 7) * scale;
    }
}

static double distance(const cla_array *a, const cla_array *b)
{
    double squares = 0;
    for (int64_t i = 0; i < cla_array_size(a); i++)
        squares += pow(a->data[i] - b->data[i], 2);
    return sqrt(squares);
}

// As in GPT-2, each norm makes a few columns far larger than the rest. Two share a block.
static void add_outliers(cla_trial *trial, cla_case_module *norm)
{
    static const int columns[] = {7, 70, 85, 200};
    for (int i = 0; i < WIDE_WIDTH; i++)
        norm->weight.data[i] /= 8;
    for (int i = 0; i < COUNT(columns); i++)
        norm->weight.data[columns[i]] = 6;
    copy_to_tensor(trial, norm);
}

static void run_quantised_model(cla_trial *trial, const void *spec)
{
    const clattn_dtype dtype = *(const clattn_dtype *)spec;
    cla_case_model *model = describe_wide_model(trial);
    cla_case_module *modules[CLA_CASE_BLOCKS * CLA_CASE_ROLES];
    for (int i = 0; i < COUNT(modules); i++) {
        modules[i] = &model->modules[i / CLA_CASE_ROLES][i % CLA_CASE_ROLES];
        if (modules[i]->weight.shape[2] == 1)
            add_outliers(trial, modules[i]);
    }
    const cla_array original = wide_reference(trial, model);
    for (int i = 0; i < COUNT(modules); i++)
        if (modules[i]->weight.shape[2] > 1)
            round_to_blocks(&modules[i]->weight, dtype);
    const cla_array rounded = wide_reference(trial, model);

    // The arithmetic and the cache are the defaults. They must add less than the weights' own
    // error, and plain 8-bit blocks of x would add twice that of q8_0.
    model->options = (clattn_model_options){sizeof model->options, CLATTN_HAS_WEIGHT_DTYPE,
                                            cla_trial_engine(trial), .weight_dtype = dtype};
    const int64_t steps[] = {0, 1, 5};
    for (int i = 0; i < COUNT(steps); i++) {
        const cla_array got = wide_logits(trial, model, steps[i]);
        ck_assert_double_lt(distance(&got, &rounded), distance(&original, &rounded));
    }
}

START_TEST(a_quantised_model_is_faithful_by_default)
{
    const clattn_dtype dtype = _i ? CLATTN_Q4_0 : CLATTN_Q8_0;
    assert_ok(trial_on(test_context(), run_quantised_model, &dtype, 1));
}
END_TEST

// Not every device has dot products.
START_TEST(a_quantised_model_is_faithful_on_emulated_dot_products)
{
    clattn_context *context = context_for(_i ? "blocks_gpu_signed" : "blocks_cpu_unsigned");
    assert_ok(trial_on(context, run_quantised_model, &(clattn_dtype){CLATTN_Q8_0}, 2));
    clattn_context_destroy(context);
}
END_TEST

void add_quantised_model_tests(TCase *group)
{
    ADD_TESTS(group, {a_quantised_model_is_faithful_by_default, 2});
}

void add_outliers_tests(TCase *group)
{
    ADD_TESTS(group, {outliers_leave_their_neighbours_precise, 2 * COUNT(variants)},
              {a_quantised_model_is_faithful_on_emulated_dot_products, 2});
}
