#include "ops/position/rotary.h"

#include <clattn/training.h>

#include <float.h>
#include <inttypes.h>
#include <math.h>

#define DEFAULT_BASE 10000.0
#define TURN 6.283185307179586
#define MAX_POSITION ((int64_t)1 << 40)

bool cla_expect_position(cla_call *call, int64_t position, const char *name)
{
    return cla_require(call, position >= -MAX_POSITION && position <= MAX_POSITION,
                       "%s is %" PRId64 "; it must lie within 2^40 of zero", name, position);
}

int64_t cla_rotary_width(cla_call *call, const clattn_rotary *rotary, int64_t head_size)
{
    const int64_t width = rotary->dim ? rotary->dim : head_size;
    cla_known_flags(call, rotary->flags, CLATTN_ROTARY_INTERLEAVED | CLATTN_ROTARY_UNROUNDED_RAMP,
                    "rotary->flags");
    return cla_require(call, width >= 0 && width <= head_size && width % 2 == 0,
                       "the rotary dim is %" PRId64
                       "; it must be even and at most the head size, %" PRId64,
                       width, head_size)
               ? width
               : 0;
}

static float amplitude_of(cla_call *call, const clattn_rotary *rotary)
{
    if (rotary->amplitude == 0)
        return rotary->scaling == CLATTN_ROTARY_SCALING_YARN && rotary->factor > 1
                   ? (float)(1 + 0.1 * log(rotary->factor))
                   : 1;
    return cla_require(call, rotary->amplitude >= FLT_MIN && rotary->amplitude <= FLT_MAX,
                       "the rotary amplitude is %g; it must be positive and finite",
                       rotary->amplitude)
               ? (float)rotary->amplitude
               : 1;
}

// The ramp runs from the pair that makes beta_fast turns in the original length to the one that
// makes beta_slow.
static void set_yarn_ramp(cla_call *call, const clattn_rotary *rotary, double base,
                          frequency_params *params)
{
    const double fast = rotary->beta_fast == 0 ? 32 : rotary->beta_fast,
                 slow = rotary->beta_slow == 0 ? 1 : rotary->beta_slow;
    if (!cla_require(
            call, base > 1 && rotary->frequencies.rank == 0,
            "YaRN finds its ramp from the base, which must be above 1, and takes no frequencies") ||
        !cla_require(call,
                     rotary->original_length > 0 && slow > 0 && fast >= slow && isfinite(fast),
                     "YaRN has original_length %d, beta_slow %g and beta_fast %g; all must be "
                     "positive, and fast at least slow",
                     rotary->original_length, slow, fast))
        return;
    const double each = params->width / (2 * log(base));
    double first = each * log(rotary->original_length / (fast * TURN)),
           last = each * log(rotary->original_length / (slow * TURN));
    if (!(rotary->flags & CLATTN_ROTARY_UNROUNDED_RAMP)) {
        first = floor(first);
        last = ceil(last);
    }
    first = fmax(first, 0);
    last = fmin(last, params->width - 1);
    params->first_scaled = (float)first;
    params->last_scaled = (float)(last == first ? last + 0.001 : last);
}

static cla_view bind_divisors(cla_call *call, const clattn_tensor *tensor, const int64_t shape[4])
{
    const cla_view view = cla_bind(call, tensor, "divisors", CLA_IN | CLA_OPTIONAL);
    if (!cla_expect_shape(call, &view, "[R/2]", shape) || !tensor->host || view.dtype != CLATTN_F32)
        return view;
    const cla_view layout = cla_describe(call, tensor, view.name, CLA_IN | CLA_OPTIONAL);
    for (int64_t j = 0; j < layout.shape[3]; j++) {
        const float divisor = ((const float *)tensor->host)[layout.offset + j * layout.stride[3]];
        cla_require(call, divisor > 0 && isfinite(divisor),
                    "the rotary divisors hold %g; each must be positive and finite", divisor);
    }
    return view;
}

static void set_scaling(cla_call *call, const clattn_rotary *rotary, double base,
                        frequency_params *params)
{
    if (rotary->scaling == CLATTN_ROTARY_SCALING_NONE ||
        !cla_ensure(call,
                    rotary->scaling >= CLATTN_ROTARY_SCALING_LINEAR &&
                        rotary->scaling <= CLATTN_ROTARY_SCALING_YARN,
                    CLATTN_UNSUPPORTED,
                    "the rotary scaling is %d, which is no clattn_rotary_scaling",
                    rotary->scaling) ||
        !cla_require(call, rotary->factor >= 1, "the rotary factor is %g; it must be at least 1",
                     rotary->factor) ||
        !cla_require(
            call,
            rotary->scaling != CLATTN_ROTARY_SCALING_LLAMA3 ||
                (rotary->original_length > 0 && rotary->high_freq_factor > rotary->low_freq_factor),
            "llama3 scaling has original_length %d, low_freq_factor %g and high_freq_factor %g; "
            "the "
            "length must be positive and high above low",
            rotary->original_length, rotary->low_freq_factor, rotary->high_freq_factor) ||
        rotary->factor == 1)
        return;
    if (rotary->scaling == CLATTN_ROTARY_SCALING_YARN)
        set_yarn_ramp(call, rotary, base, params);
    params->scaling = rotary->scaling;
    params->inverse_factor = (u64)(0x1p64 / rotary->factor);
    params->original_length = (float)rotary->original_length;
    params->low_turns = (float)rotary->low_freq_factor;
    params->high_turns = (float)rotary->high_freq_factor;
}

