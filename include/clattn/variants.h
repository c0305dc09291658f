/** @file
 * Variants: the kernels that can do each operation of the fused engine.
 *
 * A plan takes the first variant of an operation that its device supports. One that needs more than
 * OpenCL 1.2 must first give a known answer on the device; if it does not, the next is taken and
 * the log says why. clattn_context_desc::variants overrides the order. Safe to call from any
 * thread.
 */
#ifndef CLATTN_VARIANTS_H
#define CLATTN_VARIANTS_H

#include "context.h"

/** Flags of clattn_variant_info. */
enum clattn_variant_flags {
    CLATTN_VARIANT_PORTABLE = 1, /**< It is plain OpenCL 1.2. */
    CLATTN_VARIANT_SUPPORTED =
        2,                 /**< It is of the context's shape, and the device has its needs. */
    CLATTN_VARIANT_RAN = 4 /**< The context has launched it, other than to check it. */
};

/** Facts about a variant. Set `struct_size`; the library fills in the rest. */
typedef struct clattn_variant_info {
    uint32_t struct_size; /**< `sizeof(clattn_variant_info)` */
    uint32_t flags;       /**< clattn_variant_flags */
    char name[64]; /**< Such as "prefill_gpu". Later versions may replace kernels, names and all. */
    char operation[32]; /**< Such as "prefill". */
    uint32_t number;    /**< What a tuning parameter calls it within its operation, or 0. */
} clattn_variant_info;

/** How many variants the library has. */
CLATTN_API size_t clattn_variant_count(void);

/** Describes variant number `index`, as it stands in `context`. */
CLATTN_API clattn_status clattn_variant_describe(clattn_context *context, size_t index,
                                                 clattn_variant_info *info);

#endif
