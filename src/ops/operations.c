#include "ops/operations.h"

const cla_operation *const cla_operations[] = {&cla_op_prefill,
                                               &cla_op_decode,
                                               &cla_op_backward_by_rows,
                                               &cla_op_backward_by_keys,
                                               &cla_op_softmax,
                                               &cla_op_linear,
                                               &cla_op_matmul,
                                               &cla_op_block_linear,
                                               &cla_op_chain,
                                               NULL};
