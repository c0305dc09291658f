// Loading a block, with its matrices joined where that saves a launch.
#include "model/block.h"
#include "model/parameters.h"

#include <inttypes.h>

static cla_module with_role(cla_module module, int role)
{
    module.role = (clattn_role)role;
    return module;
}

// The matrices are those of consecutive roles from the module's.
static void load_joint(cla_call *call, cla_module module,
                       const cla_matrix_form forms[CLA_MAX_PARTS], cla_joint *joint)
{
    for (int i = 0; i < CLA_MAX_PARTS; i++) {
        joint->starts[i] = joint->columns;
        joint->sizes[i] = forms[i].outputs;
        joint->columns += ROUND_UP(forms[i].outputs, CLA_PROJECTION_STEP);
    }
    for (int first = 0, end = 1; first < CLA_MAX_PARTS; first = end++) {
        while (end < CLA_MAX_PARTS && forms[end].dtype == forms[first].dtype)
            end++;
        cla_matrix_form form = forms[first];
        form.outputs =
            (end < CLA_MAX_PARTS ? joint->starts[end] : joint->columns) - joint->starts[first];
        cla_projection *run = &joint->runs[joint->count++];
        *run = cla_model_projection(call, module.model, form);
        for (int i = first; i < end; i++)
            cla_store_matrix(call, with_role(module, (int)module.role + i), forms[i], run,
                             joint->starts[i] - joint->starts[first], 1);
    }
}

// What belongs to one call's rows, or depends on how a sequence is cut into steps, has no meaning
// here.
static void check_scores(cla_call *call, const cla_multihead *multihead, int64_t head_size)
{
    if (!cla_ok(call))
        return;
    const int mark = cla_scratch_mark(call);
    const clattn_scores *options = &multihead->scores;
    const cla_scores scores = cla_scores_bind(
        call, options,
        &(cla_sizes){1, multihead->heads, multihead->kv_heads, 1, 1, head_size, head_size});
    cla_refuse_options(call, &scores, SCORE_ALL, "in a model");
    cla_require(call, options->query_offset == 0, "query_offset cannot be used in a model");
    cla_require(call, !(scores.params.flags & SCORE_SHAW),
                "relative_keys and relative_values cannot be used in a model");
    cla_scratch_rewind(call, mark);
}

static void create_heads(cla_call *call, cla_module module, int64_t kv_heads, int64_t head_size,
                         cla_multihead *multihead)
{
    const clattn_model *model = module.model;
    const clattn_model_desc *desc = &model->desc;
    const clattn_model_options *options = &model->options;
    const cla_norm q_norm = cla_load_norm(call, with_role(module, CLATTN_ROLE_Q_NORM), head_size),
                   k_norm = cla_load_norm(call, with_role(module, CLATTN_ROLE_K_NORM), head_size);
    if (cla_ensure(call, !cla_present(&q_norm.bias) && !cla_present(&k_norm.bias),
                   CLATTN_UNSUPPORTED, "the norms of q and k cannot have a bias"))
        cla_multihead_create(
            call,
            &(cla_multihead_desc){desc->heads,
                                  kv_heads,
                                  {0, options->engine, options->dtype,
                                   model->is_decoder ? options->cache_dtype : options->dtype,
                                   head_size, head_size, options->math},
                                  .paged = model->is_decoder,
                                  .packed = !model->is_decoder,
                                  .scores = desc->scores ? desc->scores[module.block] : NULL,
                                  .rotary = desc->rotary ? desc->rotary[module.block] : NULL,
                                  .q_norm = q_norm.weight,
                                  .k_norm = k_norm.weight,
                                  .epsilon = desc->epsilon,
                                  .plus_one = desc->flags & CLATTN_MODEL_NORM_PLUS_ONE},
            multihead);
    check_scores(call, multihead, head_size);
    cla_release_norm(&q_norm);
    cla_release_norm(&k_norm);
}

