// The trials that the command, the benchmark and the tests need beyond the self-test's. None of
// this folder is in the library.
#ifndef CLA_TRIALS_H
#define CLA_TRIALS_H

#include "selftest/cases.h"

// A cla_layer_case through the backward pass, against finite differences of the reference.
cla_trial_body cla_layer_backward_trial;

// Checks some rows of attention's output, for sizes at which the whole reference would take
// minutes. The last row is always among them.
void cla_check_sample(cla_trial *trial, const cla_reference_attention *reference, cla_operand *out);

#endif
