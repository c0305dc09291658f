#include "tuner/workloads.h"

#include "runtime/arithmetic.h"
#include "runtime/system/system.h"

#include <math.h>

enum { FEW_QUERIES = 64 };

typedef struct {
    enum { ATTENTION, TRAINING, LAYER } kind;
    int64_t heads, kv_heads, queries, keys, head_size;
} workload;

// In the order of their bits. A layer has that many tokens, of which a short run comes after `keys`
// in a cache.
static const workload table[CLA_WORKLOADS] = {
    {ATTENTION, 4, 4, 1024, 1024, 64}, {ATTENTION, 4, 1, 1024, 1024, 128},
    {ATTENTION, 16, 16, 1, 4096, 64},  {ATTENTION, 32, 8, 1, 4096, 128},
    {TRAINING, 2, 2, 1024, 1024, 64},  {TRAINING, 2, 2, 512, 512, 128},
    {LAYER, 32, 8, 1, 512, 64},        {LAYER, 32, 8, 6, 512, 64},
    {LAYER, 16, 16, 40, 0, 64},        {LAYER, 8, 8, 256, 0, 64}};

typedef struct {
    clattn_attention *plan;
    clattn_attention_args args;
    clattn_attention_grads grads;
    clattn_layer *layer;
    clattn_layer_args layer_args;
    int64_t cached;
    clattn_scores scores;
} prepared;

static void release_prepared(void *object)
{
    prepared *work = object;
    clattn_attention_destroy(work->plan);
    clattn_kv_cache_destroy(work->layer_args.cache);
    clattn_layer_destroy(work->layer);
}

static void release_tensor(void *tensor)
{
    clattn_tensor_destroy(tensor);
}

// Every row has the same values, which is all the same to the clock.
static clattn_tensor *new_filled(cla_trial *trial, clattn_dtype dtype, int32_t rank,
                                 const int64_t *shape)
{
    float *row = cla_trial_memory(trial, shape[rank - 1], sizeof *row);
    for (int64_t i = 0; i < shape[rank - 1]; i++)
        row[i] = (float)(cla_trial_uniform(trial) - 0.5) / 4;
    clattn_tensor source = clattn_host_tensor(row, CLATTN_F32, rank, shape);
    source.strides[rank - 1] = 1;
    clattn_tensor *made = cla_trial_memory(trial, 1, sizeof *made);
    cla_trial_defer(trial, release_tensor, made);
    cla_try(trial, clattn_tensor_upload(cla_trial_context(trial), &source, dtype, made));
    return made;
}

static clattn_tensor filled(cla_trial *trial, clattn_dtype dtype, int32_t rank,
                            const int64_t *shape)
{
    return *new_filled(trial, dtype, rank, shape);
}

static void prepare_attention(cla_trial *trial, const workload *size, int64_t items,
                              clattn_dtype dtype, prepared *work)
{
    const int64_t *rows = CLA_AXES(items, size->heads, size->queries, size->head_size),
                  *keys = CLA_AXES(items, size->kv_heads, size->keys, size->head_size);
    const clattn_attention_desc desc = {sizeof desc, cla_trial_engine(trial), dtype, dtype,
                                        size->head_size};
    cla_try(trial, clattn_attention_create(cla_trial_context(trial), &desc, &work->plan));
    work->args = (clattn_attention_args){sizeof work->args,
                                         0,
                                         filled(trial, dtype, 4, rows),
                                         filled(trial, dtype, 4, keys),
                                         filled(trial, dtype, 4, keys),
                                         filled(trial, dtype, 4, rows)};
    if (size->kind != TRAINING)
        return;
    work->args.lse = filled(trial, CLATTN_F32, 3, rows);
    work->grads = (clattn_attention_grads){
        sizeof work->grads, .out = work->args.q, .q = filled(trial, dtype, 4, rows),
        .k = filled(trial, dtype, 4, keys), .v = filled(trial, dtype, 4, keys)};
}

static void prepare_layer(cla_trial *trial, const workload *size, int64_t items,
                          clattn_dtype stored, prepared *work)
{
    const int64_t width = size->heads * size->head_size;
    const bool in_blocks = stored == CLATTN_Q4_0;
    const clattn_dtype dtype = in_blocks ? CLATTN_F32 : stored;
    clattn_tensor *square = new_filled(trial, dtype, CLATTN_SHAPE(width, width));
    const clattn_tensor narrow =
        clattn_tensor_narrow(*square, 0, 0, size->kv_heads * size->head_size);
    const clattn_layer_weights weights = {sizeof weights, 0, *square, narrow, narrow, *square};
    const clattn_layer_desc desc = {sizeof desc,
                                    0,
                                    cla_trial_engine(trial),
                                    dtype,
                                    stored,
                                    (int32_t)(in_blocks ? CLATTN_F16 : dtype),
                                    size->heads,
                                    .rotary = &(clattn_rotary){sizeof(clattn_rotary)},
                                    .math = in_blocks ? CLATTN_MATH_FAST : CLATTN_MATH_EXACT};
    cla_try(trial, clattn_layer_create(cla_trial_context(trial), &desc, &weights, &work->layer));
    clattn_tensor_destroy(square); // the layer has its own, and there may be many layers
    const int64_t *shape = CLA_AXES(items, size->queries, width, 0);
    work->layer_args =
        (clattn_layer_args){sizeof work->layer_args, .x = filled(trial, dtype, 3, shape),
                            .out = filled(trial, dtype, 3, shape)};
    work->cached = size->keys;
    if (!work->cached)
        return;
    const clattn_tensor keys =
        filled(trial, dtype, CLATTN_SHAPE(1, size->kv_heads, size->keys, size->head_size));
    cla_try(trial, clattn_layer_create_cache(work->layer, 1, size->keys + size->queries,
                                             &work->layer_args.cache));
    cla_try(trial, clattn_kv_cache_append(work->layer_args.cache, &keys, &keys, NULL, NULL));
}

