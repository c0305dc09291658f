// Checkpoints: each must give the layer that its settings describe.
#include "groups.h"
#include "test_model_files.h"

#include <clattn/io.h>

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEADS = 2, E = 40, L = 7, MAX_TENSORS = 16 };

static float weights[4][E][E], table[8][HEADS];

// Writes the four weights under each of `modules`, as MODULE.NAME.weight, and one `extra` tensor.
static void write_model(const char *path, const char *const *modules, const char *const names[4],
                        const char *extra)
{
    char texts[MAX_TENSORS][96];
    const char *all[MAX_TENSORS + 1];
    clattn_tensor tensors[MAX_TENSORS + 1];
    size_t count = 0;
    fill(weights[0][0], 4 * E * E, 1);
    fill(table[0], 8 * HEADS, 2);
    for (; modules[count / 4]; count++) {
        snprintf(texts[count], sizeof texts[count], "%s.%s.weight", modules[count / 4],
                 names[count % 4]);
        all[count] = texts[count];
        tensors[count] = HOST(weights[count % 4], E, E);
    }
    all[count] = extra;
    tensors[count] = HOST(table, 8, HEADS);
    mkdir(temporary("model"), 0700);
    assert_ok(clattn_io_write(temporary(path), count + (extra != NULL), all, tensors));
}

static clattn_status run_and_destroy(clattn_layer *layer, float *out)
{
    float x[L * E];
    fill(x, L * E, 3);
    for (int i = 0; i < L * E; i++)
        x[i] /= 4;
    const clattn_status status = clattn_layer_run(
        layer,
        &(clattn_layer_args){sizeof(clattn_layer_args), .x = HOST(x, L, E), .out = HOST(out, L, E)},
        NULL, NULL);
    clattn_layer_destroy(layer);
    return status;
}

static clattn_status load_and_run(const char *path, const char *name, float *out)
{
    clattn_checkpoint *checkpoint = NULL;
    clattn_layer *layer = NULL;
    size_t index = 0;
    // Options of the caller's must leave the model's in place.
    const clattn_layer_desc desc = {
        sizeof desc, .scores = &(clattn_scores){sizeof(clattn_scores), .window_right = L}};
    clattn_status status = clattn_checkpoint_open(temporary(path), &checkpoint);
    status = status ? status : clattn_checkpoint_find(checkpoint, name, &index);
    status =
        status ? status : clattn_checkpoint_load(checkpoint, index, test_context(), &desc, &layer);
    clattn_checkpoint_close(checkpoint);
    return status ? status : run_and_destroy(layer, out);
}

static void assert_loads_as(const char *name, clattn_scores scores, clattn_rotary rotary)
{
    float got[L * E], expected[L * E];
    assert_ok(load_and_run("model", name, got));
    scores.struct_size = sizeof scores;
    rotary.struct_size = sizeof rotary;
    const clattn_layer_weights all = {sizeof all,
                                      0,
                                      HOST(weights[0], E, E),
                                      HOST(weights[1], E, E),
                                      HOST(weights[2], E, E),
                                      HOST(weights[3], E, E)};
    clattn_layer *layer = NULL;
    assert_ok(clattn_layer_create(test_context(),
                                  &(clattn_layer_desc){sizeof(clattn_layer_desc), .heads = HEADS,
                                                       .scores = &scores,
                                                       .rotary = rotary.base ? &rotary : NULL},
                                  &all, &layer));
    assert_ok(run_and_destroy(layer, expected));
    assert_close(got, expected, L * E, 1e-5F);
}

static const char *const llama[] = {"q_proj", "k_proj", "v_proj", "o_proj"};
static const char *const one_layer[] = {"model.layers.1.self_attn", NULL};

#define LLAMA3                                                                                     \
    "\"rope_type\": \"llama3\", \"factor\": 8, \"low_freq_factor\": 1, \"high_freq_factor\": 4, "  \
    "\"original_max_position_embeddings\": 16"
