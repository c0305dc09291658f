// Streams tokens from a Hugging Face folder or a GGUF file: generate SmolLM2-135M-Instruct
#include <clattn/io.h>
#include <stdio.h>

static int print(void *user, int64_t step, const int32_t *tokens, int64_t items)
{
    (void)user, (void)step, (void)items;
    return printf("%d\n", tokens[0]) < 0;
}

int main(int count, char **words)
{
    const int32_t prompt[] = {504, 3575, 282, 4649, 314}; // "The capital of France is"
    clattn_generate_args args = {sizeof args, .max_tokens = 8, .on_tokens = print};
    args.tokens = clattn_host_tensor(prompt, CLATTN_I32, CLATTN_SHAPE(5));

    clattn_context *context;
    clattn_model *model;
    if (clattn_context_create(NULL, &context) ||
        clattn_model_load(context, count > 1 ? words[1] : ".", NULL, &model) ||
        clattn_model_generate(model, &args, NULL))
        return fprintf(stderr, "%s\n", clattn_last_error()), 1;
    clattn_model_destroy(model);
    clattn_context_destroy(context);
}
