"""The C library through ctypes. Each struct is the start of its namesake in the headers."""

import ctypes
import os
import threading
from collections.abc import Sequence
from ctypes import c_double, c_float, c_int32, c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Each is CLATTN_<its name> in the headers.
CAUSAL, HAS_SCALE = 1, 2
F32, BOOL, I64 = 0, 3, 5
INVALID_ARGUMENT = 1

_DTYPES = {np.dtype(np.float32): F32, np.dtype(np.bool_): BOOL, np.dtype(np.int64): I64}

_c = ctypes.CDLL(str(next(Path(__file__).parent.glob("*clattn.*"))))
_c.clattn_last_error.restype = _c.clattn_version.restype = ctypes.c_char_p
_c.clattn_context_device.restype = c_void_p


class Error(RuntimeError):
    """The device or its driver failed, or the work is beyond a limit. Bad input is a ValueError."""


class Tensor(ctypes.Structure):
    _fields_ = (
        ("buffer", c_void_p),
        ("host", c_void_p),
        ("offset", c_int64),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * 4),
        ("strides", c_int64 * 4),
    )


class Dropout(ctypes.Structure):
    _fields_ = (("probability", c_double), ("seed", c_uint64), ("stream", c_uint64))


def _tensor(array: Array) -> Tensor:
    if not 1 <= array.ndim <= 4:
        raise ValueError(f"an array has shape {array.shape}; expected 1 to 4 dimensions")
    strides = [stride // array.itemsize for stride in array.strides]
    return Tensor(
        None, array.ctypes.data, 0, _DTYPES[array.dtype], array.ndim, array.shape, (*strides,)
    )


def _is_viewable(array: Array) -> bool:
    """To the library, strides that are all zero mean packed, and none may be negative."""
    steps = array.strides
    return (
        array.flags.aligned
        and any(steps)
        and all(s >= 0 and s % array.itemsize == 0 for s in steps)
    )


class Descriptor(ctypes.Structure):
    """A size-prefixed struct that takes arrays for its tensors, and keeps them alive."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(ctypes.sizeof(self))
        self._arrays = []
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                self._arrays.append(
                    value if _is_viewable(value) else np.array(value, order="C", ndmin=1)
                )
                setattr(self, name, _tensor(self._arrays[-1]))
            elif value is not None:
                setattr(self, name, value)
                stored = getattr(self, name)
                if isinstance(stored, int) and stored != value:  # ctypes wraps around
                    raise ValueError(f"{name} is {value}, which does not fit in 64 bits")


def _descriptor(c_name: str, *groups: tuple[str, Any]) -> type[Descriptor]:
    fields: Sequence[tuple[str, Any]] = [
        (name, kind) for names, kind in groups for name in names.split()
    ]
    return type(c_name, (Descriptor,), {"_fields_": [("struct_size", c_uint32), *fields]})


_FLAGS = ("flags", c_uint32)
AttentionDesc = _descriptor(
    "clattn_attention_desc", ("engine dtype kv_dtype", c_int32), ("head_size value_size", c_int64)
)
AttentionArgs = _descriptor("clattn_attention_args", _FLAGS, ("q k v out weights lse", Tensor))
AttentionGrads = _descriptor("clattn_attention_grads", _FLAGS, ("out q k v", Tensor))
ScoreGrads = _descriptor(
    "clattn_score_grads", _FLAGS, ("bias t5_bias relative_keys relative_values sinks", Tensor)
)
Scores = _descriptor(
    "clattn_scores",
    _FLAGS,
    ("scale softcap", c_float),
    ("query_offset window_left window_right t5_max_distance", c_int64),
    ("dropout", Dropout),
    ("valid_lens key_mask keep_mask ignore_mask bias", Tensor),
    ("alibi_slopes t5_bias relative_keys relative_values sinks", Tensor),
)
EncodeArgs = _descriptor(
    "clattn_encode_args",
    _FLAGS,
    ("offset", c_int64),
    ("base", c_double),
    ("dropout", Dropout),
    ("x table out", Tensor),
)
LayerDesc = _descriptor(
    "clattn_layer_desc",
    _FLAGS,
    ("engine dtype weight_dtype cache_dtype", c_int32),
    ("heads", c_int64),
)
LayerWeights = _descriptor(
    "clattn_layer_weights",
    _FLAGS,
    ("q_weight k_weight v_weight out_weight q_bias k_bias v_bias out_bias", Tensor),
)
LayerArgs = _descriptor("clattn_layer_args", _FLAGS, ("x key value out weights", Tensor))
_DeviceInfo = _descriptor(
    "clattn_device_info",
    ("type", c_int32),
    ("compute_units vector_width", c_uint32),
    ("memory_bytes max_allocation_bytes local_memory_bytes max_work_group_size", c_uint64),
    ("name", ctypes.c_char * 256),
)


_driver_process: int | None = None  # the process that opened the driver


def _refuse_after_fork() -> None:
    """A fork copies the driver's locks but not its threads, so any call could wait forever."""
    if _driver_process not in (None, os.getpid()):
        raise Error(
            "this process was forked from one that had used clattn, and OpenCL drivers do not "
            'survive fork; start workers with "spawn", or fork before the first call'
        )


def call(name: str, *arguments: Any) -> None:
    """Calls clattn_NAME, passing descriptors by address, and raises if it fails."""
    _refuse_after_fork()
    passed = [ctypes.byref(a) if isinstance(a, Descriptor) else a for a in arguments]
    status = getattr(_c, f"clattn_{name}")(*passed)
    if status != 0:
        message = _c.clattn_last_error().decode(errors="replace")
        raise ValueError(message) if status == INVALID_ARGUMENT else Error(message)


class Handle:
    """An object of the library, destroyed with its Python object."""

    def __init__(self, kind: str, *arguments: Any) -> None:
        self._as_parameter_ = c_void_p()
        # Kept here, because the module's names may be gone when Python exits.
        self._owner, self._getpid = os.getpid(), os.getpid
        self._destroy = getattr(_c, f"clattn_{kind}_destroy")
        call(f"{kind}_create", *arguments, ctypes.byref(self._as_parameter_))

    def __del__(self) -> None:
        if self._getpid() == self._owner:
            self._destroy(self._as_parameter_)


_lock = threading.Lock()
_context: Handle | None = None


def context() -> Handle:
    """The process's one context, made at first use so that importing needs no device."""
    global _context, _driver_process
    _refuse_after_fork()  # before the lock, which another thread may have held at the fork
    _driver_process = os.getpid()
    with _lock:
        _context = _context or Handle("context", None)
        return _context


def device_name() -> str:
    """The name of the device that does the work."""
    info = _DeviceInfo()
    call("device_describe", c_void_p(_c.clattn_context_device(context())), info)
    return str(info.name.decode(errors="replace"))


def version() -> str:
    return str(_c.clattn_version().decode())
