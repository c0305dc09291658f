#include "ops/attention/slices.h"

#include "runtime/launch/blas.h"

// Every axis that a product sums over is padded to this. It is also the widest vector.
#define PADDED(size) ROUND_UP(cla_max(size, 1), CLA_BLAS_DEPTH_STEP)

typedef struct {
    int64_t items, kv_heads, queries;
} slice_size;

static slice_size largest_slice(const cla_call *call, const cla_problem *problem,
                                const cla_slicing *slicing)
{
    const score_params *score = &problem->scores.params;
    const int64_t pitch = PADDED(score->keys),
                  widths = PADDED(problem->q.shape[3]) + PADDED(problem->v.shape[3]);
    const int64_t tables =
        2 * ((int64_t)score->key_reach + score->value_reach + score->t5_reach) + 3;
    const int64_t query_bytes =
        (slicing->score_arrays * (pitch + tables) + slicing->row_arrays * widths) * score->group *
        (int64_t)sizeof(float);
    const int64_t key_bytes = (slicing->key_arrays + ((score->flags & SCORE_PAGED) != 0)) * pitch *
                              widths * (int64_t)sizeof(float);
    // Half is left for the copies that CLBlast may need.
    const int64_t shares = slicing->product == cla_blas_matmul && cla_blas_may_pad(call) ? 2 : 1;
    const int64_t budget = cla_scratch_budget(call) / shares;
    const int64_t in_time =
        cla_groups_per_launch(call, 2.0 * score->group * (double)(pitch * widths));
    // Only a limit makes the keys count against the rows: a slice of few rows wastes their packing.
    const int64_t fitting = cla_min(
        cla_min(budget, cla_scratch_room(call) / shares - key_bytes) / query_bytes, in_time);
    const int64_t all_rows = ROUND_UP((int64_t)score->queries, slicing->row_step);
    if (fitting < all_rows)
        return (slice_size){1, 1, cla_max(fitting / slicing->row_step, 1) * slicing->row_step};
    const int64_t kv_heads = score->heads / score->group;
    const int64_t pairs =
        cla_clamp(budget / (key_bytes + all_rows * query_bytes), 1, in_time / all_rows);
    return (slice_size){cla_max(pairs / kv_heads, 1), cla_min(pairs, kv_heads), score->queries};
}

cla_view cla_slice_keys(const cla_slice *slice, cla_view view)
{
    view = cla_narrow(view, 0, slice->first_item, slice->params.score.items);
    return cla_narrow(view, 1, slice->first_kv_head,
                      slice->params.heads / slice->params.score.group);
}

cla_view cla_slice_rows(const cla_slice *slice, cla_view view)
{
    view = cla_narrow(view, 0, slice->first_item, slice->params.score.items);
    view = cla_narrow(view, 1, slice->params.first_head, slice->params.heads);
    return cla_narrow(view, 2, slice->params.first_query, slice->params.queries);
}

static cla_slice make_slice(const cla_problem *problem, const cla_slicing *slicing,
                            slice_size first, slice_size size)
{
    const score_params *score = &problem->scores.params;
    const cla_view lse = cla_narrow(problem->lse, 0, first.items, size.items);
    const int64_t queries = cla_min(size.queries, score->queries - first.queries);
    cla_slice slice = {.first_item = first.items,
                       .first_kv_head = first.kv_heads,
                       .head_pitch = PADDED(problem->q.shape[3]),
                       .product = slicing->product};
    slice.part.scores = cla_scores_narrow(problem->scores, first.items,
                                          cla_min(size.items, score->items - first.items));
    slice.params =
        (slice_params){slice.part.scores.params,
                       cla_view_params(&lse),
                       .first_head = (i32)(first.kv_heads * score->group),
                       .heads = (i32)cla_min(size.kv_heads * score->group,
                                             score->heads - first.kv_heads * score->group),
                       .first_query = (i32)first.queries,
                       .queries = (i32)queries,
                       .rows = (i32)ROUND_UP(queries, slicing->row_step),
                       .pitch = (i32)PADDED(score->keys),
                       .value_pitch = (i32)PADDED(problem->v.shape[3])};
    slice.part.q = cla_slice_rows(&slice, problem->q);
    slice.part.k = cla_slice_keys(&slice, problem->k);
    slice.part.v = cla_slice_keys(&slice, problem->v);
    slice.part.out = cla_slice_rows(&slice, problem->out);
    slice.part.weights = cla_slice_rows(&slice, problem->weights);
    slice.part.lse = lse;
    return slice;
}

