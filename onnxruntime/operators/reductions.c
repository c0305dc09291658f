// The small operators of which exporters make norms and attention. Mostly they are fused, and these
// steps serve where they are not.
#include "operators/steps.h"

#include <string.h>

// With ones before its axes, up to four.
static clattn_tensor with_four_axes(clattn_tensor view)
{
    const int missing = view.rank > 0 ? 4 - view.rank : 0;
    for (int axis = 3; missing && axis >= 0; axis--) {
        view.shape[axis] = axis < missing ? 1 : view.shape[axis - missing];
        view.strides[axis] = axis < missing ? 1 : view.strides[axis - missing];
    }
    view.rank += missing;
    return view;
}

static void run_mean(run *state, const step *self)
{
    const clattn_tensor x = run_view(state, self->in[IN_A]);
    const int axis = axis_of(state->work, self->axis, x.rank), place = axis + 4 - x.rank;
    int64_t shape[4];
    memcpy(shape, x.shape, sizeof shape);
    shape[axis] = 1;
    const float share = 1 / (float)x.shape[axis];
    // The terms go on the third of four axes, which the result lacks.
    const clattn_tensor all = clattn_tensor_transpose(
        with_four_axes(run_write(state, self->out[0], x.dtype, x.rank, shape)), place, 2);
    const clattn_weighted_sum_args args = {
        sizeof args, .x = clattn_tensor_transpose(with_four_axes(x), place, 2),
        .weights = clattn_host_tensor(&share, CLATTN_F32, CLATTN_SHAPE(1)),
        .out = {all.buffer,
                all.host,
                all.offset,
                all.dtype,
                3,
                {all.shape[0], all.shape[1], all.shape[3]},
                {all.strides[0], all.strides[1], all.strides[3]}}};
    CALL(state->work, clattn_weighted_sum(state->context, &args, NULL));
}

const step_kind mean_step = {run_mean};

void translate_mean(node *from)
{
    step *made = node_step(from, &mean_step);
    const value *x = made->in[IN_A] = node_input(from, 0, FLOATS);
    int64_t axes[4] = {0};
    const int count = read_axes(from, axes);
    require(from->work, count == 1, "it has %d axes, and only one is supported", count);
    made->axis = axes[0] >= 0 && axes[0] == x->rank - 1 ? -1 : axes[0];
    node_expect(from, "keepdims", 1);
    node_integer(from, "noop_with_empty_axes", 0);
    made->out[0] = node_output(from, 0);
}

static void run_softmax(run *state, const step *self)
{
    const clattn_tensor x = run_view(state, self->in[IN_A]),
                        out = run_overwrite(state, self, self->in[IN_A]);
    const int axis = axis_of(state->work, self->axis, x.rank), last = x.rank - 1;
    clattn_tensor rows = clattn_tensor_transpose(x, axis, last),
                  target = clattn_tensor_transpose(out, axis, last);
    if (self->joins_later_axes && axis < last && ok(state->work)) {
        int64_t width = 1;
        for (int later = axis; later <= last; later++)
            width *= x.shape[later];
        if (out.buffer != x.buffer)
            run_copy(state, x, out);
        target = tensor_packed(out.dtype,
                               CLATTN_SHAPE(width ? clattn_tensor_elements(x) / width : 0, width))
                     .view;
        target.buffer = out.buffer;
        target.offset = out.offset;
        rows = target;
    }
    CALL(state->work, clattn_softmax(state->context, &rows, NULL, &target, NULL));
}

const step_kind softmax_step = {run_softmax};

void translate_softmax(node *from)
{
    step *made = node_step(from, &softmax_step);
    made->in[IN_A] = node_input(from, 0, FLOATS);
    made->joins_later_axes = from->version < 13;
    made->axis = node_integer(from, "axis", made->joins_later_axes ? 1 : -1);
    made->out[0] = node_output(from, 0);
}

// A vector counts as a matrix of one row, and its result lacks that axis.
static void run_product(run *state, const step *self)
{
    const clattn_tensor left = run_view(state, self->in[IN_A]),
                        right = run_view(state, self->in[IN_B]);
    clattn_tensor a = with_four_axes(left),
                  b = right.rank == 1 ? with_four_axes(right)
                                      : clattn_tensor_transpose(with_four_axes(right), 2, 3);
    int64_t shape[4] = {1, 1, a.shape[2], b.shape[2]};
    for (int axis = 0; axis < 2; axis++) {
        require(state->work,
                a.shape[axis] == b.shape[axis] || a.shape[axis] == 1 || b.shape[axis] == 1,
                "the shapes %s and %s do not broadcast", SHAPE_OF(left), SHAPE_OF(right));
        shape[axis] = a.shape[axis] == 1 ? b.shape[axis] : a.shape[axis];
        a.strides[axis] *= a.shape[axis] == shape[axis];
        a.shape[axis] = shape[axis];
    }
    const int batch_axes = (left.rank > right.rank ? left.rank : right.rank) - 2;
    int64_t kept[4] = {0};
    int rank = 0;
    for (int axis = 0; axis < 4; axis++)
        if (axis < 2 ? axis >= 2 - batch_axes : (axis == 2 ? left : right).rank > 1)
            kept[rank++] = shape[axis];
    clattn_tensor out = run_write(state, self->out[0], left.dtype, rank, kept);
    out.rank = 4;
    memcpy(out.shape, shape, sizeof shape);
    memset(out.strides, 0, sizeof out.strides);
    CALL(state->work, clattn_matmul(state->context, &a, &b, &out, NULL));
}

const step_kind product_step = {run_product};

void translate_product(node *from)
{
    step *made = node_step(from, &product_step);
    made->in[IN_A] = node_input(from, 0, FLOATS);
    made->in[IN_B] = node_input(from, 1, FLOATS);
    made->out[0] = node_output(from, 0);
}
