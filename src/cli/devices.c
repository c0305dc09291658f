#include "cli/commands.h"
#include "cli/options.h"

#include <inttypes.h>
#include <stdio.h>

void devices_command(session *cli)
{
    static const char *const types[] = {"other", "cpu", "gpu"};
    size_t count = 0, listed = 0;
    check(cli, clattn_device_list(NULL, 0, &count), NULL);
    cl_device_id chosen = NULL, *devices = allocate(cli, (int64_t)count, sizeof(cl_device_id));
    check(cli, clattn_device_list(devices, count, &listed), NULL);
    // A CLATTN_DEVICE that matches nothing is just what this list helps to mend.
    const clattn_status status = clattn_device_find(NULL, &chosen);
    if (status != CLATTN_INVALID_ARGUMENT)
        check(cli, status, NULL);

    json_t *list = json_array();
    json_object_set_new(report(cli), "devices", list);
    for (size_t i = 0; i < count && i < listed; i++) {
        clattn_device_info info = {sizeof info};
        check(cli, clattn_device_describe(devices[i], &info), NULL);
        json_array_append_new(
            list, json_pack("{s:I, s:o, s:s, s:o, s:o, s:o, s:I, s:I, s:b}", "index", (json_int_t)i,
                            "name", json_text(info.name), "type", types[info.type], "vendor",
                            json_text(info.vendor), "platform", json_text(info.platform), "driver",
                            json_text(info.driver), "compute_units", (json_int_t)info.compute_units,
                            "memory_bytes", (json_int_t)info.memory_bytes, "default",
                            devices[i] == chosen));
        if (!given(cli, "json"))
            printf("%zu: %s%s\n   %s, %u compute units, %" PRIu64 " MiB; %s %s\n", i, info.name,
                   devices[i] == chosen ? " (default)" : "", types[info.type], info.compute_units,
                   info.memory_bytes >> 20, info.platform, info.driver);
    }
}
