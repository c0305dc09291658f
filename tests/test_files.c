// Tensor files, in the forms that users save and in broken ones.
#include "groups.h"

#include <clattn/io.h>

#include <zip.h>

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    char bytes[512];
    size_t size;
} image;

static image join(const char *start, size_t start_size, const char *header, const char *data,
                  size_t data_size)
{
    image file = {.size = start_size + strlen(header) + data_size};
    memcpy(file.bytes, start, start_size);
    snprintf(file.bytes + start_size, sizeof file.bytes - start_size, "%s", header);
    memcpy(file.bytes + file.size - data_size, data, data_size);
    return file;
}

#define DATA(literal) literal, sizeof(literal) - 1

static image npy(int version, const char *dict, const char *data, size_t size)
{
    const char start[12] = {'\x93', 'N', 'U', 'M', 'P', 'Y', (char)version, 0, (char)strlen(dict)};
    return join(start, version == 1 ? 10 : 12, dict, data, size);
}

static image safetensors(const char *header, const char *data, size_t size)
{
    return join((char[8]){(char)strlen(header)}, 8, header, data, size);
}

static clattn_status read_image(image file, const char *suffix, clattn_dtype dtype,
                                clattn_tensor *tensor)
{
    char spec[512];
    write_file(temporary("a 12:30.dat"), file.bytes, file.size);
    snprintf(spec, sizeof spec, "%s%s", temporary("a 12:30.dat"), suffix);
    return clattn_io_read(spec, dtype, tensor);
}

static void assert_is_matrix(clattn_tensor *tensor)
{
    ck_assert(tensor->rank == 2 && tensor->shape[0] == 2 && tensor->shape[1] == 2);
    assert_close(tensor->host, (float[]){1, 2, -3, 0}, 4, 0);
    clattn_io_free(tensor);
}

START_TEST(every_form_gives_the_same_matrix)
{
    const image forms[] = {
        npy(1, "{'descr': '<f2', 'fortran_order': False, 'shape': (2, 2), }  \n",
            DATA("\x00\x3c\x00\x40\x00\xc2\x00\x00")),
        npy(2, "{'descr': '>f4', 'fortran_order': False, 'shape': (2L, 2L)}",
            DATA("\x3f\x80\0\0\x40\0\0\0\xc0\x40\0\0\0\0\0\0")),
        npy(3, "{\"shape\":(2,2,),\"fortran_order\":True,\"descr\":\"|i1\"}",
            DATA("\x01\xfd\x02\x00")),
        npy(1, "{'descr': '>i2', 'fortran_order': False, 'shape': (2, 2)}",
            DATA("\0\x01\0\x02\xff\xfd\0\0")),
        safetensors("{\"a\":{\"dtype\":\"BF16\",\"shape\":[2,2],\"data_offsets\":[1,9]}}",
                    DATA("?\x80\x3f\x00\x40\x40\xc0\0\0")),
        safetensors("{\"__metadata__\":{},\"a\":{\"dtype\":\"F8_E4M3\",\"shape\":[2,2],\"data_"
                    "offsets\":[0,4]}} ",
                    DATA("\x38\x40\xc4\0")),
    };
    for (int i = 0; i < COUNT(forms); i++) {
        clattn_tensor tensor;
        assert_ok(read_image(forms[i], i == 4 ? ":a" : "", CLATTN_F32, &tensor));
        assert_is_matrix(&tensor);
    }
}
END_TEST

START_TEST(broken_files_are_named)
{
    const struct {
        image file;
        clattn_dtype dtype;
        const char *words;
    } cases[] = {
        {{"", 0}, CLATTN_F32, "empty"},
        {{DATA("1,2,3\n4,5,6\n")}, CLATTN_F32, "no known format"},
        {{DATA("version https://git-lfs.github.com/spec/v1\n")}, CLATTN_F32, "git lfs pull"},
        {{DATA("\x80\x02}q")}, CLATTN_F32, "pickle"},
        {{DATA("PK\x03\x04 cut")}, CLATTN_F32, "damaged npz"},
        {{DATA("\x93NUMPY\x01\x00\xff\xff{'descr'")}, CLATTN_F32, "65535 bytes"},
        {npy(1, "{'descr': '<f4', 'fortran_order': False, 'shape': (1099511627776, 1099511627776)}",
             DATA("1234")),
         CLATTN_F32, "cut short"},
        {npy(1, "{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}", DATA("1234")),
         CLATTN_F32, "damaged npy header"},
        {npy(1, "{'descr': '|O', 'fortran_order': False, 'shape': (1,)}", DATA("1234")), CLATTN_F32,
         "pickled objects"},
        {npy(1, "{'descr': '<c8', 'fortran_order': False, 'shape': (0,)}", DATA("")), CLATTN_F32,
         "'<c8'"},
        {npy(1, "{'descr': '|u1', 'fortran_order': False, 'shape': (1,1,1,1,1)}", DATA("1")),
         CLATTN_F32, "5 dimensions"},
        {npy(1, "{'descr': '<f2', 'fortran_order': False, 'shape': (1,)}", DATA("\x00\xfc")),
         CLATTN_BOOL, "is a bias"},
        {npy(1, "{'descr': '<f2', 'fortran_order': False, 'shape': (1,)}", DATA("\x00\x38")),
         CLATTN_I32, "holds 0.5"},
        {{DATA("\xff\xff\0\0\0\0\0\0{}")}, CLATTN_F32, "header of 65535"},
        {safetensors("{\"a\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,8]}}",
                     DATA("1234")),
         CLATTN_F32, "cut short"},
        {safetensors("{\"a\":{\"dtype\":\"F32\",\"shape\":[9999999999],\"data_offsets\":[0,4]}}",
                     DATA("1234")),
         CLATTN_F32, "not what its shape"},
        {safetensors("{\"a\":3}", DATA("")), CLATTN_F32, "record of 'a'"},
    };
    for (int i = 0; i < COUNT(cases); i++) {
        clattn_tensor tensor;
        assert_fails(read_image(cases[i].file, "", cases[i].dtype, &tensor), CLATTN_BAD_FILE,
                     cases[i].words);
        ck_assert(mentions("a 12:30.dat") && tensor.rank == 0);
    }
}
END_TEST

