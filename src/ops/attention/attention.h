// An attention problem, and the two engines that solve it.
#ifndef CLA_ATTENTION_H
#define CLA_ATTENTION_H

#include "attention/new_tokens.h"
#include "ops/attention/scores.h"
#include "ops/operations.h"

#include <clattn/attention.h>

// What attention was prepared for, and the kernels that it has resolved so far, by their form.
enum { CLA_FORWARD_FORMS = 8, CLA_BACKWARD_FORMS = 64 };
typedef struct {
    clattn_attention_desc desc;
    const cla_choice *prefill[CLA_FORWARD_FORMS], *decode[CLA_FORWARD_FORMS],
        *backward[CLA_BACKWARD_FORMS];
} cla_attention_plan;

// Tokens that have yet to go into the cache.
typedef struct {
    new_token_params params;
    new_token_buffers buffers;
} cla_new_tokens;

// Checked views, shaped as in clattn_attention_args.
typedef struct {
    cla_view q, k, v, out, weights, lse; // lse is [B, H, Lq, 1]
    cla_scores scores;
    cla_attention_plan *plan;
    int32_t shortest_split; // of the keys, if another than the usual
    cla_new_tokens tokens;  // zeros, unless cla_attention_appends()
} cla_problem;

// Checks the plan's description, and fills in its defaults.
void cla_attention_describe(cla_call *call, cla_attention_plan *plan);

// Compiles its kernels for these SCORE_ flags, unless the context compiles at first use.
void cla_attention_prepare(cla_call *call, cla_attention_plan *plan, int flags);

// Binds the optional outputs.
void cla_bind_extra_outputs(cla_call *call, const clattn_tensor *weights, const clattn_tensor *lse,
                            const cla_sizes *sizes, cla_problem *problem);

// [1, B, H, Lq] as [B, H, Lq, 1], which lines up with the output.
cla_view cla_per_row(cla_view view);

void cla_attend(cla_call *call, const cla_problem *problem);

// The fused engine's parts of the two above. False, with nothing done, if it has no such kernel.
bool cla_fused_prepare(cla_call *call, cla_attention_plan *plan, int flags);
bool cla_fused_attend(cla_call *call, const cla_problem *given);

// Whether attention's own launch can take the new tokens of a step through a paged cache.
bool cla_attention_appends(cla_call *call, const cla_problem *problem);

// Takes and gives back the scratch memory that single tokens of up to `items` sequences will need,
// so that a prompt allocates it and decoding does not.
void cla_reserve_for_decoding(cla_call *call, const cla_problem *prompt, int64_t items);

// Launches every kernel of the plan's forward pass.
void cla_attention_warm_up(cla_call *call, cla_attention_plan *plan);

#endif
