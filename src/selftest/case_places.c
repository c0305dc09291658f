#include "selftest/case_places.h"

#include <math.h>

// Random cuts, of which some fall together.
static const int64_t *random_starts(cla_trial *trial, int64_t sequences, int64_t total)
{
    int64_t *starts = cla_trial_memory(trial, sequences + 1, sizeof *starts);
    for (int64_t s = 1; s < sequences; s++) {
        const int64_t left = total - starts[s - 1],
                      most = cla_trial_below(trial, 2) && left > 1 ? 1 : left;
        starts[s] = starts[s - 1] + cla_trial_below(trial, most + 1);
    }
    starts[sequences] = total;
    return starts;
}

// With gaps they go to the device, where the host does not know them.
static clattn_tensor starts_tensor(cla_trial *trial, const cla_attention_case *spec,
                                   const int64_t *starts)
{
    if (!spec->gaps)
        return clattn_host_tensor(starts, CLATTN_I64, CLATTN_SHAPE(spec->sequences + 1));
    const cla_array values = cla_array_zeros(trial, CLA_AXES(1, 1, 1, spec->sequences + 1));
    for (int64_t s = 0; s <= spec->sequences; s++)
        values.data[s] = (double)starts[s];
    return cla_operand_of(trial, (cla_operand_spec){CLATTN_I32, 1, values.shape, true}, values.data)
        .tensor;
}

void cla_pack_sequences(cla_trial *trial, const cla_attention_case *spec,
                        cla_reference_attention *reference, clattn_attention_args *args)
{
    if (spec->sequences == 0)
        return;
    reference->starts =
        spec->starts ? spec->starts : random_starts(trial, spec->sequences, spec->queries);
    args->starts = starts_tensor(trial, spec, reference->starts);
    if (spec->page_size)
        return;
    reference->key_starts = reference->starts;
    if (spec->keys != spec->queries) {
        reference->key_starts = random_starts(trial, spec->sequences, spec->keys);
        args->key_starts = starts_tensor(trial, spec, reference->key_starts);
    }
}

static clattn_tensor pool_of(cla_trial *trial, const cla_attention_case *spec,
                             const cla_array *dense, const cla_array *table)
{
    const int64_t size = spec->page_size, width = dense->shape[3];
    const cla_array pool =
        cla_array_zeros(trial, CLA_AXES(cla_array_size(table), spec->kv_heads, size, width));
    for (int64_t i = 0; i < cla_array_size(&pool); i++)
        pool.data[i] = NAN;
    for (int64_t row = 0; row < cla_array_size(dense) / width; row++) {
        const int64_t key = row % spec->keys, head = row / spec->keys % spec->kv_heads;
        const double page = *cla_at(table, 0, 0, row / spec->keys / spec->kv_heads, key / size);
        for (int64_t d = 0; page >= 0 && d < width; d++)
            *cla_at(&pool, (int64_t)page, head, key % size, d) = dense->data[row * width + d];
    }
    return cla_operand_of(trial,
                          (cla_operand_spec){cla_tensor_kv_dtype(spec), 4, pool.shape, spec->gaps},
                          pool.data)
        .tensor;
}

void cla_scatter_pages(cla_trial *trial, const cla_attention_case *spec,
                       const cla_reference_attention *reference, clattn_attention_args *args)
{
    const int64_t width = spec->keys / spec->page_size;
    const cla_array table = cla_array_zeros(trial, CLA_AXES(1, 1, cla_attended_alone(spec), width));
    for (int64_t i = 0; i < cla_array_size(&table); i++) {
        const int64_t other = cla_trial_below(trial, i + 1);
        table.data[i] = table.data[other];
        table.data[other] = (double)i;
    }
    for (int64_t i = 0; i < cla_array_size(&table); i++)
        if ((double)(i % width * spec->page_size) >=
            reference->tensors[CLA_VALID_LENS].data[i / width])
            table.data[i] = -1e6;
    args->k = pool_of(trial, spec, &reference->k, &table);
    args->v = pool_of(trial, spec, &reference->v, &table);
    args->page_table = cla_operand_of(trial,
                                      (cla_operand_spec){spec->gaps ? CLATTN_I64 : CLATTN_I32, 2,
                                                         table.shape, spec->gaps},
                                      table.data)
                           .tensor;
}
