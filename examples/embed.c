// A model inside an application's own OpenCL work.
//
//     embed MODEL_FOLDER 101 7592 2088 102
//
// prints a sentence embedding. The application makes the OpenCL context, the queue and a buffer.
// clattn writes the hidden states there, and a kernel of the application pools them, with no copy
// between.
#include "support.h"

#include <clattn/io.h>

#include <stdio.h>
#include <stdlib.h>

enum { MAX_TOKENS = 512 };

// One work-item sums the rows of x into row 0, and scales that to length 1.
static const char source[] =
    "kernel void pool(global float *x, global const int *rows, int width) {\n"
    "    for (int row = 1; row < *rows; row++)\n"
    "        for (int i = 0; i < width; i++) x[i] += x[row * width + i];\n"
    "    float squares = 0;\n"
    "    for (int i = 0; i < width; i++) squares += x[i] * x[i];\n"
    "    for (int i = 0; i < width; i++) x[i] *= rsqrt(squares);\n"
    "}\n";

static clattn_context *connect_to_own_queue(void)
{
    cl_device_id device = NULL;
    cl_int result = CL_SUCCESS;
    clattn_context *context = NULL;
    check(clattn_device_find(NULL, &device));
    cl_context cl = clCreateContext(NULL, 1, &device, NULL, NULL, &result);
    check_cl(result, "clCreateContext");
    cl_command_queue queue = clCreateCommandQueue(cl, device, 0, &result);
    check_cl(result, "clCreateCommandQueue");
    check(clattn_context_create(&(clattn_context_desc){sizeof(clattn_context_desc), .queue = queue},
                                &context));
    return context;
}

static cl_mem new_buffer(clattn_context *context, size_t bytes, void *content)
{
    cl_int result = CL_SUCCESS;
    cl_mem buffer = clCreateBuffer(clattn_context_cl_context(context),
                                   content ? CL_MEM_COPY_HOST_PTR : 0, bytes, content, &result);
    check_cl(result, "clCreateBuffer");
    return buffer;
}

int main(int count, char **words)
{
    cl_int tokens = count - 2;
    if (tokens < 1 || tokens > MAX_TOKENS) {
        fprintf(stderr, "Usage: embed MODEL_FOLDER TOKEN_ID... (1 to %d of them)\n", MAX_TOKENS);
        return 2;
    }
    int64_t ids[MAX_TOKENS];
    for (int i = 0; i < tokens; i++) {
        char *end = NULL;
        ids[i] = strtoll(words[i + 2], &end, 10);
        if (*end || end == words[i + 2]) {
            fprintf(stderr, "'%s' is no token id\n", words[i + 2]);
            return 2;
        }
    }
    clattn_context *context = connect_to_own_queue();
    clattn_model *model = NULL;
    clattn_model_info info = {sizeof info};
    check(clattn_model_load(context, words[1], NULL, &model));
    check(clattn_model_describe(model, &info));

    const size_t row_bytes = (size_t)info.width * sizeof(float);
    cl_mem states = new_buffer(context, (size_t)tokens * row_bytes, NULL),
           rows = new_buffer(context, sizeof tokens, &tokens);
    cl_kernel pool = build_kernel(context, source, "pool");
    clattn_model_args args = {sizeof args};
    args.tokens = clattn_host_tensor(ids, CLATTN_I64, CLATTN_SHAPE(tokens));
    args.out = clattn_device_tensor(states, CLATTN_F32, CLATTN_SHAPE(tokens, info.width));

    float *embedding = calloc(1, row_bytes);
    check(clattn_model_run(model, &args, NULL)); // only enqueues
    launch(context, pool, 1, BUFFERS(states, rows), (cl_int)info.width);
    check_cl(clEnqueueReadBuffer(clattn_context_queue(context), states, CL_TRUE, 0, row_bytes,
                                 embedding, 0, NULL, NULL),
             "clEnqueueReadBuffer");
    for (int64_t i = 0; i < info.width; i++)
        printf("%.8g\n", embedding[i]);
    free(embedding);
    return EXIT_SUCCESS; // the model lasts as long as the process
}
