// The arguments of the kernels that encode positions; see common/params.h.
#ifndef CLATTN_POSITION_PARAMS_H
#define CLATTN_POSITION_PARAMS_H

#include "../common/params.h"

enum { SCALING_NONE, SCALING_LINEAR, SCALING_LLAMA3 };
typedef struct {
    view_params given;  // frequencies in radians, instead of a base
    u64 base_mantissa;  // in [1, 2), with 62 fraction bits
    u64 inverse_factor; // with 64 fraction bits
    i32 base_exponent;
    i32 width;
    i32 scaling;
    float original_length, low_turns, high_turns;
} frequency_params;
#define FREQUENCY_BUFFERS(X) X(const void, given) X(ulong, turns)
HOST_BUFFERS(frequency_buffers, FREQUENCY_BUFFERS)

typedef struct {
    grid_params grid; // [1, 1, L, E]
    i64 first_position;
} sinusoid_params;
#define SINUSOID_BUFFERS(X) X(const ulong, turns) X(float, table)
HOST_BUFFERS(sinusoid_buffers, SINUSOID_BUFFERS)

typedef struct {
    grid_params grid; // [1, B, L, pairs]
    view_params x, out;
    view_params positions; // [1, 1, B, L]
    view_params starts;    // [1, 1, 1, B], clamped to [0, max_start]
    view_params cos, sin;  // [1, 1, table_rows, pairs], or [1, B, L, pairs] if table_rows is 0
    i64 offset, position_step, max_start, table_rows;
    i32 heads;
    i32 interleaved;
    float direction; // 1, or -1 for the opposite rotation
    i32 unused;
} rotate_params;
#define ROTATE_BUFFERS(X)                                                                          \
    X(const void, x)                                                                               \
    X(void, out)                                                                                   \
    X(const ulong, turns)                                                                          \
    X(const void, positions) X(const void, starts) X(const void, cosines) X(const void, sines)
HOST_BUFFERS(rotate_buffers, ROTATE_BUFFERS)

typedef struct {
    grid_params grid; // [B, L, chunks, a multiple of LANES that is at least half of D and of Dv]
    view_params q, k, v, k_cache, v_cache;
    view_params positions; // [1, 1, B, L]
    i32 first_item;        // of the spans
    i32 span_end;          // as in score_params
    i32 advances;          // each item takes all L tokens, and its new length is not yet stored
    i32 heads, kv_heads, chunk_heads, query_chunks;
    i32 head_size, value_size, pairs, interleaved;
    i32 query_offset;
} append_params;
#define APPEND_BUFFERS(X)                                                                          \
    X(void, q)                                                                                     \
    X(const void, k)                                                                               \
    X(const void, v)                                                                               \
    X(void, k_cache) X(void, v_cache) X(int, spans) X(const ulong, turns) X(const void, positions)
HOST_BUFFERS(append_buffers, APPEND_BUFFERS)

#endif