START_TEST(npz_members_are_read_by_name)
{
    const image member = npy(1, "{'descr': '|i1', 'fortran_order': False, 'shape': (2, 2)}",
                             DATA("\x01\x02\xfd\x00"));
    const char *const names[] = {"broken.npy", "model/q.npy", "data.pkl"};
    zip_t *zip = zip_open(temporary("a.npz"), ZIP_CREATE | ZIP_TRUNCATE, NULL);
    for (int i = 0; i < 2 + (_i == 2); i++) {
        ck_assert_int_eq(
            zip_file_add(zip, names[i],
                         zip_source_buffer(zip, member.bytes, member.size - (i == 0), 0), 0),
            i);
        zip_set_file_compression(zip, (zip_uint64_t)i, _i ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0);
    }
    ck_assert_int_eq(zip_close(zip), 0);
    clattn_tensor tensor;
    if (_i == 2) {
        assert_fails(clattn_io_read(temporary("a.npz"), CLATTN_F32, &tensor), CLATTN_BAD_FILE,
                     "PyTorch pickle");
        return;
    }
    assert_fails(clattn_io_read(temporary("a.npz"), CLATTN_F32, &tensor), CLATTN_BAD_FILE,
                 "broken, model/q; choose one");
    assert_fails(clattn_io_read(temporary("a.npz:k"), CLATTN_F32, &tensor), CLATTN_BAD_FILE,
                 "no tensor 'k'");
    assert_fails(clattn_io_read(temporary("a.npz:broken"), CLATTN_F32, &tensor), CLATTN_BAD_FILE,
                 "cut short");
    assert_ok(clattn_io_read_shape(temporary("a.npz:model/q"), &tensor));
    ck_assert(tensor.rank == 2 && tensor.shape[0] == 2 && tensor.shape[1] == 2 && !tensor.host);
    assert_ok(clattn_io_read(temporary("a.npz:model/q"), CLATTN_F32, &tensor));
    assert_is_matrix(&tensor);
}
END_TEST

START_TEST(writing_replaces_a_file_whole_or_not_at_all)
{
    const char *name = _i ? "out.SafeTensors" : "out.npy", *label = "a \"quoted\" name";
    const clattn_tensor matrix = HOST(((float[]){1, 2, -3, 0}), 2, 2),
                        flipped = clattn_tensor_transpose(matrix, 0, 1);
    clattn_tensor tensor;
    struct stat status;
    write_text(temporary("target"), "earlier");
    ck_assert(chmod(temporary("target"), 0640) == 0 &&
              symlink(temporary("target"), temporary(name)) == 0);
    assert_ok(clattn_io_write(temporary(name), 1, &label, &matrix));
    assert_refused(clattn_io_write(temporary(name), 1, &label, &flipped), "packed");
    assert_fails(clattn_io_write(temporary("absent/out.npy"), 1, NULL, &matrix),
                 CLATTN_WRITE_FAILED, "absent/out.npy");
    assert_fails(clattn_io_write("/dev/full", 1, NULL, &matrix), CLATTN_WRITE_FAILED, "space");
    ck_assert(stat(temporary("target"), &status) == 0 && (status.st_mode & 0777) == 0640);
    assert_ok(
        clattn_io_read(temporary(_i ? "target:a \"quoted\" name" : "target"), CLATTN_F32, &tensor));
    assert_is_matrix(&tensor);
}
END_TEST

void add_files_tests(TCase *group)
{
    ADD_TESTS(group, {every_form_gives_the_same_matrix}, {broken_files_are_named},
              {npz_members_are_read_by_name, 3}, {writing_replaces_a_file_whole_or_not_at_all, 2});
}
