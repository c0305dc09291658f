// The part of CLBlast's C interface that clattn calls. The library is opened when its engine is
// first wanted, so nothing needs it to build or to start.
#ifndef CLA_CLBLAST_H
#define CLA_CLBLAST_H

#include <clattn/device.h>

#include <stdbool.h>

enum {
    CLBLAST_ROW_MAJOR = 101,
    CLBLAST_AS_STORED = 111,
    CLBLAST_TRANSPOSED = 112,
    CLBLAST_SINGLE = 32,
    CLBLAST_HIGHEST_ERROR = -1024 // the statuses above it are OpenCL's own
};

// Each matrix is a buffer, an offset, the pitch of its rows and the stride to the next matrix.
typedef int cla_batched_sgemm(int layout, int a_order, int b_order, size_t m, size_t n, size_t k,
                              float alpha, cl_mem a, size_t a_offset, size_t a_pitch,
                              size_t a_stride, cl_mem b, size_t b_offset, size_t b_pitch,
                              size_t b_stride, float beta, cl_mem c, size_t c_offset,
                              size_t c_pitch, size_t c_stride, size_t count,
                              cl_command_queue *queue, cl_event *event);
typedef int cla_override_parameters(cl_device_id device, const char *kernel, int precision,
                                    size_t count, const char **names, const size_t *values);
typedef int cla_clear_cache(void);

// All are NULL until cla_has_blas() has been true.
extern struct cla_clblast_table {
    cla_batched_sgemm *batched_sgemm;
    cla_override_parameters *override_parameters;
    cla_clear_cache *clear_cache;
} cla_clblast;

#endif
