// A file of named tensors, in any of the four formats.
#ifndef CLA_ARCHIVE_H
#define CLA_ARCHIVE_H

#include "io/system.h"
#include "runtime/arithmetic.h"
#include "runtime/descriptor.h"

#include <clattn/tensor.h>

#include <jansson.h>

#define cla_expect_file(call, condition, ...)                                                      \
    cla_ensure(call, condition, CLATTN_BAD_FILE, __VA_ARGS__)

typedef enum {
    CLA_UNKNOWN_KIND,
    CLA_FLOAT,
    CLA_BFLOAT,
    CLA_FLOAT8_E4M3,
    CLA_FLOAT8_E5M2,
    CLA_SIGNED,
    CLA_UNSIGNED,
    CLA_BLOCKS // of quantised weights
} cla_kind;

// How a tensor is stored.
typedef struct {
    cla_kind kind;
    int size; // of an element or a block, in bytes
    bool big_endian, fortran_order;
    char type_name[32];
    int rank; // may be above CLATTN_MAX_RANK, and is then not readable
    int64_t shape[CLATTN_MAX_RANK];
    int64_t elements; // INT64_MAX if they overflow
    int32_t block_dtype, block_elements;
} cla_stored;

// INT64_MAX if they overflow.
int64_t cla_stored_bytes(const cla_stored *stored);

typedef struct {
    char *name;
    bool described; // an npz member is only looked into when it is wanted
    cla_stored stored;
    int64_t offset;  // of the data, in the file or the member
    uint64_t member; // its index in an npz
} cla_entry;

typedef struct {
    char *path;
    FILE *file;
    bool is_npz;
    struct zip *zip;
    int64_t size;
    cla_file_status status; // to know the file again
    cla_entry *entries;
    size_t count;
    json_t *names;     // name: the index of its entry
    json_t *metadata;  // only for safetensors, where it names tied tensors
    json_t *gguf_keys; // only for GGUF
} cla_archive;

// Close it even after a failure.
bool cla_archive_open(cla_call *call, const char *path, cla_archive *archive);
void cla_archive_close(cla_archive *archive);

// Closes the file and keeps the list of entries; and opens it again, if it has not changed.
void cla_archive_suspend(cla_archive *archive);
bool cla_archive_resume(cla_call *call, cla_archive *archive);

// The described entry of that name; NULL names the only one.
const cla_entry *cla_archive_find(cla_call *call, cla_archive *archive, const char *name);

// Reads as clattn_io_read() does. CLA_FLOAT_AS_STORED leaves 16-bit floats as they are, and
// CLA_SHAPE_ONLY reads no data.
enum { CLA_FLOAT_AS_STORED = -1, CLA_SHAPE_ONLY = -2 };
clattn_tensor cla_archive_read(cla_call *call, cla_archive *archive, const cla_entry *entry,
                               int32_t dtype);

// A tensor of floats or blocks in its stored type, mapped where the file allows and else read.
typedef struct {
    const void *data;
    int32_t dtype;
    int64_t bytes;
    cla_mapping mapping;
    void *copy;
} cla_held;

cla_held cla_archive_hold(cla_call *call, cla_archive *archive, const cla_entry *entry);
void cla_release_held(cla_held *held);

cla_mapping cla_archive_map(cla_call *call, const cla_archive *archive, int64_t offset,
                            int64_t bytes);

// --- for the formats ---

void cla_add_axis(cla_stored *stored, int64_t size);
char *cla_copy_text(cla_call *call, const char *text, size_t length);
bool cla_ends_with(const char *text, const char *end);
bool cla_read_at(cla_call *call, const cla_archive *archive, int64_t offset, void *data,
                 int64_t bytes);

// Each lists the entries of an archive whose file is open.
void cla_gguf_list(cla_call *call, cla_archive *archive);
void cla_npy_list(cla_call *call, cla_archive *archive);
void cla_npz_list(cla_call *call, cla_archive *archive);
void cla_safetensors_list(cla_call *call, cla_archive *archive);

// Parses the start of an .npy of `size` bytes in all, of which `head` holds the first `head_size`.
enum { CLA_NPY_HEAD_SIZE = 65536 };
void cla_npy_parse(cla_call *call, const char *what, const char *head, size_t head_size,
                   int64_t size, cla_entry *entry);

void cla_npz_open(cla_call *call, cla_archive *archive);
void cla_npz_describe(cla_call *call, const cla_archive *archive, cla_entry *entry);
void cla_npz_read(cla_call *call, const cla_archive *archive, const cla_entry *entry, void *data,
                  int64_t bytes);
void cla_npz_close(cla_archive *archive);

// The bytes that go before the data, to be freed.
char *cla_npy_header(cla_call *call, const clattn_tensor *tensor, size_t *size);
char *cla_safetensors_header(cla_call *call, size_t count, const char *const *names,
                             const clattn_tensor *tensors, size_t *size);

bool cla_needs_no_decoding(const cla_stored *stored, int32_t dtype);
double cla_stored_value(const cla_stored *stored, const unsigned char *bytes);

// Turns stored bytes into packed elements of `dtype`. Takes `raw`, and returns it or its successor.
void *cla_decode(cla_call *call, const char *what, const cla_stored *stored, void *raw,
                 int32_t dtype);

#endif
