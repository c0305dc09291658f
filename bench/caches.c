// What pages, packing and a window cost. Each row times two things in turn, so that the machine's
// noise falls on both alike. Results are checked before they are timed.
#include "machine.h"
#include "selftest/case_layer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PAGE = 64, WINDOW = 512, PERIOD = 1000, MOST_ROUNDS = 2000, FEWEST_ROUNDS = 5 };

typedef struct {
    cla_trial *trial;
    void (*run)(cla_trial *, void *);
    void *state;
} contender;

typedef struct {
    const char *name;
    double seconds;
    contender both[2];         // the plain way, and the one in question
    cla_attention_case second; // is prepared while the first one's trial waits
} race;

static void time_in_turn(const race *own)
{
    static double times[3][MOST_ROUNDS];
    const double deadline = cla_seconds() + own->seconds;
    int rounds = 0;
    for (; rounds < FEWEST_ROUNDS || (rounds < MOST_ROUNDS && cla_seconds() < deadline); rounds++) {
        for (int i = 0; i < 2; i++) {
            const contender *next = &own->both[i];
            const double start = cla_seconds();
            next->run(next->trial, next->state);
            require(clattn_context_finish(cla_trial_context(next->trial)));
            times[i][rounds] = 1e3 * (cla_seconds() - start);
        }
        times[2][rounds] = times[1][rounds] / times[0][rounds];
    }
    printf("%-58s %9.3f %9.3f %6.2f\n", own->name, cla_median(times[0], rounds),
           cla_median(times[1], rounds), cla_median(times[2], rounds));
    fflush(stdout);
}

static void enter(cla_trial *trial, void (*run)(cla_trial *, void *), void *state, void *user)
{
    race *own = user;
    const bool is_first = !own->both[0].run;
    own->both[!is_first] = (contender){trial, run, state};
    if (is_first)
        require(cla_trial_run((cla_trial_setup){cla_trial_context(trial), CLATTN_ENGINE_AUTO, 1},
                              cla_attention_trial, &own->second, NULL));
    else
        time_in_turn(own);
}

static void race_attention(cla_trial_setup setup, race own, cla_attention_case first)
{
    first.timer = own.second.timer = (cla_timer){enter, &own, cla_check_sample};
    require(cla_trial_run(setup, cla_attention_trial, &first, NULL));
}

// The pages lie in random order.
static void race_pages(cla_trial_setup setup, race own, cla_attention_case dense)
{
    dense.options = CLA_WITH_LENGTHS | CLA_WITH_CAUSAL | CLA_WITH_OFFSET_END;
    dense.lengths = &(double){(double)dense.keys};
    own.second = dense;
    own.second.page_size = PAGE;
    race_attention(setup, own, dense);
}

// Lengths 16, 32, ... 512 in mixed order. Their squares add up to those of 32 lengths of 302.5, so
// the equal ones are rounded down, in their own favour.
static void race_packing(cla_trial_setup setup, race own, unsigned options)
{
    enum { COUNT = 32, STEP = 16, HEADS = 4, D = 64 };
    int64_t starts[COUNT + 1] = {0}, squares = 0;
    for (int64_t s = 0; s < COUNT; s++) {
        const int64_t length = STEP * (1 + s * 13 % COUNT);
        starts[s + 1] = starts[s] + length;
        squares += length * length;
    }
    const int64_t equal = (int64_t)sqrt((double)squares / COUNT), rows = starts[COUNT];
    own.second = (cla_attention_case){
        1, HEADS, HEADS, rows, rows, D, D, options, .sequences = COUNT, .starts = starts};
    race_attention(setup, own,
                   (cla_attention_case){COUNT, HEADS, HEADS, equal, equal, D, D, options});
}

// A sequence whose tokens repeat every PERIOD.
typedef struct {
    const cla_layer_state *layer;
    int64_t sequence, length;
} conversation;

static void feed_a_token(cla_trial *trial, void *state)
{
    conversation *own = state;
    clattn_layer_args args = own->layer->args;
    args.x = clattn_tensor_narrow(args.x, 1, own->length % PERIOD, 1);
    args.out = clattn_tensor_narrow(args.out, 1, own->length++ % PERIOD, 1);
    args.sequences = &own->sequence;
    cla_try(trial, clattn_layer_run(own->layer->layer, &args, &own->layer->scores, NULL));
}

// Returns the bytes that the cache then has.
static int64_t feed(cla_trial *trial, conversation *own, int64_t length)
{
    while (own->length < length) {
        feed_a_token(trial, own);
        if (own->length % PERIOD == 0)
            cla_try(trial, clattn_context_finish(cla_trial_context(trial)));
    }
    clattn_paged_cache_info info = {sizeof info};
    cla_try(trial, clattn_paged_cache_describe(own->layer->args.paged_cache, &info));
    return info.bytes;
}

