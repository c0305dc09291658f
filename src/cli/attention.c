#include "cli/commands.h"
#include "cli/scores.h"

typedef struct {
    clattn_attention *plan;
    clattn_attention_args args;
    clattn_scores scores;
} attention_job;

static void release_plan(void *plan)
{
    clattn_attention_destroy(plan);
}

static void run(void *state)
{
    const attention_job *job = state;
    check(clattn_attention_run(job->plan, &job->args, &job->scores, NULL), NULL);
}

// A tensor as [B, heads, L, size]; `heads` is 0 if it is stored so.
static clattn_tensor by_head(const char *flag, clattn_tensor tensor, int64_t heads)
{
    if (heads)
        return split_heads(flag, tensor, heads);
    expect_rank(flag, tensor, 4, 4, "[B, heads, L, size], or [B, L, heads*size] with --heads");
    return tensor;
}

static clattn_tensor read_input(const char *flag, int64_t heads)
{
    required_option(flag);
    return by_head(flag, device_input(flag), heads);
}

void attention_command(void)
{
    needs("kv-heads", "heads");
    needs("t5-max-distance", "t5-bias");
    check_outputs();
    const int64_t heads = integer_option("heads", 0, 1, INT32_MAX), kv_heads = integer_option("kv-heads", heads, 1, INT32_MAX);
    const clattn_dtype dtype = dtype_option();
    attention_job job = {.args.struct_size = sizeof job.args, .scores = read_scores()};
    clattn_attention_args *args = &job.args;
    args->q = read_input("q", heads);
    args->k = read_input("k", kv_heads);
    args->v = read_input("v", kv_heads);

    const int64_t *q = args->q.shape, value_size = args->v.shape[3];
    const clattn_attention_desc desc = {sizeof desc, engine_option(), dtype, dtype, q[3], value_size};
    check(clattn_attention_create(context(), &desc, &job.plan), NULL);
    at_finish(release_plan, job.plan);
    const clattn_tensor out = heads ? device_output(dtype, CLATTN_SHAPE(q[0], q[2], heads * value_size))
                                    : device_output(dtype, CLATTN_SHAPE(q[0], q[1], q[2], value_size));
    args->out = by_head("output", out, heads);
    allocate_extras((const int64_t[]){q[0], q[1], q[2], args->k.shape[2]}, &args->weights, &args->lse);

    run(&job);
    if (given("repeat"))
        upload_scores(&job.scores);
    time_repeats(run, &job);
    write_results(out, args->weights, args->lse);
    report_device(clattn_engine_name(clattn_attention_engine(job.plan)));
}
