"""A linear layer whose weights stay on the device, as floats or in GGUF's blocks."""

from typing import Any

import numpy as np

from . import _library as c
from ._arrays import ArrayOrTensor, floats, like, to_numpy
from ._precision import BLOCKS, MATH, WEIGHT_TYPES, choose


def _packed(rows: c.Array, weight_dtype: str) -> c.Handle:
    dtype, elements, size = choose("for bytes, weight_dtype", weight_dtype, BLOCKS)
    if rows.shape[1] % size:
        raise ValueError(
            f"weight has rows of {rows.shape[1]} bytes, and a block of {weight_dtype} takes {size}"
        )
    rows = np.ascontiguousarray(rows)
    desc = c.WeightsDesc(
        dtype=dtype,
        outputs=len(rows),
        inputs=rows.shape[1] // size * elements,
        bytes=rows.size,
        blocks=rows.ctypes.data,
    )
    return c.Handle("weights", c.context(), desc)


class Linear:
    """x @ weight.T + bias, for inference.

    A `weight` of floats [N, K] is kept as `weight_dtype`. One of uint8 [N, bytes of a row] holds
    blocks of that type, as a GGUF file stores them.
    """

    def __init__(
        self, weight: Any, bias: Any = None, *, weight_dtype: str = "f32", math: str = "exact"
    ) -> None:
        rows = to_numpy(weight)
        if rows.ndim != 2:
            raise ValueError(f"weight has shape {rows.shape}; expected two dimensions")
        stored: dict[str, Any]
        if rows.dtype == np.uint8:
            stored = {"packed": _packed(rows, weight_dtype)}
        else:
            kept = choose("weight_dtype", weight_dtype, WEIGHT_TYPES)
            stored = {"weight": floats(rows, "weight"), "weight_dtype": kept}
        biases = None if bias is None else floats(bias, "bias")
        desc = c.LinearDesc(bias=biases, math=choose("math", math, MATH), **stored)
        self._linear = c.Handle("linear", c.context(), desc)
        self.out_features = len(rows)

    def __call__(self, x: ArrayOrTensor) -> ArrayOrTensor:
        """[..., K] gives [..., N]."""
        values = floats(x, "x")
        if values.ndim == 0:
            raise ValueError("x is a single number; expected [..., K]")
        out = np.empty((*values.shape[:-1], self.out_features), np.float32)
        if out.size:
            rows = out.reshape(-1, self.out_features)
            args = c.LinearArgs(x=values.reshape(len(rows), -1), out=rows)
            c.call("linear_apply", self._linear, args, None)
        return like(out, x)
