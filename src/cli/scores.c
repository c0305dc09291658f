#include "cli/scores.h"

#include "cli/plot.h"

#include <string.h>

#define TENSOR(flag, field, dtype)                                                                 \
    {                                                                                              \
        flag, offsetof(clattn_scores, field), dtype                                                \
    }
static const struct {
    const char *flag;
    size_t offset;
    clattn_dtype dtype;
} tensors[] = {
    TENSOR("valid-lens", valid_lens, CLATTN_I32),
    TENSOR("key-mask", key_mask, CLATTN_BOOL),
    TENSOR("keep-mask", keep_mask, CLATTN_BOOL),
    TENSOR("ignore-mask", ignore_mask, CLATTN_BOOL),
    TENSOR("bias", bias, CLATTN_F32),
    TENSOR("alibi-slopes", alibi_slopes, CLATTN_F32),
    TENSOR("t5-bias", t5_bias, CLATTN_F32),
    TENSOR("relative-keys", relative_keys, CLATTN_F32),
    TENSOR("relative-values", relative_values, CLATTN_F32),
    TENSOR("sinks", sinks, CLATTN_F32),
};
#undef TENSOR

enum { TENSOR_COUNT = sizeof tensors / sizeof tensors[0] };

static clattn_tensor *tensor_of(clattn_scores *scores, int index)
{
    return (clattn_tensor *)((char *)scores + tensors[index].offset);
}

clattn_dropout_pattern dropout_option(void)
{
    const double probability = real_option("dropout", 0);
    if (probability < 0 || probability >= 1)
        usage_error("--dropout is %s; expected at least 0 and below 1", text_option("dropout"));
    return (clattn_dropout_pattern){probability, seed_option("seed")};
}

double base_option(void)
{
    const double base = real_option("base", 0);
    if (given("base") && base < 1)
        usage_error("--base is %s; expected at least 1", text_option("base"));
    return base;
}

clattn_scores read_scores(void)
{
    clattn_scores scores = {sizeof scores, .scale = (float)real_option("scale", 0),
                            .softcap = (float)real_option("softcap", 0),
                            .t5_max_distance = integer_option("t5-max-distance", 0, 1, INT32_MAX),
                            .dropout = dropout_option()};
    scores.flags = (given("causal") ? CLATTN_CAUSAL : 0) | (given("scale") ? CLATTN_HAS_SCALE : 0) |
                   (choice_option("empty-rows", (const char *[]){"zero", "uniform", NULL})
                        ? CLATTN_UNIFORM_EMPTY_ROWS
                        : 0);
    const char *offset = text_option("query-offset");
    if (offset && strcmp(offset, "end") == 0)
        scores.flags |= CLATTN_OFFSET_END;
    else
        scores.query_offset = integer_option("query-offset", 0, INT32_MIN, INT32_MAX);
    if (given("window")) {
        // Unbounded is spelled out, so that it also lifts a model's own window.
        int64_t sides[2];
        pair_option("window", ',', -1, sides);
        scores.flags |= CLATTN_HAS_WINDOW_LEFT | CLATTN_HAS_WINDOW_RIGHT;
        scores.window_left = sides[0] < 0 ? INT64_MAX : sides[0];
        scores.window_right = sides[1] < 0 ? INT64_MAX : sides[1];
    }
    for (int i = 0; i < TENSOR_COUNT; i++)
        *tensor_of(&scores, i) = read_tensor(tensors[i].flag, tensors[i].dtype);
    return scores;
}

void upload_scores(clattn_scores *scores)
{
    for (int i = 0; i < TENSOR_COUNT; i++)
        *tensor_of(scores, i) = upload(*tensor_of(scores, i), tensors[i].dtype);
}

void allocate_extras(const int64_t shape[4], clattn_tensor *weights, clattn_tensor *lse)
{
    if (given("weights-out") || given("plot")) {
        // Zeroed, because a run in steps writes only the keys that it has come to.
        clattn_tensor zeros = clattn_host_tensor(NULL, CLATTN_F32, 4, shape);
        zeros.host = allocate(clattn_tensor_elements(zeros), sizeof(float));
        *weights = upload(zeros, CLATTN_F32);
    }
    if (given("lse-out"))
        *lse = device_output(CLATTN_F32, 3, shape);
}

void write_results(clattn_tensor out, clattn_tensor weights, clattn_tensor lse)
{
    if (given("plot"))
        plot_weights(download(weights));
    write_tensor("weights-out", "weights", weights);
    write_tensor("lse-out", "lse", lse);
    write_tensor("output", "output", out);
}
