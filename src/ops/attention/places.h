// The page table and the starts that an application gives to attention.
#ifndef CLA_PLACES_H
#define CLA_PLACES_H

#include "ops/attention/attention.h"

typedef struct {
    cla_view table, starts, key_starts;     // i32; each may be absent
    int32_t *host_starts, *host_key_starts; // if they were given in host memory
    int64_t pool_pages, page_size;
} cla_places;

// Checks the three tensors, and corrects `sizes`, which come from q and k. Release the result, even
// after a failure.
cla_places cla_places_bind(cla_call *call, const clattn_attention_args *args, const cla_view *k,
                           cla_sizes *sizes);
void cla_places_release(cla_places *places);

// Adds them to a problem's bound scores, and refuses the options that do not go with them.
void cla_places_attach(cla_call *call, const cla_places *places, const clattn_attention_args *args,
                       const clattn_scores *options, cla_problem *problem);

page_params cla_page_params(int64_t page_size, int64_t pool_pages, int64_t table_width);

#endif
