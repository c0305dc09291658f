// Lays the keys of an attention case out in pages, and cuts it into packed sequences.
#ifndef CLA_CASE_PLACES_H
#define CLA_CASE_PLACES_H

#include "selftest/cases.h"

// Gives the reference and `args` the case's starts, if it has packed sequences.
void cla_pack_sequences(cla_trial *trial, const cla_attention_case *spec,
                        cla_reference_attention *reference, clattn_attention_args *args);

// Moves the reference's k and v into pools in `args`, with their pages in random order. All that
// no length covers is NaN, and its entries in the table are outside the pool.
void cla_scatter_pages(cla_trial *trial, const cla_attention_case *spec,
                       const cla_reference_attention *reference, clattn_attention_args *args);

#endif
