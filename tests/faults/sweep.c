#include "sweep.h"

#include "shim.h"

#include <string.h>

long fail_each_call(scenario *run)
{
    float expected[VALUES] = {0};
    assert_ok(run(expected));
    long refused = 0, misnamed = 0;
    for (long call = 1;; call++) {
        float got[VALUES] = {0};
        clattn_set_last_error("");
        shim = (shim_state){.countdown = call};
        const clattn_status status = run(got);
        const shim_state after = shim;
        shim.countdown = 0;
        ck_assert_msg(after.references == 0 && after.blocks == 0,
                      "call %ld, %s, left %ld references and %ld blocks", call,
                      after.failed ? after.failed : "none", after.references, after.blocks);
        // Some failures are harmless, as when the disk cache cannot be read; the result is then
        // right.
        if (status == CLATTN_OK)
            assert_close(got, expected, VALUES, 0);
        else
            ck_assert_msg(after.failed && *clattn_last_error() && status != CLATTN_DEVICE_LOST,
                          "call %ld: %s", call, clattn_last_error());
        misnamed += status != CLATTN_OK && status != CLATTN_OUT_OF_MEMORY &&
                    strcmp(after.failed, "calloc") == 0;
        refused += status != CLATTN_OK;
        if (!after.failed)
            break;
    }
    ck_assert_int_gt(refused, 10);
    return misnamed;
}
