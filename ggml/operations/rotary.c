// ROPE, alone or on the way into a KV cache. Its input has ne = {D, H, L, B}.
#include "operations/operations.h"

enum { MOST_PAIRS = 1024 };

// The places in a node's op_params.
enum {
    WIDTH = 1,
    MODE,
    UNROUNDED_RAMP,
    ORIGINAL_LENGTH,
    BASE,
    FREQUENCY_SCALE,
    RAMP_STRENGTH,
    AMPLITUDE,
    BETA_FAST,
    BETA_SLOW,
    SECTIONS,
    FIRST_COLUMN = SECTIONS + GGML_MROPE_SECTIONS
};

// In a vision encoder's rotation, the width counts pairs, and each section's frequencies start
// anew.
static bool is_for_vision(const ggml_tensor *node)
{
    return node->op_params[MODE] == GGML_ROPE_TYPE_VISION;
}

static int64_t columns_of(const ggml_tensor *node)
{
    return (int64_t)node->op_params[WIDTH] * (is_for_vision(node) ? 2 : 1);
}

// The table's pairs are always split in halves, whatever the node's are.
static clattn_rotary rotary_of(const ggml_tensor *node)
{
    const double factor = 1.0 / ggml_get_op_params_f32(node, FREQUENCY_SCALE);
    const bool is_yarn = ggml_get_op_params_f32(node, RAMP_STRENGTH) != 0 && factor != 1;
    return (clattn_rotary){
        sizeof(clattn_rotary),
        .flags = node->op_params[UNROUNDED_RAMP] ? CLATTN_ROTARY_UNROUNDED_RAMP : 0,
        .dim = columns_of(node),
        .base = pow(ggml_get_op_params_f32(node, BASE), is_for_vision(node) ? 2 : 1),
        .scaling = is_yarn ? CLATTN_ROTARY_SCALING_YARN : CLATTN_ROTARY_SCALING_LINEAR,
        .original_length = node->op_params[ORIGINAL_LENGTH],
        .factor = factor,
        .beta_slow = ggml_get_op_params_f32(node, BETA_SLOW),
        .beta_fast = ggml_get_op_params_f32(node, BETA_FAST),
        .amplitude =
            ggml_get_op_params_f32(node, AMPLITUDE) * (is_yarn ? 1 + 0.1 * log(factor) : 1)};
}

static uint32_t pairing_of(const ggml_tensor *node)
{
    return node->op_params[MODE] == GGML_ROPE_TYPE_NORMAL ? CLATTN_ROTARY_INTERLEAVED : 0;
}

// A multimodal rotation has four positions for each token, and each pair follows one of them.
static int position_count(const ggml_tensor *node)
{
    return node->op_params[MODE] & GGML_ROPE_TYPE_MROPE ? GGML_MROPE_SECTIONS : 1;
}

static bool has_sections(const ggml_tensor *node)
{
    const int32_t mode = node->op_params[MODE], *sizes = &node->op_params[SECTIONS];
    // ggml does not restart the frequencies after an empty section, and YaRN's ramp and the
    // frequencies' factors do not restart at all.
    const bool restarts = is_for_vision(node) && sizes[1] > 0 && (sizes[2] > 0 || sizes[3] == 0) &&
                          !node->src[2] && ggml_get_op_params_f32(node, RAMP_STRENGTH) == 0;
    return (mode == GGML_ROPE_TYPE_MROPE || mode == GGML_ROPE_TYPE_IMROPE || restarts) &&
           sizes[0] > 0 && (sizes[1] | sizes[2] | sizes[3]) >= 0;
}

// The sections take the pairs one after the other, or by turns.
static int section_of(const ggml_tensor *node, int64_t pair)
{
    const int32_t *sizes = &node->op_params[SECTIONS];
    int64_t place = pair % ((int64_t)sizes[0] + sizes[1] + sizes[2] + sizes[3]);
    if (node->op_params[MODE] == GGML_ROPE_TYPE_IMROPE)
        return place / 3 < sizes[place % 3] ? (int)(place % 3) : 3;
    int section = 0;
    while (place >= sizes[section])
        place -= sizes[section++];
    return section;
}

