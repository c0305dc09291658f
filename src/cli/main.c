#include "cli/commands/commands.h"
#include "cli/options.h"
#include "cli/system/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const subcommand commands[] = {
    {"run", IN_RUN, NULL, "A whole model on token ids: hidden states, embeddings or logits",
     "run --model all-MiniLM-L6-v2 --tokens ids.npy --pool mean --normalize -o out.npy",
     run_command},
    {"generate", IN_GENERATE, NULL, "Continue token ids with a language model",
     "generate --model model.gguf --tokens ids.npy --max-tokens 64 -o new.npy", generate_command},
    {"attention", IN_ATTENTION, NULL, "Scaled dot-product attention",
     "attention --q q.npy --k k.npy --v v.npy --causal -o out.npy", attention_command},
    {"layer", IN_LAYER, NULL, "A multi-head layer from a checkpoint",
     "layer --model all-MiniLM-L6-v2 --layer 0 --x x.npy --key-mask mask.npy -o out.npy",
     layer_command},
    {"encode", IN_ENCODE, NULL, "Sinusoidal or learned position encodings",
     "encode --length 60 --dim 32 -o table.npy", encode_command},
    {"rope", IN_ROPE, NULL, "Rotary position embedding",
     "rope --x q.npy --base 500000 --offset 128 -o rotated.npy", rope_command},
    {"devices", IN_DEVICES, NULL, "List the OpenCL devices", "devices --json", devices_command},
    {"inspect", IN_INSPECT, "PATH", "List a model's attention layers and the memory that it needs",
     "inspect model.gguf --length 8192", inspect_command},
    {"cache", IN_CACHE, "info|warm|clear", "Describe, fill or empty the cache of compiled programs",
     "cache warm --head-size 80 --dtype f16", cache_command},
    {"tune", IN_TUNE, "[MODEL]",
     "Find the fastest parameters for a device or a model, and save them",
     "tune model.gguf --device gpu", tune_command},
    {"selftest", IN_SELFTEST, NULL, "Check every kernel on a device against a host reference",
     "selftest --engine clblast", selftest_command},
    {"demo", IN_DEMO, NULL, "Run two textbook layers and the sinusoidal table, checked and timed",
     "demo", demo_command},
};

enum { COMMAND_COUNT = sizeof commands / sizeof commands[0] };

static void show_help(FILE *stream)
{
    fputs("Usage: clattn COMMAND [options]\n\nTransformer attention and positional encoding on any "
          "OpenCL device.\n\n",
          stream);
    for (int i = 0; i < COMMAND_COUNT; i++)
        fprintf(stream, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fputs("\n'clattn help COMMAND' lists a command's options, and 'clattn --version' gives the "
          "version.\n\nExamples:\n  clattn demo\n",
          stream);
    for (int i = 0; i < 4; i++)
        fprintf(stream, "  clattn %s\n", commands[i].example);
}

static const subcommand *find_command(session *cli, const char *name)
{
    for (int i = 0; i < COMMAND_COUNT; i++)
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
    usage_error(cli, "there is no command '%s'; see 'clattn --help'", name);
}

static bool asks_for_help(const char *word)
{
    return !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
}

int main(int count, char **words)
{
    session *cli = &(session){0};
    words = start_process(&count, words);
    if (!words)
        out_of_memory(cli);
    if (count < 2) {
        show_help(stderr);
        return EXIT_BAD_INPUT;
    }
    if (strcmp(words[1], "--version") == 0) {
        printf("clattn %s\n", clattn_version());
    } else if (!asks_for_help(words[1])) {
        parse_options(cli, find_command(cli, words[1]), count - 2, words + 2);
        cli->command->run(cli);
        if (given(cli, "json"))
            print_report(report(cli));
    } else if (count > 2 && !asks_for_help(words[2])) {
        show_command_help(find_command(cli, words[2]));
    } else {
        show_help(stdout);
    }
    finish(cli, EXIT_SUCCESS);
}
