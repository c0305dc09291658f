// The arguments of the matrix products; see common/params.h.
#ifndef CLATTN_LINEAR_PARAMS_H
#define CLATTN_LINEAR_PARAMS_H

#include "../common/params.h"

// c[i0, i1] = a[i0, i1] b[i0, i1]^T, with a [m, k], b [n, k] and c [m, n].
typedef struct {
    view_params a, b, c;
    i64 m, n, k;
    i32 inner_batch; // the size of axis 1
    i32 accumulate;  // add to c
    i32 sharers[2];  // on each leading axis, the matrices of a that meet one of b
} matmul_params;
#define MATMUL_BUFFERS(X) X(const void, a) X(const void, b) X(void, c)
HOST_BUFFERS(matmul_buffers, MATMUL_BUFFERS)

// Weights are packed as panels [n / width, k, width], with k padded by zeros to this.
enum { PANEL_STEP = 32 };

// out = activation(sums) * factor + residual. All three are [1, 1, m, columns], with contiguous
// rows.
typedef struct {
    view_params out, factor, residual;
    i32 activation;
    i32 gated; // 1: each even sum's activation multiplies the next sum, so there are n / 2 columns
    float softcap; // if positive, softcap * activation(sums / softcap)
    i32 all_f32;
} epilogue_params;
#define RESULT_BUFFERS(X) X(void, out) X(const void, factor) X(const void, residual)

enum { STAGED_INPUTS = 16384 }; // the longest x of one_row.cl

// How a launch finds its tasks; see routes.cl. With ROUTE_DIRECT, `routes` is each token's choices,
// and each of those is a task of one row. With ROUTE_SORTED it is a table from sort_choices.cl.
enum { ROUTE_NONE, ROUTE_DIRECT, ROUTE_SORTED };
enum { TASK_EXPERT, TASK_FIRST_ROW, TASK_ROWS, TASK_WORDS };
typedef struct {
    i64 first_x, first_weight; // the offsets of x and of the weights, before a task's are added
    i64 expert_stride;         // as weights_offset counts
    i64 offset, pitch;         // of the choices
    u32 groups;                // work-groups for each task
    u32 first_row;             // of the task's results, which the kernel sets
    i32 kind, experts;
    i32 used, shares_x; // a token's choices, and whether they have one row of x
} route_params;

typedef struct {
    i64 offset, pitch; // of the choices
    i32 tokens, used, experts, task_rows;
} sort_params;
#define SORT_BUFFERS(X) X(const int, choices) X(int, pairs) X(int, tokens) X(int, tasks)
HOST_BUFFERS(sort_buffers, SORT_BUFFERS)

typedef struct {
    view_params x, bias; // x is [1, 1, m, k]
    view_params lengths; // [1, 1, 1, B]: columns from first_keyed on may skip padding rows
    epilogue_params epilogue;
    norm_params norm; // of x, for a kernel that stages it
    route_params route;
    i64 weights_offset;
    i64 m, n, k; // k is `inputs`, rounded up to the kernel's step
    i64 first_keyed, item_rows;
    i32 inputs;
    i32 tile_rows, run_panels; // of a work-item on a CPU, where they depend on the sizes
    i32 splits;                // of k, on a GPU; out is then [1, splits, m, n]
} linear_params;
#define LINEAR_INPUTS(X)                                                                           \
    X(const void, x)                                                                               \
    X(const void, weights)                                                                         \
    X(const float, bias)                                                                           \
    X(const int, lengths) X(const int, routes) X(const void, norm_weight) X(const void, norm_bias)
#define LINEAR_BUFFERS(X) LINEAR_INPUTS(X) RESULT_BUFFERS(X)
HOST_BUFFERS(linear_buffers, LINEAR_BUFFERS)

// A contiguous vector of chain_cpu.cl, in one of its buffers.
typedef struct {
    i32 offset;
    short type, buffer;
} chain_operand;

// The linear_params of one row, in a form of which several fit into a kernel's arguments.
typedef struct {
    chain_operand x, weights, bias, norm_weight, norm_bias, out, factor, residual;
    i32 inputs, outputs, run_panels, runs;
    i32 activation, gated, all_f32, norm;
    float softcap, epsilon, weight_offset;
    i32 run_bytes; // of weights
} chain_link;

// A block's seven projections just fit the 1024 bytes of arguments that every driver takes.
enum { CHAIN_LINKS = 7, CHAIN_BUFFER_COUNT = 16 };
// Where a link's two counters are, each in a cache line of its own.
#define CHAIN_DRAWN(link) (32 * (link))
#define CHAIN_DONE(link) (32 * (link) + 16)

typedef struct {
    chain_link links[CHAIN_LINKS];
    i32 count, workers;
} chain_params;
#define CHAIN_FOUR(X, name) X(void, name##0) X(void, name##1) X(void, name##2) X(void, name##3)
#define CHAIN_OPERANDS(X) CHAIN_FOUR(X, a) CHAIN_FOUR(X, b) CHAIN_FOUR(X, c) CHAIN_FOUR(X, d)
#define CHAIN_BUFFERS(X) CHAIN_OPERANDS(X) X(int, counters)