// The slice's keys or values from a pool of pages.
static cla_view gather_pages(cla_call *call, const cla_slice *slice, cla_view pool)
{
    const score_params *score = &slice->params.score;
    pool = cla_narrow(pool, 1, slice->first_kv_head, slice->params.heads / score->group);
    const cla_view target = cla_view_scratch(
        call, CLATTN_F32, CLA_SHAPE(score->items, pool.shape[1], score->keys, pool.shape[3]),
        pool.name);
    gather_params params = {
        .score = *score, .pool = cla_view_params(&pool), .target = cla_view_params(&target)};
    cla_launch_grid(call, &params.grid, target.shape,
                    (cla_work){cla_kernel_plain(call, &cla_source_gather_pages), CLA_PARAMS(params),
                               CLA_BUFFERS(gather_buffers, slice->part.scores.buffers,
                                           .pool = pool.buffer, .target = target.buffer)});
    return target;
}

void cla_for_each_slice(cla_call *call, const cla_problem *problem, const cla_slicing *slicing)
{
    const score_params *score = &problem->scores.params;
    if (!cla_ok(call) || score->items == 0 || score->heads == 0 || score->queries == 0)
        return;
    const slice_size size = largest_slice(call, problem, slicing);
    const int mark = cla_scratch_mark(call);
    slice_size at;
    for (at.items = 0; at.items < score->items; at.items += size.items) {
        for (at.kv_heads = 0; at.kv_heads < score->heads / score->group;
             at.kv_heads += size.kv_heads) {
            for (at.queries = 0; at.queries < score->queries && cla_ok(call);
                 at.queries += size.queries) {
                cla_slice slice = make_slice(problem, slicing, at, size);
                if (score->flags & SCORE_PAGED) {
                    slice.part.k = gather_pages(call, &slice, problem->k);
                    slice.part.v = gather_pages(call, &slice, problem->v);
                }
                slicing->visit(call, &slice, slicing->user);
                cla_scratch_rewind(call, mark);
            }
        }
    }
}

cla_view cla_slice_scratch(cla_call *call, const cla_slice *slice, int64_t columns,
                           const char *name)
{
    const slice_params *params = &slice->params;
    return cla_view_scratch(call, CLATTN_F32,
                            CLA_SHAPE(params->score.items, params->heads, params->rows, columns),
                            name);
}

cla_view cla_by_key_head(const cla_slice *slice, const cla_view *array)
{
    const int64_t *shape = array->shape, group = slice->params.score.group;
    return cla_reshape(*array, CLA_SHAPE(shape[0], shape[1] / group, group * shape[2], shape[3]));
}

cla_view cla_all_rows(const cla_view *array, int64_t columns)
{
    const int64_t *shape = array->shape;
    return cla_narrow(
        cla_reshape(*array, CLA_SHAPE(1, 1, shape[0] * shape[1] * shape[2], shape[3])), 3, 0,
        columns);
}

static int64_t all_rows(const slice_params *params)
{
    return (int64_t)params->score.items * params->heads * params->rows;
}

void cla_slice_softmax(cla_call *call, const cla_slice *slice, const cla_view *products,
                       const cla_view *scores)
{
    slice_params params = slice->params;
    params.pitch = (i32)scores->shape[3];
    params.products_offset = products->offset;
    params.scores_offset = scores->offset;
    const cla_choice *choice = cla_resolve(call, NULL, &cla_op_softmax, (cla_request){0});
    cla_launch(call, &(cla_work){cla_use(call, choice), all_rows(&params), CLA_PARAMS(params),
                                 CLA_BUFFERS(softmax_buffers, slice->part.scores.buffers,
                                             .products = products->buffer, .scores = scores->buffer,
                                             .lse = slice->part.lse.buffer)});
}

// Runs spread_distances or fold_distances.
static void move_by_distance(cla_call *call, const cla_slice *slice, const cla_source *source,
                             const cla_view *scores, const cla_view *by_distance)
{
    slice_params params = slice->params;
    params.reach = (i32)(by_distance->shape[3] / 2);
    cla_launch(
        call,
        &(cla_work){cla_kernel_plain(call, source), all_rows(&params), CLA_PARAMS(params),
                    CLA_BUFFERS(distance_buffers, slice->part.scores.buffers,
                                .scores = scores->buffer, .by_distance = by_distance->buffer)});
}

