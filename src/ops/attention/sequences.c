#include "ops/attention/sequences.h"

#include <stdlib.h>

cla_extremes cla_extremes_of(const cla_scores *scores)
{
    const score_params *params = &scores->params;
    if (!(params->flags & SCORE_PACKED))
        return (cla_extremes){params->queries, params->queries, params->keys};
    if (!scores->starts)
        return (cla_extremes){1, params->queries, params->keys};
    cla_extremes found = {params->queries, 0, scores->key_starts ? 0 : params->keys};
    for (int32_t s = 0; s < params->places.sequences; s++) {
        const int64_t queries = scores->starts[s + 1] - scores->starts[s];
        if (queries == 0)
            continue;
        found.fewest_queries = cla_min(found.fewest_queries, queries);
        found.most_queries = cla_max(found.most_queries, queries);
        if (scores->key_starts)
            found.most_keys =
                cla_max(found.most_keys, scores->key_starts[s + 1] - scores->key_starts[s]);
    }
    return found;
}

bool cla_attends_to_itself(const cla_scores *scores)
{
    const place_params *places = &scores->params.places;
    return !(scores->params.flags & SCORE_PAGED) &&
           scores->buffers.starts == scores->buffers.key_places &&
           places->starts == places->key_places;
}

cla_view cla_sequence_rows(const cla_sequence *sequence, cla_view view)
{
    return cla_narrow(view, 2, sequence->first_query, sequence->part.scores.params.queries);
}

cla_view cla_sequence_keys(const cla_sequence *sequence, cla_view view)
{
    return cla_narrow(view, 2, sequence->first_key, sequence->part.scores.params.keys);
}

// The starts in memory that the caller frees.
static int32_t *read_back(cla_call *call, cl_mem buffer, int64_t offset, int32_t sequences)
{
    const size_t count = (size_t)sequences + 1;
    int32_t *starts = cla_allocate(call, count, sizeof *starts);
    cla_finish(call);
    cla_cl(call, clEnqueueReadBuffer, call->queue, buffer, CL_TRUE, (size_t)offset * sizeof *starts,
           count * sizeof *starts, starts, 0, NULL, NULL);
    return starts;
}

// Clamps as packed_rows() does in the kernels.
static int64_t take_rows(const int32_t *starts, int32_t sequence, i32 *rows)
{
    const int64_t first = cla_clamp(starts[sequence], 0, *rows);
    *rows = (i32)(cla_clamp(starts[sequence + 1], first, *rows) - first);
    return first;
}

static cla_sequence one_sequence(const cla_problem *problem, const int32_t *starts,
                                 const int32_t *key_starts, int32_t number)
{
    cla_sequence sequence = {*problem};
    cla_problem *part = &sequence.part;
    part->scores = cla_scores_narrow(problem->scores, number, 1);
    score_params *params = &part->scores.params;
    params->flags &= ~SCORE_PACKED;
    params->places.sequences = 0;
    sequence.first_query = take_rows(starts, number, &params->queries);
    if (key_starts && !(params->flags & SCORE_PAGED)) {
        sequence.first_key = take_rows(key_starts, number, &params->keys);
        part->k = cla_sequence_keys(&sequence, part->k);
        part->v = cla_sequence_keys(&sequence, part->v);
    }
    cla_scores_shift(&part->scores, sequence.first_query, sequence.first_key);
    part->q = cla_sequence_rows(&sequence, part->q);
    part->out = cla_sequence_rows(&sequence, part->out);
    part->lse = cla_sequence_rows(&sequence, part->lse);
    part->weights = cla_narrow(cla_sequence_rows(&sequence, part->weights), 3, sequence.first_key,
                               params->keys);
    return sequence;
}

void cla_for_each_sequence(cla_call *call, const cla_problem *problem,
                           void (*visit)(cla_call *call, const cla_sequence *sequence,
                                         const void *user),
                           const void *user)
{
    const cla_scores *scores = &problem->scores;
    const place_params *places = &scores->params.places;
    int32_t *read = scores->starts ? NULL
                                   : read_back(call, scores->buffers.starts, places->starts,
                                               places->sequences),
            *keys_read = scores->key_starts || scores->params.flags & SCORE_PAGED
                             ? NULL
                             : read_back(call, scores->buffers.key_places, places->key_places,
                                         places->sequences);
    const int32_t *starts = read ? read : scores->starts,
                  *key_starts = keys_read ? keys_read : scores->key_starts;
    const int mark = cla_scratch_mark(call);
    for (int32_t s = 0; s < places->sequences && starts && cla_ok(call); s++) {
        const cla_sequence sequence = one_sequence(problem, starts, key_starts, s);
        visit(call, &sequence, user);
        cla_scratch_rewind(call, mark);
    }
    free(read);
    free(keys_read);
}
