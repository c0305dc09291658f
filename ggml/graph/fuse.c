// Fusing. A node's result may go unwritten only if the fused nodes alone read it. ggml has also
// given out memory as if the nodes ran one by one, so a fused step's output may lie on one of its
// inputs. Each rule checks both, and otherwise leaves the nodes apart.
#include "graph/plan.h"

// The steps that are still to be fused.
typedef struct {
    const ggml_cgraph *graph;
    const step *next, *end;
} cursor;

static const ggml_tensor *peek(const cursor *at, int ahead)
{
    return ahead < at->end - at->next ? at->next[ahead].node : NULL;
}

// How many nodes read the tensor, or -1 if the application may read it too.
static int count_readers(const ggml_cgraph *graph, const ggml_tensor *tensor)
{
    const struct ggml_hash_set *known = &graph->visited_hash_set;
    const size_t slot = known->size ? ggml_hash_find(known, tensor) : GGML_HASHSET_FULL;
    const bool writes_in_place = tensor->view_src && !is_idle(tensor);
    if (slot == GGML_HASHSET_FULL || !ggml_bitset_get(known->used, slot) || writes_in_place ||
        tensor->flags & GGML_TENSOR_FLAG_OUTPUT)
        return -1;
    return graph->use_counts[slot];
}

static bool has_one_reader(const cursor *at, const ggml_tensor *tensor)
{
    return count_readers(at->graph, tensor) == 1;
}

// Kernels can write an element where they have just read one.
static bool can_write(const ggml_tensor *out, const ggml_tensor *in)
{
    return !overlap(out, in) || coincide(out, in);
}

static bool is_row_for(const ggml_tensor *row, const ggml_tensor *rows)
{
    return row->ne[0] == rows->ne[0] && ggml_nrows(row) == 1;
}

// If the next node is `op` on `value` and something else, and alone reads `value`: that other
// operand.
static const ggml_tensor *partner_in(const cursor *at, enum ggml_op op, const ggml_tensor *value)
{
    const ggml_tensor *next = peek(at, 0);
    if (!next || next->op != op || next->view_src || !ggml_are_same_shape(next, value) ||
        !has_one_reader(at, value))
        return NULL;
    if (next->src[0] == value)
        return next->src[1];
    return next->src[1] == value ? next->src[0] : NULL;
}

// Takes the next node into the norm, if it applies a row by `op`. Returns that row.
static const ggml_tensor *take_row(cursor *at, step *norm, enum ggml_op op)
{
    const ggml_tensor *row = partner_in(at, op, norm->out);
    if (!row || !is_row_for(row, norm->out) || overlap(peek(at, 0), row) ||
        overlap(peek(at, 0), norm->norm_weight) || !can_write(peek(at, 0), norm->node->src[0]))
        return NULL;
    norm->out = at->next++->node;
    return row;
}

static void fuse_norm(cursor *at, step *norm)
{
    norm->norm_weight = take_row(at, norm, GGML_OP_MUL);
    norm->norm_bias = take_row(at, norm, GGML_OP_ADD);
}

static bool can_project_into(const ggml_tensor *out, const ggml_tensor *product)
{
    return !out->view_src && !overlap(out, product->src[0]) && !overlap(out, product->src[1]) &&
           !overlap(out, product->src[2]);
}

// The activations that a kernel can apply on the way out.
static bool has_light_activation(const ggml_tensor *node)
{
    return activation_of(node) != CLATTN_IDENTITY && activation_of(node) <= CLATTN_SIGMOID;
}

static void take_activation(cursor *at, step *own)
{
    const ggml_tensor *next = peek(at, 0);
    if (next && next->op == GGML_OP_UNARY && has_light_activation(next) &&
        next->src[0] == own->out && has_one_reader(at, own->out) &&
        can_project_into(next, own->node) && can_write(next, own->addend)) {
        own->activation = activation_of(next);
        own->out = at->next++->node;
    }
}

// A bias or a residual.
static void take_addend(cursor *at, step *own)
{
    const ggml_tensor *addend = partner_in(at, GGML_OP_ADD, own->out), *sum = peek(at, 0);
    if (addend && (ggml_are_same_shape(addend, sum) || is_row_for(addend, sum)) &&
        can_project_into(sum, own->node) && can_write(sum, addend)) {
        own->addend = addend;
        own->out = at->next++->node;
    }
}

// Whether `view` is one expert's rows of `all`, which has ne = {width, experts, tokens}.
static bool is_expert_of(const cursor *at, const ggml_tensor *view, const ggml_tensor *all,
                         int expert)
{
    return view->op == GGML_OP_VIEW && view->src[0] == all && has_one_reader(at, view) &&
           (char *)view->data == (char *)all->data + (size_t)expert * all->nb[1] &&
           view->ne[0] == all->ne[0] && view->ne[1] == all->ne[2] &&
           ggml_nrows(view) == all->ne[2] && view->nb[1] == all->nb[2];
}

