// The arguments of a decoding kernel that can first put each item's one new token into its paged
// cache; see common/params.h. The whole of append_params would pass the limit of 1024 bytes.
#ifndef CLATTN_ATTENTION_NEW_TOKENS_H
#define CLATTN_ATTENTION_NEW_TOKENS_H

#include "params.h"

// Heads [B, heads, 1, size] of the type of q, with contiguous rows.
typedef struct {
    i64 offset, item_stride, head_stride;
} token_heads;

// What is not explained here is as in append_params.
typedef struct {
    token_heads q, k, v; // as projected; their targets are attention's own q, k and v
    i64 dropped;
    i32 given; // if not, there is only attention
    i32 pairs, interleaved, norms_q, norms_k;
    float amplitude, epsilon, norm_addend;
} new_token_params;
#define NEW_TOKEN_BUFFERS(X)                                                                       \
    X(const void, new_q)                                                                           \
    X(const void, new_k)                                                                           \
    X(const void, new_v) X(const ulong, turns) X(const float, q_norm) X(const float, k_norm)
HOST_BUFFERS(new_token_buffers, NEW_TOKEN_BUFFERS)

typedef struct {
    attention_params attention;
    new_token_params tokens;
} appending_params;
// ATTENTION_BUFFERS with inputs that can be written, and then those above.
#define APPENDING_BUFFERS(X)                                                                       \
    X(void, q)                                                                                     \
    X(void, k) X(void, v) X(void, out) X(float, lse) X(float2, totals) NEW_TOKEN_BUFFERS(X)
#ifndef LANES
typedef struct {
    attention_buffers attention;
    new_token_buffers tokens;
} appending_buffers;
#endif

#endif
