// Embeds a sentence: sentence all-MiniLM-L6-v2
#include <clattn/io.h>
#include <stdio.h>

int main(int count, char **words)
{
    const int32_t tokens[] = {101, 7592, 2088, 102}; // "hello world"
    float embedding[384] = {0};
    clattn_model_args args = {sizeof args, CLATTN_RUN_UNIT_LENGTH, .pooling = CLATTN_POOL_MEAN};
    args.tokens = clattn_host_tensor(tokens, CLATTN_I32, CLATTN_SHAPE(4));
    args.out = clattn_host_tensor(embedding, CLATTN_F32, CLATTN_SHAPE(384));

    clattn_context *context;
    clattn_model *model;
    if (clattn_context_create(NULL, &context) ||
        clattn_model_load(context, count > 1 ? words[1] : ".", NULL, &model) ||
        clattn_model_run(model, &args, NULL))
        return fprintf(stderr, "%s\n", clattn_last_error()), 1;
    printf("%.4f %.4f %.4f ...\n", embedding[0], embedding[1], embedding[2]);
    clattn_model_destroy(model);
    clattn_context_destroy(context);
}