static const struct {
    const char *settings;
    clattn_scores scores;
    clattn_rotary rotary;
} configs[] = {
    {"\"model_type\": \"llama\", \"rope_scaling\": null, \"sliding_window\": 2, \"limit\": [NaN, "
     "-Infinity]",
     {0},
     {.base = 1e4}},
    {"\"model_type\": \"llama\", \"rope_theta\": 50, \"rope_scaling\": {\"type\": \"linear\", "
     "\"factor\": 2}",
     {0},
     {.base = 50, .scaling = CLATTN_ROTARY_SCALING_LINEAR, .factor = 2}},
    {"\"model_type\": \"llama\", \"rope_parameters\": {\"rope_theta\": 50.0, " LLAMA3 "}",
     {0},
     {.base = 50,
      .scaling = CLATTN_ROTARY_SCALING_LLAMA3,
      .original_length = 16,
      .factor = 8,
      .low_freq_factor = 1,
      .high_freq_factor = 4}},
    {"\"model_type\": \"mistral\", \"sliding_window\": 3", {.window_left = 2}, {.base = 1e4}},
    {"\"model_type\": \"qwen2\", \"sliding_window\": 3, \"max_window_layers\": 1",
     {0},
     {.base = 1e4}},
    {"\"model_type\": \"qwen2\", \"sliding_window\": 3, \"max_window_layers\": 1, "
     "\"use_sliding_window\": true",
     {.window_left = 2},
     {.base = 1e4}},
    {"\"model_type\": \"qwen2\", \"sliding_window\": 3, \"use_sliding_window\": true, "
     "\"layer_types\": [\"sliding_attention\", \"full_attention\"]",
     {0},
     {.base = 1e4}},
    {"\"model_type\": \"llama\", \"rope_scaling\": {}, \"rope_parameters\": {\"rope_type\": "
     "\"linear\", \"factor\": 4, \"rope_theta\": 50}",
     {0},
     {.base = 50, .scaling = CLATTN_ROTARY_SCALING_LINEAR, .factor = 4}},
    {"\"model_type\": \"llama\", \"rope_scaling\": {\"type\": \"linear\", \"factor\": 2}, "
     "\"rope_parameters\": {\"rope_theta\": 50}",
     {0},
     {.base = 1e4, .scaling = CLATTN_ROTARY_SCALING_LINEAR, .factor = 2}},
    {"\"model_type\": \"llama\", \"attn_logit_softcapping\": 1, \"partial_rotary_factor\": 0.5, "
     "\"layer_types\": [\"a\", \"b\"], \"is_decoder\": false",
     {0},
     {.base = 1e4}},
    {"\"model_type\": \"mixtral\", \"sliding_window\": 3, \"layer_types\": [\"full_attention\", "
     "\"full_attention\"]",
     {.window_left = 2},
     {.base = 1e6}},
    {"\"model_type\": \"mistral\", \"sliding_window\": 3, \"layer_types\": [\"sliding_attention\", "
     "\"full_attention\"]",
     {0},
     {.base = 1e4}},
};

static void write_config(const char *settings)
{
    char text[512];
    snprintf(text, sizeof text, "\xef\xbb\xbf{\r\n\"num_attention_heads\": 2,\r\n%s\r\n}\r\n",
             settings);
    write_text(temporary("model/config.json"), text);
}

START_TEST(older_and_newer_configs_of_llama_and_its_kin)
{
    clattn_scores scores = configs[_i].scores;
    scores.flags = CLATTN_CAUSAL;
    write_model("model/model.safetensors", one_layer, llama,
                "model.layers.1.self_attn.rotary_emb.inv_freq");
    write_config(configs[_i].settings);
    assert_loads_as("layers.1.self_attn", scores, configs[_i].rotary);
}
END_TEST

