// Normalises the rows of x [1, 1, m, k] if asked, and rounds them to 8-bit blocks for the integer
// dot products. A work-group takes a run of one row's blocks, and a work-item one block.
#include "../common/norm.cl"
#include "x_for_slabs.cl"

BODY void quantise_run(long group, local float *exchange,
                       quantise_params p QUANTISE_BUFFERS(DECLARE_BUFFER))
{
    long row = group;
    const int first = take_axis(&row, CEIL_DIV(p.blocks, PACK_RUN)) * PACK_RUN;
    const long start = index_of(&p.x, 0, 0, row, 0);
    // Without a norm, a row of no width keeps the barriers out of a branch.
    const norm_row measured = {
        x, x, start, 0, p.x.type, TYPE_ABSENT, p.norm.kind == NORM_NONE ? 0 : p.k};
    const row_moments moments = moments_of(&p.norm, &measured, exchange);
    NO_UNROLL
    for (int block = first + LOCAL_ID; block < min(first + PACK_RUN, p.blocks);
         block += GROUP_SIZE) {
        floatv values[32 / LANES];
        UNROLL
        for (int v = 0; v < 32 / LANES; v++) {
            const int k = block * 32 + v * LANES;
            values[v] = load_lanes(p.x.type, x, start + k, 1, p.k - k);
            if (p.norm.kind != NORM_NONE)
                values[v] = LANE_INDEX < p.k - k ? normalized(&p.norm, norm_weight, norm_bias,
                                                              moments, k, p.k, values[v])
                                                 : (floatv)0;
        }
        global int *target = rounded + row * p.row_words;
        if (GROUP_SIZE == 1 && p.for_slabs)
            round_for_slabs(values, p.layout, target, block, p.blocks);
        else
            ROUND_X((global x_block *)target + block * X_PARTS(p.layout), values, p.layout);
    }
}

KERNEL quantise_rows(long first_group, ARGUMENTS(quantise_params, QUANTISE_BUFFERS))
{
    local float exchange[GROUP_SIZE];
    quantise_run(GROUP_ID, exchange, PASS_ARGUMENTS(QUANTISE_BUFFERS));
}