cla_view cla_frequencies(cla_call *call, const clattn_rotary *rotary, int64_t width)
{
    const double base = rotary->base == 0 ? DEFAULT_BASE : rotary->base;
    const int64_t *shape = CLA_SHAPE(1, 1, 1, (width + 1) / 2);
    const cla_view given =
        cla_bind(call, &rotary->frequencies, "frequencies", CLA_IN | CLA_OPTIONAL);
    const cla_view divisors = bind_divisors(call, &rotary->divisors, shape);
    frequency_params params = {.given = cla_view_params(&given),
                               .divisors = cla_view_params(&divisors),
                               .width = (i32)width};
    cla_expect_shape(call, &given, "[R/2]", shape);
    set_scaling(call, rotary, base, &params);
    if (!cla_require(call, base >= 1 && base < 0x1p64, "the base is %g; it must be from 1 to 2^64",
                     base) ||
        !cla_ensure(call, width <= INT32_MAX, CLATTN_UNSUPPORTED,
                    "the width is %" PRId64 "; the limit is 2^31", width))
        return (cla_view){0};
    int exponent = 0;
    params.base_mantissa = (u64)ldexp(frexp(base, &exponent), 63);
    params.base_exponent = exponent - 1;

    const cla_view table = cla_view_scratch(call, CLATTN_I64, shape, "frequencies");
    const cla_kernel *kernel = cla_kernel_plain(call, &cla_source_frequencies);
    if (kernel)
        cla_launch(call,
                   &(cla_work){kernel, CEIL_DIV(shape[3], kernel->group_size), CLA_PARAMS(params),
                               CLA_BUFFERS(frequency_buffers, .given = given.buffer,
                                           .divisors = divisors.buffer, .turns = table.buffer)});
    return table;
}

cla_rotation cla_rotation_create(cla_call *call, const clattn_rotary *rotary, int64_t head_size)
{
    clattn_rotary own;
    cla_read(call, rotary, &own);
    const int mark = cla_scratch_mark(call);
    const int64_t width = cla_rotary_width(call, &own, head_size);
    const cla_view frequencies = cla_frequencies(call, &own, width);
    const cla_rotation rotation = {.pairs = width / 2,
                                   .interleaved = own.flags & CLATTN_ROTARY_INTERLEAVED,
                                   .amplitude = amplitude_of(call, &own),
                                   .frequencies = cla_owned_copy(call, &frequencies, CLATTN_I64),
                                   .step = 1};
    cla_scratch_rewind(call, mark);
    return rotation;
}

void cla_rotate(cla_call *call, const cla_rotation *rotation, const cla_view *x,
                const cla_view *out)
{
    const int64_t *shape = CLA_SHAPE(1, x->shape[0], x->shape[2], rotation->pairs);
    const bool by_position = rotation->cos.rank == 2;
    rotate_params params = {.x = cla_view_params(x),
                            .out = cla_view_params(out),
                            .positions = cla_view_params(&rotation->positions),
                            .starts = cla_view_params(&rotation->starts),
                            .cos = cla_view_params(&rotation->cos),
                            .sin = cla_view_params(&rotation->sin),
                            .offset = rotation->offset,
                            .position_step = rotation->step,
                            .max_start = rotation->max_start,
                            .table_rows = by_position ? rotation->cos.shape[2] : 0,
                            .heads = (i32)x->shape[1],
                            .interleaved = rotation->interleaved,
                            .direction = rotation->inverse ? -1 : 1,
                            .amplitude = cla_amplitude(rotation)};
    if (cla_ensure(call, x->shape[1] <= INT32_MAX, CLATTN_UNSUPPORTED, "%s has over 2^31 heads",
                   x->name))
        cla_launch_grid(call, &params.grid, shape,
                        (cla_work){cla_kernel_plain(call, &cla_source_rotate_pairs),
                                   CLA_PARAMS(params),
                                   CLA_BUFFERS(rotate_buffers, .x = x->buffer, .out = out->buffer,
                                               .turns = rotation->frequencies.buffer,
                                               .positions = rotation->positions.buffer,
                                               .starts = rotation->starts.buffer,
                                               .cosines = rotation->cos.buffer,
                                               .sines = rotation->sin.buffer)});
}