cla_view cla_slice_scores(cla_call *call, const cla_slice *slice, const cla_view *rows,
                          const cla_view *keys, const cla_view *table)
{
    const cla_view scores =
        cla_slice_scratch(call, slice, slice->params.pitch, "a slice of the scores");
    const int mark = cla_scratch_mark(call);
    const cla_view padded_keys = cla_padded_copy(call, keys, slice->params.pitch, rows->shape[3]);
    const cla_view row_matrices = cla_by_key_head(slice, rows),
                   score_matrices = cla_by_key_head(slice, &scores);
    slice->product(call, &row_matrices, &padded_keys, &score_matrices, false);
    if (cla_present(table)) {
        const cla_view by_distance = cla_slice_scratch(call, slice, table->shape[2], table->name);
        const cla_view a = cla_all_rows(rows, table->shape[3]),
                       c = cla_all_rows(&by_distance, table->shape[2]);
        cla_matmul(call, &a, table, &c, false);
        move_by_distance(call, slice, &cla_source_spread_distances, &scores, &by_distance);
    }
    cla_scratch_rewind(call, mark);
    return scores;
}

cla_view cla_slice_fold(cla_call *call, const cla_slice *slice, const cla_view *scores,
                        int32_t reach)
{
    const cla_view folded =
        cla_slice_scratch(call, slice, 2 * (int64_t)reach + 1, "scores by distance");
    move_by_distance(call, slice, &cla_source_fold_distances, scores, &folded);
    return folded;
}

// A padded copy of k or v, without the NaN that `weights` give nothing to.
static cla_view seen_keys(cla_call *call, const cla_slice *slice, const cla_view *keys,
                          const cla_view *weights)
{
    slice_params params = slice->params;
    params.value_pitch = (i32)PADDED(keys->shape[3]);
    const cla_view copy = cla_padded_copy(call, keys, params.pitch, params.value_pitch);
    cla_launch(call, &(cla_work){cla_kernel_plain(call, &cla_source_clear_unseen),
                                 copy.shape[0] * copy.shape[1] * params.pitch, CLA_PARAMS(params),
                                 CLA_BUFFERS(clear_unseen_buffers, .weights = weights->buffer,
                                             .values = copy.buffer)});
    return copy;
}

void cla_slice_apply(cla_call *call, const cla_slice *slice, const cla_view *weights,
                     const cla_view *keys, const cla_view *table, const cla_view *target)
{
    const int mark = cla_scratch_mark(call);
    const cla_view columns = cla_transposed(seen_keys(call, slice, keys, weights));
    const cla_view result = cla_slice_scratch(call, slice, columns.shape[2], target->name);
    const cla_view weight_matrices = cla_by_key_head(slice, weights),
                   result_matrices = cla_by_key_head(slice, &result);
    slice->product(call, &weight_matrices, &columns, &result_matrices, false);
    if (cla_present(table)) {
        const cla_view folded =
            cla_slice_fold(call, slice, weights, (int32_t)(table->shape[2] / 2));
        const cla_view a = cla_all_rows(&folded, table->shape[2]), b = cla_transposed(*table);
        const cla_view c = cla_all_rows(&result, table->shape[3]);
        cla_matmul(call, &a, &b, &c, true);
    }
    cla_unpad(call, &result, target);
    cla_scratch_rewind(call, mark);
}

cla_view cla_slice_weights(cla_call *call, const cla_slice *slice)
{
    const cla_problem *part = &slice->part;
    const cla_view q = cla_padded_copy(call, &part->q, slice->params.rows, slice->head_pitch);
    const cla_view scores =
        cla_slice_scores(call, slice, &q, &part->k, &part->scores.relative_keys);
    cla_slice_softmax(call, slice, &scores, &scores);
    cla_unpad(call, &scores, &part->weights);
    return scores;
}

static void attend_slice(cla_call *call, const cla_slice *slice, const void *user)
{
    (void)user;
    const cla_problem *part = &slice->part;
    const cla_view weights = cla_slice_weights(call, slice);
    cla_slice_apply(call, slice, &weights, &part->v, &part->scores.relative_values, &part->out);
}

void cla_attend_in_slices(cla_call *call, const cla_problem *problem, cla_product *product)
{
    cla_for_each_slice(call, problem, &(cla_slicing){product, 1, 1, 1, 1, attend_slice});
}

static void visit_for_weights(cla_call *call, const cla_slice *slice, const void *user)
{
    (void)user;
    cla_slice_weights(call, slice);
}

void cla_weights_in_slices(cla_call *call, const cla_problem *problem)
{
    cla_problem weights_only = *problem;
    weights_only.lse = (cla_view){0};
    cla_for_each_slice(call, &weights_only,
                       &(cla_slicing){cla_matmul, 1, 1, 1, 1, visit_for_weights});
}
