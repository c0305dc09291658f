// Trains one attention layer to reverse a sequence, with three kinds of position encoding.
//
// Attention alone does not know the order of its input, so without positions it can only guess
// from which tokens are there. The model is embedding + positions -> layer -> linear -> softmax.
// All of training stays on the device, and the program fails unless the task goes as it should.
#include "support.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    TOKENS = 10,
    LENGTH = 8,
    WIDTH = 64,
    HEADS = 1,
    BATCH = 64,
    ROWS = BATCH * LENGTH,
    STEPS = 600,
    TEST_BATCHES = 16
};
enum { EMBEDDING, POSITIONS, Q, K, V, OUT, READOUT, PARAMETERS };
typedef enum { NONE, SINUSOIDS, LEARNED } encoding;

#define LEARNING_RATE 0.25F

// Turns each row of logits into the gradient of the mean cross-entropy, and notes its loss and
// whether its best guess is right. The target of token i is token LENGTH - 1 - i of its sequence.
static const char loss_source[] =
    "kernel void loss(global float *logits, global const float *one_hot, global float2 *marks, int "
    "length) {\n"
    "    const int row = get_global_id(0), mirror = row + length - 1 - 2 * (row % length);\n"
    "    global float *own = logits + row * 10;\n"
    "    global const float *target = one_hot + mirror * 10;\n"
    "    float largest = -INFINITY, sum = 0, wanted = 0;\n"
    "    for (int t = 0; t < 10; t++) largest = fmax(largest, own[t]), wanted += own[t] * "
    "target[t];\n"
    "    for (int t = 0; t < 10; t++) sum += exp(own[t] - largest);\n"
    "    marks[row] = (float2)(largest + log(sum) - wanted, wanted == largest);\n"
    "    for (int t = 0; t < 10; t++) own[t] = (exp(own[t] - largest) / sum - target[t]) / "
    "get_global_size(0);\n"
    "}\n";
_Static_assert(TOKENS == 10, "the loss kernel spells the number of tokens out");

typedef struct {
    clattn_context *context;
    cl_kernel loss;
    encoding positions;
    clattn_tensor weights[PARAMETERS], grads[PARAMETERS];
    clattn_linear *embedding, *readout;
    clattn_layer *layer;
    clattn_tensor one_hot, x, hidden, logits, marks, x_grad, hidden_grad;
} model;

static float uniform(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (float)(state >> 40) * 0x1p-24F;
}

static clattn_layer_weights layer_part(const clattn_tensor *all)
{
    return (clattn_layer_weights){
        sizeof(clattn_layer_weights), 0, all[Q], all[K], all[V], all[OUT]};
}

static void create(model *m)
{
    static const int64_t shapes[PARAMETERS][2] = {{WIDTH, TOKENS}, {LENGTH, WIDTH}, {WIDTH, WIDTH},
                                                  {WIDTH, WIDTH},  {WIDTH, WIDTH},  {WIDTH, WIDTH},
                                                  {TOKENS, WIDTH}};
    for (int p = 0; p < PARAMETERS; p++) {
        float values[WIDTH * WIDTH];
        for (int i = 0; i < WIDTH * WIDTH; i++)
            values[i] = (2 * uniform() - 1) * (p <= POSITIONS ? 0.8F : sqrtf(3.0F / WIDTH));
        m->weights[p] = upload(m->context, clattn_host_tensor(values, CLATTN_F32, 2, shapes[p]));
        m->grads[p] = new_tensor(m->context, 2, shapes[p]);
    }
    const clattn_layer_weights weights = layer_part(m->weights);
    check(clattn_linear_create(
        m->context,
        &(clattn_linear_desc){sizeof(clattn_linear_desc), .weight = m->weights[EMBEDDING]},
        &m->embedding));
    check(clattn_layer_create(m->context,
                              &(clattn_layer_desc){sizeof(clattn_layer_desc), .heads = HEADS},
                              &weights, &m->layer));
    check(clattn_linear_create(
        m->context,
        &(clattn_linear_desc){sizeof(clattn_linear_desc), .weight = m->weights[READOUT]},
        &m->readout));
}

static void destroy(model *m)
{
    for (int p = 0; p < PARAMETERS; p++) {
        clattn_tensor_destroy(&m->weights[p]);
        clattn_tensor_destroy(&m->grads[p]);
    }
    clattn_linear_destroy(m->embedding);
    clattn_layer_destroy(m->layer);
    clattn_linear_destroy(m->readout);
}