cla_view cla_bind_positions(cla_call *call, const clattn_tensor *positions, int64_t items,
                            int64_t length)
{
    const int64_t *shape = CLA_SHAPE(1, 1, items, length);
    const cla_view view =
        cla_bind(call, positions, "positions", CLA_IN | CLA_OPTIONAL | CLA_INTEGERS);
    cla_expect_shape(call, &view, "[B, L]",
                     CLA_SHAPE(1, 1, view.shape[2] == 1 ? 1 : items, length));
    int64_t lowest = 0, highest = 0;
    if (cla_host_range(call, positions, &lowest, &highest)) {
        cla_expect_position(call, lowest, "a position");
        cla_expect_position(call, highest, "a position");
    }
    return cla_broadcast(view, shape);
}

static void bind_tables(cla_call *call, const clattn_rope_args *args, const cla_view *x,
                        cla_rotation *rotation)
{
    const int64_t items = x->shape[0], length = x->shape[2];
    const cla_view cos = cla_bind(call, &args->cos, "cos", CLA_IN),
                   sin = cla_bind(call, &args->sin, "sin", CLA_IN);
    cla_expect_rank(call, &cos, "[max_len, R/2] or [B, L, R/2]", 2, 3);
    cla_expect_like(call, &sin, &cos);
    rotation->cos = cla_broadcast(cos, CLA_SHAPE(1, items, cos.shape[2], cos.shape[3]));
    rotation->sin = cla_broadcast(sin, rotation->cos.shape);
    if (cos.rank == 3) {
        cla_expect_shape(call, &rotation->cos, "[B, L, R/2]",
                         CLA_SHAPE(1, items, length, rotation->pairs));
        if (cla_present(&rotation->positions) || args->offset != 0)
            cla_fail(call, CLATTN_INVALID_ARGUMENT,
                     "cos has a row for each token, %s, so positions and an offset have no meaning",
                     CLA_SHAPE_OF(&cos));
        return;
    }
    int64_t lowest = 0, highest = length - 1;
    if (cla_present(&rotation->positions) &&
        !cla_host_range(call, &args->positions, &lowest, &highest))
        lowest = highest = -args->offset; // the kernel clamps them
    cla_expect_shape(call, &cos, "[max_len, R/2]", CLA_SHAPE(1, 1, cos.shape[2], rotation->pairs));
    if (cla_ok(call) && length > 0 &&
        (lowest + args->offset < 0 || highest + args->offset >= cos.shape[2]))
        cla_fail(call, CLATTN_INVALID_ARGUMENT,
                 "positions run from %" PRId64 " to %" PRId64 ", and cos has %" PRId64 " rows",
                 lowest + args->offset, highest + args->offset, cos.shape[2]);
}

static clattn_status rope(clattn_context *context, const clattn_rope_args *args,
                          const clattn_rotary *rotary, bool inverse, const clattn_sync *sync)
{
    cla_call call;
    clattn_rope_args own;
    clattn_rotary settings;
    cla_begin(&call, context, sync);
    cla_read(&call, args, &own);
    cla_read(&call, rotary, &settings);
    cla_known_flags(&call, own.flags, 0, "args->flags");
    cla_expect_position(&call, own.offset, "offset");
    const cla_view x = cla_bind(&call, &own.x, "x", CLA_IN),
                   out = cla_bind(&call, &own.out, "out", CLA_OUT);
    cla_expect_rank(&call, &x, "[B, H, L, D]", 4, 4);
    cla_expect_like(&call, &out, &x);
    const int64_t width = cla_rotary_width(&call, &settings, x.shape[3]);
    cla_rotation rotation = {.pairs = width / 2,
                             .interleaved = settings.flags & CLATTN_ROTARY_INTERLEAVED,
                             .inverse = inverse,
                             .amplitude = amplitude_of(&call, &settings),
                             .positions =
                                 cla_bind_positions(&call, &own.positions, x.shape[0], x.shape[2]),
                             .step = 1,
                             .offset = own.offset};
    if (own.cos.rank == 0 && own.sin.rank == 0)
        rotation.frequencies = cla_frequencies(&call, &settings, width);
    else if (cla_require(&call,
                         settings.base == 0 && settings.frequencies.rank == 0 &&
                             settings.divisors.rank == 0 && !settings.scaling,
                         "cos and sin are given, so a base, frequencies, divisors or scaling would "
                         "have no effect"))
        bind_tables(&call, &own, &x, &rotation);

    cla_rotate(&call, &rotation, &x, &out);
    if (!cla_same_view(&x, &out)) {
        const cla_view from = cla_narrow(x, 3, width, x.shape[3] - width);
        const cla_view to = cla_narrow(out, 3, width, x.shape[3] - width);
        cla_copy(&call, &from, &to);
    }
    return cla_end(&call);
}

clattn_status clattn_rope(clattn_context *context, const clattn_rope_args *args,
                          const clattn_rotary *rotary, const clattn_sync *sync)
{
    return rope(context, args, rotary, false, sync);
}

clattn_status clattn_rope_backward(clattn_context *context, const clattn_rope_args *args,
                                   const clattn_rotary *rotary, const clattn_sync *sync)
{
    return rope(context, args, rotary, true, sync);
}
