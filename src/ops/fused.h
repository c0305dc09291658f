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

// A kernel that uses cpu_strip.cl.
cla_fused_plan cla_strip_plan(cla_call *call, const cla_source *source,
                              const clattn_attention_desc *desc);

// How many units keep the device busy to the end.
int64_t cla_wanted_units(const clattn_context *context);

// The parameters but for how the work is dealt out.
attention_params cla_fused_params(const cla_problem *problem);

// Equal tiles of the rows of each key head, as large as leaves enough of them.
int32_t cla_rows_per_unit(const cla_call *call, const cla_fused_plan *plan,
                          const cla_problem *problem);

// The problem with q, k and v copied to scratch memory if their rows are not contiguous.
cla_problem cla_contiguous_inputs(cla_call *call, const cla_problem *problem);

#endif
