// A program written against version 0.1, with that version's headers frozen beside it. It must run
// with every later library: never edit either. A later version adds a client of its own.
#include "clattn_0_1.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define HOST(data, ...) clattn_host_tensor(data, CLATTN_F32, CLATTN_SHAPE(__VA_ARGS__))

static void expect(const char *what, clattn_status status, const float *got, double expected)
{
    if (status == CLATTN_OK && (!got || fabs(*got - expected) < 1e-5))
        return;
    printf("%s: %s; got %g, expected %g\n", what, status ? clattn_last_error() : "ok",
           got ? *got : 0, expected);
    exit(EXIT_FAILURE);
}

int main(void)
{
    clattn_context *context = NULL;
    expect("context",
           clattn_context_create(
               &(clattn_context_desc){sizeof(clattn_context_desc), CLATTN_CONTEXT_NO_TUNING_FILE},
               &context),
           NULL, 0);
    float out[4] = {0}, lse[2] = {0}, grad[4] = {0};
    const clattn_tensor identity = HOST(((float[]){1, 0, 0, 1}), 2, 2),
                        heads = HOST(identity.host, 1, 1, 2, 2);
    expect("encode",
           clattn_encode(context,
                         &(clattn_encode_args){sizeof(clattn_encode_args), .offset = 1,
                                               .x = identity, .out = HOST(out, 2, 2)},
                         NULL),
           &out[3], 1 + cos(2));
    expect("rope",
           clattn_rope(context,
                       &(clattn_rope_args){sizeof(clattn_rope_args), .offset = 1, .x = heads,
                                           .out = HOST(out, 1, 1, 2, 2)},
                       NULL, NULL),
           &out[2], -sin(2));

    clattn_attention *plan = NULL;
    const clattn_scores scores = {sizeof scores, CLATTN_CAUSAL | CLATTN_HAS_SCALE,
                                  .sinks = HOST((float[]){0}, 1)};
    const clattn_attention_args args = {
        sizeof args, 0, heads, heads, heads, HOST(out, 1, 1, 2, 2), .lse = HOST(lse, 1, 1, 2)};
    expect("plan",
           clattn_attention_create(context,
                                   &(clattn_attention_desc){sizeof(clattn_attention_desc),
                                                            CLATTN_ENGINE_FUSED, .head_size = 2},
                                   &plan),
           NULL, 0);
    expect("attention", clattn_attention_run(plan, &args, &scores, NULL), &lse[1], log(3));
    expect("backward",
           clattn_attention_backward(plan, &args, &scores,
                                     &(clattn_attention_grads){sizeof(clattn_attention_grads), 0,
                                                               heads, .v = HOST(grad, 1, 1, 2, 2)},
                                     NULL, NULL),
           &grad[3], 1.0 / 3);

    clattn_layer *layer = NULL;
    const clattn_layer_weights weights = {sizeof weights,
                                          0,
                                          identity,
                                          identity,
                                          identity,
                                          identity,
                                          .out_bias = HOST(((float[]){0, 5}), 2)};
    clattn_layer_args step = {sizeof step, .x = identity, .out = HOST(out, 2, 2)};
    expect("layer",
           clattn_layer_create(
               context,
               &(clattn_layer_desc){sizeof(clattn_layer_desc), .heads = 1, .scores = &scores},
               &weights, &layer),
           NULL, 0);
    expect("cache", clattn_layer_create_cache(layer, 1, 3, &step.cache), NULL, 0);
    expect("step", clattn_layer_run(layer, &step, NULL, NULL), &out[3], 5 + 1.0 / 3);
    const clattn_status full = clattn_layer_run(layer, &step, NULL, NULL);
    clattn_kv_cache_destroy(step.cache);
    clattn_layer_destroy(layer);
    clattn_attention_destroy(plan);
    clattn_context_destroy(context);
    return full == CLATTN_KV_CACHE_FULL ? EXIT_SUCCESS : EXIT_FAILURE;
}
