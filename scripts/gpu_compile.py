#!/usr/bin/env python3
"""Compiles the GPU kernels for AMD, NVIDIA and Intel GPUs, without having one.

Reports registers, spills and local memory, and fails if anything spills to memory. The kernels and
their options are the ones that the built command chooses by default.

Needs clang-15, libclc-15 and intel-opencl-icd from Debian, and CUDA's ptxas.
"""

import argparse
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

CLANG = "clang-15"
LIBCLC = Path("/usr/lib/clc")


@dataclass(frozen=True)
class Usage:
    registers: str
    spilled_bytes: int
    local_bytes: int


def run(words: list[str], folder: Path, **variables: str) -> str:
    done = subprocess.run(
        words, cwd=folder, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


def number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    if not found:
        sys.exit(f"the compiler's report has no '{pattern}'")
    return int(found[1])


def clang(source: Path, options: list[str], folder: Path, target: list[str], library: str) -> str:
    link = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(LIBCLC / library)]
    words = [CLANG, "-cl-std=CL1.2", "-O3", "-S", *target, *link, *options, str(source)]
    run([*words, "-o", "kernel.s"], folder)
    return (folder / "kernel.s").read_text()


def amd(source: Path, options: list[str], folder: Path) -> Usage:
    target = ["-target", "amdgcn-amd-amdhsa", "-mcpu=gfx1030", "-nogpulib"]
    text = clang(source, options, folder, target, "amdgcn--amdhsa.bc")
    return Usage(
        str(number(r"NumVgprs: (\d+)", text)),
        number(r"ScratchSize: (\d+)", text),
        number(r"LDSByteSize: (\d+)", text),
    )


def nvidia(source: Path, options: list[str], folder: Path) -> Usage:
    target = ["-target", "nvptx64-nvidia-nvcl", "-march=sm_80"]
    clang(source, options, folder, target, "nvptx64--nvidiacl.bc")
    text = run(["ptxas", "-arch=sm_90", "-v", "kernel.s", "-o", "kernel.cubin"], folder)
    return Usage(
        str(number(r"Used (\d+) registers", text)),
        number(r"(\d+) bytes stack frame", text) + number(r"(\d+) bytes spill stores", text),
        number(r"(\d+) bytes smem", text + "0 bytes smem"),
    )


def intel(source: Path, options: list[str], folder: Path) -> Usage:
    words = ["ocloc", "compile", "-file", str(source), "-device", "tgllp"]
    dump = {"IGC_ShaderDumpEnable": "1", "IGC_DumpToCurrentDir": "1"}
    run([*words, "-options", " ".join(options)], folder, **dump)
    text = next(folder.glob("*.cos")).read_text()
    width = number(r"LargestCompiledSIMDSize = (\d+)", text)
    return Usage(
        f"SIMD{width}",
        number(r"PerThreadScratchSpace = (\d+)", text + "PerThreadScratchSpace = 0") // width,
        number(r"LocalMemorySize = (\d+)", text + "LocalMemorySize = 0"),
    )


Compiler = Callable[[Path, list[str], Path], Usage]
COMPILERS: dict[str, tuple[Compiler, list[str]]] = {
    "AMD gfx1030": (amd, [CLANG]),
    "NVIDIA sm_90": (nvidia, [CLANG, "ptxas"]),
    "Intel tgllp": (intel, ["ocloc"]),
}


def write_zeros(path: Path, shape: tuple[int, ...]) -> None:
    """An npy file, without needing NumPy."""
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    start = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little")
    path.write_bytes(start + header + bytes(4 * math.prod(shape)))


def default_kernels(build: Path, dtype: str) -> list[tuple[str, list[str]]]:
    """The GPU kernels of both passes at head sizes 64 and 128, from the command's log."""
    backward = "attention --q x --k x --v x --grad-output x --grads-out grads -o out.npy"
    log = ""
    with tempfile.TemporaryDirectory() as folder:
        for size in (64, 128):
            write_zeros(Path(folder, "x"), (1, 1, 16, size))
            for job in (f"cache warm --head-size {size}", backward, f"{backward} --dropout 0.1"):
                words = [str(build / "clattn"), *job.split(), "--verbose", "--dtype", dtype]
                log += run(
                    words, Path(folder), CLATTN_KERNEL_SHAPE="gpu", CLATTN_TUNING_DIR=os.devnull
                )
    found = set(re.findall(r"(?:compiled|loaded) (\w+_gpu): (.*)", log))
    kernels = [(name, options.split()) for name, options in found]
    return sorted(kernels, key=lambda kernel: label(*kernel))


def label(name: str, options: list[str]) -> str:
    values = dict(word[2:].split("=") for word in options if word.startswith("-D"))
    grads = " and ".join(x for i, x in enumerate("qkv") if int(values.get("GRADS", 0)) >> i & 1)
    size = f"D {values['HEAD_SIZE']}" if "HEAD_SIZE" in values else ""
    form = "all options" if values.get("OPTIONS") == "-1" else ""
    return ", ".join(part for part in (name, size, grads, form) if part)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--dtype", default="f32", choices=["f32", "f16", "bf16"])
    args = parser.parse_args()
    build = args.build.resolve()
    missing = {tool for _, tools in COMPILERS.values() for tool in tools if not shutil.which(tool)}
    if missing:
        sys.exit(f"missing: {', '.join(sorted(missing))}")

    print(f"| Kernel | {' | '.join(COMPILERS)} | Spilled bytes | Local bytes |")
    print("|---" * (len(COMPILERS) + 3) + "|")
    kernels, spilled = default_kernels(build, args.dtype), 0
    for name, options in kernels:
        usages = []
        for compiler, _ in COMPILERS.values():
            with tempfile.TemporaryDirectory() as folder:
                source = build / "generated" / "programs" / f"{name}.cl"
                usages.append(compiler(source, options, Path(folder)))
        registers = " | ".join(usage.registers for usage in usages)
        spills = ", ".join(str(usage.spilled_bytes) for usage in usages)
        local = max(usage.local_bytes for usage in usages)
        print(f"| {label(name, options)} | {registers} | {spills} | {local} |", flush=True)
        spilled += sum(usage.spilled_bytes for usage in usages)
    return 0 if kernels and spilled == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
