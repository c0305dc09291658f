// From a checkpoint to a whole model. One module's tensors are mapped at a time.
#include "io/config.h"
#include "io/model_plan.h"
#include "io/module_tensors.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_END_TOKENS = 256, DEFAULT_LENGTH = 1 << 17 };

typedef struct {
    cla_model_files *files;
    const cla_model_plan *plan;
    cla_held weight, bias;
} feeder;

static clattn_tensor in_memory(const cla_part *part, const cla_held *held)
{
    clattn_tensor view = part->view;
    view.host = (void *)held->data;
    view.dtype = held->dtype;
    return view;
}

static clattn_status feed(void *user, int32_t role, int64_t block, clattn_parameters *parameters)
{
    feeder *from = user;
    cla_call call = {0};
    cla_release_held(&from->weight);
    cla_release_held(&from->bias);
    if (role < 0 || role >= CLA_ROLES || !from->plan->blocks[block].weights[role].name)
        return CLATTN_OK;
    const cla_part *weight = &from->plan->blocks[block].weights[role],
                   *bias = &from->plan->blocks[block].biases[role];
    from->weight = cla_model_hold(&call, from->files, weight->name);
    if (clattn_dtype_size(from->weight.dtype) != 0) {
        parameters->weight = in_memory(weight, &from->weight);
    } else { // no family fuses or transposes blocks
        parameters->block_dtype = from->weight.dtype;
        parameters->outputs = weight->view.shape[0];
        parameters->inputs = weight->view.shape[1];
        parameters->bytes = from->weight.bytes;
        parameters->blocks = from->weight.data;
    }
    if (bias->name) {
        from->bias = cla_model_hold(&call, from->files, bias->name);
        parameters->bias = in_memory(bias, &from->bias);
    }
    return call.status;
}

static clattn_activation read_activation(cla_call *call, const json_t *config,
                                         const cla_recipe *recipe)
{
    static const struct {
        const char *name;
        clattn_activation activation;
    } known[] = {{"gelu", CLATTN_GELU},
                 {"gelu_python", CLATTN_GELU},
                 {"gelu_new", CLATTN_GELU_TANH},
                 {"gelu_fast", CLATTN_GELU_TANH},
                 {"gelu_accurate", CLATTN_GELU_TANH},
                 {"gelu_pytorch_tanh", CLATTN_GELU_TANH},
                 {"gelu_python_tanh", CLATTN_GELU_TANH},
                 {"silu", CLATTN_SILU},
                 {"swish", CLATTN_SILU},
                 {"relu", CLATTN_RELU},
                 {"tanh", CLATTN_TANH},
                 {"sigmoid", CLATTN_SIGMOID},
                 {"linear", CLATTN_IDENTITY}};
    const char *name = cla_config_text(call, config, recipe->activation_key, recipe->activation);
    for (size_t i = 0; i < CLA_COUNT(known); i++)
        if (strcmp(known[i].name, name) == 0)
            return known[i].activation;
    cla_fail(call, CLATTN_UNSUPPORTED, "config.json has the %s '%s', which is not supported",
             recipe->activation_key, name);
    return CLATTN_IDENTITY;
}

// generation_config.json wins where it has any. Returns how many there are.
static int64_t read_end_tokens(cla_call *call, const cla_model_files *files, int64_t vocabulary,
                               int32_t *tokens)
{
    static const char key[] = "eos_token_id", generation[] = "generation_config.json";
    json_t *own = cla_model_json(call, files, generation);
    const char *source = cla_config_has(own, key) ? generation : "config.json";
    const json_t *settings = cla_config_has(own, key) ? own : files->config,
                 *given = json_object_get(settings, key);
    const size_t listed =
        json_is_array(given) ? json_array_size(given) : cla_config_has(settings, key);
    cla_expect_file(call, listed <= MAX_END_TOKENS, "%s: %s has %zu tokens; the limit is %d",
                    source, key, listed, MAX_END_TOKENS);
    int64_t count = 0;
    for (size_t i = 0; i < listed && cla_ok(call); i++) {
        const json_t *item = json_is_array(given) ? json_array_get(given, i) : given;
        const double token = json_number_value(item);
        // One outside the vocabulary is never generated.
        if (cla_expect_file(call, json_is_number(item) && token == floor(token),
                            "%s: %s is neither a whole number nor a list of them", source, key) &&
            token >= 0 && token < (double)cla_min(vocabulary, INT32_MAX))
            tokens[count++] = (int32_t)token;
    }
    json_decref(own);
    return count;
}

