#include "cli/commands.h"
#include "cli/tensors.h"

#include <clattn/io.h>

#include <inttypes.h>
#include <stdio.h>

static void print_layer(size_t index, const clattn_checkpoint_layer *info, const char *problem)
{
    printf("%3zu  ", index);
    print_text(stdout, *info->name ? info->name : "the whole file");
    fputs(" (", stdout);
    print_text(stdout, info->family);
    fputs("): ", stdout);
    if (problem) {
        fputs("cannot be loaded: ", stdout);
        print_text(stdout, problem);
        putchar('\n');
        return;
    }
    printf("width %" PRId64, info->width);
    if (info->heads)
        printf(", %" PRId64 " heads of %" PRId64, info->heads, info->head_size);
    if (info->kv_heads != info->heads)
        printf(", %" PRId64 " key heads", info->kv_heads);
    printf("%s%s%s%s\n", info->heads ? "" : ", needs --heads", info->is_cross ? ", cross" : "",
           info->is_causal ? ", causal" : "", info->is_rotary ? ", rotary" : "");
}

static json_t *known(int64_t size)
{
    return size ? json_integer(size) : json_null();
}

void inspect_command(session *cli)
{
    clattn_checkpoint *checkpoint = open_checkpoint(cli, cli->operand, NULL);
    size_t first = 0;
    check(cli, clattn_checkpoint_find(checkpoint, "0", &first), NULL);
    json_t *list = json_array();
    json_object_set_new(report(cli), "layers", list);
    for (size_t i = 0; i < clattn_checkpoint_layer_count(checkpoint); i++) {
        clattn_checkpoint_layer info = {sizeof info};
        const clattn_status status = clattn_checkpoint_describe(checkpoint, i, &info);
        if (status != CLATTN_UNSUPPORTED)
            check(cli, status, NULL);
        const char *problem = status == CLATTN_OK ? NULL : clattn_last_error();
        json_array_append_new(
            list, json_pack("{s:I, s:o, s:o, s:o, s:o, s:o, s:o, s:b, s:b, s:b, s:o}", "index",
                            (json_int_t)i, "name", json_text(info.name), "family",
                            json_text(info.family), "width", known(info.width), "heads",
                            known(info.heads), "kv_heads", known(info.kv_heads), "head_size",
                            known(info.head_size), "cross", (int)info.is_cross, "causal",
                            (int)info.is_causal, "rotary", (int)info.is_rotary, "unsupported",
                            problem ? json_text(problem) : json_null()));
        if (!given(cli, "json"))
            print_layer(i, &info, problem);
    }
}
