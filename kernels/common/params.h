// Kernel arguments, read by both the host compiler and the OpenCL compiler.
// Fields are ordered so that neither adds padding.
#ifndef CLATTN_KERNEL_PARAMS_H
#define CLATTN_KERNEL_PARAMS_H

#ifdef LANES // every kernel is built with it
typedef int i32;
typedef uint u32;
typedef long i64;
typedef ulong u64;
#else
#include <stdint.h>
typedef int32_t i32;
typedef uint32_t u32;
typedef int64_t i64;
typedef uint64_t u64;
#endif

#define CEIL_DIV(n, d) (((n) + (d)-1) / (d))
#define ROUND_UP(n, step) (CEIL_DIV(n, step) * (step))

// The values of clattn_dtype, and one for a tensor that was not given.
enum { TYPE_F32, TYPE_F16, TYPE_BF16, TYPE_BOOL, TYPE_I32, TYPE_I64, TYPE_ABSENT };

// Where a tensor lies in its buffer, in elements. Always four axes; a broadcast one has stride 0.
typedef struct {
    i64 offset;
    i64 stride[4];
    i32 type;
    i32 unused;
} view_params;

// How an elementwise kernel's shape is dealt out; see grid.cl.
enum { GRID_CHUNK = 4096 };
typedef struct {
    i64 shape[4];
    i32 items_per_row; // work-items that share one row; a power of two
    i32 chunks;        // of GRID_CHUNK columns in one row
} grid_params;

typedef struct {
    u64 seed;
    u64 stream;
    u32 threshold; // random words below it are dropped
    float factor;  // for what is kept
} dropout_params;

typedef struct {
    grid_params grid; // the target's shape
    view_params source, target;
    i64 source_shape[4]; // the target is zero beyond it
} copy_params;

typedef struct {
    grid_params grid;
    view_params x, addend, out;
    dropout_params dropout;
    i64 first_row; // the pattern's coordinate for row 0
} add_dropout_params;

typedef struct {
    grid_params grid; // the target's shape
    view_params source, target;
    i64 summed[4]; // the source's size where the target's is 1, else 1
    float scale;
    i32 unused;
} accumulate_params;

// --- positions ---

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

typedef struct {
    grid_params grid; // [1, 1, L, E]
    i64 first_position;
} sinusoid_params;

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

// --- products ---

// c[i0, i1] = a[i0, i1] b[i0, i1]^T + bias, with a [m, k], b [n, k] and c [m, n].
typedef struct {
    view_params a, b, c, bias;
    i64 m, n, k;
    i32 inner_batch; // the size of axis 1
    i32 accumulate;  // add to c
} matmul_params;

enum { MATMUL_CPU_ROWS = 96, MATMUL_CPU_COLUMNS = 128, MATVEC_ROWS = 4 };

// The work-items of a GPU tile form a grid; each owns 4 columns, and 4 rows for each quad.
#define TILE_ACROSS(team) ((team) >= 128 ? 16 : (team) >= 32 ? 8 : 4)
#define TILE_QUADS(team, quads) ((team) >= 32 ? (quads) : 1)
#define TILE_ROWS(team, quads) ((team) / TILE_ACROSS(team) * 4 * TILE_QUADS(team, quads))
#define TILE_COLUMNS(team) (TILE_ACROSS(team) * 4)

typedef struct {
    view_params x, out, bias; // x [1, 1, m, k] and out [1, 1, m, n]
    view_params lengths;      // [1, 1, 1, B]: columns from first_keyed on may skip padding rows
    i64 weights_offset;
    i64 m, n, k;
    i64 first_keyed, item_rows;
    i64 unit_rows;
} linear_params;

// --- attention ---

enum {
    SCORE_LENGTHS = 1 << 0,
    SCORE_SPAN_END = 1 << 1,   // a KV cache's length bounds the keys
    SCORE_SPAN_START = 1 << 2, // its length before this step is added to the offset
    SCORE_OFFSET_END = 1 << 3,
    SCORE_KEY_MASK = 1 << 4,
    SCORE_KEEP = 1 << 5,
    SCORE_IGNORE = 1 << 6,
    SCORE_BIAS = 1 << 7,
    SCORE_ALIBI = 1 << 8,
    SCORE_T5 = 1 << 9,
    SCORE_SOFTCAP = 1 << 10,
    SCORE_RELATIVE_KEYS = 1 << 11,
    SCORE_RELATIVE_VALUES = 1 << 12,
    SCORE_SINKS = 1 << 13,
    SCORE_DROPOUT = 1 << 14,
    SCORE_UNIFORM = 1 << 15,
    // The options that look at each score; the others only bound a row's range of keys.
    SCORE_PER_ELEMENT = SCORE_KEY_MASK | SCORE_KEEP | SCORE_IGNORE | SCORE_BIAS | SCORE_ALIBI |
                        SCORE_T5 | SCORE_SOFTCAP
};

typedef struct {
    view_params lengths, key_mask, keep, ignore, bias; // each broadcast to [B, H, Lq, Lk]
    i64 slopes, relative_keys, relative_values, sinks; // offsets of packed f32 tables
    dropout_params dropout;
    i32 flags;
    i32 first_item; // of the whole batch, when this is a slice of it
    i32 items, heads, group, queries, keys;
    i32 offset, window_left, window_right;
    i32 t5_reach, key_reach, value_reach; // a table by distance has 2 * reach + 1 rows
    float scale, softcap;
    i32 unused;
} score_params;

enum { FEW_ROWS_GPU = 4 };

typedef struct {
    score_params score;
    view_params q, k, v, out, lse;
    i64 split_stride; // between the outputs of two splits
    i32 splits;       // of each row's keys
    i32 unit_rows;    // of the group * Lq rows that share a key head
    i32 value_size;
    i32 wants_totals; // each row's maximum and sum, [splits, B, H, Lq]
} attention_params;

// Macros, because a kernel tests them with #if.
#define GRAD_Q 1
#define GRAD_K 2
#define GRAD_V 4

enum { TERM_ROWS = 64 }; // of one unit of row_terms

typedef struct {
    attention_params forward;
    view_params out_grad;
    view_params head_grad, v_grad; // the first is q's gradient or k's
} backward_params;

// A slice of the scores in scratch memory: packed f32 [items, heads, rows, pitch].
typedef struct {
    score_params score; // narrowed to the slice's items
    view_params lse;    // likewise
    i32 first_head, heads;
    i32 first_query, queries;
    i32 rows, pitch; // queries and keys with their padding
    i32 reach;       // of the table that is spread or folded
    i32 value_pitch;
} slice_params;

typedef struct {
    i32 buckets, heads, max_distance, two_sided;
    i64 table_offset;
} t5_params;

typedef struct {
    grid_params grid; // [B, H, Lq, Dv]
    view_params out_a, lse_a, out_b, lse_b, out, lse;
} merge_params;

// --- KV cache ---

enum { INTEGER_BATCH = 64 };
typedef struct {
    i64 first;
    i32 values[INTEGER_BATCH];
} integer_params;

typedef struct {
    grid_params grid; // [B, G, L, size]
    view_params source, target;
    i32 gather;     // indices are source items; otherwise the target's spans [B, 2]
    i32 first_item; // of the indices
} cache_copy_params;

#endif