static void load_attention(cla_call *call, cla_module module, cla_block *block)
{
    const int64_t width = module.model->width, heads = module.model->desc.heads;
    cla_matrix_form forms[CLA_MAX_PARTS];
    forms[0] = cla_survey(call, with_role(module, CLATTN_ROLE_Q), CLA_ANY_SIZE, width);
    forms[1] = cla_survey(call, with_role(module, CLATTN_ROLE_K), CLA_ANY_SIZE, width);
    forms[2] = cla_survey(call, with_role(module, CLATTN_ROLE_V), forms[1].outputs, width);
    const int64_t head_size = forms[0].outputs / heads;
    if (!cla_ok(call) ||
        !cla_require(call,
                     forms[0].outputs % heads == 0 && forms[1].outputs % head_size == 0 &&
                         heads % (forms[1].outputs / head_size) == 0,
                     "in block %" PRId64 ", q has %" PRId64 " rows and k has %" PRId64
                     ", which are not %" PRId64
                     " heads and a number of key heads that divides them",
                     module.block, forms[0].outputs, forms[1].outputs, heads))
        return;
    create_heads(call, module, forms[1].outputs / head_size, head_size, &block->multihead);
    load_joint(call, with_role(module, CLATTN_ROLE_Q), forms, &block->qkv);
    block->attention_out = cla_load_matrix(call, with_role(module, CLATTN_ROLE_ATTENTION_OUT),
                                           width, forms[0].outputs);
}

static void load_mlp(cla_call *call, cla_module module, cla_block *block)
{
    clattn_model *model = module.model;
    const cla_module gate = with_role(module, CLATTN_ROLE_GATE),
                     up = with_role(module, CLATTN_ROLE_UP);
    const cla_matrix_form form = cla_survey(call, up, CLA_ANY_SIZE, model->width),
                          gate_form = cla_survey(call, gate, form.outputs, model->width);
    block->interleaved = gate_form.outputs && gate_form.dtype == form.dtype;
    if (block->interleaved) {
        block->up = cla_model_projection(
            call, model, (cla_matrix_form){2 * form.outputs, form.inputs, form.dtype});
        cla_store_matrix(call, gate, form, &block->up, 0, 2);
        cla_store_matrix(call, up, form, &block->up, 1, 2);
    } else {
        block->gate = cla_load_matrix(call, gate, form.outputs, form.inputs);
        block->up = cla_load_matrix(call, up, form.outputs, form.inputs);
    }
    block->down =
        cla_load_matrix(call, with_role(module, CLATTN_ROLE_DOWN), model->width, form.outputs);
}

static void load_norms(cla_call *call, cla_module module, int in, int out, int sum,
                       cla_half_norms *norms)
{
    const int64_t width = module.model->width;
    norms->in = cla_load_norm(call, with_role(module, in), width);
    norms->out = cla_load_norm(call, with_role(module, out), width);
    norms->sum = cla_load_norm(call, with_role(module, sum), width);
}

void cla_block_load(cla_call *call, clattn_model *model, int64_t index)
{
    const cla_module module = {model, .block = index};
    cla_block *block = &model->blocks[index];
    load_norms(call, module, CLATTN_ROLE_ATTENTION_NORM, CLATTN_ROLE_ATTENTION_OUT_NORM,
               CLATTN_ROLE_ATTENTION_SUM_NORM, &block->attention_norms);
    load_attention(call, module, block);
    load_norms(call, module, CLATTN_ROLE_MLP_NORM, CLATTN_ROLE_MLP_OUT_NORM,
               CLATTN_ROLE_MLP_SUM_NORM, &block->mlp_norms);
    load_mlp(call, module, block);
}

static void release_norms(const cla_half_norms *norms)
{
    cla_release_norm(&norms->in);
    cla_release_norm(&norms->out);
    cla_release_norm(&norms->sum);
}

void cla_block_release(cla_block *block)
{
    release_norms(&block->attention_norms);
    release_norms(&block->mlp_norms);
    for (int i = 0; i < block->qkv.count; i++)
        cla_projection_release(&block->qkv.runs[i]);
    cla_multihead_release(&block->multihead);
    cla_projection_release(&block->attention_out);
    cla_projection_release(&block->gate);
    cla_projection_release(&block->up);
    cla_projection_release(&block->down);
}
