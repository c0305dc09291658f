// Runs a layer whose weights are all the identity. A first token sees only itself, so it comes out
// as it went in.
#include <clattn/clattn.h>

#include <stdio.h>

int main(void)
{
    const float x[2][2] = {{3, 4}, {5, 6}};
    float out[2][2] = {{0}};
    const clattn_tensor identity =
        clattn_host_tensor((float[]){1, 0, 0, 1}, CLATTN_F32, CLATTN_SHAPE(2, 2));
    const clattn_layer_weights weights = {sizeof weights, 0,        identity,
                                          identity,       identity, identity};
    const clattn_layer_args args = {sizeof args,
                                    .x = clattn_host_tensor(x, CLATTN_F32, CLATTN_SHAPE(2, 2)),
                                    .out = clattn_host_tensor(out, CLATTN_F32, CLATTN_SHAPE(2, 2))};
    clattn_context *context = NULL;
    clattn_layer *layer = NULL;
    if (clattn_context_create(NULL, &context) ||
        clattn_layer_create(context, &(clattn_layer_desc){sizeof(clattn_layer_desc), .heads = 1},
                            &weights, &layer) ||
        clattn_layer_run(layer, &args, &(clattn_scores){sizeof(clattn_scores), CLATTN_CAUSAL},
                         NULL))
        puts(clattn_last_error());
    clattn_layer_destroy(layer);
    clattn_context_destroy(context);
    return !(out[0][0] > 2.9999F && out[0][0] < 3.0001F && out[0][1] > 3.9999F &&
             out[0][1] < 4.0001F);
}
