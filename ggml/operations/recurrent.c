// The recurrent layers. Each node's result is its outputs and then its new states, in one row.
#include "operations/operations.h"

// A node may also ask for the states after earlier tokens, by a count in its op_params.
static bool fits(const ggml_tensor *node, const ggml_tensor *k, const ggml_tensor *v)
{
    enum { STATE_STEP = 16, MOST_STATE = 256 };
    for (int i = 0; i < GGML_MAX_SRC; i++) {
        const ggml_tensor *operand = node->src[i];
        if (operand && operand->type != GGML_TYPE_I32 &&
            (operand->type != GGML_TYPE_F32 || operand->nb[0] != sizeof(float)))
            return false;
    }
    return node->op_params[0] == 1 && k->ne[0] % STATE_STEP == 0 && k->ne[0] <= MOST_STATE &&
           !ggml_is_empty(k) && v->ne[1] % k->ne[1] == 0 && k->ne[3] == v->ne[3];
}

static void place_results(job *work, const ggml_tensor *node, clattn_recurrence_args *args)
{
    const clattn_tensor all = view_of(work, node, WRITES);
    const int64_t *shape = args->v.shape;
    args->out = clattn_device_tensor(all.buffer, CLATTN_F32, 4, shape);
    args->new_state = clattn_device_tensor(
        all.buffer, CLATTN_F32, CLATTN_SHAPE(shape[0], shape[2], shape[3], args->k.shape[3]));
    args->out.offset = all.offset;
    args->new_state.offset = all.offset + clattn_tensor_elements(args->out);
}

// The places in the src of an SSM_SCAN.
enum { SCAN_STATE, SCAN_X, SCAN_STEP, SCAN_A, SCAN_B, SCAN_C, SCAN_SLOTS };

bool accepts_scan(const device *own, const ggml_tensor *node)
{
    (void)own;
    return fits(node, node->src[SCAN_B], node->src[SCAN_X]);
}

void run_scan(job *work, const step *own)
{
    ggml_tensor *const *src = own->node->src;
    clattn_recurrence_args args = {sizeof args,
                                   .q = view_of(work, src[SCAN_C], READS),
                                   .k = view_of(work, src[SCAN_B], READS),
                                   .v = view_of(work, src[SCAN_X], READS),
                                   .log_decay = view_of(work, src[SCAN_A], READS),
                                   .rate = last_axes(view_of(work, src[SCAN_STEP], READS), 3),
                                   .state = view_of(work, src[SCAN_STATE], READS),
                                   .slots = last_axes(view_of(work, src[SCAN_SLOTS], READS), 1)};
    place_results(work, own->node, &args);
    check_clattn(work, clattn_selective_scan(work->device->context, &args, NULL));
}

bool accepts_delta_rule(const device *own, const ggml_tensor *node)
{
    (void)own;
    const ggml_tensor *k = node->src[DELTA_K], *v = node->src[DELTA_V];
    return fits(node, k, v) && ggml_are_same_shape(node->src[DELTA_Q], k) && k->ne[0] == v->ne[0];
}

void run_delta_rule(job *work, const step *own)
{
    ggml_tensor *const *src = own->node->src;
    clattn_recurrence_args args = {sizeof args,
                                   CLATTN_TILE_KEY_HEADS,
                                   1 / sqrtf((float)src[DELTA_V]->ne[0]),
                                   .q = view_of(work, src[DELTA_Q], READS),
                                   .k = view_of(work, src[DELTA_K], READS),
                                   .v = view_of(work, src[DELTA_V], READS),
                                   .log_decay = view_of(work, src[DELTA_GATE], READS),
                                   .rate = without_axis(view_of(work, src[DELTA_BETA], READS), 3),
                                   .state = view_of(work, src[DELTA_STATE], READS)};
    place_results(work, own->node, &args);
    if (own->stored_state) {
        const clattn_tensor cache = view_of(work, own->stored_state, WRITES);
        args.new_state.buffer = cache.buffer;
        args.new_state.offset = cache.offset;
    }
    check_clattn(work, clattn_delta_rule(work->device->context, &args, NULL));
}