START_TEST(t5_takes_its_table_from_the_first_block)
{
    write_model("model/model.safetensors",
                (const char *[]){"decoder.block.10.layer.0.SelfAttention",
                                 "decoder.block.2.layer.1.EncDecAttention", NULL},
                (const char *[]){"q", "k", "v", "o"},
                "decoder.block.0.layer.0.SelfAttention.relative_attention_bias.weight");
    write_config("\"model_type\": \"t5\", \"relative_attention_max_distance\": 6");
    assert_loads_as("1",
                    (clattn_scores){0, CLATTN_CAUSAL, 1, .t5_max_distance = 6,
                                    .t5_bias = HOST(table, 8, HEADS)},
                    (clattn_rotary){0});
    assert_loads_as("0", (clattn_scores){.scale = 1}, (clattn_rotary){0});
}
END_TEST

START_TEST(gpt2_is_split_transposed_and_written_back)
{
    static float fused[E][3][E], out[E][E];
    write_model("model/model.safetensors", one_layer, llama, NULL);
    for (int i = 0; i < E * E; i++) {
        for (int part = 0; part < 3; part++)
            fused[i % E][part][i / E] = weights[part][i / E][i % E];
        out[i % E][i / E] = weights[3][i / E][i % E];
    }
    assert_ok(clattn_io_write(temporary("model/model.safetensors"), 2,
                              (const char *[]){"h.3.attn.c_attn.weight", "h.3.attn.c_proj.weight"},
                              (clattn_tensor[]){HOST(fused, E, 3 * (int64_t)E), HOST(out, E, E)}));
    write_config(
        "\"model_type\": \"gpt2\", \"n_embd\": 40, \"scale_attn_by_inverse_layer_idx\": true");
    assert_loads_as("transformer.h.3.attn", (clattn_scores){0, CLATTN_CAUSAL, 1 / sqrtf(20) / 4},
                    (clattn_rotary){0});

    clattn_checkpoint *checkpoint = NULL;
    clattn_layer_weights read = {sizeof read};
    clattn_tensor again;
    assert_ok(clattn_checkpoint_open(temporary("model"), &checkpoint));
    assert_ok(clattn_checkpoint_read_weights(checkpoint, 0, &read, NULL));
    assert_close(read.k_weight.host, weights[1][0], E * E, 0);
    ((float *)read.v_weight.host)[1] = fused[1][2][0] = 9;
    assert_ok(
        clattn_checkpoint_write_weights(checkpoint, 0, &read, NULL, temporary("new.safetensors")));
    assert_ok(
        clattn_io_read(temporary("new.safetensors:h.3.attn.c_attn.weight"), CLATTN_F32, &again));
    assert_close(again.host, fused[0][0], 3 * E * E, 0);
    clattn_tensor *const all[] = {&again, &read.q_weight, &read.k_weight, &read.v_weight,
                                  &read.out_weight};
    for (int i = 0; i < COUNT(all); i++)
        clattn_io_free(all[i]);
    clattn_checkpoint_close(checkpoint);
}
END_TEST

static const char *const refusals[][3] = {
    {"\"model_type\": \"llama\"", "model.layers.1.self_attn.q_norm.weight", "q_norm"},
    {"\"model_type\": \"olmo2\"", "model.layers.1.self_attn.q_norm.weight", "q_norm"},
    {"\"model_type\": \"llama\", \"partial_rotary_factor\": 0.5, \"rope_scaling\": {\"type\": "
     "\"linear\", \"factor\": 2}",
     NULL, "partial_rotary_factor"},
    {"\"model_type\": \"gemma2\"", NULL, "gemma2"},
    {"\"model_type\": \"llama\", \"rope_scaling\": {\"rope_type\": \"axial\"}", NULL, "axial"},
    {"\"model_type\": \"llama\", \"rope_scaling\": {\"rope_type\": \"dynamic\"}, "
     "\"max_position_embeddings\": 9",
     NULL, "dynamic"},
    {"\"model_type\": \"llama\", \"attn_logit_softcapping\": 50, \"auto_map\": {\"AutoModel\": "
     "\"own.Model\"}",
     NULL, "attn_logit_softcapping"},
    {"\"model_type\": \"llama\", \"is_causal\": null", NULL, "is_causal"},
    {"\"model_type\": \"bert\", \"is_causal\": true", NULL, "is_causal"},
    {"\"model_type\": \"llama\", \"per_layer_config\": {\"1\": {\"head_dim\": 4}}", NULL,
     "per_layer_config"},
    {"\"model_type\": \"llama\"", "model.layers.1.self_attn.q_proj.bias", "attention_bias"},
    {"\"model_type\": \"qwen2\"", "model.layers.1.self_attn.o_proj.bias", "o_proj.bias"},

    {"\"model_type\": \"bert\", \"position_embedding_type\": \"relative_key\"", NULL,
     "relative_key"}};