// What the model was trained or scaled for; 0 leaves it to the position embedding.
static int64_t read_max_length(cla_call *call, const json_t *config, const cla_model_plan *plan)
{
    if (!plan->blocks->settings.is_rotary)
        return 0;
    const double trained =
        cla_config_count(call, config, "max_position_embeddings", 1, DEFAULT_LENGTH);
    double length = trained, limit = INT32_MAX;
    for (int64_t i = 0; i < plan->count; i++) {
        const cla_settings *settings = &plan->blocks[i].settings;
        if (settings->rotary.scaling == CLATTN_ROTARY_SCALING_YARN)
            length = fmax(length, settings->rotary.factor * settings->rotary.original_length);
        if (settings->rotary.scaling == CLATTN_ROTARY_SCALING_LINEAR &&
            !(plan->family->traits & CLA_GEMMA))
            length = fmax(length, settings->rotary.factor * trained);
        if (settings->rotary_limit)
            limit = fmin(limit, settings->rotary_limit);
    }
    return (int64_t)fmin(length, limit);
}

static clattn_model_desc describe(cla_call *call, const json_t *config, const cla_model_plan *plan)
{
    const cla_recipe *recipe = plan->family->recipe;
    clattn_model_desc desc = {sizeof desc, .blocks = plan->count,
                              .heads = plan->blocks->settings.heads, .head = (int32_t)plan->head,
                              .norm = (int32_t)recipe->norm};
    desc.max_length = read_max_length(call, config, plan);
    desc.activation = (int32_t)read_activation(call, config, recipe);
    desc.epsilon = cla_read_epsilon(call, config, recipe);
    if (plan->head == CLATTN_HEAD_CLASSIFIER)
        desc.pooler_activation = (int32_t)recipe->pooler_activation;
    if (recipe->after_padding) {
        desc.flags |= CLATTN_MODEL_POSITIONS_AFTER_PADDING;
        desc.padding_token = plan->family->traits & CLA_MPNET
                                 ? 1
                                 : cla_config_count(call, config, "pad_token_id", 0, 1);
    }
    if (plan->family->traits & CLA_GEMMA) {
        desc.flags |= CLATTN_MODEL_NORM_PLUS_ONE;
        desc.embedding_scale =
            sqrtf((float)plan->blocks->weights[CLATTN_ROLE_TOKEN_EMBEDDING].view.shape[1]);
        if (plan->head == CLATTN_HEAD_LANGUAGE)
            desc.logit_softcap = (float)fmin(
                fabs(cla_config_number(call, config, "final_logit_softcapping", 0)), 1e30);
    }
    return desc;
}

static void create(cla_call *call, clattn_context *context, cla_model_files *files,
                   const cla_model_plan *plan, const clattn_model_options *options,
                   clattn_model **model)
{
    int32_t end_tokens[MAX_END_TOKENS];
    feeder from = {files, plan};
    clattn_model_desc desc = describe(call, files->config, plan);
    if (plan->head == CLATTN_HEAD_LANGUAGE)
        desc.end_token_count = read_end_tokens(
            call, files, plan->blocks->weights[CLATTN_ROLE_TOKEN_EMBEDDING].view.shape[0],
            end_tokens);
    const clattn_scores **scores = cla_allocate(call, (size_t)plan->count, sizeof(void *));
    const clattn_rotary **rotary = cla_allocate(call, (size_t)plan->count, sizeof(void *));
    for (int64_t i = 0; i < plan->count && cla_ok(call); i++) {
        cla_settings *settings = &plan->blocks[i].settings;
        cla_settings_fetch(call, files, plan->blocks[i].attention, settings);
        scores[i] = &settings->scores;
        rotary[i] = settings->is_rotary ? &settings->rotary : NULL;
    }
    desc.end_tokens = end_tokens;
    desc.scores = scores;
    desc.rotary = rotary;
    desc.parameters = feed;
    desc.user = &from;
    if (cla_ok(call))
        call->status = clattn_model_create(context, &desc, options, model);
    cla_release_held(&from.weight);
    cla_release_held(&from.bias);
    for (int64_t i = 0; i < plan->count; i++)
        cla_settings_release(&plan->blocks[i].settings);
    free(scores);
    free(rotary);
}

clattn_status clattn_model_load(clattn_context *context, const char *path,
                                const clattn_model_options *options, clattn_model **model)
{
    cla_call call = {0};
    if (!cla_given(&call, model))
        return call.status;
    *model = NULL;
    clattn_checkpoint *checkpoint = NULL;
    if (cla_given(&call, context))
        call.status = clattn_checkpoint_open(path, &checkpoint);
    if (!checkpoint)
        return call.status;
    const cla_model_plan plan = cla_plan_model(&call, checkpoint, path);
    if (cla_ok(&call))
        create(&call, context, &checkpoint->files, &plan, options, model);
    free(plan.blocks);
    clattn_checkpoint_close(checkpoint);
    return call.status;
}