// Runs fresh sequences through the model, and leaves the loss's gradient in the logits.
static void forward(const model *m)
{
    float one_hot[ROWS][TOKENS] = {{0}};
    for (int row = 0; row < ROWS; row++)
        one_hot[row][(int)(uniform() * TOKENS)] = 1;
    const clattn_tensor batch = clattn_host_tensor(one_hot, CLATTN_F32, 3, m->one_hot.shape);
    check(clattn_copy(m->context, &batch, &m->one_hot, NULL));
    check(clattn_linear_run(m->embedding, &m->one_hot, &m->x, NULL));
    const clattn_encode_args positions = {sizeof positions, .x = m->x, .out = m->x,
                                          .table = m->positions == LEARNED ? m->weights[POSITIONS]
                                                                           : (clattn_tensor){0}};
    if (m->positions != NONE)
        check(clattn_encode(m->context, &positions, NULL));
    check(clattn_layer_run(
        m->layer, &(clattn_layer_args){sizeof(clattn_layer_args), .x = m->x, .out = m->hidden},
        NULL, NULL));
    check(clattn_linear_run(m->readout, &m->hidden, &m->logits, NULL));
    launch(m->context, m->loss, ROWS, BUFFERS(m->logits.buffer, m->one_hot.buffer, m->marks.buffer),
           LENGTH);
}

static void backward_and_update(const model *m)
{
    const clattn_layer_weights weights = layer_part(m->weights),
                               weight_grads = layer_part(m->grads);
    check(clattn_linear_backward(m->readout, &m->hidden,
                                 &(clattn_linear_grads){sizeof(clattn_linear_grads), 0, m->logits,
                                                        m->hidden_grad, m->grads[READOUT]},
                                 NULL));
    check(clattn_layer_backward(
        m->layer, &(clattn_layer_args){sizeof(clattn_layer_args), .x = m->x}, NULL,
        &(clattn_layer_grads){sizeof(clattn_layer_grads), 0, m->hidden_grad, m->x_grad},
        &weight_grads, NULL, NULL));
    check(clattn_encode_backward(m->context,
                                 &(clattn_encode_args){sizeof(clattn_encode_args),
                                                       .table = m->grads[POSITIONS],
                                                       .out = m->x_grad},
                                 NULL));
    check(clattn_linear_backward(m->embedding, &m->one_hot,
                                 &(clattn_linear_grads){sizeof(clattn_linear_grads), 0, m->x_grad,
                                                        .weight = m->grads[EMBEDDING]},
                                 NULL));

    for (int p = 0; p < PARAMETERS; p++)
        check(clattn_accumulate(m->context, &m->grads[p], -LEARNING_RATE, &m->weights[p], NULL));
    check(clattn_linear_set_weights(m->embedding, &m->weights[EMBEDDING], NULL, NULL));
    check(clattn_layer_set_weights(m->layer, &weights, NULL));
    check(clattn_linear_set_weights(m->readout, &m->weights[READOUT], NULL, NULL));
}

// Prints the loss and the accuracy on sequences that the model has not seen; returns the accuracy.
static float evaluate(const model *m)
{
    float means[2] = {0};
    const clattn_tensor totals = clattn_host_tensor(means, CLATTN_F32, CLATTN_SHAPE(2));
    for (int batch = 0; batch < TEST_BATCHES; batch++) {
        forward(m);
        check(
            clattn_accumulate(m->context, &m->marks, 1.0F / (ROWS * TEST_BATCHES), &totals, NULL));
    }
    printf("  %5.3f %5.1f%%", means[0], 100 * means[1]);
    return means[1];
}

int main(void)
{
    static const char *const names[] = {"none", "sinusoids", "learned"};
    model m = {0};
    check(clattn_context_create(NULL, &m.context));
    m.loss = build_kernel(m.context, loss_source, "loss");
    clattn_tensor *const activations[] = {&m.one_hot, &m.logits, &m.marks,      &m.x,
                                          &m.hidden,  &m.x_grad, &m.hidden_grad};
    const int64_t widths[] = {TOKENS, TOKENS, 2, WIDTH, WIDTH, WIDTH, WIDTH};
    for (size_t i = 0; i < sizeof widths / sizeof widths[0]; i++)
        *activations[i] = new_tensor(m.context, CLATTN_SHAPE(BATCH, LENGTH, widths[i]));

    printf("Loss and accuracy on fresh sequences, after 0, %d, %d and %d steps\n", STEPS / 3,
           2 * STEPS / 3, STEPS);
    bool as_expected = true;
    for (m.positions = NONE; m.positions <= LEARNED; m.positions++) {
        create(&m);
        printf("%-10s", names[m.positions]);
        float accuracy = evaluate(&m);
        for (int step = 1; step <= STEPS; step++) {
            forward(&m);
            backward_and_update(&m);
            accuracy = step % (STEPS / 3) == 0 ? evaluate(&m) : accuracy;
        }
        putchar('\n');
        as_expected &= m.positions == NONE ? accuracy < 0.4F : accuracy > 0.98F;
        destroy(&m);
    }
    for (size_t i = 0; i < sizeof widths / sizeof widths[0]; i++)
        clattn_tensor_destroy(activations[i]);
    clReleaseKernel(m.loss);
    clattn_context_destroy(m.context);
    return as_expected ? EXIT_SUCCESS : EXIT_FAILURE;
}
