// Several threads on one context, and on several. CI also runs this under ThreadSanitizer.
#include "groups.h"
#include "small_layer.h"

#include <pthread.h>
#include <stdio.h>

enum { THREADS = 4, ROUNDS = 20, L = 21, VALUES = L * SMALL_WIDTH };

typedef struct {
    clattn_layer *shared; // or NULL, for a context of its own
    int number;
    clattn_status status;
    bool kept_its_message;
    float x[VALUES], out[VALUES];
} worker;

static void *work(void *state)
{
    worker *self = state;
    clattn_context *context = NULL;
    clattn_layer *own = NULL;
    const clattn_context_desc desc = {sizeof desc,
                                      CLATTN_CONTEXT_NO_DISK_CACHE | CLATTN_CONTEXT_NO_TUNING_FILE};
    if (!self->shared && (self->status = clattn_context_create(&desc, &context)) == CLATTN_OK)
        self->status = create_small_layer(context, &own);
    clattn_layer *layer = self->shared ? self->shared : own;
    const clattn_layer_args args = small_args(self->x, self->out, 1, L);
    char words[32];
    snprintf(words, sizeof words, "window_left is -%d;", self->number + 1);
    clattn_layer_run(layer, &args,
                     &(clattn_scores){sizeof(clattn_scores), .window_left = -self->number - 1},
                     NULL);
    for (int round = 0; round < ROUNDS && self->status == CLATTN_OK; round++)
        self->status = clattn_layer_run(layer, &args, NULL, NULL);
    self->kept_its_message = mentions(words);
    clattn_layer_destroy(own);
    clattn_context_destroy(context);
    return NULL;
}

START_TEST(threads_get_the_results_that_they_would_alone)
{
    static worker workers[THREADS];
    pthread_t threads[THREADS];
    float expected[THREADS][VALUES];
    clattn_layer *layer = NULL;
    assert_ok(create_small_layer(test_context(), &layer));
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){_i == 0 ? layer : NULL, i};
        fill(workers[i].x, VALUES, i);
        const clattn_layer_args args = small_args(workers[i].x, expected[i], 1, L);
        assert_ok(clattn_layer_run(layer, &args, NULL, NULL));
    }
    for (int i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) {
        ck_assert_int_eq(workers[i].status, CLATTN_OK);
        ck_assert(workers[i].kept_its_message);
        assert_close(workers[i].out, expected[i], VALUES, 0);
    }
    clattn_layer_destroy(layer);
}
END_TEST

void add_threads_tests(TCase *group)
{
    ADD_TESTS(group, {threads_get_the_results_that_they_would_alone, 2});
}
