// Draws a token from each row of logits. A work-group takes a row.
//
// The row is not sorted: top-k and top-p each find their lowest logit by bisection. Each lane keeps
// its few largest logits in registers, and those are usually all that a bisection needs. The draw
// is the largest logit after adding Gumbel noise, so it does not depend on how the row is shared
// out.
#include "../common/norm.cl"
#include "../common/philox.cl"
#include "params.h"

#define LEADERS (GROUP_SIZE > 1 ? 4 : 16) // A GPU has far more lanes, and fewer registers for each.

typedef struct {
    const sample_params *p;
    global const void *logits;
    long start;
    float largest;
    floatv leaders[LEADERS]; // the largest logits of each lane, in falling order
    float ceiling;           // no logit above it is missing from the work-group's leaders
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

// Fills in the row's leaders, its ceiling and its largest logit.
INLINE void find_leaders(logit_row *row, local float *exchange)
{
    floatv *leaders = row->leaders;
    UNROLL
    for (int i = 0; i < LEADERS; i++)
        leaders[i] = -INFINITY;
    FOR_OWN_COLUMNS (column, row->p->coldness > 0 ? row->p->vocabulary : 0) {
        floatv rest = load_logits(row, column);
        UNROLL
        for (int i = 0; i < LEADERS; i++) {
            const floatv held = leaders[i];
            leaders[i] = LARGER(rest, held);
            rest = rest < held ? rest : held;
        }
    }
    row->largest = group_max(lane_max(leaders[0]), exchange);
    row->ceiling = group_max(lane_max(leaders[LEADERS - 1]), exchange);
}

INLINE floatv mass_of(const logit_row *row, floatv logits, float lowest, bool counts)
{
    const floatv each = counts ? (floatv)1 : exp_nonpositive(log_odds(row, logits));
    return logits >= lowest ? each : (floatv)0;
}

// How many tokens have a logit of at least `lowest`, or their unscaled probability. Unless `whole`,
// only the leaders count.
INLINE float mass_from(const logit_row *row, float lowest, bool counts, bool whole,
                       local float *exchange)
{
    floatv mass = 0;
    if (whole && lowest <= row->ceiling) {
        FOR_OWN_COLUMNS (column, row->p->vocabulary)
            mass += mass_of(row, load_logits(row, column), lowest, counts);
    } else {
        UNROLL
        for (int i = 0; i < LEADERS; i++)
            mass += mass_of(row, row->leaders[i], lowest, counts);
    }
    return group_sum(lane_sum(mass), exchange);
}

// The highest logit from which on there is the `wanted` mass; NaN if there is none.
INLINE float bisect(const logit_row *row, float wanted, bool counts, local float *exchange)
{
    float found = NAN;
    int whole = 0; // the leaders alone come first
    do {           // with a pragma here, Mesa 22 crashes
        uint rank = 0;
        NO_UNROLL
        for (uint bit = 0x80000000u; bit; bit >>= 1) {
            const float mass = mass_from(row, float_of_rank(rank | bit), counts, whole, exchange);
            rank |= mass >= wanted ? bit : 0;
        }
        found = float_of_rank(rank);
    } while (++whole < 2 && !(found > row->ceiling));
    return found;
}

// The lowest logit that is kept. The first round is top-k's, and the second top-p's.
INLINE float lowest_kept(const logit_row *row, local float *exchange)
{
    const sample_params *p = row->p;
    float lowest = -INFINITY;
    NO_UNROLL
    for (int round = p->top_k > 0 ? 0 : 1; round < (p->top_p < 1 ? 2 : 1); round++) {
        const float share = p->top_p * mass_from(row, lowest, false, round == 1, exchange),
                    found = bisect(row, round == 0 ? p->top_k : LARGER(share, FLT_MIN), round == 0,
                                   exchange);
        lowest = LARGER(found, lowest);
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

BODY void sample_row(long group, local float *exchange,
                     sample_params p SAMPLE_BUFFERS(DECLARE_BUFFER))
{
    logit_row row = {&p, logits, index_of(&p.logits, 0, 0, group, 0)};
    const uint item =
        p.items.type == TYPE_ABSENT ? group : items[index_of(&p.items, 0, 0, 0, group)];
    find_leaders(&row, exchange);
    const float lowest = lowest_kept(&row, exchange);

    const bool draws = isfinite(row.largest);
    floatv tokens = 0; // floats hold them exactly
    floatv best = -INFINITY;
    intv nonfinite = 0;
    FOR_OWN_COLUMNS (column, p.vocabulary) {
        nonfinite |= nonfinite_bits(
            load_lanes(p.logits.type, logits, row.start + column, 1, p.vocabulary - column));
        floatv scores = load_logits(&row, column);
        if (draws)
            scores = scores >= lowest ? log_odds(&row, scores) : (floatv)-INFINITY;
        // The noise is below 23, so most tokens cannot beat the best so far.
        if (draws && lane_max(scores) + 23 > lane_max(best))
            scores += gumbel_noise(&p, item, column);
        tokens = scores > best ? to_floatv(LANE_INDEX + column) : tokens;
        best = max(scores, best);
    }
    // The lowest of the winners is taken, and -1 is lower than any.
    const float winner = group_max(lane_max(best), exchange),
                own = lane_max(best == winner ? -tokens : (floatv)-INFINITY),
                token = -group_max(p.checks && any(nonfinite != 0) ? 1 : own, exchange);
    if (LOCAL_ID == 0)
        store_integer(p.tokens.type, tokens_out, index_of(&p.tokens, 0, 0, 0, group), token);
}

KERNEL sample(long first_group, ARGUMENTS(sample_params, SAMPLE_BUFFERS))
{
    local float exchange[GROUP_SIZE];
    sample_row(GROUP_ID, exchange, PASS_ARGUMENTS(SAMPLE_BUFFERS));
}
