#include "cli/commands.h"
#include "cli/scores.h"

typedef struct {
    clattn_rope_args args;
    clattn_rotary rotary;
} rope_job;

static void run(void *state)
{
    const rope_job *job = state;
    check(clattn_rope(context(), &job->args, &job->rotary, NULL), NULL);
}

void rope_command(void)
{
    required_option("x");
    needs("cos", "sin");
    needs("sin", "cos");
    excludes("cos", "base");
    excludes("cos", "frequencies");
    excludes("frequencies", "base");
    check_outputs();
    rope_job job = {{sizeof job.args, .offset = integer_option("offset", 0, INT64_MIN, INT64_MAX)},
                    {sizeof job.rotary, given("interleaved") ? CLATTN_ROTARY_INTERLEAVED : 0,
                     integer_option("rotary-dim", 0, 2, INT32_MAX), base_option()}};
    clattn_rope_args *args = &job.args;
    args->x = device_input("x");
    const clattn_tensor out = args->out =
        device_output(dtype_option(), args->x.rank, args->x.shape);
    if (given("heads")) {
        const int64_t heads = integer_option("heads", 0, 1, INT32_MAX);
        args->x = split_heads("x", args->x, heads);
        args->out = split_heads("output", out, heads);
    }
    expect_rank("x", args->x, 4, 4, "[B, H, L, D], or [B, L, H*D] with --heads");
    args->positions = read_tensor("positions", CLATTN_I64);
    args->cos = upload(read_tensor("cos", CLATTN_F32), CLATTN_F32);
    args->sin = upload(read_tensor("sin", CLATTN_F32), CLATTN_F32);
    job.rotary.frequencies = upload(read_tensor("frequencies", CLATTN_F32), CLATTN_F32);

    run(&job);
    args->positions = upload(args->positions, CLATTN_I64);
    time_repeats(run, &job);
    write_tensor("output", "output", out);
    report_device("fused");
}
