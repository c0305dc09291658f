// A block of scores in local memory, for the GPU kernels.
//
// The includer defines QUERIES and KEYS, the block's size, and SCORE_AT(row, key), its layout. Each
// work-item has one row and a part of the keys, so the options cost the registers of one row.
#include "tile.cl"

#define PARTS (GROUP_SIZE / QUERIES)
#define SCORE_ROW (LOCAL_ID % QUERIES)
#define SCORE_PART (LOCAL_ID / QUERIES)
#define FOR_OWN_KEYS(j)                                                                            \
    NO_UNROLL                                                                                      \
    for (int j = SCORE_PART * 4; j < OPAQUE(KEYS); j += PARTS * 4)

// The rows and options are kept in local memory, and read where they are used. Otherwise compilers
// work out every option's addresses before the loop over keys, and spill to hold them.
INLINE score_row read_row(volatile local const score_row *at)
{
    const score_row row = {at->item, at->head, at->query, at->position, at->first, at->end};
    return row;
}

INLINE score_params read_options(local const score_params *at)
{
    if (OPTIONS & SCORE_BIAS)
        read_mem_fence(CLK_LOCAL_MEM_FENCE); // keeps the reads below from moving out of a loop
    score_params options = *at;
    options.flags &= OPTIONS;
    return options;
}

INLINE float4 read_keys(local const float *scores, int key)
{
    scores += SCORE_AT(SCORE_ROW, key);
    return (float4)(scores[0], scores[SCORE_AT(0, 1)], scores[SCORE_AT(0, 2)],
                    scores[SCORE_AT(0, 3)]);
}

INLINE void write_keys(local float *scores, int key, float4 values)
{
    scores += SCORE_AT(SCORE_ROW, key);
    scores[0] = values.x;
    scores[SCORE_AT(0, 1)] = values.y;
    scores[SCORE_AT(0, 2)] = values.z;
    scores[SCORE_AT(0, 3)] = values.w;
}

// The smallest range that holds those of all work-items. Each call needs its own two `bounds`.
INLINE int2 group_range(int2 range, local int *bounds)
{
    if (LOCAL_ID < 2)
        bounds[LOCAL_ID] = LOCAL_ID ? 0 : INT_MAX;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (range.x < range.y) {
        atomic_min(&bounds[0], range.x);
        atomic_max(&bounds[1], range.y);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return (int2)(bounds[0], bounds[1]);
}

// The range of keys that the work-group must visit for its rows, less the padding at either end of
// a key mask. It starts at a multiple of 16. `bounds` holds four integers.
INLINE int2 keys_to_visit(const attention_params *p, const score_data *data,
                          const attention_tile *tile, const score_row *row, local int *bounds)
{
    const int2 own = SCORE_PART == 0 ? (int2)(row->first, row->end) : NO_KEYS;
    const int2 range = split_range(p, tile, group_range(own, bounds));
    int2 shown = LOCAL_ID == 0 ? range : NO_KEYS;
    if (p->score.flags & SCORE_KEY_MASK) {
        shown = NO_KEYS;
        for (int key = range.x + LOCAL_ID; key < range.y; key += GROUP_SIZE)
            if (key_mask_shows(&p->score, data, tile->item, key))
                shown = (int2)(min(shown.x, key & ~15), key + 1);
    }
    return group_range(shown, bounds + 2);
}
