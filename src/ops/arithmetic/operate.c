// The public arithmetic on each element.
#include "arithmetic/params.h"
#include "ops/linear/epilogue.h"

#include <clattn/elementwise.h>

#include <string.h>

_Static_assert((int)CLATTN_OP_SUBTRACT == OPERATION_SUBTRACT &&
                   (int)CLATTN_OP_MULTIPLY == OPERATION_MULTIPLY &&
                   (int)CLATTN_OP_DIVIDE == OPERATION_DIVIDE,
               "the kernel numbers the operations as the API does");

static cla_view bind_operand(cla_call *call, const clattn_tensor *tensor, const char *name, int use,
                             const cla_view *out)
{
    const cla_view given = cla_bind(call, tensor, name, CLA_IN | use),
                   spread = cla_broadcast(given, out->shape);
    cla_require(call,
                !cla_present(&given) || memcmp(spread.shape, out->shape, sizeof out->shape) == 0,
                "%s has shape %s, which does not broadcast to that of out, %s", name,
                CLA_SHAPE_OF(&given), CLA_SHAPE_OF(out));
    return spread;
}

clattn_status clattn_elementwise(clattn_context *context, const clattn_elementwise_args *args,
                                 const clattn_sync *sync)
{
    cla_call call;
    clattn_elementwise_args own;
    if (!cla_begin(&call, context, sync) || !cla_read(&call, args, &own) ||
        !cla_known_flags(&call, own.flags, 0, "args->flags") ||
        !cla_expect_activation(&call, own.activation, "activation") ||
        !cla_require(&call, own.operation >= CLATTN_OP_ADD && own.operation <= CLATTN_OP_DIVIDE,
                     "operation is %d, which is no clattn_binary_op", (int)own.operation))
        return cla_end(&call);
    const cla_view out = cla_bind(&call, &own.out, "out", CLA_OUT),
                   a = bind_operand(&call, &own.a, "a", 0, &out),
                   b = bind_operand(&call, &own.b, "b", CLA_OPTIONAL, &out);
    operate_params params = {.a = cla_view_params(&a),
                             .b = cla_view_params(&b),
                             .out = cla_view_params(&out),
                             .operation = own.operation,
                             .activation = own.activation};
    if (cla_ok(&call) && cla_elements(out.shape) > 0)
        cla_launch_grid(&call, &params.grid, out.shape,
                        (cla_work){cla_kernel_plain(&call, &cla_source_operate), CLA_PARAMS(params),
                                   CLA_BUFFERS(operate_buffers, .a = a.buffer, .b = b.buffer,
                                               .out = out.buffer)});
    return cla_end(&call);
}
