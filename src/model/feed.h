// Feeds sequences through the blocks in steps of a bounded number of rows.
#ifndef CLA_FEED_H
#define CLA_FEED_H

#include "model/forward.h"

// Which tokens' hidden states are wanted.
typedef enum { CLA_KEEP_ALL, CLA_KEEP_FIRST, CLA_KEEP_LAST } cla_keep;

// What a kept token's target counts.
typedef enum {
    CLA_TO_PLACE, // its place in the caller's tensors
    CLA_TO_ROW,   // the tokens of the group before it
    CLA_TO_ITEM   // the items of the group before its own
} cla_target;

typedef struct cla_feed {
    clattn_model *model;
    const cla_sequences *sequences;
    int64_t step; // the most tokens of an item at a time; 0 for any number
    cla_keep keep;
    cla_target target;
    // Takes a step's hidden states, before the final norm, and their i32 targets [1, 1, rows, 1].
    void (*take)(cla_call *call, const struct cla_feed *feed, const cla_view *hidden,
                 const cla_view *targets);
    cla_view out; // for `take`
    clattn_model_progress_fn progress;
    void *user;
    int64_t done; // tokens, for `progress`
} cla_feed;

// The most rows of a step, unless an encoder's item alone is longer.
int64_t cla_step_rows(const cla_call *call, const clattn_model *model);

// Feeds a group of items. An encoder takes them in one step. In a decoder they are sequences 0 to
// count - 1 of the cache, and each goes on from the tokens that it has there.
void cla_feed_group(cla_call *call, cla_feed *feed, int64_t first_item, int64_t count);

// A `take` that puts the rows into `out` as they are.
void cla_take_rows(cla_call *call, const cla_feed *feed, const cla_view *hidden,
                   const cla_view *targets);

#endif
