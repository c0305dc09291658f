#include "groups.h"

int main(int count, char **arguments)
{
#define ROW(name) {#name, add_##name##_tests},
    static const test_group groups[] = {TEST_GROUPS(ROW)};
#undef ROW
    return run_groups(groups, COUNT(groups), count, arguments);
}
