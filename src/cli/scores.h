// The options and outputs that the computing subcommands share.
#ifndef CLI_SCORES_H
#define CLI_SCORES_H

#include "cli/tensors.h"

clattn_dropout_pattern dropout_option(session *cli);
double base_option(session *cli); // 0 if absent

// With its tensors in host memory, where the library can check their values.
clattn_scores read_scores(session *cli);

// Moves the tensors to the device, for timing.
void upload_scores(session *cli, clattn_scores *scores);

// Allocates those of the two that the options ask for. `shape` is [B, H, Lq, Lk].
void allocate_extras(session *cli, const int64_t shape[4], clattn_tensor *weights,
                     clattn_tensor *lse);

// Writes these and all other outputs.
void write_results(session *cli, clattn_tensor out, clattn_tensor weights, clattn_tensor lse);

#endif