// Whether the node multiplies several rows of each token by a number each.
static bool weighs_experts(const ggml_tensor *node)
{
    return node->op == GGML_OP_MUL && node->ne[1] > 1 && node->ne[3] == 1 &&
           node->src[1]->ne[0] == 1 && node->src[1]->ne[1] == node->ne[1] &&
           node->src[1]->ne[2] == node->ne[2];
}

// llama.cpp multiplies the experts' results by their weights, and then adds them one by one.
static void fuse_mixing(cursor *at, step *own)
{
    const ggml_tensor *all = own->node, *sum = NULL;
    if (!weighs_experts(all) || count_readers(at->graph, all) != all->ne[1])
        return;
    for (int expert = 1; expert < all->ne[1]; expert++) {
        const ggml_tensor *next = peek(at, expert - 1);
        if (!next || next->op != GGML_OP_ADD || !is_expert_of(at, next->src[1], all, expert) ||
            !(sum ? next->src[0] == sum && has_one_reader(at, sum)
                  : is_expert_of(at, next->src[0], all, 0)))
            return;
        sum = next;
    }
    if (!sum || !can_project_into(sum, all))
        return;
    *own = (step){run_mixing, all, sum};
    at->next += all->ne[1] - 1;
    take_addend(at, own);
}

// Two projections of one input and their GLU. The gate goes into the GLU's memory, and the up
// projection multiplies it there. `first` is the node before the cursor.
static bool fuse_gate(cursor *at, const ggml_tensor *first, operation_run *run, step fused[2])
{
    const ggml_tensor *second = peek(at, 0), *glu = peek(at, 1);
    if (!glu || glu->op != GGML_OP_GLU || !has_light_activation(glu) || at->next->run != run ||
        second->src[1] != first->src[1])
        return false;
    const ggml_tensor *gate = glu->src[0], *up = glu->src[1];
    if (!((gate == first && up == second) || (gate == second && up == first)) ||
        !has_one_reader(at, gate) || !has_one_reader(at, up) || !can_project_into(glu, gate) ||
        !can_project_into(glu, up))
        return false;
    fused[0] = (step){run, gate, glu, .activation = activation_of(glu)};
    fused[1] = (step){run, up, glu, .factor = glu};
    at->next += 2;
    return true;
}

static bool has_float_rows(const ggml_tensor *tensor)
{
    return is_float(tensor->type) && tensor->nb[0] == ggml_type_size(tensor->type) &&
           tensor->ne[3] == 1;
}

// Whether the node writes a row for each token of `keys` into a matrix, as a KV cache is written.
static bool stores_heads(const ggml_tensor *node, const ggml_tensor *keys)
{
    return node && node->op == GGML_OP_SET_ROWS && has_float_rows(node) &&
           has_float_rows(node->src[0]) && node->ne[2] == 1 && node->ne[0] % keys->ne[1] == 0 &&
           node->src[0]->ne[1] == keys->ne[2];
}

// The rotation of k, and perhaps that of q before it, with the writing of k and v to their caches.
static void fuse_heads(cursor *at, step *own)
{
    const int ahead = peek(at, 0) && peek(at, 0)->op == GGML_OP_ROPE;
    const ggml_tensor *q = ahead ? own->node : NULL, *k = ahead ? peek(at, 0) : own->node,
                      *k_cache = peek(at, ahead), *v_cache = peek(at, ahead + 1);
    if (!stores_heads(k_cache, k) || !stores_heads(v_cache, k) ||
        k_cache->ne[1] != v_cache->ne[1] || !has_float_rows(k->src[0]))
        return;
    const ggml_tensor *k_rows = k_cache->src[0], *v = v_cache->src[0];
    if (!is_idle(k_rows) || k_rows->src[0] != k || k_rows->data != k->data ||
        !ggml_is_contiguous(k_rows) || ggml_nelements(k_rows) != ggml_nelements(k) ||
        !has_one_reader(at, k) || !has_one_reader(at, k_rows))
        return;
    if (q && (!rotate_alike(q, k) || q->ne[0] != k->ne[0] || !has_float_rows(q->src[0]) ||
              !has_float_rows(q)))
        return;
    const ggml_tensor *written[] = {k_cache, v_cache, q},
                      *read[] = {k->src[0], v, k_cache->src[1], v_cache->src[1]};
    for (size_t w = 0; w < COUNT(written); w++)
        for (size_t r = 0; r < COUNT(read); r++)
            if (overlap(written[w], read[r]))
                return;
    *own = (step){run_store_heads,         k, v_cache, .rotated_queries = q, .stored_keys = k_cache,
                  .stored_values = v_cache};
    at->next += ahead + 2;
}