bool accepts_rope(const device *own, const ggml_tensor *node)
{
    (void)own;
    const clattn_rotary rotary = rotary_of(node);
    const int32_t mode = node->op_params[MODE];
    const bool is_plain = (mode == GGML_ROPE_TYPE_NORMAL || mode == GGML_ROPE_TYPE_NEOX ||
                           has_sections(node)) &&
                          node->op_params[FIRST_COLUMN] == 0,
               width_fits = rotary.dim > 0 && rotary.dim % 2 == 0 &&
                            rotary.dim <= MIN(node->ne[0], 2 * (int64_t)MOST_PAIRS),
               ramp_fits = rotary.scaling != CLATTN_ROTARY_SCALING_YARN ||
                           (ggml_get_op_params_f32(node, RAMP_STRENGTH) == 1 &&
                            rotary.original_length > 0 && rotary.beta_slow > 0 &&
                            rotary.beta_fast >= rotary.beta_slow);
    return is_float(node->type) && is_plain && width_fits && ramp_fits && rotary.base > 1 &&
           rotary.base < 0x1p64 && rotary.factor >= 1 && isfinite(rotary.factor) &&
           rotary.amplitude > 0;
}

bool rotate_alike(const ggml_tensor *a, const ggml_tensor *b)
{
    return a->src[1] == b->src[1] && a->src[2] == b->src[2] &&
           memcmp(a->op_params, b->op_params, sizeof a->op_params) == 0;
}

// [1, 1, tokens, 2 * pairs], in which each pair is (1, 0). Rotated, it is (cosine, sine).
static clattn_tensor unit_pairs(job *work, int64_t tokens, int64_t pairs)
{
    const bool is_new = !work->device->scratch[SCRATCH_UNIT_PAIRS].buffer;
    clattn_tensor row = device_scratch(work, SCRATCH_UNIT_PAIRS, CLATTN_F32,
                                       (int64_t[]){1, 1, 1, 2 * (int64_t)MOST_PAIRS});
    const size_t half = MOST_PAIRS * sizeof(float);
    for (size_t i = 0; is_new && i < 2; i++)
        check_opencl(work,
                     opencl.EnqueueFillBuffer(work->device->queue, row.buffer,
                                              &(float){i ? 0.F : 1.F}, sizeof(float), i * half,
                                              half, 0, NULL, NULL),
                     "filling a table");
    row = clattn_tensor_narrow(row, 3, MOST_PAIRS - pairs, 2 * pairs);
    row.shape[2] = tokens;
    row.strides[2] = 0;
    return row;
}

// Gives each column of `table` the values of its section's table, out of [sections, 1, L, columns].
static void choose_sections(job *work, const ggml_tensor *node, clattn_tensor tables,
                            clattn_tensor table)
{
    const int64_t width = table.shape[3];
    float *is_own = job_allocate(work, GGML_MROPE_SECTIONS * (size_t)width * sizeof *is_own);
    if (!is_own)
        return;
    for (int64_t column = 0; column < width; column++)
        is_own[section_of(node, column % (width / 2)) * width + column] = 1;
    const clattn_weighted_sum_args args = {
        sizeof args, .x = clattn_tensor_transpose(clattn_tensor_transpose(tables, 0, 1), 1, 2),
        .weights = clattn_host_tensor(is_own, CLATTN_F32, CLATTN_SHAPE(GGML_MROPE_SECTIONS, width)),
        .out = last_axes(table, 3)};
    check_clattn(work, clattn_weighted_sum(work->device->context, &args, NULL));
    free(is_own);
}

// The same for a vision encoder, in which a section has the first pairs of its table.
static void join_sections(job *work, const ggml_tensor *node, clattn_tensor tables,
                          clattn_tensor table)
{
    const int64_t pairs = table.shape[3] / 2;
    for (int64_t first = 0, count = 0; first < pairs; first += count) {
        const int section = section_of(node, first);
        count = MIN(node->op_params[SECTIONS + section], pairs - first);
        for (int64_t half = 0; half < 2 * pairs; half += pairs) {
            const clattn_tensor from = clattn_tensor_narrow(
                                    clattn_tensor_narrow(tables, 0, section, 1), 3, half, count),
                                to = clattn_tensor_narrow(table, 3, half + first, count);
            check_clattn(work, clattn_copy(work->device->context, &from, &to, NULL));
        }
    }
}

