// An attention problem, and the two engines that solve it.
#ifndef CLA_ATTENTION_H
#define CLA_ATTENTION_H

#include "ops/scores.h"

#include <clattn/attention.h>

// Checked views, shaped as in clattn_attention_args.
typedef struct {
    cla_view q, k, v, out, weights, lse; // lse is [B, H, Lq, 1]
    cla_scores scores;
} cla_problem;

// Checks a description, fills in its defaults and compiles its kernels.
void cla_attention_prepare(cla_call *call, clattn_attention_desc *desc);

// Binds the optional outputs.
void cla_bind_extra_outputs(cla_call *call, const clattn_tensor *weights, const clattn_tensor *lse,
                            const cla_sizes *sizes, cla_problem *problem);

// [1, B, H, Lq] as [B, H, Lq, 1], which lines up with the output.
cla_view cla_per_row(cla_view view);

void cla_attend(cla_call *call, clattn_engine engine, const cla_problem *problem);

// The engines.
void cla_fused_prepare(cla_call *call, const clattn_attention_desc *desc);
void cla_fused_attend(cla_call *call, const cla_problem *given);
void cla_clblast_prepare(cla_call *call);
void cla_clblast_attend(cla_call *call, const cla_problem *problem);

// One run of a warm-up. Tensors of up to CLA_WARM_KEYS rows of `width` may lie
// in `zeros` and `results`.
enum { CLA_WARM_KEYS = 512 };
typedef struct {
    int64_t queries;
    const void *zeros;
    void *results;
    clattn_tensor weights;
    clattn_scores scores;
} cla_warm_run;
clattn_status cla_warm_up(clattn_status (*run)(void *object, const cla_warm_run *), void *object,
                          const clattn_attention_desc *desc, int64_t heads, int64_t width);

#endif
