// The headers as C++: they compile, link, and leave no padding for a compiler to choose.
#include <clattn/clattn.h>
#include <clattn/io.h>

#include <cmath>
#include <cstdint>
#include <cstdio>

int main()
{
    float table[2] = {};
    const std::int64_t shape[] = {1, 2};
    clattn_encode_args args{};
    args.struct_size = sizeof args;
    args.offset = 1;
    args.out = clattn_host_tensor(table, CLATTN_F32, 2, shape);
    clattn_context *context = nullptr;
    if (clattn_context_create(nullptr, &context) != CLATTN_OK ||
        clattn_encode(context, &args, nullptr) != CLATTN_OK)
        std::puts(clattn_last_error());
    clattn_context_destroy(context);
    clattn_checkpoint_close(nullptr);
    return std::fabs(table[0] - std::sin(1.0F)) < 2e-6F ? 0 : 1;
}
