// Frequencies, and the rotation of pairs of columns by position.
#ifndef CLA_ROTARY_H
#define CLA_ROTARY_H

#include "ops/elementwise/elementwise.h"
#include "position/params.h"

#include <clattn/position.h>

// Checks `rotary` against the head size and returns R, the columns that turn.
int64_t cla_rotary_width(cla_call *call, const clattn_rotary *rotary, int64_t head_size);

// The fixed-point frequencies of `width` columns, [ceil(width / 2)], in scratch memory.
cla_view cla_frequencies(cla_call *call, const clattn_rotary *rotary, int64_t width);

bool cla_expect_position(cla_call *call, int64_t position, const char *name);

// A token's position is (positions[b, i] or i, plus starts[b]) * step + offset.
typedef struct {
    int64_t pairs;
    bool interleaved, inverse;
    float amplitude; // 0 stands for 1
    cla_view frequencies;
    cla_view cos, sin;  // instead of frequencies
    cla_view positions; // [B or 1, L], optional
    cla_view starts;    // [B], optional; clamped to [0, max_start]
    int64_t max_start, step, offset;
} cla_rotation;

// The rotation that `rotary` describes for heads of this size, with frequencies that the caller
// releases.
cla_rotation cla_rotation_create(cla_call *call, const clattn_rotary *rotary, int64_t head_size);

static inline float cla_amplitude(const cla_rotation *rotation)
{
    return rotation->amplitude == 0 ? 1 : rotation->amplitude;
}

// Rotates the leading columns of x [B, H, L, D] into `out`, and leaves the others alone.
void cla_rotate(cla_call *call, const cla_rotation *rotation, const cla_view *x,
                const cla_view *out);

// Binds integer positions [B or 1, L].
cla_view cla_bind_positions(cla_call *call, const clattn_tensor *positions, int64_t items,
                            int64_t length);

#endif
