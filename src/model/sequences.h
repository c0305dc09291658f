// The caller's padded tokens as packed sequences in host memory, checked against the model.
#ifndef CLA_SEQUENCES_H
#define CLA_SEQUENCES_H

#include "model/model.h"

typedef struct {
    int32_t id, type;
    int32_t position; // its row of the position embedding
    int32_t place;    // item * L + column, in the caller's tensors
} cla_token;

typedef struct {
    int64_t items, padded_length; // B and L
    int64_t *starts;              // [B + 1], into `tokens`
    cla_token *tokens;
} cla_sequences;

// `mask` and `type_ids` may be absent. Free the result even after a failure.
cla_sequences cla_read_sequences(cla_call *call, const clattn_model *model,
                                 const clattn_tensor *tokens, const clattn_tensor *mask,
                                 const clattn_tensor *type_ids);
void cla_free_sequences(const cla_sequences *sequences);

static inline int64_t cla_length_of(const cla_sequences *sequences, int64_t item)
{
    return sequences->starts[item + 1] - sequences->starts[item];
}

// The position of a sequence's next token. `counted` starts at 0 and moves on.
int32_t cla_next_position(const clattn_model *model, int32_t id, int32_t *counted);

#endif
