#include "cli/commands.h"
#include "cli/plot.h"
#include "cli/scores.h"

static void run(void *state)
{
    const clattn_encode_args *args = state;
    if (given("shift"))
        check(clattn_encode_shift(context(), &args->x,
                                  integer_option("shift", 0, INT64_MIN, INT64_MAX), args->base,
                                  &args->out, NULL),
              NULL);
    else
        check(clattn_encode(context(), args, NULL), NULL);
}

void encode_command(void)
{
    needs("shift", "x");
    needs("columns", "plot");
    excludes("x", "length");
    excludes("x", "dim");
    excludes("table", "base");
    excludes("shift", "table");
    excludes("shift", "offset");
    excludes("shift", "dropout");
    check_outputs();
    clattn_encode_args args = {sizeof args,
                               .offset = integer_option("offset", 0, INT64_MIN, INT64_MAX),
                               .base = base_option(), .dropout = dropout_option()};
    args.x = device_input("x");
    args.table = device_input("table");
    expect_rank("table", args.table, 2, 2, "[max_len, E]");
    if (given("x")) {
        args.out = device_output(dtype_option(), args.x.rank, args.x.shape);
    } else {
        required_option("length");
        if (!given("table"))
            required_option("dim");
        args.out = device_output(
            dtype_option(), CLATTN_SHAPE(integer_option("length", 0, 0, INT32_MAX),
                                         integer_option("dim", args.table.shape[1], 1, INT32_MAX)));
    }
    run(&args);
    time_repeats(run, &args);
    if (given("plot"))
        plot_encoding(download(args.out), args.offset);
    write_tensor("output", "output", args.out);
    report_device("fused");
}
