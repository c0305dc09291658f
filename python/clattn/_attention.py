"""Scaled dot-product attention, with PyTorch's arguments."""

import functools
import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _library as c
from ._arrays import ArrayOrTensor, floats, is_torch, like, mask_options, new_seed
from ._library import Array


@functools.cache
def _plan(head_size: int, value_size: int) -> c.Handle:
    return c.Handle(
        "attention", c.context(), c.AttentionDesc(head_size=head_size, value_size=value_size)
    )


@dataclass(frozen=True)
class Problem:
    """Attention on float32 arrays of four dimensions."""

    causal: bool
    scale: float | None
    softcap: float
    dropout: float
    seed: int
    wants_weights: bool = False

    def _scores(self, mask: Any, sinks: Array | None) -> c.Descriptor:
        flags = (c.CAUSAL if self.causal else 0) | (0 if self.scale is None else c.HAS_SCALE)
        dropout = c.Dropout(self.dropout, self.seed)
        return c.Scores(
            flags=flags,
            scale=self.scale,
            softcap=self.softcap,
            dropout=dropout,
            sinks=sinks,
            **mask_options(mask),
        )

    def forward(
        self, q: Array, k: Array, v: Array, mask: Any, sinks: Array | None
    ) -> tuple[Array, Array, Array | None]:
        """The output, its log-sum-exp, and the weights if they are wanted."""
        out = np.empty((*q.shape[:3], v.shape[3]), np.float32)
        lse = np.empty(q.shape[:3], np.float32)
        weights = np.empty((*q.shape[:3], k.shape[2]), np.float32) if self.wants_weights else None
        args = c.AttentionArgs(q=q, k=k, v=v, out=out, weights=weights, lse=lse)
        plan = _plan(q.shape[3], v.shape[3])
        c.call("attention_run", plan, args, self._scores(mask, sinks), None)
        return out, lse, weights

    def backward(
        self, saved: list[Array], mask: Any, sinks: Array | None, out_grad: Array, of_mask: bool
    ) -> list[Array | None]:
        """The gradients of q, k, v, the mask and the sinks. `saved` is q, k, v, out and lse."""
        q, k, v, out, lse = saved
        q_grad, k_grad, v_grad = (np.empty(a.shape, np.float32) for a in (q, k, v))
        mask_grad = np.empty(mask.shape, np.float32) if of_mask else None
        sinks_grad = None if sinks is None else np.empty(sinks.shape, np.float32)
        c.call(
            "attention_backward",
            _plan(q.shape[3], v.shape[3]),
            c.AttentionArgs(q=q, k=k, v=v, out=out, lse=lse),
            self._scores(mask, sinks),
            c.AttentionGrads(out=out_grad, q=q_grad, k=k_grad, v=v_grad),
            c.ScoreGrads(bias=mask_grad, sinks=sinks_grad),
            None,
        )
        return [q_grad, k_grad, v_grad, mask_grad, sinks_grad]


def _four_axes(array: Any, batch: tuple[int, ...], heads: int | None) -> Any:
    """[..., G, L, D] as [B, heads, L, D], with each head repeated in turn.

    A mask, with no `heads`, stays broadcast where it can.
    """
    lead, (own, *matrix) = array.shape[:-3], (1, 1, 1, *array.shape)[-3:]
    if heads is None and math.prod(lead) == 1:
        return array.reshape(1, own, *matrix)
    repeats = heads // own if heads is not None and own else 1
    library = sys.modules["torch"] if is_torch(array) else np
    wide = library.broadcast_to(
        array.reshape(*lead, own, 1, *matrix), (*batch, own, repeats, *matrix)
    )
    return wide.reshape(math.prod(batch), own * repeats, *matrix)


def _head_counts(shapes: list[tuple[int, ...]], grouped: bool) -> tuple[int, int]:
    """The heads of the result, and the fewest that key and value can both be repeated to."""
    query, key, value = ((1, *shape)[-3] for shape in shapes)
    found = f"query has {query} heads, key {key} and value {value}"
    if not grouped and len({query, key, value} - {1}) > 1:
        raise ValueError(f"{found}; make them equal or 1, or set enable_gqa=True")
    shared = math.lcm(key, value)
    heads = max(key, value) if query == 1 else query
    if shared and heads % shared:
        raise ValueError(f"{found}; those of key and of value must each divide the query's")
    return heads, shared


def attend(
    problem: Problem, inputs: list[Any], mask: Any, grouped: bool, sinks: Any = None
) -> list[Any]:
    """Broadcasts q, k, v and the mask to four dimensions, and runs with or without autograd.

    Gives the output, and the weights or None.
    """
    if len({is_torch(a) for a in inputs}) > 1:
        raise TypeError("query, key and value must be all NumPy arrays or all torch tensors")
    inputs = [a if is_torch(a) else np.asarray(a) for a in inputs]
    shapes = [tuple(a.shape) for a in inputs]
    if min(map(len, shapes)) < 2:
        raise ValueError(f"query, key and value have shapes {shapes}; expected [..., L, D]")
    heads, kv_heads = _head_counts(shapes, grouped)
    batch = np.broadcast_shapes(*(shape[:-3] for shape in shapes))
    q, k, v = (
        _four_axes(a, batch, n) for a, n in zip(inputs, (heads, kv_heads, kv_heads), strict=True)
    )
    if mask is not None:
        mask = _four_axes(mask if is_torch(mask) else np.asarray(mask), batch, None)

    if is_torch(q):
        from ._autograd import apply

        results = apply(problem, q, k, v, mask, sinks)
    else:
        arrays = floats(q, "query"), floats(k, "key"), floats(v, "value")
        out, _, weights = problem.forward(*arrays, mask, sinks)
        results = like(out, q), weights
    rank = max(map(len, shapes))
    return [None if a is None else a.reshape((*batch, *a.shape[1:])[-rank:]) for a in results]


def scaled_dot_product_attention(
    query: ArrayOrTensor,
    key: ArrayOrTensor,
    value: ArrayOrTensor,
    attn_mask: ArrayOrTensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    seed: int | None = None,
) -> ArrayOrTensor:
    """As torch.nn.functional.scaled_dot_product_attention, on NumPy arrays or CPU torch tensors.

    Torch tensors have autograd. Arithmetic is float32, and the result has the query's dtype.
    `seed` fixes dropout's pattern; without it, torch tensors follow torch.manual_seed.
    """
    if getattr(scale, "requires_grad", False):
        raise TypeError("scale requires a gradient; it must be a number, so multiply query instead")
    if seed is None:
        seed = new_seed(query) if dropout_p else 0
    problem = Problem(is_causal, scale, 0.0, dropout_p, seed)
    result: ArrayOrTensor = attend(problem, [query, key, value], attn_mask, enable_gqa)[0]
    return result
