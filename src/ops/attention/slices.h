// Attention with the scores in memory, a bounded slice at a time: pack the heads, a batched
// product, masked softmax with dropout, a second product, and unpack the heads. This is the CLBlast
// engine. With the library's own product it gives the fused engine its weights output, and serves
// whatever no fused kernel does.
#ifndef CLA_SLICES_H
#define CLA_SLICES_H

#include "ops/attention/attention.h"
#include "ops/linear/matmul.h"

// Some items, some key heads with all their query heads, some queries, and all keys.
typedef struct {
    cla_problem part; // the views, narrowed
    slice_params params;
    int64_t first_item, first_kv_head;
    int64_t head_pitch; // D with its padding
    cla_product *product;
} cla_slice;

typedef struct {
    cla_product *product;
    int score_arrays, row_arrays,
        key_arrays; // how many a slice takes: [rows, pitch], and by row and key [D + Dv]
    int row_step;   // rows are padded to a multiple of this
    void (*visit)(cla_call *call, const cla_slice *slice, const void *user);
    const void *user;
} cla_slicing;

void cla_for_each_slice(cla_call *call, const cla_problem *problem, const cla_slicing *slicing);

// The slice's part of a view that is shaped as q, or as k.
cla_view cla_slice_rows(const cla_slice *slice, cla_view view);
cla_view cla_slice_keys(const cla_slice *slice, cla_view view);

// Scratch memory [items, heads, rows, columns].
cla_view cla_slice_scratch(cla_call *call, const cla_slice *slice, int64_t columns,
                           const char *name);

// Such an array with the rows of each key head as one matrix; with all rows as one matrix.
cla_view cla_by_key_head(const cla_slice *slice, const cla_view *array);
cla_view cla_all_rows(const cla_view *array, int64_t columns);

// Turns the slice's products into its weights, and stores the log-sum-exp if asked. Both arrays
// are packed f32 of one shape, and may be the same.
void cla_slice_softmax(cla_call *call, const cla_slice *slice, const cla_view *products,
                       const cla_view *scores);

// rows x keys^T, plus each row's product with its key's row of Shaw's `table`, if present.
cla_view cla_slice_scores(cla_call *call, const cla_slice *slice, const cla_view *rows,
                          const cla_view *keys, const cla_view *table);

// weights x keys into `target`, plus the same with Shaw's `table`.
void cla_slice_apply(cla_call *call, const cla_slice *slice, const cla_view *weights,
                     const cla_view *keys, const cla_view *table, const cla_view *target);

// The sums of `scores` by clipped distance, [items, heads, rows, 2 * reach + 1].
cla_view cla_slice_fold(cla_call *call, const cla_slice *slice, const cla_view *scores,
                        int32_t reach);

// The weights of a slice, stored in the problem's outputs too.
cla_view cla_slice_weights(cla_call *call, const cla_slice *slice);

// The whole forward pass, and its weights output alone.
void cla_attend_in_slices(cla_call *call, const cla_problem *problem, cla_product *product);
void cla_weights_in_slices(cla_call *call, const cla_problem *problem);

#endif