static void enqueue(cla_trial *trial, const prepared *work)
{
    cla_try(trial, work->layer
                       ? clattn_layer_run(work->layer, &work->layer_args, &work->scores, NULL)
                       : clattn_attention_run(work->plan, &work->args, &work->scores, NULL));
    if (work->grads.struct_size)
        cla_try(trial, clattn_attention_backward(work->plan, &work->args, &work->scores,
                                                 &work->grads, NULL, NULL));
}

static double time_a_run(cla_trial *trial, const prepared *work, int64_t copies)
{
    for (int64_t i = 0; i < copies && work->layer_args.cache; i++)
        cla_try(trial, clattn_kv_cache_truncate(work[i].layer_args.cache, &work->cached, NULL));
    cla_try(trial, clattn_context_finish(cla_trial_context(trial)));
    const double start = cla_seconds();
    for (int64_t i = 0; i < copies; i++)
        enqueue(trial, &work[i]);
    cla_try(trial, clattn_context_finish(cla_trial_context(trial)));
    return (cla_seconds() - start) / (double)copies;
}

// A model decodes through many layers in a row, whose weights and keys come from memory. One alone
// would stay in a GPU's cache, and be over sooner than the wait for it.
static int64_t copies_of(const workload *size, const cla_workloads *spec)
{
    enum { BYTES_PER_SCALE = 32 << 20 };
    if (size->queries > FEW_QUERIES)
        return 1;
    const int64_t elements = 2 * size->head_size *
                             (size->kind == LAYER
                                  ? size->heads * size->head_size * (size->heads + size->kv_heads)
                                  : size->kv_heads * size->keys),
                  bits =
                      spec->dtype == CLATTN_Q4_0 ? 5 : 8 * (int64_t)clattn_dtype_size(spec->dtype);
    return cla_max(spec->scale * BYTES_PER_SCALE / (elements * bits / 8), 1);
}

// The same programs as the timed run uses, on the edges and masks where a bad tile goes wrong.
static void check(cla_trial *trial, const workload *size, clattn_dtype dtype)
{
    const bool few = size->queries == 1;
    const cla_attention_case small = {1,
                                      few ? 3 : 1,
                                      1,
                                      few ? 1 : 77,
                                      150,
                                      size->head_size,
                                      size->head_size,
                                      CLA_WITH_KEY_MASK | CLA_WITH_CAUSAL | CLA_WITH_OFFSET_END,
                                      dtype};
    const int64_t rows = size->queries > FEW_QUERIES ? 77 : size->queries;
    if (dtype == CLATTN_Q4_0)
        cla_blocks_trial(
            trial, &(cla_linear_case){rows, 608, 133, .math = CLATTN_MATH_FAST, .blocks = dtype});
    else if (size->kind == LAYER)
        cla_linear_trial(trial, &(cla_linear_case){rows, 600, 133, dtype});
    else
        (size->kind == TRAINING ? cla_attention_backward_trial : cla_attention_trial)(trial,
                                                                                      &small);
}

static double least_time(cla_trial *trial, const workload *size, const cla_workloads *spec)
{
    enum { FEWEST_RUNS = 3, MOST_RUNS = 200 };
    const int64_t copies = copies_of(size, spec);
    prepared *work = cla_trial_memory(trial, copies, sizeof *work);
    for (int64_t i = 0; i < copies; i++) {
        cla_trial_defer(trial, release_prepared, &work[i]);
        work[i].scores =
            (clattn_scores){sizeof work->scores,
                            size->kv_heads < size->heads && size->queries > 1 ? CLATTN_CAUSAL : 0};
        (size->kind == LAYER ? prepare_layer : prepare_attention)(
            trial, size, size->queries > FEW_QUERIES ? spec->scale : 1, spec->dtype, &work[i]);
    }
    time_a_run(trial, work, copies); // this one may compile
    const double deadline = cla_seconds() + 0.15;
    double least = INFINITY;
    for (int runs = 0; runs < FEWEST_RUNS || (runs < MOST_RUNS && cla_seconds() < deadline); runs++)
        least = fmin(least, time_a_run(trial, work, copies));
    return least;
}

void cla_time_workloads(cla_trial *trial, const void *spec)
{
    const cla_workloads *own = spec;
    double logarithms = 0;
    int count = 0;
    for (int i = 0; i < CLA_WORKLOADS; i++) {
        if (own->workloads >> i & 1) {
            check(trial, &table[i], own->dtype);
            logarithms += log(least_time(trial, &table[i], own));
            count++;
        }
    }
    *own->seconds = exp(logarithms / count);
}