static void release_cache(void *cache)
{
    clattn_paged_cache_destroy(cache);
}

typedef struct {
    double seconds;
    int64_t tokens;
} settings;

static void window_trial(cla_trial *trial, const void *spec)
{
    enum { WIDTH = 256 };
    const settings *chosen = spec;
    const clattn_rotary rotary = {sizeof rotary};
    const cla_layer_case size = {
        {1, 4, 2, PERIOD, PERIOD, 64, 64, CLA_WITH_CAUSAL}, {WIDTH}, .rotary = &rotary};
    cla_layer_state layer = cla_prepare_layer(trial, &size);
    layer.scores.window_left = layer.reference.attention.options.window_left = WINDOW;
    const clattn_paged_cache_desc desc = {sizeof desc, .page_size = PAGE, .window = WINDOW};
    cla_try(trial, clattn_layer_create_paged_cache(layer.layer, &desc, &layer.args.paged_cache));
    cla_trial_defer(trial, release_cache, layer.args.paged_cache);

    conversation old = {&layer, 0}, young = {&layer, 1};
    const int64_t early_bytes = feed(trial, &old, PERIOD),
                  late_bytes = feed(trial, &old, chosen->tokens);
    // Rotary scores depend only on distances, so a full window gives what it gave the first time.
    const cla_array expected = cla_reference_run_layer(trial, &layer.reference);
    cla_operand_fetch(trial, &layer.out, "out");
    cla_trial_compare(trial, "out", cla_at(&layer.out.values, 0, 0, WINDOW, 0),
                      cla_at(&expected, 0, 0, WINDOW, 0), (int64_t)(PERIOD - WINDOW) * WIDTH,
                      cla_tolerance(CLATTN_F32), 1e-2);
    feed(trial, &young, PERIOD);
    char name[64];
    snprintf(name, sizeof name, "a token in a window of %d, after %d and %ld", WINDOW, PERIOD,
             (long)chosen->tokens);
    time_in_turn(&(race){
        name, chosen->seconds, {{trial, feed_a_token, &young}, {trial, feed_a_token, &old}}});
    printf("%-58s %9ld %9ld %6.2f\n", "  the cache's bytes", (long)early_bytes, (long)late_bytes,
           (double)late_bytes / (double)early_bytes);
}

int main(int count, char **words)
{
    const settings chosen = {count > 1 ? strtod(words[1], NULL) : 1,
                             count > 2 ? strtol(words[2], NULL, 10) : 100000};
    if (count > 3 || !(chosen.seconds > 0) || chosen.tokens < PERIOD || chosen.tokens > 1 << 28) {
        fprintf(stderr,
                "Usage: clattn-caches [SECONDS [TOKENS]]\n"
                "SECONDS go to each row, and TOKENS, from %d to 2^28, through the window.\n"
                "CLATTN_DEVICE chooses the device.\n",
                PERIOD);
        return 2;
    }
    cla_trial_setup setup = {NULL, CLATTN_ENGINE_AUTO, 1};
    clattn_device_info info = {sizeof info};
    require(clattn_context_create(NULL, &setup.context));
    require(clattn_device_describe(clattn_context_device(setup.context), &info));
    printf("%s (%s %s)\n\n%-58s %9s %9s %6s\n", info.name, info.platform, info.driver,
           "first and second", "ms", "ms", "ratio");
    const double seconds = chosen.seconds;
    race_pages(setup, (race){"dense and paged: decode H32 G8 L4096 D128", seconds},
               (cla_attention_case){1, 32, 8, 1, 4096, 128, 128});
    race_pages(
        setup, (race){"dense and paged: decode H32 G8 L8192 D64, f16", seconds},
        (cla_attention_case){1, 32, 8, 1, 8192, 64, 64, .mixed = true, .kv_dtype = CLATTN_F16});
    race_pages(
        setup, (race){"dense and paged: decode H9 G3 L576 D64, f16", seconds},
        (cla_attention_case){1, 9, 3, 1, 576, 64, 64, .mixed = true, .kv_dtype = CLATTN_F16});
    race_pages(
        setup, (race){"dense and paged: prefill H9 G3 L512 D64, f16", seconds},
        (cla_attention_case){1, 9, 3, 512, 512, 64, 64, .mixed = true, .kv_dtype = CLATTN_F16});
    race_packing(setup, (race){"equal and packed lengths: H4 D64", seconds}, 0);
    race_packing(setup, (race){"equal and packed lengths: H4 D64, causal", seconds},
                 CLA_WITH_CAUSAL);
    require(cla_trial_run(setup, window_trial, &chosen, NULL));
    clattn_context_destroy(setup.context);
    return EXIT_SUCCESS;
}