static void fill_table(job *work, const ggml_tensor *node, clattn_tensor table)
{
    clattn_rotary rotary = rotary_of(node);
    const int64_t count = position_count(node), tokens = node->ne[2], pairs = rotary.dim / 2;
    rotary.divisors =
        clattn_tensor_narrow(last_axes(view_of(work, node->src[2], READS), 1), 0, 0, pairs);
    clattn_rope_args args = {sizeof args, .x = unit_pairs(work, tokens, pairs), table,
                             last_axes(view_of(work, node->src[1], READS), 2)};
    args.x.shape[0] = args.positions.shape[0] = count;
    args.x.strides[0] = 0;
    args.positions.shape[1] = tokens;
    args.positions.strides[0] = tokens * args.positions.strides[1];
    if (count > 1)
        args.out = device_scratch(work, SCRATCH_FIRST, CLATTN_F32, args.x.shape);
    if (check_clattn(work, clattn_rope(work->device->context, &args, &rotary, NULL)) && count > 1)
        (is_for_vision(node) ? join_sections : choose_sections)(work, node, args.out, table);
}

typedef struct {
    clattn_tensor cos, sin; // [1, 1, L, pairs]
} angles;

// Layers that rotate alike share a table, which is made once in a run.
static angles angles_of(job *work, const ggml_tensor *node)
{
    int slot = 0;
    while (slot < MOST_ROTATIONS &&
           !(work->rotations[slot] && rotate_alike(work->rotations[slot], node)))
        slot++;
    const bool is_new = slot == MOST_ROTATIONS;
    if (is_new) {
        slot = work->rotation_count++ % MOST_ROTATIONS;
        work->rotations[slot] = node;
    }
    const int64_t pairs = columns_of(node) / 2;
    const clattn_tensor table = device_scratch(work, SCRATCH_ROTATIONS + slot, CLATTN_F32,
                                               (int64_t[]){1, 1, node->ne[2], 2 * pairs});
    if (is_new)
        fill_table(work, node, table);
    return (angles){clattn_tensor_narrow(table, 3, 0, pairs),
                    clattn_tensor_narrow(table, 3, pairs, pairs)};
}

// [1, 1, L, pairs] as [B, L, pairs].
static clattn_tensor for_each_item(clattn_tensor table, int64_t items)
{
    table = last_axes(table, 3);
    table.shape[0] = items;
    table.strides[0] = 0;
    return table;
}

void run_rope(job *work, const step *own)
{
    const ggml_tensor *node = own->node;
    const angles table = angles_of(work, node);
    const clattn_rotary rotary = {sizeof rotary, pairing_of(node), columns_of(node)};
    const clattn_rope_args args = {
        sizeof args, .x = clattn_tensor_transpose(view_of(work, node->src[0], READS), 1, 2),
        .out = clattn_tensor_transpose(view_of(work, node, WRITES), 1, 2),
        .cos = for_each_item(table.cos, node->ne[3]), .sin = for_each_item(table.sin, node->ne[3])};
    check_clattn(work, clattn_rope(work->device->context, &args, &rotary, NULL));
}

// A matrix [rows, heads * D] as [rows, heads, D].
static clattn_tensor by_head(job *work, const ggml_tensor *matrix, access_mode use, int64_t heads)
{
    const clattn_tensor split =
        clattn_tensor_heads(last_axes(view_of(work, matrix, use), 3), heads);
    return last_axes(clattn_tensor_transpose(split, 1, 2), 3);
}

void run_store_heads(job *work, const step *own)
{
    const ggml_tensor *queries = own->rotated_queries;
    const int64_t heads = own->node->ne[1];
    const angles table = angles_of(work, own->node);
    const clattn_store_heads_args args = {
        sizeof args,
        pairing_of(own->node),
        .q = last_axes(view_of(work, queries ? queries->src[0] : NULL, READS), 3),
        .k = last_axes(view_of(work, own->node->src[0], READS), 3),
        .v = by_head(work, own->stored_values->src[0], READS, heads),
        .q_out = last_axes(view_of(work, queries, WRITES), 3),
        .k_cache = by_head(work, own->stored_keys, WRITES, heads),
        .v_cache = by_head(work, own->stored_values, WRITES, heads),
        .k_slots = last_axes(view_of(work, own->stored_keys->src[1], READS), 1),
        .v_slots = last_axes(view_of(work, own->stored_values->src[1], READS), 1),
        .cos = last_axes(table.cos, 2),
        .sin = last_axes(table.sin, 2)};
    check_clattn(work, clattn_store_heads(work->device->context, &args, NULL));
}
