// Three ways to encode a sequence of n vectors of width d, each checked and then timed as n grows:
//
//   a 1-D convolution   O(k n d^2) work, 1 sequential step,  longest path n / k
//   a recurrent layer   O(n d^2) work,   n sequential steps, longest path n
//   self-attention      O(n^2 d) work,   1 sequential step,  longest path 1
#include "machine.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 64, TAPS = 3, SHORTEST = 16, LONGEST = 16384 };

// state[t + 1] = tanh(from_input[t] + from_state)
static const char step_source[] =
    "kernel void advance(global const float *from_input, int input_at, global const float "
    "*from_state,\n"
    "                    global float *states, int state_at) {\n"
    "    const int i = get_global_id(0);\n"
    "    states[state_at + i] = tanh(from_input[input_at + i] + from_state[i]);\n"
    "}\n";

typedef struct {
    int64_t length;
    cla_timer timer;
} encoder_case;

typedef struct {
    clattn_linear *input, *state;
    clattn_tensor x, from_input, from_state, out;
    cl_kernel advance;
} encoder;

static cla_operand_spec rows_of(const int64_t *shape)
{
    return (cla_operand_spec){CLATTN_F32, 2, shape};
}

static void release_linear(void *linear)
{
    clattn_linear_destroy(linear);
}

static clattn_linear *random_linear(cla_trial *trial, int64_t inputs, cla_array *values)
{
    const cla_operand weight = cla_operand_random(trial, rows_of(CLA_AXES(1, 1, WIDTH, inputs)),
                                                  0.7 / sqrt((double)inputs));
    clattn_linear *linear = NULL;
    cla_try(trial, clattn_linear_create(
                       cla_trial_context(trial),
                       &(clattn_linear_desc){sizeof(clattn_linear_desc), .weight = weight.tensor},
                       &linear));
    cla_trial_defer(trial, release_linear, linear);
    *values = weight.values;
    return linear;
}

static void convolve(cla_trial *trial, void *state)
{
    const encoder *e = state;
    cla_try(trial, clattn_linear_run(e->input, &e->x, &e->out, NULL));
}

// A convolution is a linear layer on windows of the input, and the windows are a view whose rows
// overlap.
static void convolution_trial(cla_trial *trial, const void *spec)
{
    const encoder_case *own = spec;
    cla_array weight;
    const cla_operand x =
        cla_operand_random(trial, rows_of(CLA_AXES(1, 1, own->length + TAPS - 1, WIDTH)), 1);
    cla_operand out = cla_operand_output(trial, rows_of(CLA_AXES(1, 1, own->length, WIDTH)));
    encoder e = {random_linear(trial, (int64_t)TAPS * WIDTH, &weight), .x = x.tensor,
                 .out = out.tensor};
    e.x.shape[0] = own->length;
    e.x.shape[1] = (int64_t)TAPS * WIDTH;
    convolve(trial, &e);

    const cla_array expected = cla_array_zeros(trial, out.values.shape);
    for (int64_t i = 0; i < cla_array_size(&expected); i++)
        for (int64_t tap = 0; tap < TAPS; tap++)
            for (int64_t d = 0; d < WIDTH; d++)
                expected.data[i] += *cla_at(&weight, 0, 0, i % WIDTH, tap * WIDTH + d) *
                                    *cla_at(&x.values, 0, 0, i / WIDTH + tap, d);
    cla_operand_expect(trial, &out, "the convolution", &expected);
    own->timer.measure(trial, convolve, &e, own->timer.user);
}

static void recur(cla_trial *trial, void *state)
{
    const encoder *e = state;
    cla_try(trial, clattn_linear_run(e->input, &e->x, &e->from_input, NULL));
    set_argument(trial, e->advance, 0, sizeof(cl_mem), &e->from_input.buffer);
    set_argument(trial, e->advance, 2, sizeof(cl_mem), &e->from_state.buffer);
    set_argument(trial, e->advance, 3, sizeof(cl_mem), &e->out.buffer);
    for (int64_t t = 0; t < e->x.shape[0]; t++) {
        const clattn_tensor previous = clattn_tensor_narrow(e->out, 0, t, 1);
        cla_try(trial, clattn_linear_run(e->state, &previous, &e->from_state, NULL));
        set_argument(trial, e->advance, 1, sizeof(cl_int),
                     &(cl_int){(cl_int)(e->from_input.offset + t * WIDTH)});
        set_argument(trial, e->advance, 4, sizeof(cl_int),
                     &(cl_int){(cl_int)(previous.offset + WIDTH)});
        enqueue(trial, e->advance, WIDTH, 0);
    }
}

