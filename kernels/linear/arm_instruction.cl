// An Arm instruction on three vectors, by its number: sum += a times b. PoCL may compile for an
// older Arm than the host, and its assembler then refuses the name. The symbols turn registers into
// their numbers.
#define ARM_INSTRUCTION(number, sum, a, b)                                                         \
    __asm__(".ifndef .Lnumber_v0\n"                                                                \
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, "   \
            "21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31\n"                                         \
            ".set .Lnumber_v\\n, \\n\n"                                                            \
            ".endr\n"                                                                              \
            ".endif\n"                                                                             \
            ".inst " number " + .Lnumber_%0 + 32 * .Lnumber_%1 + 65536 * .Lnumber_%2"              \
            : "+w"(sum)                                                                            \
            : "w"(a), "w"(b))

#define ARM_SDOT "0x4e809400"
#define ARM_SMMLA "0x4e80a400"
