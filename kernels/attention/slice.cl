// Rows of a slice of the scores in scratch memory. A work-group takes one row.
#include "../common/reduce.cl"
#include "score.cl"

// The row's keys that are this work-item's.
#define FOR_KEYS(key, p)                                                                           \
    for (int key = LOCAL_ID * LANES; key < (p)->pitch; key += GROUP_SIZE * LANES)

// A row in scratch memory is whole vectors, but one in the application's may end sooner.
INLINE floatv load_keys(const slice_params *p, global const float *row, int key, float beyond)
{
    if (key + LANES <= p->pitch)
        return loadv(0, row + key);
    return key + LANE_INDEX < p->pitch ? load_lanes(TYPE_F32, row, key, 1, p->pitch - key)
                                       : (floatv)beyond;
}

INLINE void store_keys(const slice_params *p, global float *row, int key, floatv values)
{
    if (key + LANES <= p->pitch)
        storev(values, 0, row + key);
    else
        store_lanes(TYPE_F32, row, key, 1, p->pitch - key, values);
}

// A row of padding sees no key, and has query -1.
INLINE score_row slice_row(const slice_params *p, const score_data *data, long index)
{
    const int query = index % p->rows;
    score_row row = describe_row(&p->score, data, index / p->rows / p->heads,
                                 p->first_head + index / p->rows % p->heads,
                                 p->first_query + min(query, p->queries - 1));
    if (query >= p->queries) {
        row.query = -1;
        row.end = 0;
    }
    return row;
}

// A row's weights before dropout are terms * factor + level, for keys below Lk.
typedef struct {
    float factor, level;
    float largest, sum;
} row_weights;

// Turns a row of products into terms e^(score - maximum), which may take their place.
INLINE row_weights softmax_terms(const slice_params *p, const score_data *data,
                                 const score_row *row, global const float *products,
                                 global float *scores, global float *lse, local float *exchange)
{
    const score_params *score = &p->score;
    const score_rows lanes = in_every_lane(row);
    floatv largest = -INFINITY, sum = 0;
    FOR_KEYS (key, p) {
        floatv adjusted = -INFINITY;
        if (!(score->flags & SCORE_PER_ELEMENT) && key >= row->first && key + LANES <= row->end)
            adjusted = loadv(0, products + key) * score->scale;
        else if (key < row->end && key + LANES > row->first)
            adjusted = adjust_scores(score, score->flags, data, &lanes, key + LANE_INDEX,
                                     load_keys(p, products, key, 0) * score->scale);
        store_keys(p, scores, key, adjusted);
        largest = LARGER(adjusted, largest);
    }
    row_weights weights;
    weights.largest = group_max(lane_max(largest), exchange);
    FOR_KEYS (key, p) {
        PREFETCH(products + p->pitch + key); // the next row, while this one's arithmetic goes on
        const floatv terms =
            exp_nonpositive(load_keys(p, scores, key, -INFINITY) - SOFTMAX_SHIFT(weights.largest));
        store_keys(p, scores, key, terms);
        sum += terms;
    }
    weights.sum = group_sum(lane_sum(sum), exchange);
    const bool real = row->query >= 0;
    weights.factor = close_row(score, data, row, weights.largest, weights.sum, &p->lse, lse,
                               real && LOCAL_ID == 0);
    weights.level =
        real && weights.sum == 0 && score->flags & SCORE_UNIFORM ? 1.0f / score->keys : 0;
    return weights;
}

INLINE floatv weights_at(const score_params *p, const row_weights *weights, floatv terms, int key)
{
    return key + LANE_INDEX < p->keys ? terms * weights->factor + weights->level : (floatv)0;
}
