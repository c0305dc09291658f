#include "paged_walk.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    SEQUENCES = 4,
    LONGEST = 200,
    LONGEST_PROMPT = 24,
    ROWS = SEQUENCES * LONGEST_PROMPT,
    SAVED_BYTES = 1 << 15
};

typedef enum { FORK, TRUNCATE, SAVE, RESTORE, FREE, APPEND } step_kind;

typedef struct {
    step_kind kind;
    int64_t sequence, other; // the second is a fork's source, or a length
    int64_t order[SEQUENCES], counts[SEQUENCES], rows;
    int64_t lengths[SEQUENCES]; // afterwards
    float x[ROWS * SMALL_WIDTH], expected[ROWS * SMALL_WIDTH];
} walk_step;

typedef struct {
    int64_t length, floor; // a window lets it go back to the floor
    float x[LONGEST * SMALL_WIDTH];
} history;

struct paged_walk {
    walk_spec spec;
    clattn_scores scores;
    char saved[SAVED_BYTES];
    size_t saved_size;
    walk_step steps[];
};

static int64_t below(uint64_t *state, int64_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*state >> 33) % limit;
}

// The last `count` tokens of a history, through a new dense cache.
static void run_dense(clattn_layer *layer, const clattn_scores *scores, const history *own,
                      int64_t count, float *out)
{
    float earlier[LONGEST * SMALL_WIDTH];
    const int64_t before = own->length - count;
    clattn_layer_args first = small_args(own->x, earlier, 1, before),
                      second = small_args(own->x + before * SMALL_WIDTH, out, 1, count);
    assert_ok(clattn_layer_create_cache(layer, 1, LONGEST, &first.cache));
    second.cache = first.cache;
    assert_ok(clattn_layer_run(layer, &first, scores, NULL));
    assert_ok(clattn_layer_run(layer, &second, scores, NULL));
    clattn_kv_cache_destroy(first.cache);
}

// Mostly single tokens, beside some prompts and some sequences that rest.
static void plan_append(clattn_layer *layer, const clattn_scores *scores, uint64_t *random,
                        history *all, walk_step *step)
{
    for (int i = 0; i < SEQUENCES; i++) {
        history *own = &all[step->order[i] = (step->sequence + i) % SEQUENCES];
        const int64_t choices[] = {0, 1, 1, 1 + below(random, LONGEST_PROMPT)},
                      count = choices[below(random, COUNT(choices))];
        if (count == 0 || own->length + count > LONGEST)
            continue;
        float *x = step->x + step->rows * SMALL_WIDTH;
        fill(x, (int)count * SMALL_WIDTH, (int)below(random, 1 << 20));
        memcpy(own->x + own->length * SMALL_WIDTH, x, (size_t)count * SMALL_WIDTH * sizeof *x);
        own->floor = own->length;
        own->length += step->counts[i] = count;
        run_dense(layer, scores, own, count, step->expected + step->rows * SMALL_WIDTH);
        step->rows += count;
    }
}

paged_walk *plan_walk(clattn_layer *layer, walk_spec spec)
{
    // Every walk opens with each kind of step.
    static const step_kind opening[] = {APPEND,   FORK,    APPEND, SAVE,
                                        TRUNCATE, RESTORE, FREE,   APPEND};
    paged_walk *walk = calloc(1, sizeof *walk + (size_t)spec.steps * sizeof(walk_step));
    history *all = calloc(SEQUENCES + 1, sizeof *all), *saved = all + SEQUENCES;
    ck_assert(walk && all);
    walk->spec = spec;
    walk->scores = (clattn_scores){sizeof walk->scores, CLATTN_HAS_WINDOW_LEFT,
                                   .window_left = spec.window < 0 ? INT64_MAX : spec.window};
    uint64_t random = (uint64_t)spec.seed;
    for (int i = 0; i < spec.steps; i++) {
        walk_step *step = &walk->steps[i];
        const int64_t kind = below(&random, 12);
        step->kind = i < COUNT(opening) ? opening[i] : kind < APPEND ? (step_kind)kind : APPEND;
        history *own = &all[step->sequence = below(&random, SEQUENCES)];
        const int64_t floor = spec.window < 0 ? 0 : own->floor;
        if (step->kind == APPEND) {
            plan_append(layer, &walk->scores, &random, all, step);
        } else if (step->kind == FORK) {
            *own =
                all[step->other = (step->sequence + 1 + below(&random, SEQUENCES - 1)) % SEQUENCES];
        } else if (step->kind == TRUNCATE) {
            own->length = step->other = floor + below(&random, own->length - floor + 1);
        } else if (step->kind == SAVE) {
            *saved = *own;
            saved->floor = saved->length;
        } else {
            *own = step->kind == RESTORE ? *saved : (history){0};
        }
        for (int s = 0; s < SEQUENCES; s++)
            step->lengths[s] = all[s].length;
    }
    free(all);
    return walk;
}