// Whether all `readers` of the node but `state` are views of the outputs that lie before that.
static bool only_outputs_are_read(const ggml_cgraph *graph, const ggml_tensor *node,
                                  const ggml_tensor *state, int readers)
{
    for (int i = 0; i < graph->n_nodes; i++) {
        const ggml_tensor *view = graph->nodes[i];
        readers -= view->op == GGML_OP_VIEW && view->src[0] == node && view != state &&
                   !(view->flags & GGML_TENSOR_FLAG_OUTPUT) &&
                   view->view_offs + ggml_nbytes(view) <= state->view_offs;
    }
    return readers == 1;
}

// The delta rule's new state is copied into its cache next, so it can be written there at once.
static void fuse_state(cursor *at, step *own)
{
    const ggml_tensor *node = own->node, *copy = peek(at, 0);
    if (!copy || copy->op != GGML_OP_CPY || copy->type != GGML_TYPE_F32 ||
        !ggml_is_contiguous(copy))
        return;
    const ggml_tensor *state = copy->src[0];
    const size_t outputs = (size_t)ggml_nelements(node->src[DELTA_V]) * sizeof(float);
    if (state->op != GGML_OP_VIEW || state->src[0] != node || !ggml_is_contiguous(state) ||
        state->view_offs != outputs || outputs + ggml_nbytes(state) != ggml_nbytes(node) ||
        !has_one_reader(at, state) || overlap(copy, node) ||
        !only_outputs_are_read(at->graph, node, state, count_readers(at->graph, node)))
        return;
    for (int i = 0; i < GGML_MAX_SRC; i++)
        if (overlap(copy, node->src[i]))
            return;
    own->stored_state = at->next++->node;
}

// Lets the projections that follow a norm of one row apply it themselves, which spares a launch.
// Returns false, and changes nothing, unless they are all of its readers.
static bool fold_norm(const ggml_cgraph *graph, const step *norm, step *after, const step *end)
{
    const ggml_tensor *x = norm->node->src[0];
    int readers = count_readers(graph, norm->out);
    if (norm->run != run_norm || norm->norm_bias || ggml_nrows(x) != 1 || readers < 1)
        return false;
    step *last = after;
    for (; readers > 0; last++, readers--)
        if (last == end || last->run != run_projections || last->node->src[1] != norm->out ||
            overlap(last->out, x) || overlap(last->out, norm->norm_weight))
            return false;
    for (step *reader = after; reader < last; reader++) {
        reader->input_norm = norm->node;
        reader->norm_weight = norm->norm_weight;
    }
    return true;
}

static void fold_norms(const ggml_cgraph *graph, plan *own)
{
    const step *end = own->steps + own->count;
    own->count = 0;
    for (step *next = own->steps; next < end; next++)
        if (!fold_norm(graph, next, next + 1, end))
            own->steps[own->count++] = *next;
}

// Projections in a row go to clattn in one call, where they may share a launch.
static void join_projections(plan *own)
{
    for (int i = 0; i < own->count; i += 1 + own->steps[i].followers) {
        step *first = &own->steps[i];
        int count = 0;
        while (count < MOST_PROJECTIONS && i + count < own->count &&
               first[count].run == run_projections)
            count++;
        first->followers = MAX(count - 1, 0);
    }
}

static void fuse_followers(cursor *at, step *own)
{
    if (own->run == run_projections) {
        take_activation(at, own);
        take_addend(at, own);
    } else if (own->run == run_short_convolution) {
        take_addend(at, own);
        take_activation(at, own);
    } else if (own->run == run_norm) {
        fuse_norm(at, own);
    } else if (own->run == run_rope) {
        fuse_heads(at, own);
    } else if (own->run == run_binary) {
        fuse_mixing(at, own);
    } else if (own->run == run_delta_rule) {
        fuse_state(at, own);
    }
}

void fuse_steps(const ggml_cgraph *graph, plan *own)
{
    // The fused steps are never more, so they overwrite those that have been read.
    cursor at = {graph, own->steps, own->steps + own->count};
    own->count = 0;
    while (at.next < at.end) {
        step fused = *at.next++;
        if ((fused.run == run_projections || fused.run == run_experts) &&
            fuse_gate(&at, fused.node, fused.run, &own->steps[own->count])) {
            own->count += 2;
            continue;
        }
        fuse_followers(&at, &fused);
        own->steps[own->count++] = fused;
    }
    fold_norms(graph, own);
    join_projections(own);
}
