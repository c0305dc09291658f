#include <clattn/clattn.h>
#include <stdio.h>

int main(void)
{
    float qk[2][2] = {{1, 0}, {0, 1}}, v[2][2] = {{1, 2}, {3, 4}}, out[2][2] = {{0}};
    clattn_attention_desc desc = {sizeof desc, .head_size = 2};
    clattn_scores scores = {sizeof scores, .flags = CLATTN_CAUSAL};
    clattn_attention_args args = {sizeof args}; // tensors are [batch, heads, length, size]
    args.q = args.k = clattn_host_tensor(qk, CLATTN_F32, CLATTN_SHAPE(1, 1, 2, 2));
    args.v = clattn_host_tensor(v, CLATTN_F32, CLATTN_SHAPE(1, 1, 2, 2));
    args.out = clattn_host_tensor(out, CLATTN_F32, CLATTN_SHAPE(1, 1, 2, 2));

    clattn_context *context;
    clattn_attention *plan;
    if (clattn_context_create(NULL, &context) || clattn_attention_create(context, &desc, &plan) ||
        clattn_attention_run(plan, &args, &scores, NULL))
        return fprintf(stderr, "%s\n", clattn_last_error()), 1;
    printf("%.2f %.2f\n", out[1][0], out[1][1]); // 2.34 3.34
    clattn_attention_destroy(plan);
    clattn_context_destroy(context);
}