START_TEST(what_would_change_the_result_is_refused_by_name)
{
    float out[L * E];
    write_model("model/model.safetensors", one_layer, llama, refusals[_i][1]);
    write_config(refusals[_i][0]);
    assert_fails(load_and_run("model", NULL, out), CLATTN_UNSUPPORTED, refusals[_i][2]);
}
END_TEST

static const char *const bad_values[][2] = {
    {"\"model_type\": \"llama\", \"rope_theta\": NaN", "rope_theta is NaN"},
    {"\"model_type\": \"llama\", \"rope_theta\": -Infinity", "rope_theta is -Infinity"},
    {"\"model_type\": \"llama\", \"num_key_value_heads\": NaN", "num_key_value_heads is NaN"},
    {"\"model_type\": \"llama\", \"head_dim\": 10", "has 40 outputs; expected 20"},
    {"\"model_type\": \"llama\", \"num_key_value_heads\": 1", "k_proj.weight' has 40 outputs"},
    {"\"model_type\": \"mistral\", \"sliding_window\": 0", "sliding_window is 0"},
    {"\"model_type\": \"mistral\", \"layer_types\": [\"full_attention\"]", "no name for layer 1"},
};

START_TEST(a_bad_setting_is_named_with_its_value)
{
    float out[L * E];
    write_model("model/model.safetensors", one_layer, llama, NULL);
    write_config(bad_values[_i][0]);
    assert_fails(load_and_run("model", NULL, out), CLATTN_BAD_FILE, bad_values[_i][1]);
}
END_TEST

static const struct {
    const char *settings, *modules[3];
    int heads;
    bool causal;
} stacks[] = {
    {"\"model_type\": \"bart\", \"decoder_attention_heads\": 4",
     {"layers.0.self_attn", "layers.0.encoder_attn"},
     4,
     true},
    {"\"model_type\": \"bart\", \"decoder_attention_heads\": 4", {"layers.0.self_attn"}, 2, false},
    {"\"model_type\": \"bart\", \"decoder_attention_heads\": 4, \"architectures\": "
     "[\"BartDecoder\"]",
     {"layers.0.self_attn"},
     4,
     true},
    {"\"model_type\": \"bart\", \"decoder_attention_heads\": 4, \"is_decoder\": true",
     {"encoder.layers.0.self_attn", "decoder.layers.0.encoder_attn"},
     2,
     false},
    {"\"model_type\": \"whisper\", \"decoder_attention_heads\": 5",
     {"text.layers.0.self_attn", "text.layers.0.encoder_attn"},
     5,
     true},
    {"\"model_type\": \"t5\"",
     {"block.0.layer.0.SelfAttention", "block.0.layer.1.EncDecAttention"},
     2,
     true},
    {"\"model_type\": \"t5\", \"is_decoder\": true", {"block.0.layer.0.SelfAttention"}, 2, true},
    {"\"model_type\": \"bert\", \"is_decoder\": true", {"a"}, 2, true},
    {"\"model_type\": \"vit\", \"is_decoder\": true", {"a"}, 2, false},
    {"\"model_type\": \"distilbert\", \"is_decoder\": true, \"n_heads\": 4", {"a"}, 2, false},
};

START_TEST(a_decoder_is_known_even_when_saved_alone)
{
    clattn_checkpoint *checkpoint = NULL;
    clattn_checkpoint_layer info = {sizeof info};
    write_model("model/model.safetensors", stacks[_i].modules, llama, NULL);
    write_config(stacks[_i].settings);
    assert_ok(clattn_checkpoint_open(temporary("model"), &checkpoint));
    assert_ok(clattn_checkpoint_describe(checkpoint, 0, &info));
    ck_assert_str_eq(info.name, stacks[_i].modules[0]);
    ck_assert_int_eq(info.heads, stacks[_i].heads);
    ck_assert_int_eq(info.is_causal, stacks[_i].causal);
    ck_assert(info.key_width == E && info.value_width == E);
    clattn_checkpoint_close(checkpoint);
}
END_TEST

