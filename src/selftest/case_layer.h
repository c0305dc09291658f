// A prepared layer, for the trials that do more with it than the self-test needs.
#ifndef CLA_CASE_LAYER_H
#define CLA_CASE_LAYER_H

#include "selftest/cases.h"

typedef struct {
    const cla_layer_case *spec;
    clattn_layer *layer;
    cla_reference_layer reference;
    clattn_scores scores;
    clattn_layer_args args;
    clattn_layer_weights weights;
    cla_operand out;
} cla_layer_state;

typedef struct {
    clattn_linear *linear;
    cla_operand x, out;
} cla_linear_state;

void cla_run_linear(cla_trial *trial, void *state);
void cla_release_linear(void *linear);

cla_layer_state cla_prepare_layer(cla_trial *trial, const cla_layer_case *spec);

#endif
