// Where a projection's sums go, and what happens to them on the way.
#ifndef CLA_EPILOGUE_H
#define CLA_EPILOGUE_H

#include "linear/params.h"
#include "ops/elementwise/elementwise.h"

// out = activation(sums) * factor + residual; epilogue_params has the details.
typedef struct {
    cla_view out, factor, residual; // of one shape; the last two are optional, and may be `out`
    int32_t activation;
    bool gated;
    float softcap;
} cla_results;

// Some rows of results whose rows are flattened, and the results of some of the sums.
cla_results cla_result_rows(cla_results results, int64_t first, int64_t count);
cla_results cla_result_columns(cla_results results, int64_t first_sum, int64_t sums);

bool cla_expect_activation(cla_call *call, int32_t activation, const char *name);

epilogue_params cla_epilogue_params(const cla_results *results);

// Adds up f32 sums [1, splits, m, n] and an optional bias, and finishes them.
void cla_finish_projection(cla_call *call, const cla_view *sums, const cla_view *bias,
                           const cla_results *results);

#endif
