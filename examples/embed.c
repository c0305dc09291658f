// A whole model: the sentence embedding of all-MiniLM-L6-v2, from token ids.
//
//     embed MODEL_FOLDER 101 7592 2088 102
//
// prints the embedding on stdout and the time of one run on stderr. The application makes its own
// OpenCL context and queue. clattn does attention and the linear layers, and four small kernels do
// the rest; a run has one upload and one download.
#include "support.h"

#include <clattn/io.h>

#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 6, MAX_TOKENS = 512, TIMED_RUNS = 21 };

// Each takes `width`, a multiple of 8. Those that sum have a work-item for each row.
static const char source[] =
    "float total(float8 v) { return dot(v.lo, 1) + dot(v.hi, 1); }\n"
    "#define ROW(data, row) ((global float8 *)(data) + (size_t)(row) * (width / 8))\n"
    "#define EACH for (int i = 0; i < width / 8; i++)\n"
    "kernel void look_up(global int *ids, global float *words, global float *types, global float "
    "*x, int width) {\n"
    "    const size_t row = get_global_id(0);\n"
    "    EACH ROW(x, row)[i] = ROW(words, ids[row])[i] + ROW(types, 0)[i];\n"
    "}\n"
    // x = LayerNorm(x + added); `added` may be absent.
    "kernel void add_norm(global float *x, global float *added, global float8 *gain, global float8 "
    "*bias, int width) {\n"
    "    global float8 *own = ROW(x, get_global_id(0));\n"
    "    float8 sum = 0, squares = 0;\n"
    "    EACH sum += own[i] += added ? ROW(added, get_global_id(0))[i] : (float8)0;\n"
    "    const float mean = total(sum) / width;\n"
    "    EACH squares += (own[i] - mean) * (own[i] - mean);\n"
    "    const float scale = rsqrt(total(squares) / width + 1e-12f);\n"
    "    EACH own[i] = (own[i] - mean) * scale * gain[i] + bias[i];\n"
    "}\n"
    // erf by Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7 and needs no branch.
    "kernel void gelu(global float8 *x, int unused) {\n"
    "    const float8 v = x[get_global_id(0)], z = fabs(v) * M_SQRT1_2_F, t = 1 / (1 + 0.3275911f "
    "* z);\n"
    "    const float8 tail = t * (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * "
    "(-1.453152027f + t * 1.061405429f))));\n"
    "    x[get_global_id(0)] = 0.5f * (v + fabs(v) * (1 - tail * exp(-z * z)));\n"
    "}\n"
    // The mean over the tokens, scaled to length 1, into row 0. One work-item.
    "kernel void pool(global float *x, global int *ids, int width) {\n"
    "    float8 squares = 0;\n"
    "    for (int row = 1; ids[row] >= 0; row++) EACH ROW(x, 0)[i] += ROW(x, row)[i];\n"
    "    EACH squares += ROW(x, 0)[i] * ROW(x, 0)[i];\n"
    "    EACH ROW(x, 0)[i] *= rsqrt(total(squares));\n"
    "}\n";

typedef struct {
    clattn_tensor gain, bias;
} norm;

typedef struct {
    clattn_layer *attention;
    clattn_linear *widen, *narrow;
    norm after_attention, after_feed_forward;
} block;

static struct {
    clattn_context *context;
    clattn_checkpoint *checkpoint;
    cl_kernel look_up, add_norm, gelu, pool;
    clattn_tensor words, positions, types;
    norm after_embedding;
    block blocks[LAYERS];
    int64_t inner_width;
    clattn_tensor ids, x, added, inner;
} model;

static clattn_tensor read_tensor(int layer, const char *module, const char *part)
{
    char name[128];
    clattn_tensor host;
    if (layer < 0)
        snprintf(name, sizeof name, "embeddings.%s.%s", module, part);
    else
        snprintf(name, sizeof name, "encoder.layer.%d.%s.%s", layer, module, part);
    check(clattn_checkpoint_read(model.checkpoint, name, &host));
    const clattn_tensor tensor = upload(model.context, host);
    clattn_io_free(&host);
    return tensor;
}

static norm read_norm(int layer, const char *module)
{
    return (norm){read_tensor(layer, module, "weight"), read_tensor(layer, module, "bias")};
}

static clattn_linear *read_linear(int layer, const char *module, int64_t *outputs)
{
    clattn_linear *linear = NULL;
    clattn_linear_desc desc = {sizeof desc, .weight = read_tensor(layer, module, "weight"),
                               .bias = read_tensor(layer, module, "bias")};
    check(clattn_linear_create(model.context, &desc, &linear));
    *outputs = desc.weight.shape[0];
    clattn_tensor_destroy(&desc.weight);
    clattn_tensor_destroy(&desc.bias);
    return linear;
}

