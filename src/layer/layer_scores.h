// The score options that a layer keeps, and how a run's own join them.
#ifndef CLA_LAYER_SCORES_H
#define CLA_LAYER_SCORES_H

#include "ops/attention/scores.h"

// Copies the model's options, with their tensors; frees those.
void cla_layer_keep_scores(cla_call *call, const clattn_scores *given, clattn_scores *kept);
void cla_layer_release_scores(clattn_scores *kept);

// A run's options on top of the model's.
clattn_scores cla_layer_merge_scores(cla_call *call, const clattn_scores *kept,
                                     const clattn_scores *scores);

// A mask of three dimensions is [B, Lq or 1, Lk]; this gives it an axis for the heads.
void cla_layer_add_head_axis(clattn_tensor *mask);

#endif
