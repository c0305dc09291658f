"""The C library through ctypes. Each struct is the start of its namesake in the headers."""

import ctypes
import functools
import operator
import os
import sys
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
F32, F16, BF16, BOOL, I64 = 0, 1, 2, 3, 5
Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K, Q6_K = range(6, 14)
Q2_K, Q3_K, IQ4_NL, IQ4_XS, MXFP4, Q1_0 = range(14, 20)
INVALID_ARGUMENT, BAD_FILE = 1, 9
MATH_EXACT, MATH_FAST = 0, 1
HAS_WEIGHT_DTYPE, HAS_CACHE_DTYPE, HAS_MATH = 1, 2, 4
HEAD_NONE, HEAD_LANGUAGE, HEAD_CLASSIFIER, HEAD_TOKEN_CLASSIFIER = 0, 1, 2, 3
POOL_MEAN, POOL_FIRST, POOL_LAST, RUN_UNIT_LENGTH = 1, 2, 3, 1
POOL_UNIT_LENGTH = 1
OP_ADD, OP_SUBTRACT, OP_MULTIPLY = 0, 1, 2
IDENTITY, RELU, GELU, SILU, TANH, SIGMOID = 0, 1, 2, 4, 5, 6
FEED_ALL_LOGITS = 1

_DTYPES = {np.dtype(np.float32): F32, np.dtype(np.bool_): BOOL, np.dtype(np.int64): I64}

# The extra `cpu` installs Intel's driver here, where no OpenCL loader would look.
for _driver in ("lib/libintelocl.so", "Library/bin/intelocl64.dll"):
    if Path(sys.prefix, _driver).exists():
        os.environ.setdefault("CLATTN_FALLBACK_DRIVER", str(Path(sys.prefix, _driver)))