START_TEST(layers_are_in_the_models_order_and_found_by_name)
{
    const char *const modules[] = {"m.encoder.layers.9.self_attn", "m.encoder.layers.10.self_attn",
                                   "m.decoder.layers.9.self_attn",
                                   "m.decoder.layers.9.encoder_attn"};
    write_model("plain.safetensors",
                (const char *[]){modules[3], modules[1], modules[2], modules[0], NULL}, llama,
                NULL);
    clattn_checkpoint *checkpoint = NULL;
    size_t index = 0;
    assert_ok(clattn_checkpoint_open(temporary("plain.safetensors"), &checkpoint));
    ck_assert_uint_eq(clattn_checkpoint_layer_count(checkpoint), 4);
    for (size_t i = 0; i < 4; i++) {
        clattn_checkpoint_layer info = {sizeof info};
        assert_ok(clattn_checkpoint_describe(checkpoint, i, &info));
        assert_ok(clattn_checkpoint_find(checkpoint, modules[i] + 2, &index));
        ck_assert(!strcmp(info.name, modules[i]) && index == i && info.width == E &&
                  info.heads == 0 && info.is_cross == (i == 3));
    }
    assert_refused(clattn_checkpoint_find(checkpoint, NULL, &index), "has 4 attention layers");
    assert_refused(clattn_checkpoint_find(checkpoint, "4", &index), "no attention layer '4'");
    assert_refused(clattn_checkpoint_find(checkpoint, "layers.9.self_attn", &index), "could be");
    clattn_checkpoint_close(checkpoint);
    assert_refused(load_and_run("plain.safetensors", "0", NULL), "number of heads");
}
END_TEST

static void write_index(const char *shard)
{
    char text[1024] = "{\"weight_map\": {\"lm_head.weight\": \"never-opened.safetensors\"";
    for (int i = 0; i < 4; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), ", \"%s.%s.weight\": \"%s\"%s",
                 one_layer[0], llama[i], shard, i == 3 ? "}}" : "");
    write_text(temporary("model/model.safetensors.index.json"), text);
}

START_TEST(shards_may_be_links_but_not_paths_out_of_the_folder)
{
    float out[L * E];
    write_model("blob.safetensors", one_layer, llama, NULL);
    write_config("\"model_type\": \"llama\"");
    unlink(temporary("model/model.safetensors"));
    ck_assert_int_eq(symlink("../blob.safetensors", temporary("model/shard.safetensors")), 0);
    write_index("shard.safetensors");
    assert_loads_as(NULL, (clattn_scores){0, CLATTN_CAUSAL}, (clattn_rotary){.base = 1e4});
    write_index("../blob.safetensors");
    assert_fails(load_and_run("model", NULL, out), CLATTN_BAD_FILE,
                 "not a file in the model's folder");
    write_index(temporary("blob.safetensors"));
    assert_fails(load_and_run("model", NULL, out), CLATTN_BAD_FILE,
                 "not a file in the model's folder");
}
END_TEST

void add_checkpoint_tests(TCase *group)
{
    ADD_TESTS(group, {older_and_newer_configs_of_llama_and_its_kin, COUNT(configs)},
              {t5_takes_its_table_from_the_first_block},
              {gpt2_is_split_transposed_and_written_back},
              {what_would_change_the_result_is_refused_by_name, COUNT(refusals)},
              {a_bad_setting_is_named_with_its_value, COUNT(bad_values)},
              {a_decoder_is_known_even_when_saved_alone, COUNT(stacks)},
              {layers_are_in_the_models_order_and_found_by_name},
              {shards_may_be_links_but_not_paths_out_of_the_folder});
    add_model_files_tests(group);
}
