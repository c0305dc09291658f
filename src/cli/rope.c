#include "cli/commands.h"
#include "cli/scores.h"
#include "cli/staging.h"

typedef struct {
    clattn_rope_args args;
    clattn_rotary rotary;
} rope_job;

static void run(session *cli, void *state)
{
    const rope_job *job = state;
    check(cli, clattn_rope(context(cli), &job->args, &job->rotary, NULL), NULL);
}

void rope_command(session *cli)
{
    required_option(cli, "x");
    needs(cli, "cos", "sin");
    needs(cli, "sin", "cos");
    excludes(cli, "cos", "base");
    excludes(cli, "cos", "frequencies");
    excludes(cli, "frequencies", "base");
    plan_outputs(cli);
    rope_job job = {
        {sizeof job.args, .offset = integer_option(cli, "offset", 0, INT64_MIN, INT64_MAX)},
        {sizeof job.rotary, given(cli, "interleaved") ? CLATTN_ROTARY_INTERLEAVED : 0,
         integer_option(cli, "rotary-dim", 0, 2, INT32_MAX), base_option(cli)}};
    clattn_rope_args *args = &job.args;
    args->x = device_input(cli, "x");
    const clattn_tensor out = args->out =
        device_output(cli, dtype_option(cli), args->x.rank, args->x.shape);
    if (given(cli, "heads")) {
        const int64_t heads = integer_option(cli, "heads", 0, 1, INT32_MAX);
        args->x = split_heads(cli, "x", args->x, heads);
        args->out = split_heads(cli, "output", out, heads);
    }
    expect_rank(cli, "x", args->x, 4, 4, "[B, H, L, D], or [B, L, H*D] with --heads");
    args->positions = read_tensor(cli, "positions", CLATTN_I64);
    args->cos = upload(cli, read_tensor(cli, "cos", CLATTN_F32), CLATTN_F32);
    args->sin = upload(cli, read_tensor(cli, "sin", CLATTN_F32), CLATTN_F32);
    job.rotary.frequencies = upload(cli, read_tensor(cli, "frequencies", CLATTN_F32), CLATTN_F32);

    run(cli, &job);
    args->positions = upload(cli, args->positions, CLATTN_I64);
    time_repeats(cli, run, &job);
    set_tensor(cli, output_of(cli, "output"), "output", out);
    write_outputs(cli);
    report_device(cli, "fused");
}
