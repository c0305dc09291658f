// The arguments of the attention kernels; see common/params.h.
#ifndef CLATTN_ATTENTION_PARAMS_H
#define CLATTN_ATTENTION_PARAMS_H

#include "places.h"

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
    SCORE_PACKED = 1 << 16, // see place_params for these two
    SCORE_PAGED = 1 << 17,
    // The options that look at each score; the others only bound a row's range of keys.
    SCORE_PER_ELEMENT = SCORE_KEY_MASK | SCORE_KEEP | SCORE_IGNORE | SCORE_BIAS | SCORE_ALIBI |
                        SCORE_T5 | SCORE_SOFTCAP,
    // Kernels are compiled with and without SCORE_PAGED and these; see OPTIONS in tile.cl.
    SCORE_RARE = (SCORE_PER_ELEMENT & ~SCORE_KEY_MASK) | SCORE_DROPOUT,
    SCORE_SHAW = SCORE_RELATIVE_KEYS | SCORE_RELATIVE_VALUES,
    SCORE_ALL = 2 * SCORE_PAGED - 1
};

typedef struct {
    view_params lengths, key_mask, keep, ignore, bias; // each broadcast to [B, H, Lq, Lk]
    i64 slopes, relative_keys, relative_values, sinks; // offsets of packed f32 tables
    place_params places;
    dropout_params dropout;
    i32 flags;
    i32 first_item; // of the whole batch, when this is a slice of it
    i32 items, heads, group, queries, keys;
    i32 offset, window_left, window_right;
    i32 t5_reach, key_reach, value_reach; // a table by distance has 2 * reach + 1 rows
    float scale, softcap;
    i32 padding;
} score_params;
// clang-format off
#define SCORE_BUFFERS(X)                                                                           \
    X(const int, lengths) X(const int, spans) X(const int, starts) X(const int, key_places)        \
    X(const uchar, key_mask) X(const uchar, keep) X(const uchar, ignore) X(const float, bias)      \
    X(const float, slopes) X(const float, t5_by_distance) X(const float, relative_keys)            \
    X(const float, relative_values) X(const float, sinks)
// clang-format on
HOST_BUFFERS(score_buffers, SCORE_BUFFERS)

// The tiles that the rows of one key head take. Some stay empty between packed sequences.
#define KEY_HEAD_TILES(score, tile_rows)                                                           \
    (((score)->group * (score)->queries - 1) / (tile_rows) +                                       \
     ((score)->flags & SCORE_PACKED ? (score)->places.sequences : 1))

// For a kernel that takes the score buffers before its own.
#define HOST_SCORE_BUFFERS(name, LIST) HOST_STRUCT(name, score_buffers score;, LIST)

typedef struct {
    score_params score;
    view_params q, k, v, out, lse;
    i64 split_stride; // between the outputs of two splits
    i32 splits;       // of each row's keys
    i32 tile_rows;    // of the group * Lq rows that share a key head
    i32 value_size;
    i32 wants_totals;           // each row's maximum and sum, [splits, B, H, Lq]
    i32 aligned;                // every row of the inputs starts at a multiple of 16 bytes
    i32 fewest_rows, most_rows; // a packed sequence with more or fewer is another launch's
    i32 unused;
} attention_params;
#define ATTENTION_BUFFERS(X)                                                                       \
    X(const void, q) X(const void, k) X(const void, v) X(void, out) X(float, lse) X(float2, totals)
HOST_SCORE_BUFFERS(attention_buffers, ATTENTION_BUFFERS)
#define COMBINE_BUFFERS(X)                                                                         \
    X(const float, parts) X(const float2, part_totals) X(void, out) X(float, lse) X(float2, totals)
HOST_SCORE_BUFFERS(combine_buffers, COMBINE_BUFFERS)
#define EMPTY_ROWS_BUFFERS(X) X(const void, v) X(void, out) X(const float2, totals)
HOST_SCORE_BUFFERS(empty_rows_buffers, EMPTY_ROWS_BUFFERS)

// Macros, because a kernel tests them with #if.
#define GRAD_Q 1
#define GRAD_K 2
#define GRAD_V 4

enum { TERM_ROWS = 64 }; // of one work-group of row_terms

typedef struct {
    attention_params forward;
    view_params out_grad;
    view_params head_grad, v_grad; // the first is q's gradient or k's
    i32 first_key, key_tiles;      // of one launch of a kernel whose work-groups own keys
} backward_params;
#define ROW_TERMS_BUFFERS(X)                                                                       \
    X(const void, out)                                                                             \
    X(const void, out_grad) X(const float, lse) X(const float2, totals) X(float4, terms)
HOST_SCORE_BUFFERS(row_terms_buffers, ROW_TERMS_BUFFERS)
#define BACKWARD_BUFFERS(X)                                                                        \
    X(const void, q)                                                                               \
    X(const void, k)                                                                               \
    X(const void, v)                                                                               \
    X(const void, out_grad) X(const float4, terms) X(void, q_grad) X(void, k_grad) X(void, v_grad)
HOST_SCORE_BUFFERS(backward_buffers, BACKWARD_BUFFERS)

// A slice of the scores in scratch memory: packed f32 [items, heads, rows, pitch].
typedef struct {
    score_params score; // narrowed to the slice's items
    view_params lse;    // narrowed to the slice's items
    i32 first_head, heads;
    i32 first_query, queries;
    i32 rows, pitch; // queries and keys with their padding
    i32 reach;       // of the table that is spread or folded
    i32 value_pitch;
    i64 products_offset, scores_offset; // of the softmax's two arrays
} slice_params;
#define SOFTMAX_BUFFERS(X) X(const float, products) X(float, scores) X(float, lse)
HOST_SCORE_BUFFERS(softmax_buffers, SOFTMAX_BUFFERS)
#define SOFTMAX_BACKWARD_BUFFERS(X)                                                                \
    X(float, products) X(float, grads) X(float, applied) X(float, sink_grads)
HOST_SCORE_BUFFERS(softmax_backward_buffers, SOFTMAX_BACKWARD_BUFFERS)
#define DISTANCE_BUFFERS(X) X(float, scores) X(float, by_distance)
HOST_SCORE_BUFFERS(distance_buffers, DISTANCE_BUFFERS)
#define CLEAR_UNSEEN_BUFFERS(X) X(const float, weights) X(float, values)
HOST_BUFFERS(clear_unseen_buffers, CLEAR_UNSEEN_BUFFERS)

typedef struct {
    grid_params grid; // [B, G, Lk, size]
    score_params score;
    view_params pool, target;
} gather_params;
#define GATHER_BUFFERS(X) X(const void, pool) X(float, target)
HOST_SCORE_BUFFERS(gather_buffers, GATHER_BUFFERS)

typedef struct {
    i32 buckets, heads, max_distance, two_sided;
    i64 table_offset;
} t5_params;
#define T5_BUFFERS(X) X(float, table) X(float, by_distance)
HOST_BUFFERS(t5_buffers, T5_BUFFERS)

typedef struct {
    grid_params grid; // [B, H, Lq, Dv]
    view_params out_a, lse_a, out_b, lse_b, out, lse;
} merge_params;
#define MERGE_BUFFERS(X)                                                                           \
    X(const void, out_a)                                                                           \
    X(const void, lse_a) X(const void, out_b) X(const void, lse_b) X(void, out) X(float, lse)
HOST_BUFFERS(merge_buffers, MERGE_BUFFERS)

#endif
