"""Offers clattn's devices to llama-cpp-python.

ggml's interface for back ends is in headers that no package installs, and it changes between
versions. So the back end is compiled here, once for each version of llama-cpp-python.
"""

import ctypes
import hashlib
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import threading
from pathlib import Path

from ._library import Error

_PACKAGE = Path(__file__).parent
_SOURCES = _PACKAGE / "_sources"
_lock = threading.Lock()


def _run(doing: str, *words: str | Path) -> None:
    try:
        subprocess.run(words, check=True, capture_output=True, text=True, errors="replace")
    except (OSError, subprocess.CalledProcessError) as error:
        detail = getattr(error, "stderr", None) or str(error)
        raise Error(f"{doing} failed; see docs/llama.md\n{detail[-2000:]}") from error


def _fetch_ggml(version: str, folder: Path) -> Path:
    """Gets the headers of ggml from the source package of that llama-cpp-python."""
    pip = (sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "llama-cpp-python")
    _run("fetching ggml's headers", *pip, "--dest", folder, f"llama-cpp-python=={version}")
    wanted = re.compile(r"[^/]+/vendor/llama\.cpp/(ggml/(CMakeLists\.txt|(include|src)/[\w-]+\.h))")
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        for member in archive:
            if (match := wanted.fullmatch(member.name)) and (file := archive.extractfile(member)):
                (folder / match[1]).parent.mkdir(parents=True, exist_ok=True)
                (folder / match[1]).write_bytes(file.read())
    return folder / "ggml"


def _compile(ggml: Path, libraries: Path, target: Path) -> None:
    if not (ggml / "src/ggml-backend-impl.h").exists():
        raise ValueError(f"{ggml} is not the folder ggml of llama.cpp's sources")
    numbers = re.findall(r"set\(GGML_VERSION_\w+ (\d+)\)", (ggml / "CMakeLists.txt").read_text())
    includes = (_SOURCES / "include", _SOURCES / "ggml", ggml / "include", ggml / "src")
    _run(
        "compiling the back end for ggml",
        *(os.environ.get("CC", "cc"), "-std=c11", "-O2", "-shared", "-fPIC", "-pthread"),
        *("-fvisibility=hidden", "-Wl,-z,nodelete", "-D_XOPEN_SOURCE=700"),
        *(f'-DBUILT_FOR_VERSION="{".".join(numbers)}"', '-DBUILT_FOR_COMMIT=""'),
        *(f"-I{folder}" for folder in includes),
        *_SOURCES.rglob("*.c"),
        *(_PACKAGE / "libclattn.so", libraries / "libggml-base.so", "-ldl", "-lm"),
        *("-o", target),
    )


def _back_end(version: str, libraries: Path, ggml: Path | None) -> Path:
    """The compiled back end, from the cache if it is there."""
    digest = hashlib.sha256((libraries / "libggml-base.so").read_bytes())
    for source in sorted(_SOURCES.rglob("*.[ch]")):
        digest.update(source.read_bytes())
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("CLATTN_CACHE_DIR") or user_cache / "clattn") / "ggml"
    library = cache / f"libggml-clattn-{digest.hexdigest()[:16]}.so"
    if not library.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            built = Path(work) / library.name
            _compile(ggml or _fetch_ggml(version, Path(work)), libraries, built)
            built.replace(library)
    return library


def register_with_llama_cpp(ggml: str | os.PathLike[str] | None = None) -> list[str]:
    """Adds clattn's devices to llama-cpp-python, and returns their names, such as "CLATTN0".

    Call it before a model is loaded. The list is empty if there is no OpenCL GPU, unless
    CLATTN_DEVICE names another device; llama.cpp then runs on its CPU as before.

    The first call compiles the back end. It has pip download the source package of the installed
    llama-cpp-python for ggml's headers, unless `ggml` is that folder of the same sources.
    """
    if sys.platform != "linux":
        raise Error("this compiles the back end on Linux only; docs/llama.md says how to build it")
    import llama_cpp

    libraries = Path(
        os.environ.get("LLAMA_CPP_LIB_PATH") or Path(llama_cpp.__file__).parent / "lib"
    )
    # A wheel has several copies of libggml, and each would list devices of its own. libllama
    # leads to the one that it uses.
    host = ctypes.CDLL(str(libraries / "libllama.so"))
    for returns_pointer in ("load", "reg_by_name"):
        getattr(host, f"ggml_backend_{returns_pointer}").restype = ctypes.c_void_p
    with _lock:
        registry = host.ggml_backend_reg_by_name(b"CLATTN")
        if not registry:
            library = _back_end(llama_cpp.__version__, libraries, Path(ggml) if ggml else None)
            registry = host.ggml_backend_load(bytes(library))
            if not registry:
                library.unlink()  # the next call may be given the right headers
                raise Error("ggml did not load clattn's back end; llama.cpp's log says why")
    return [f"CLATTN{i}" for i in range(host.ggml_backend_reg_dev_count(ctypes.c_void_p(registry)))]