static void recurrent_trial(cla_trial *trial, const void *spec)
{
    const encoder_case *own = spec;
    cla_array input_weight, state_weight;
    const cla_operand x = cla_operand_random(trial, rows_of(CLA_AXES(1, 1, own->length, WIDTH)), 1);
    cla_operand states = cla_operand_random(trial, rows_of(CLA_AXES(1, 1, own->length + 1, WIDTH)),
                                            0.5); // row 0 is the start
    const cla_array expected = states.values;
    encoder e = {.x = x.tensor,
                 .out = states.tensor,
                 .advance = build_kernel(trial, step_source, "advance", "-w")};
    e.input = random_linear(trial, WIDTH, &input_weight);
    e.state = random_linear(trial, WIDTH, &state_weight);
    e.from_input = cla_operand_output(trial, rows_of(x.values.shape)).tensor;
    e.from_state = cla_operand_output(trial, rows_of(CLA_AXES(1, 1, 1, WIDTH))).tensor;
    e.from_state.offset = 0;
    recur(trial, &e);

    const cla_array from_input =
        cla_reference_linear(trial, &x.values, &input_weight, &(cla_array){0});
    for (int64_t i = 0; i < own->length * WIDTH; i++) {
        double sum = from_input.data[i];
        for (int64_t d = 0; d < WIDTH; d++)
            sum +=
                *cla_at(&state_weight, 0, 0, i % WIDTH, d) * *cla_at(&expected, 0, 0, i / WIDTH, d);
        expected.data[WIDTH + i] = tanh(sum);
    }
    cla_operand_expect(trial, &states, "the recurrent layer", &expected);
    own->timer.measure(trial, recur, &e, own->timer.user);
}

int main(int count, char **words)
{
    const long longest = count > 1 ? strtol(words[1], NULL, 10) : LONGEST;
    if (count > 2 || longest < SHORTEST || longest > 1 << 20) {
        fprintf(
            stderr,
            "Usage: clattn-encoders [LONGEST], from %d to 2^20; CLATTN_DEVICE chooses the device\n",
            SHORTEST);
        return 2;
    }
    clattn_context *context = NULL;
    clattn_device_info info = {sizeof info};
    require(clattn_context_create(NULL, &context));
    require(clattn_device_describe(clattn_context_device(context), &info));
    printf("%s; d = %d, k = %d\n\n", info.name, WIDTH, TAPS);
    puts("| n | Convolution, ms | Recurrent, ms | Self-attention, ms | Sequential steps | Longest "
         "path |\n|---|---|---|---|---|---|");
    for (long n = SHORTEST; n <= longest; n *= 4) {
        cla_timing times[3] = {{0.3}, {0.3}, {0.3}};
        const cla_trial_setup setup = {context, CLATTN_ENGINE_AUTO, 1};
        require(cla_trial_run(setup, convolution_trial,
                              &(encoder_case){n, cla_timer_for(&times[0])}, NULL));
        require(cla_trial_run(setup, recurrent_trial, &(encoder_case){n, cla_timer_for(&times[1])},
                              NULL));
        require(cla_trial_run(
            setup, cla_attention_trial,
            &(cla_attention_case){1, 1, 1, n, n, WIDTH, WIDTH, .timer = cla_timer_for(&times[2])},
            NULL));
        printf("| %ld | %.3f | %.3f | %.3f | 1, %ld, 1 | %ld, %ld, 1 |\n", n, times[0].median_ms,
               times[1].median_ms, times[2].median_ms, n, (n + TAPS - 1) / TAPS, n);
    }
    clattn_context_destroy(context);
    return EXIT_SUCCESS;
}
