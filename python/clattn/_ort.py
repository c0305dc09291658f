"""Registers the plug-in with ONNX Runtime."""

import os
import threading
from pathlib import Path

from ._library import Error

_PROVIDER = "ClattnExecutionProvider"
_lock = threading.Lock()


def register_with_onnxruntime(library: str | os.PathLike[str] | None = None) -> str:
    """Offers clattn to ONNX Runtime, and returns the name for a session's `providers`.

    `library` is the path of libclattn-ort, by default this package's own. The first one that is
    registered stays. Raises Error if there is no OpenCL device.
    """
    import onnxruntime

    if [int(part) for part in onnxruntime.__version__.split(".")[:2]] < [1, 24]:
        raise Error(f"clattn needs ONNX Runtime 1.24 or later; this is {onnxruntime.__version__}")

    def offered() -> bool:
        return any(device.ep_name == _PROVIDER for device in onnxruntime.get_ep_devices())

    with _lock:
        if offered():
            return _PROVIDER
        library = library or next(Path(__file__).parent.glob("*clattn-ort.*"), None)
        if library is None:
            raise Error(
                "clattn was built without ONNX Runtime's headers, so it has no plug-in; "
                "see docs/onnxruntime.md"
            )
        path = os.path.abspath(library)  # ONNX Runtime would look in its own folder
        onnxruntime.register_execution_provider_library(_PROVIDER, path)
        if not offered():
            onnxruntime.unregister_execution_provider_library(_PROVIDER)
            raise Error("there is no OpenCL device; install a driver, or PoCL for the CPU")
    return _PROVIDER