_c = ctypes.CDLL(str(next(Path(__file__).parent.glob("*clattn.*"))))
_c.clattn_last_error.restype = _c.clattn_version.restype = ctypes.c_char_p
_c.clattn_context_device.restype = c_void_p
_c.clattn_sequence_length.restype = c_int64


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
    """A size-prefixed struct. It takes arrays for its tensors, and handles, descriptors and
    callbacks for its pointers, and keeps them all alive."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(ctypes.sizeof(self))
        self._kept = [*fields.values()]
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                self._kept.append(
                    value if _is_viewable(value) else np.array(value, order="C", ndmin=1)
                )
                setattr(self, name, _tensor(self._kept[-1]))
            elif isinstance(value, Descriptor):
                setattr(self, name, ctypes.addressof(value))
            elif isinstance(value, Handle) or callable(value):
                setattr(self, name, ctypes.cast(value, c_void_p))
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
_MATH = ("math", c_int32)
AttentionDesc = _descriptor(
    "clattn_attention_desc",
    ("engine dtype kv_dtype", c_int32),
    ("head_size value_size", c_int64),
    _MATH,
)
AttentionArgs = _descriptor(
    "clattn_attention_args",
    _FLAGS,
    ("q k v out weights lse", Tensor),
    ("cache", c_void_p),
    ("page_table starts key_starts", Tensor),
)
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
Rotary = _descriptor(
    "clattn_rotary",
    _FLAGS,
    ("dim", c_int64),
    ("base", c_double),
    ("frequencies", Tensor),
    ("scaling original_length", c_int32),
    ("factor low_freq_factor high_freq_factor beta_slow beta_fast amplitude", c_double),
    ("divisors", Tensor),
)
WeightsDesc = _descriptor(
    "clattn_weights_desc",
    _FLAGS,
    ("dtype", c_int32),
    ("weight", Tensor),
    ("outputs inputs bytes", c_int64),
    ("blocks", c_void_p),
)
LinearDesc = _descriptor(
    "clattn_linear_desc",
    _FLAGS,
    ("engine weight_dtype", c_int32),
    ("weight bias", Tensor),
    _MATH,
    ("packed", c_void_p),
)
LinearArgs = _descriptor(
    "clattn_linear_args",
    _FLAGS,
    ("activation", c_int32),
    ("x factor residual out", Tensor),
    ("norm", c_int32),
    ("epsilon", c_float),
    ("norm_weight", Tensor),
)
ElementwiseArgs = _descriptor(
    "clattn_elementwise_args",
    _FLAGS,
    ("operation activation", c_int32),
    ("a b out", Tensor),
    ("scalar", c_float),
)
NormalizeArgs = _descriptor(
    "clattn_normalize_args",
    _FLAGS,
    ("norm", c_int32),
    ("epsilon", c_float),
    ("x residual weight bias sum out", Tensor),
)
PoolArgs = _descriptor("clattn_pool_args", _FLAGS, ("pooling", c_int32), ("x mask out", Tensor))
LayerDesc = _descriptor(
    "clattn_layer_desc",
    _FLAGS,
    ("engine dtype weight_dtype cache_dtype", c_int32),
    ("heads kv_heads", c_int64),
    ("scores rotary", c_void_p),
    _MATH,
    ("norm_epsilon", c_double),
)
LayerWeights = _descriptor(
    "clattn_layer_weights",
    _FLAGS,
    ("q_weight k_weight v_weight out_weight q_bias k_bias v_bias out_bias", Tensor),
    ("q_packed k_packed v_packed out_packed", c_void_p),
    ("qkv_weight qkv_bias q_norm k_norm", Tensor),
)
LayerArgs = _descriptor("clattn_layer_args", _FLAGS, ("x key value out weights", Tensor))
ModelOptions = _descriptor(
    "clattn_model_options",
    _FLAGS,
    ("engine dtype weight_dtype cache_dtype", c_int32),
    _MATH,
    ("progress user", c_void_p),
)
ModelInfo = _descriptor(
    "clattn_model_info",
    ("head engine", c_int32),
    ("is_decoder", c_uint32),
    ("vocabulary width outputs blocks max_length weight_bytes cache_bytes", c_int64),
    ("step_launches end_token_count", c_int64),
    ("end_tokens", c_void_p),
    ("pooling", c_int32),
)
ModelMemory = _descriptor(
    "clattn_model_memory", ("length cache_bytes scratch_bytes weight_bytes", c_int64)
)
ModelArgs = _descriptor(
    "clattn_model_args",
    _FLAGS,
    ("pooling", c_int32),
    ("step", c_int64),
    ("tokens mask type_ids out", Tensor),
    ("progress user", c_void_p),
)
Sampling = _descriptor(
    "clattn_sampling",
    _FLAGS,
    ("temperature", c_double),
    ("top_k", c_int64),
    ("top_p", c_double),
    ("seed", c_uint64),
)
FeedArgs = _descriptor(
    "clattn_feed_args",
    _FLAGS,
    ("sequence_count", c_int64),
    ("sequences counts tokens", c_void_p),
    ("logits", Tensor),
    ("next_tokens sampling", c_void_p),
    ("draw", c_uint64),
    ("progress user", c_void_p),
)
_ContextDesc = _descriptor(
    "clattn_context_desc",
    _FLAGS,
    ("kernel_shape", c_int32),
    ("scratch_limit", c_uint64),
    ("device", c_void_p),
)
ProgressFn = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_int64, c_int64)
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


@functools.cache
def _io() -> ctypes.CDLL:
    for path in Path(__file__).parent.glob("*clattn-io.*"):
        return ctypes.CDLL(str(path))
    raise Error(
        "clattn was built without json-c, and so cannot load models; install that library "
        "(libjson-c-dev) and then clattn again, with --force-reinstall --no-cache-dir"
    )


def function(name: str) -> Any:
    """clattn_NAME, from the core or else from the library that reads files."""
    return getattr(_c, f"clattn_{name}", None) or getattr(_io(), f"clattn_{name}")


def call(name: str, *arguments: Any) -> None:
    """Calls clattn_NAME, passing descriptors by address, and raises if it fails."""
    _refuse_after_fork()
    passed = [ctypes.byref(a) if isinstance(a, Descriptor) else a for a in arguments]
    status = function(name)(*passed)
    if status != 0:
        del arguments, passed  # a traceback would keep their handles alive
        message = _c.clattn_last_error().decode(errors="replace")
        raise ValueError(message) if status in (INVALID_ARGUMENT, BAD_FILE) else Error(message)


class Handle:
    """An object of the library, destroyed with its Python object."""

    def __init__(self, kind: str, *arguments: Any, verb: str = "create") -> None:
        self._as_parameter_ = c_void_p()
        # Kept here, because the module's names may be gone when Python exits.
        self._owner, self._getpid = os.getpid(), os.getpid
        self._destroy = getattr(_c, f"clattn_{kind}_destroy")
        call(f"{kind}_{verb}", *arguments, ctypes.byref(self._as_parameter_))

    def __del__(self) -> None:
        if self._getpid() == self._owner:
            self._destroy(self._as_parameter_)


def text(value: str | os.PathLike[str], name: str) -> bytes:
    """A string or a path for the library, to which a NUL would end it."""
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ValueError(f"{name} holds a NUL character")
    return encoded


def integer(value: int, name: str) -> c_int64:
    """ctypes would wrap a number that is too large around."""
    if c_int64(operator.index(value)).value != value:
        raise ValueError(f"{name} is {value}, which does not fit in 64 bits")
    return c_int64(value)


def sequence_length(sequence: Handle) -> int:
    return int(_c.clattn_sequence_length(sequence))


_lock = threading.Lock()
_contexts: dict[str | None, Handle] = {}  # by what was asked for


def context(device: str | None = None) -> Handle:
    """The process's context for a device, made at first use so that importing needs no device."""
    global _driver_process
    _refuse_after_fork()  # before the lock, which another thread may have held at the fork
    _driver_process = os.getpid()
    with _lock:
        if device not in _contexts:
            name = None if device is None else ctypes.create_string_buffer(text(device, "device"))
            made = Handle("context", _ContextDesc(device=name and ctypes.addressof(name)))
            # Two names for one device share its compiled programs.
            found = _c.clattn_context_device(made)
            same = (old for old in _contexts.values() if _c.clattn_context_device(old) == found)
            _contexts[device] = next(same, made)
        return _contexts[device]


def device_name() -> str:
    """The name of the device that does the work."""
    info = _DeviceInfo()
    call("device_describe", c_void_p(_c.clattn_context_device(context())), info)
    return str(info.name.decode(errors="replace"))


def version() -> str:
    return str(_c.clattn_version().decode())
