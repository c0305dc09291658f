// Draws a token from each row of logits. A work-group takes a row.
//
// Nothing is sorted: top-k and top-p each find their lowest logit by bisection. The draw is the
// largest logit after adding Gumbel noise, so it does not depend on how the row is shared out.
#include "../common/norm.cl"
#include "../common/philox.cl"
#include "params.h"

typedef struct {
    const sample_params *p;
    global const void *logits;
    long start;
    float largest;
} logit_row;

// -inf for NaN, and past the end.
INLINE floatv load_logits(const logit_row *row, int column)
{
    const int left = row->p->vocabulary - column;
    const floatv values =
        load_lanes(row->p->logits.type, row->logits, row->start + column, 1, left);
    return LANE_INDEX < left && values == values ? values : (floatv)-INFINITY;
}

// The logarithm of a token's probability over that of the likeliest.
INLINE floatv log_odds(const logit_row *row, floatv logits)
{
    return (logits - row->largest) * row->p->coldness;
}

// Floats in the order of unsigned integers.
INLINE float float_of_rank(uint rank)
{
    return as_float(rank >> 31 ? rank ^ 0x80000000u : ~rank);
}

// How many tokens have a logit of at least `lowest`, or their unscaled probability.
INLINE float mass_from(const logit_row *row, float lowest, bool counts, local float *exchange)
{
    floatv mass = 0;
    FOR_OWN_COLUMNS (column, row->p->vocabulary) {
        const floatv logits = load_logits(row, column),
                     each = counts ? (floatv)1 : exp_nonpositive(log_odds(row, logits));
        mass += logits >= lowest ? each : (floatv)0;
    }
    return group_sum(lane_sum(mass), exchange);
}

// The lowest logit that is kept. The first round is top-k's, and the second top-p's.
INLINE float lowest_kept(const logit_row *row, local float *exchange)
{
    const sample_params *p = row->p;
    float lowest = -INFINITY;
    NO_UNROLL
    for (int round = p->top_k > 0 ? 0 : 1; round < (p->top_p < 1 ? 2 : 1); round++) {
        const float share = p->top_p * mass_from(row, lowest, false, exchange),
                    wanted = round == 0 ? p->top_k : LARGER(share, FLT_MIN);
        uint rank = 0;
        NO_UNROLL
        for (uint bit = 0x80000000u; bit; bit >>= 1)
            rank |=
                mass_from(row, float_of_rank(rank | bit), round == 0, exchange) >= wanted ? bit : 0;
        lowest = LARGER(float_of_rank(rank), lowest);
    }
    return lowest;
}

INLINE floatv gumbel_noise(const sample_params *p, uint item, int column)
{
    uintv words[4] = {as_uintv(LANE_INDEX + column), (uintv)item, (uintv)(uint)p->step,
                      (uintv)(uint)(p->step >> 32)};
    philox_lanes(words, (uint2)((uint)p->seed, (uint)(p->seed >> 32)));
    // Unlikely tokens win where this is tiny, and there a float holds all 32 bits.
    const floatv uniform = min((to_floatv(words[0]) + 0.5f) * 0x1p-32f, 1 - 0x1p-24f);
    return -log(-log1p(-uniform));
}

KERNEL sample(long first_group, ARGUMENTS(sample_params, SAMPLE_BUFFERS))
{
    local float exchange[GROUP_SIZE];
    logit_row row = {&p, logits, index_of(&p.logits, 0, 0, GROUP_ID, 0)};
    const uint item =
        p.items.type == TYPE_ABSENT ? GROUP_ID : items[index_of(&p.items, 0, 0, 0, GROUP_ID)];
    floatv best = -INFINITY;
    FOR_OWN_COLUMNS (column, p.coldness > 0 ? p.vocabulary : 0)
        best = max(load_logits(&row, column), best);
    row.largest = group_max(lane_max(best), exchange);
    const float lowest = lowest_kept(&row, exchange);

    const bool draws = isfinite(row.largest);
    floatv tokens = 0; // floats hold them exactly
    best = -INFINITY;
    FOR_OWN_COLUMNS (column, p.vocabulary) {
        floatv scores = load_logits(&row, column);
        if (draws)
            scores = scores >= lowest ? log_odds(&row, scores) : (floatv)-INFINITY;
        // The noise is below 23, so most tokens cannot beat the best so far.
        if (draws && lane_max(scores) + 23 > lane_max(best))
            scores += gumbel_noise(&p, item, column);
        tokens = scores > best ? to_floatv(LANE_INDEX + column) : tokens;
        best = max(scores, best);
    }
    const float winner = group_max(lane_max(best), exchange),
                token =
                    -group_max(lane_max(best == winner ? -tokens : (floatv)-INFINITY), exchange);
    if (LOCAL_ID == 0)
        store_integer(p.tokens.type, tokens_out, index_of(&p.tokens, 0, 0, 0, GROUP_ID), token);
}
