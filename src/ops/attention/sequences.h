// Packed sequences on the host: what is known of their lengths, and running them one by one.
#ifndef CLA_SEQUENCES_H
#define CLA_SEQUENCES_H

#include "ops/attention/attention.h"

// Over the items or packed sequences that have queries. They are only bounds for starts that the
// host does not know.
typedef struct {
    int64_t fewest_queries, most_queries, most_keys;
} cla_extremes;
cla_extremes cla_extremes_of(const cla_scores *scores);

// Whether packed sequences have one list of starts for their queries and their keys.
bool cla_attends_to_itself(const cla_scores *scores);

typedef struct {
    cla_problem part; // a batch of one, not packed
    int64_t first_query, first_key;
} cla_sequence;

// This waits for the queue if the host does not know the starts.
void cla_for_each_sequence(cla_call *call, const cla_problem *problem,
                           void (*visit)(cla_call *call, const cla_sequence *sequence,
                                         const void *user),
                           const void *user);

// The sequence's part of a view that is shaped as q, or as k.
cla_view cla_sequence_rows(const cla_sequence *sequence, cla_view view);
cla_view cla_sequence_keys(const cla_sequence *sequence, cla_view view);

#endif