static void load(const char *folder)
{
    check(clattn_checkpoint_open(folder, &model.checkpoint));
    if (clattn_checkpoint_layer_count(model.checkpoint) != LAYERS) {
        fprintf(stderr, "%s has %zu layers; expected all-MiniLM-L6-v2's %d\n", folder,
                clattn_checkpoint_layer_count(model.checkpoint), LAYERS);
        exit(EXIT_FAILURE);
    }
    model.words = read_tensor(-1, "word_embeddings", "weight");
    model.positions = read_tensor(-1, "position_embeddings", "weight");
    model.types = read_tensor(-1, "token_type_embeddings", "weight");
    model.after_embedding = read_norm(-1, "LayerNorm");
    for (int i = 0; i < LAYERS; i++) {
        block *b = &model.blocks[i];
        check(clattn_checkpoint_load(model.checkpoint, (size_t)i, model.context, NULL,
                                     &b->attention));
        b->after_attention = read_norm(i, "attention.output.LayerNorm");
        b->widen = read_linear(i, "intermediate.dense", &model.inner_width);
        b->narrow = read_linear(i, "output.dense", &(int64_t){0});
        b->after_feed_forward = read_norm(i, "output.LayerNorm");
    }
    clattn_checkpoint_close(model.checkpoint);
    model.look_up = build_kernel(model.context, source, "look_up");
    model.add_norm = build_kernel(model.context, source, "add_norm");
    model.gelu = build_kernel(model.context, source, "gelu");
    model.pool = build_kernel(model.context, source, "pool");
}

static void add_and_normalise(cl_mem added, const norm *by)
{
    launch(model.context, model.add_norm, (size_t)model.x.shape[0],
           BUFFERS(model.x.buffer, added, by->gain.buffer, by->bias.buffer),
           (cl_int)model.x.shape[1]);
}

// `ids` ends with -1.
static void embed(const int32_t *ids, float *embedding)
{
    const clattn_tensor input = clattn_host_tensor(ids, CLATTN_I32, 1, model.ids.shape),
                        x = model.x;
    check(clattn_copy(model.context, &input, &model.ids, NULL));
    launch(model.context, model.look_up, (size_t)x.shape[0],
           BUFFERS(model.ids.buffer, model.words.buffer, model.types.buffer, x.buffer),
           (cl_int)x.shape[1]);
    check(clattn_encode(model.context,
                        &(clattn_encode_args){sizeof(clattn_encode_args), .x = x,
                                              .table = model.positions, .out = x},
                        NULL));
    add_and_normalise(NULL, &model.after_embedding);
    for (const block *b = model.blocks; b < model.blocks + LAYERS; b++) {
        check(clattn_layer_run(
            b->attention,
            &(clattn_layer_args){sizeof(clattn_layer_args), .x = x, .out = model.added}, NULL,
            NULL));
        add_and_normalise(model.added.buffer, &b->after_attention);
        check(clattn_linear_run(b->widen, &x, &model.inner, NULL));
        launch(model.context, model.gelu, (size_t)clattn_tensor_elements(model.inner) / 8,
               BUFFERS(model.inner.buffer), 0);
        check(clattn_linear_run(b->narrow, &model.inner, &model.added, NULL));
        add_and_normalise(model.added.buffer, &b->after_feed_forward);
    }
    launch(model.context, model.pool, 1, BUFFERS(x.buffer, model.ids.buffer), (cl_int)x.shape[1]);
    const clattn_tensor pooled = clattn_tensor_narrow(x, 0, 0, 1),
                        output = clattn_host_tensor(embedding, CLATTN_F32, 2, pooled.shape);
    check(clattn_copy(model.context, &pooled, &output, NULL));
}

static void connect_to_own_queue(void)
{
    cl_device_id device = NULL;
    cl_int result = CL_SUCCESS;
    check(clattn_device_find(NULL, &device));
    cl_context cl = clCreateContext(NULL, 1, &device, NULL, NULL, &result);
    check_cl(result, "clCreateContext");
    cl_command_queue queue = clCreateCommandQueue(cl, device, 0, &result);
    check_cl(result, "clCreateCommandQueue");
    check(clattn_context_create(&(clattn_context_desc){sizeof(clattn_context_desc), .queue = queue},
                                &model.context));
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int count, char **words)
{
    const int tokens = count - 2;
    if (tokens < 1 || tokens > MAX_TOKENS) {
        fprintf(stderr, "Usage: embed MODEL_FOLDER TOKEN_ID... (1 to %d of them)\n", MAX_TOKENS);
        return 2;
    }
    connect_to_own_queue();
    load(words[1]);
    int32_t ids[MAX_TOKENS + 1];
    for (int i = 0; i < tokens; i++) {
        char *end = NULL;
        const long id = strtol(words[i + 2], &end, 10);
        if (*end || end == words[i + 2] || id < 0 || id >= model.words.shape[0]) {
            fprintf(stderr, "'%s' is no token id of this model\n", words[i + 2]);
            return 2;
        }
        ids[i] = (int32_t)id;
    }
    ids[tokens] = -1;
    const int64_t width = model.words.shape[1];
    check(clattn_tensor_create(model.context, CLATTN_I32, CLATTN_SHAPE(tokens + 1), &model.ids));
    model.x = new_tensor(model.context, CLATTN_SHAPE(tokens, width));
    model.added = new_tensor(model.context, CLATTN_SHAPE(tokens, width));
    model.inner = new_tensor(model.context, CLATTN_SHAPE(tokens, model.inner_width));

    float *embedding = calloc((size_t)width, sizeof *embedding);
    double times[TIMED_RUNS];
    for (int run = 0; run < TIMED_RUNS; run++) {
        const double start = seconds();
        embed(ids, embedding);
        times[run] = seconds() - start;
    }
    for (int64_t i = 0; i < width; i++)
        printf("%.8g\n", embedding[i]);
    qsort(times, TIMED_RUNS, sizeof times[0], compare_times);
    fprintf(stderr, "%.3f ms\n", 1e3 * times[TIMED_RUNS / 2]);
    free(embedding);
    return EXIT_SUCCESS; // the model lasts as long as the process
}
