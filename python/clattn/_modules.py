"""The multi-head layer and the sinusoidal encoding, for inference."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _library as c
from ._arrays import ArrayOrTensor, floats, like, mask_options, new_seed, to_numpy
from ._library import Array
from ._precision import MATH, WEIGHT_TYPES, choose


def _dropout(probability: float, training: bool, model: Any) -> c.Dropout:
    return c.Dropout(probability, new_seed(model)) if training and probability else c.Dropout()


class MultiHeadAttention:
    """A layer with the parameters of torch.nn.MultiheadAttention, kept on the device.

    Inputs are [B, L, E] or [L, E]. It starts with random weights, and with `training` off.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        weight_dtype: str = "f32",
        math: str = "exact",
    ) -> None:
        self._desc = c.LayerDesc(
            heads=num_heads,
            weight_dtype=choose("weight_dtype", weight_dtype, WEIGHT_TYPES),
            math=choose("math", math, MATH),
        )
        self.embed_dim, self.num_heads, self.dropout = embed_dim, num_heads, dropout
        self.training = False
        widths = {"q": embed_dim, "k": kdim or embed_dim, "v": vdim or embed_dim}
        shapes: dict[str, tuple[int, ...]] = {
            f"{n}_proj_weight": (embed_dim, w) for n, w in widths.items()
        }
        if len(set(widths.values())) == 1:
            shapes = {"in_proj_weight": (3 * embed_dim, embed_dim)}
        shapes["out_proj.weight"] = (embed_dim, embed_dim)
        rng = np.random.default_rng()
        self._state = {
            n: rng.normal(0, s[1] ** -0.5, s).astype(np.float32) for n, s in shapes.items()
        }
        if bias:
            self._state["in_proj_bias"] = np.zeros(3 * embed_dim, np.float32)
            self._state["out_proj.bias"] = np.zeros(embed_dim, np.float32)
        self._upload()

    def _upload(self) -> None:
        state = self._state
        weights = (
            [state[f"{n}_proj_weight"] for n in "qkv"]
            if "q_proj_weight" in state
            else np.split(state["in_proj_weight"], 3)
        )
        fields: dict[str, Array | None] = {
            f"{n}_weight": w for n, w in zip("qkv", weights, strict=True)
        }
        if "in_proj_bias" in state:
            fields |= {
                f"{n}_bias": b
                for n, b in zip("qkv", np.split(state["in_proj_bias"], 3), strict=True)
            }
        fields |= {"out_weight": state["out_proj.weight"], "out_bias": state.get("out_proj.bias")}
        self._layer = c.Handle("layer", c.context(), self._desc, c.LayerWeights(**fields))

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters, under torch.nn.MultiheadAttention's names."""
        return {name: array.copy() for name, array in self._state.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replaces all parameters; the names and shapes must be those of state_dict()."""
        loaded = {name: floats(value, name).copy() for name, value in state.items()}
        found, expected = ({n: a.shape for n, a in d.items()} for d in (loaded, self._state))
        if found != expected:
            raise ValueError(f"the state dict has {found}; expected {expected}")
        self._state = loaded
        self._upload()

    def __call__(
        self,
        query: ArrayOrTensor,
        key: ArrayOrTensor | None = None,
        value: ArrayOrTensor | None = None,
        *,
        valid_lens: Any = None,
        key_mask: Any = None,
        attn_mask: Any = None,
        is_causal: bool = False,
    ) -> ArrayOrTensor:
        """The layer's output. `key` defaults to `query`, and `value` to `key`.

        `valid_lens` is [B] or [B, Lq]. In `key_mask` [B, Lk] and a boolean `attn_mask`, True is
        visible, as in scaled_dot_product_attention; three dimensions mean [B, Lq, Lk].
        """
        x = floats(query, "query")
        out = np.empty(x.shape, np.float32)
        others = {n: floats(a, n) for n, a in (("key", key), ("value", value)) if a is not None}
        scores = c.Scores(
            flags=c.CAUSAL if is_causal else 0,
            dropout=_dropout(self.dropout, self.training, query),
            valid_lens=None if valid_lens is None else _lengths(valid_lens),
            key_mask=None if key_mask is None else _visible(key_mask),
            **mask_options(attn_mask),
        )
        c.call("layer_run", self._layer, c.LayerArgs(x=x, out=out, **others), scores, None)
        return like(out, query)


def _lengths(lengths: Any) -> Array:
    array = to_numpy(lengths)
    if array.dtype.kind not in "iu":
        raise TypeError(
            f"valid_lens has dtype {array.dtype}; expected integers (give a mask as key_mask)"
        )
    return array.astype(np.int64)


def _visible(mask: Any) -> Array:
    array = to_numpy(mask)
    if not np.all(np.isfinite(array) & (array >= 0)):
        raise ValueError(
            "key_mask holds negative or infinite values; give an additive mask as attn_mask"
        )
    return array.astype(np.bool_)


class PositionalEncoding:
    """Adds sinusoids to [B, L, E] or [L, E], with dropout if `training`. Any length and width."""

    def __init__(self, dropout: float = 0.0, *, base: float = 10000.0) -> None:
        self.dropout, self.base = dropout, base
        self.training = False

    def __call__(self, x: ArrayOrTensor, offset: int = 0) -> ArrayOrTensor:
        """`offset` is the position of the first row."""
        if self.base == 0:  # to the library, zero means the default
            raise ValueError("base is 0; it must be at least 1")
        values = floats(x, "x")
        out = np.empty(values.shape, np.float32)
        dropout = _dropout(self.dropout, self.training, x)
        args = c.EncodeArgs(offset=offset, base=self.base, dropout=dropout, x=values, out=out)
        c.call("encode", c.context(), args, None)
        return like(out, x)
