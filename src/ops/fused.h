// What the fused engine's forward and backward passes share.
#ifndef CLA_FUSED_H
#define CLA_FUSED_H

#include "ops/attention.h"

enum { CLA_CPU_TILE_HEAD_LIMIT = 512 }; // beyond it, a tile no longer fits the stack

typedef struct {
    const cla_kernel *kernel;
    int row_step, max_rows; // a unit has a multiple of the step
} cla_fused_plan;

// The sizes and types that a problem's kernels are compiled for.
clattn_attention_desc cla_desc_of(const cla_problem *problem);

#define CLA_TYPE_OPTIONS "-DHEAD_SIZE=%d -DVALUE_SIZE=%d -DQ_TYPE=%d -DKV_TYPE=%d"
#define CLA_TYPE_VALUES(desc)                                                                      \
    (int)(desc)->head_size, (int)(desc)->value_size, (desc)->dtype, (desc)->kv_dtype

// The OPTIONS that a GPU kernel needs for these score flags.
int cla_compiled_options(int flags);

// The largest team whose tiles fit the device, with sums of `widest` columns; 0 if none does.
int cla_gpu_tile_team(const clattn_context *context, int quads, int64_t widest);

// A kernel that uses cpu_strip.cl.
cla_fused_plan cla_strip_plan(cla_call *call, const cla_source *source,
                              const clattn_attention_desc *desc);

// How many units keep the device busy to the end.
int64_t cla_wanted_units(const clattn_context *context);

// The most splits that `units` walks of `length` keys or rows could use. Unless that is very long
// it does not depend on it, so decoding allocates at its first step and never again.
int64_t cla_most_splits(const cla_call *call, int64_t units, int64_t length, int64_t split_bytes);
int32_t cla_splits_worth_making(int64_t most, int64_t length);

// The parameters but for how the work is dealt out.
attention_params cla_fused_params(const cla_problem *problem);

// Equal tiles of the rows of each key head, as large as leaves enough of them.
int32_t cla_rows_per_unit(const cla_call *call, const cla_fused_plan *plan,
                          const cla_problem *problem);

// The problem with q, k and v copied to scratch memory if their rows are not contiguous.
cla_problem cla_contiguous_inputs(cla_call *call, const cla_problem *problem);

// Scratch memory for each row's maximum and sum.
cla_view cla_row_totals(cla_call *call, const cla_view *out, int64_t splits);

// The forward kernels on a problem whose rows are all contiguous. `totals` may be absent.
void cla_fused_launch(cla_call *call, const cla_problem *problem, const cla_view *totals);

#endif
