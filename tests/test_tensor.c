// Copies, conversions, dropout and sums.
#include "groups.h"

#include <math.h>

static void convert(const void *from, clattn_dtype from_type, void *to, clattn_dtype to_type,
                    int64_t count)
{
    const clattn_tensor source = clattn_host_tensor(from, from_type, 1, &count),
                        target = clattn_host_tensor(to, to_type, 1, &count);
    assert_ok(clattn_copy(test_context(), &source, &target, NULL));
}

// Repeated, so that both the vector path and its tail convert each value.
START_TEST(floats_round_to_nearest_even)
{
    const float values[] = {1 + 0x1p-11F, 1 + 0x3p-11F, 1 + 0x1p-8F, 1 + 0x3p-8F,
                            70000,        -INFINITY,    0x1p-24F};
    const uint16_t halves[] = {0x3c00, 0x3c02, 0x3c04, 0x3c0c, 0x7c00, 0xfc00, 0x0001};
    const uint16_t bfloats[] = {0x3f80, 0x3f80, 0x3f80, 0x3f82, 0x4789, 0xff80, 0x3380};
    float source[23];
    uint16_t got[23];
    for (int i = 0; i < COUNT(source); i++)
        source[i] = values[i % COUNT(values)];
    convert(source, CLATTN_F32, got, _i ? CLATTN_BF16 : CLATTN_F16, COUNT(source));
    for (int i = 0; i < COUNT(source); i++)
        ck_assert_uint_eq(got[i], (_i ? bfloats : halves)[i % COUNT(values)]);
    convert(&(uint32_t){0x7fffffff}, CLATTN_F32, got, _i ? CLATTN_BF16 : CLATTN_F16, 1);
    convert(got, _i ? CLATTN_BF16 : CLATTN_F16, source, CLATTN_F32, 1);
    ck_assert(isnan(source[0]));
}
END_TEST

START_TEST(integers_saturate_and_keep_their_digits)
{
    int32_t narrow[3] = {0};
    uint8_t flags[3] = {0};
    convert((int64_t[]){INT64_MIN, 16777217, INT64_MAX}, CLATTN_I64, narrow, CLATTN_I32, 3);
    ck_assert(narrow[0] == INT32_MIN && narrow[1] == 16777217 && narrow[2] == INT32_MAX);
    convert((float[]){0, 0.25F, -3}, CLATTN_F32, flags, CLATTN_BOOL, 3);
    ck_assert(flags[0] == 0 && flags[1] == 1 && flags[2] == 1);
}
END_TEST

START_TEST(heads_split_and_merge)
{
    float wide[2][3][4][5], split[2][4][3][5], merged[2 * 3 * 4 * 5];
    fill(wide[0][0][0], COUNT(merged), 1);
    const clattn_tensor source = HOST(wide, 2, 3, 20), heads = HOST(split, 2, 4, 3, 5),
                        target = HOST(merged, 2, 3, 20);
    assert_ok(clattn_split_heads(test_context(), &source, &heads, NULL));
    for (int i = 0; i < 2 * 3 * 4; i++)
        assert_close(split[i / 12][i % 4][i / 4 % 3], wide[i / 12][i / 4 % 3][i % 4], 5, 0);
    assert_ok(clattn_merge_heads(test_context(), &heads, &target, NULL));
    assert_close(merged, wide[0][0][0], COUNT(merged), 0);
}
END_TEST

START_TEST(strided_host_memory_keeps_its_gaps)
{
    float grid[12] = {0};
    const clattn_tensor repeated = {NULL, (float[]){1, 2}, 0, CLATTN_F32, 2, {3, 2}, {0, 1}};
    const clattn_tensor middle = clattn_tensor_narrow(HOST(grid, 3, 4), 1, 1, 2);
    assert_ok(clattn_copy(test_context(), &repeated, &middle, NULL));
    assert_close(grid, (float[]){0, 1, 2, 0, 0, 1, 2, 0, 0, 1, 2, 0}, 12, 0);
}
END_TEST

// The pattern is part of the API: these bits must never change.
START_TEST(dropout_has_its_known_pattern)
{
    float x[2 * 3 * 2 * 32];
    for (int i = 0; i < COUNT(x); i++)
        x[i] = 1;
    const clattn_dropout_pattern pattern = {0.5, 0x0123456789abcdef, 0x100000002};
    const clattn_tensor tensor = HOST(x, 2, 3, 2, 32);
    assert_ok(clattn_dropout(test_context(), &tensor, &pattern, &tensor, NULL));
    uint32_t last_row = 0;
    for (int i = 0; i < COUNT(x); i++) {
        ck_assert(x[i] == cla_reference_dropout(&pattern,
                                                CLA_AXES(i / 192, i / 64 % 3, i / 32 % 2, i % 32)));
        last_row = last_row << 1 | (x[i] != 0);
    }
    ck_assert_uint_eq(last_row, 0x6e544169);
}
END_TEST

START_TEST(sums_go_over_the_broadcast_axes)
{
    float values[2 * 19], rows[2] = {100, 200}, columns[19] = {0};
    for (int i = 0; i < COUNT(values); i++)
        values[i] = (float)i;
    const clattn_tensor source = HOST(values, 2, 19), by_row = HOST(rows, 2, 1),
                        by_column = HOST(columns, 19);
    assert_ok(clattn_accumulate(test_context(), &source, -1, &by_row, NULL));
    assert_close(rows, (float[]){100 - 171, 200 - 532}, 2, 0);
    assert_ok(clattn_accumulate(test_context(), &source, 2, &by_column, NULL));
    ck_assert(columns[0] == 38 && columns[18] == 110);
    assert_refused(clattn_accumulate(test_context(), &by_row, 1, &source, NULL), "broadcast");
}
END_TEST

START_TEST(the_flags_of_a_buffer_are_respected)
{
    float values[2] = {3, 4}, got[2];
    cl_mem buffer = clCreateBuffer(clattn_context_cl_context(test_context()),
                                   CL_MEM_READ_ONLY | CL_MEM_HOST_NO_ACCESS | CL_MEM_COPY_HOST_PTR,
                                   sizeof values, values, NULL);
    clattn_tensor device = clattn_device_tensor(buffer, CLATTN_F32, CLATTN_SHAPE(1, 2));
    const clattn_tensor host = HOST(got, 1, 2);
    assert_ok(clattn_copy(test_context(), &device, &host, NULL));
    assert_close(got, values, 2, 0);
    assert_refused(clattn_copy(test_context(), &host, &device, NULL), "CL_MEM_READ_ONLY");
    clReleaseMemObject(buffer);
    device.buffer = clCreateBuffer(clattn_context_cl_context(test_context()), CL_MEM_WRITE_ONLY,
                                   sizeof values, NULL, NULL);
    assert_ok(clattn_copy(test_context(), &host, &device, NULL));
    assert_refused(clattn_encode_backward(test_context(),
                                          &(clattn_encode_args){sizeof(clattn_encode_args),
                                                                .table = device, .out = host},
                                          NULL),
                   "CL_MEM_WRITE_ONLY");
    clReleaseMemObject(device.buffer);
}
END_TEST

void add_tensor_tests(TCase *group)
{
    ADD_TESTS(group, {floats_round_to_nearest_even, 2}, {integers_saturate_and_keep_their_digits},
              {heads_split_and_merge}, {strided_host_memory_keeps_its_gaps},
              {dropout_has_its_known_pattern}, {sums_go_over_the_broadcast_axes},
              {the_flags_of_a_buffer_are_respected});
}
