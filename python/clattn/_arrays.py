"""NumPy arrays and torch tensors behind one face, without importing torch."""

import secrets
import sys
from typing import Any, TypeVar

import numpy as np

from ._library import Array

ArrayOrTensor = TypeVar("ArrayOrTensor")


def is_torch(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def to_numpy(value: Any) -> Array:
    if not is_torch(value):
        return np.asarray(value)
    if value.device.type != "cpu":
        raise ValueError(f"a tensor is on {value.device}; clattn takes CPU tensors")
    if value.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise ValueError("only scaled_dot_product_attention has autograd; use torch.no_grad() here")
    if value.is_floating_point() and value.element_size() < 4:  # NumPy has no bfloat16
        value = value.float()
    return np.asarray(value.detach().numpy())


def floats(value: Any, name: str) -> Array:
    array = to_numpy(value)
    if array.dtype.kind != "f":
        raise TypeError(f"{name} has dtype {array.dtype}; expected floats")
    if array.dtype.itemsize > 4:  # a huge finite bias must not become -inf, which hides
        largest = np.finfo(np.float32).max
        array = np.where(np.isfinite(array), np.clip(array, -largest, largest), array)
    return array.astype(np.float32, copy=False)


def like(result: Array, model: ArrayOrTensor) -> ArrayOrTensor:
    """The result as the kind of array, and of float, that `model` is."""
    source: Any = model
    if is_torch(source):
        converted: ArrayOrTensor = sys.modules["torch"].from_numpy(result).to(source.dtype)
        return converted
    return result.astype(np.asarray(source).dtype, copy=False)  # type: ignore[return-value]


def mask_options(mask: Any) -> dict[str, Array]:
    """PyTorch's attn_mask as score options: True takes part, and floats are added."""
    if mask is None:
        return {}
    array = to_numpy(mask)
    return {"keep_mask": array} if array.dtype == np.bool_ else {"bias": floats(array, "attn_mask")}


def new_seed(model: Any) -> int:
    """From torch's generator for its tensors, so that torch.manual_seed holds."""
    if is_torch(model):
        return int(sys.modules["torch"].randint(2**62, ()))
    return secrets.randbits(64)