static clattn_status append(clattn_layer *layer, clattn_paged_cache *cache, const paged_walk *walk,
                            const walk_step *step, const char **wrong)
{
    float out[ROWS * SMALL_WIDTH];
    clattn_layer_args args = small_args(step->x, out, 1, step->rows);
    args.paged_cache = cache;
    args.sequences = step->order;
    args.cache_counts = step->counts;
    args.sequence_count = SEQUENCES;
    const clattn_status status = clattn_layer_run(layer, &args, &walk->scores, NULL);
    for (int64_t i = 0; status == CLATTN_OK && i < step->rows * SMALL_WIDTH; i++)
        if (!(fabsf(out[i] - step->expected[i]) <= 1e-4F))
            *wrong = "an output differs from the dense cache's";
    return status;
}

static clattn_status take_step(clattn_layer *layer, clattn_paged_cache *cache, paged_walk *walk,
                               const walk_step *step, const char **wrong)
{
    switch (step->kind) {
    case APPEND:
        return append(layer, cache, walk, step, wrong);
    case FORK:
        return clattn_paged_cache_fork(cache, step->other, step->sequence);
    case TRUNCATE:
        return clattn_paged_cache_truncate(cache, step->sequence, step->other);
    case SAVE:
        return clattn_layer_save_sequence(layer, cache, step->sequence, walk->saved,
                                          sizeof walk->saved, &walk->saved_size);
    case RESTORE:
        return clattn_layer_restore_sequence(layer, cache, step->sequence, walk->saved,
                                             walk->saved_size);
    default:
        return clattn_paged_cache_clear(cache, step->sequence);
    }
}

static bool has_lengths(clattn_paged_cache *cache, const int64_t *lengths)
{
    for (int64_t s = 0, length = 0; s < SEQUENCES; s++)
        if (clattn_paged_cache_length(cache, s, &length) != CLATTN_OK || length != lengths[s])
            return false;
    return true;
}

clattn_status take_walk(clattn_layer *layer, paged_walk *walk, const char **wrong)
{
    const clattn_paged_cache_desc desc = {sizeof desc, CLATTN_PAGED_HAS_WINDOW,
                                          walk->spec.page_size, .window = walk->spec.window};
    clattn_paged_cache *cache = NULL;
    clattn_status failure = clattn_layer_create_paged_cache(layer, &desc, &cache);
    const int64_t none[SEQUENCES] = {0}, *lengths = none;
    *wrong = NULL;
    for (const walk_step *step = walk->steps;
         cache && step < walk->steps + walk->spec.steps && !*wrong; step++) {
        const clattn_status status = take_step(layer, cache, walk, step, wrong);
        if (status != CLATTN_OK && !has_lengths(cache, lengths))
            *wrong = "a failed step changed a length";
        else if (status != CLATTN_OK && take_step(layer, cache, walk, step, wrong) != CLATTN_OK)
            *wrong = clattn_last_error();
        else if (!has_lengths(cache, lengths = step->lengths))
            *wrong = "a length is wrong";
        failure = failure ? failure : status;
    }
    clattn_paged_cache_info info = {sizeof info};
    for (int64_t s = 0; cache && s < SEQUENCES; s++)
        clattn_paged_cache_clear(cache, s);
    if (cache && (clattn_paged_cache_describe(cache, &info) != CLATTN_OK || info.used_pages != 0))
        *wrong = "pages are still in use after every sequence was freed";
    clattn_paged_cache_destroy(cache);
    return failure;
}