typedef struct {
    grid_params grid;
    view_params sums, bias;
    epilogue_params epilogue;
    i64 splits;
} finish_params;
#define FINISH_BUFFERS(X) X(const float, sums) X(const float, bias) RESULT_BUFFERS(X)
HOST_BUFFERS(finish_buffers, FINISH_BUFFERS)

// What a block's factors are; see blocks.cl.
enum { FACTORS_NONE, FACTORS_ONE, FACTORS_EXPONENT, FACTORS_MINIMUM, FACTORS_TWO, FACTORS_NIBBLES };
// What a code stands for: itself, twice itself, or an entry of one of two tables.
enum { LEVELS_EVEN, LEVELS_DOUBLED, LEVELS_IQ4, LEVELS_FP4 };

// The inner form of a format's blocks; see blocks.cl.
typedef struct {
    i32 bits, zero; // of a code, and the level that means 0
    i32 halves;     // of a record: 1, 2 with a minimum, or 0
    i32 blocks;     // of 32 weights in a record
    i32 factors, levels;
} block_layout;

// For one output. A record's head is an even number of bytes, which aligns the words after it.
#define FACTOR_BYTES(layout)                                                                       \
    ((layout).factors >= FACTORS_MINIMUM ? 2 : (layout).factors != FACTORS_NONE ? 1 : 0)
#define HEAD_BYTES(layout) (2 * (layout).halves + (layout).blocks * FACTOR_BYTES(layout))
#define RECORD_BYTES(layout) (HEAD_BYTES(layout) + (layout).blocks * 4 * (layout).bits)
// The bits that a level needs.
#define LEVEL_BITS(layout)                                                                         \
    ((layout).levels == LEVELS_IQ4 ? 8 : (layout).bits + ((layout).levels != LEVELS_EVEN))

// 32 elements of x as whole numbers times a scale, in words of four signed bytes.
//
// An outlier makes the scale coarse for the other 31. That errs less than rounding the weights to 5
// bits does, but more than 6 or 8 bits do. So there are two remedies:
// - For 8 bits, the word with the largest element is wide: its numbers are 128 * high + its byte.
// - For both, if the scale is still coarse, a second x_block holds what the rounding left over.
#define HAS_WIDE_WORD(layout) ((layout).bits == 8)
#define X_PARTS(layout) ((layout).bits >= 6 ? 2 : 1) // the room for 32 elements, in x_blocks
typedef struct {
    i32 words[8];
    float scale, total; // The total is the numbers' sum times the scale.
    i32 sums[2];        // of each half's numbers
    i32 wide, high;     // which word is wide, and its high bytes
    i32 minus_sum;      // of the numbers
    i32 has_remainder;
} x_block;

// The two forms in which dot_slabs_cpu.cl takes 32 elements of x.
//
// With levels below 8 bits, the products of a span are summed in the two shorts of a lane. Those
// may overflow on the way, but begin at `starts`, which takes CENTRE_OF off every level. The whole
// sums then fit. A row's remainders come after all its blocks.
#define SPANS_OF(layout) ((layout).factors >= FACTORS_TWO ? 2 : 1)
#define CENTRE_OF(layout) ((layout).halves < 2 ? (layout).zero : (layout).bits == 5 ? 16 : 0)
typedef struct {
    i32 words[8];
    float scale, totals[2]; // as in x_block, but a total is that of a span
    i32 starts[2], has_remainder;
} slab_bytes;

// Each four numbers lie in the order 0, 2, 1, 3, in which shorts are quickest to cut from levels.
typedef struct {
    i32 words[16];
    float scale;
} slab_shorts;

enum { PACK_RUN = 64 }; // blocks of one work-group

typedef struct {
    view_params matrix; // floats, or bytes of stored blocks
    block_layout layout;
    i64 start, panel_bytes; // of the packed weights
    i32 type, width;        // of the packed weights and their panels
    i32 k, blocks;
    i64 first_output, output_step; // where the rows of the matrix go
} pack_params;
#define PACK_BUFFERS(X) X(const void, source) X(uchar, weights)
HOST_BUFFERS(pack_buffers, PACK_BUFFERS)
#define UNPACK_BUFFERS(X) X(const uchar, weights) X(float, target)
HOST_BUFFERS(unpack_buffers, UNPACK_BUFFERS)

typedef struct {
    grid_params grid; // [1, 1, outputs, LANES * stored blocks]
    pack_params pack;
    i32 parts, stored_bytes; // of a stored block; a part is 32 elements
} restore_params;
#define RESTORE_BUFFERS(X) X(const uchar, weights) X(uchar, target)
HOST_BUFFERS(restore_buffers, RESTORE_BUFFERS)

typedef struct {
    view_params x;
    norm_params norm; // is applied first
    block_layout layout;
    i32 k, blocks;
    i32 for_slabs, row_words; // of the result
} quantise_params;
#define QUANTISE_BUFFERS(X)                                                                        \
    X(const void, x) X(const void, norm_weight) X(const void, norm_bias) X(int, rounded)
HOST_BUFFERS(quantise_buffers, QUANTISE_BUFFERS)

#endif
