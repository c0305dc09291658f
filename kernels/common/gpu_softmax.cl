// The online softmax of the GPU kernels, on a block of scores in local memory.
//
// The includer defines ROWS, KEYS and SCORE_PITCH: the block is [KEYS][SCORE_PITCH] floats. Each
// work-item has one row and a part of the keys, so the options cost the registers of one row.
#include "attention.cl"

#define PARTS (TEAM / ROWS)
#define SOFTMAX_ROW (MEMBER % ROWS)
#define SOFTMAX_PART (MEMBER / ROWS)

// The rows and options are kept in local memory, and read where they are used. Otherwise compilers
// work out every option's addresses before the loop over keys, and spill to hold them.
typedef struct {
    local score_row *row;
    local score_params *options;
    float largest; // of the whole row so far
    float sum;     // of this work-item's part
} softmax_state;

INLINE score_row read_row(volatile local const score_row *at)
{
    const score_row row = {at->item, at->head, at->query, at->position, at->first, at->end};
    return row;
}

INLINE score_params read_options(local const score_params *at)
{
    if (OPTIONS == -1)
        read_mem_fence(CLK_LOCAL_MEM_FENCE); // keeps the reads below from moving out of a loop
    score_params options = *at;
    options.flags &= OPTIONS;
    return options;
}

INLINE float4 read_keys(local const float *scores, int key)
{
    scores += key * SCORE_PITCH + SOFTMAX_ROW;
    return (float4)(scores[0], scores[SCORE_PITCH], scores[2 * SCORE_PITCH],
                    scores[3 * SCORE_PITCH]);
}

INLINE void write_keys(local float *scores, int key, float4 values)
{
    scores += key * SCORE_PITCH + SOFTMAX_ROW;
    scores[0] = values.x;
    scores[SCORE_PITCH] = values.y;
    scores[2 * SCORE_PITCH] = values.z;
    scores[3 * SCORE_PITCH] = values.w;
}

// Starts this work-item's row, and returns the range of keys that the work-group must visit.
// `rows` and `q_starts` are filled in for all ROWS; `bounds` holds four integers.
INLINE int2 begin_softmax(const attention_params *p, const score_data *data,
                          const attention_unit *unit, softmax_state *state,
                          local score_params *options, local score_row *rows, local long *q_starts,
                          local int *bounds)
{
    score_row row = unit_row(p, data, unit, SOFTMAX_ROW);
    state->row = rows + SOFTMAX_ROW;
    state->options = options;
    if (MEMBER == 0)
        *options = p->score;
    state->largest = -INFINITY;
    state->sum = 0;
    if (MEMBER < 4)
        bounds[MEMBER] = MEMBER % 2 ? 0 : INT_MAX;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (SOFTMAX_PART == 0 && row.first < row.end) {
        atomic_min(&bounds[0], row.first);
        atomic_max(&bounds[1], row.end);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    int2 range = split_range(p, unit, (int2)(bounds[0], bounds[1]));
    // Padding at either end of a key mask is skipped.
    int2 shown = range;
    if (p->score.flags & SCORE_KEY_MASK) {
        shown = NO_KEYS;
        for (int key = range.x + MEMBER; key < range.y; key += TEAM)
            if (key_mask_shows(&p->score, data, unit->item, key))
                shown = (int2)(min(shown.x, key & ~15), key + 1);
    }
    if (MEMBER == 0 || p->score.flags & SCORE_KEY_MASK) {
        atomic_min(&bounds[2], shown.x);
        atomic_max(&bounds[3], shown.y);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    range = (int2)(bounds[2], bounds[3]);
    row.end = min(row.end, range.y);
    if (SOFTMAX_PART == 0) {
        *state->row = row;
        q_starts[SOFTMAX_ROW] = row_start(&p->q, &row);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return range;
}

// Turns the products of the keys from `start` on into weights, and leaves in keep[ROWS] what each
// row's earlier output shrinks by. `exchange` holds TEAM floats. Starts and ends with a barrier.
INLINE void softmax_block(const score_data *data, softmax_state *state, int start,
                          local float *scores, local float *exchange, local float *keep)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    float largest = state->largest;
    NO_UNROLL
    for (int j = SOFTMAX_PART * 4; j < KEYS; j += PARTS * 4) {
        const score_params options = read_options(state->options), *p = &options;
        const score_row row = read_row(state->row);
        const score_rows lanes = in_every_lane(&row);
        const float4 adjusted = adjust_scores(p, p->flags, data, &lanes, start + j + LANE_INDEX,
                                              read_keys(scores, j) * p->scale);
        write_keys(scores, j, adjusted);
        largest = fmax(largest, lane_max(adjusted));
    }
    exchange[MEMBER] = largest;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL_BY(4)
    for (int part = 0; part < PARTS; part++)
        largest = fmax(largest, exchange[part * ROWS + SOFTMAX_ROW]);

    const float shift = SOFTMAX_SHIFT(largest), shrink = exp(state->largest - shift);
    state->largest = largest;
    state->sum *= shrink;
    if (SOFTMAX_PART == 0)
        keep[SOFTMAX_ROW] = shrink;
    NO_UNROLL
    for (int j = SOFTMAX_PART * 4; j < KEYS; j += PARTS * 4) {
        const score_params options = read_options(state->options), *p = &options;
        float4 weights = exp2((read_keys(scores, j) - shift) * M_LOG2E_F);
        state->sum += lane_sum(weights);
        if (p->flags & SCORE_DROPOUT) {
            const score_row row = read_row(state->row);
            weights *= weight_factors(p, dropout_key(&p->dropout), &row, start + j);
        }
        write_keys(scores, j, weights);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Leaves each row's last factor in factors[ROWS], and where its output goes in starts[ROWS].
INLINE void end_softmax(const attention_params *p, const score_data *data,
                        const attention_unit *unit, const softmax_state *state,
                        local float *exchange, local float *factors, local long *starts,
                        global float *lse, global float2 *totals)
{
    barrier(CLK_LOCAL_MEM_FENCE);
    exchange[MEMBER] = state->sum;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (MEMBER < unit->rows) {
        const score_row row = read_row(state->row);
        float sum = 0;
        NO_UNROLL
        for (int part = 0; part < PARTS; part++)
            sum += exchange[part * ROWS + MEMBER];
        factors[MEMBER] = finish_row(p, data, unit->split, &row, state->largest, sum, lse, totals);
        starts[MEMBER] = out_start(p, unit->split, &row);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}
