#!/usr/bin/env python3
"""Compiles the GPU kernels for AMD, NVIDIA and Intel GPUs, without having one.

Each vendor gets the variants and tiles that clattn would choose on its GPUs. The report has
registers, spills, local memory and occupancy, and for AMD and NVIDIA what the hot loops are made
of. It fails if anything spills, or if FMAs are under 70% of a product loop of prefill or GEMM.
The kernels of fast arithmetic must instead have the instruction of the GPU's matrix units.

Needs clang-15, clang-19, libclc-15 and intel-opencl-icd from Debian, and CUDA's ptxas and nvdisasm.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

LIBCLC = Path("/usr/lib/clc")
LEAST_FMA_SHARE = 0.7
HELD_TO_IT = ("prefill", "linear, more rows")
FAST = "fast "  # how the labels of the kernels for matrix units start


@dataclass(frozen=True)
class Kernel:
    label: str
    variant: str
    source: Path
    options: list[str]

    def option(self, name: str) -> int:
        return number(rf"-D{name}=(\d+)", " ".join(self.options))


@dataclass(frozen=True)
class Instruction:
    fmas: int  # AMD can issue two as one
    operations: int
    load_bits: int = 0  # from global memory
    target: str = ""  # of a branch


@dataclass(frozen=True)
class Usage:
    registers: str
    spilled_bytes: int
    local_bytes: int
    occupancy: str = ""
    code: list[Instruction | str] = field(default_factory=list)  # with its labels
    assembly: str = ""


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


def clang(compiler: str, kernel: Kernel, folder: Path, target: list[str], library: str) -> str:
    link = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", str(LIBCLC / library)]
    words = [compiler, "-w", "-O3", "-S", *target, *link, *kernel.options, str(kernel.source)]
    run([*words, "-o", "kernel.s"], folder)
    return (folder / "kernel.s").read_text()


def amd_instruction(line: str) -> Instruction:
    parts = [part.split()[0] for part in line.split("::")]
    fmas = sum(bool(re.match(r"v_(dual_)?fma(c|_mix|ak|mk)?_f32", part)) for part in parts)
    load = re.match(r"(?:global|flat|buffer)_load_(?:dwordx(\d)|[biu](\d+)|(\w+))", parts[0])
    narrow = 16 if load and "short" in load[0] else 8 if load and "byte" in load[0] else 32
    bits = 0 if not load else 32 * int(load[1]) if load[1] else int(load[2] or narrow)
    target = line.split()[-1] if re.match(r"s_c?branch", parts[0]) else ""
    return Instruction(fmas, len(parts), bits, target)


def amd(compiler: str, processor: str, kernel: Kernel, folder: Path) -> Usage:
    target = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={processor}", "-nogpulib"]
    text = clang(compiler, kernel, folder, target, "amdgcn--amdhsa.bc")
    lines = [line.split(";")[0].strip() for line in text.splitlines()]
    return Usage(
        str(number(r"NumVgprs: (\d+)", text)),
        number(r"ScratchSize: (\d+)", text),
        number(r"LDSByteSize: (\d+)", text),
        f"{number(r'; Occupancy: ([0-9]+)', text)} of 16",
        [
            line[:-1] if line.endswith(":") else amd_instruction(line)
            for line in lines
            if re.match(r"\.LBB\w+:|(s|v|ds|global|flat|buffer|scratch)_", line)
        ],
        text,
    )


def nvidia_instruction(line: str) -> Instruction:
    load = re.search(r"\bLDG\S*", line)
    width = re.search(r"\.[US]?(8|16|64|128)\b", load[0]) if load else None
    branch = re.search(r"\bBRA\b.*\((\.L\w+)\)", line)
    bits = 0 if not load else int(width[1]) if width else 32
    return Instruction(int(" FFMA" in line), 1, bits, branch[1] if branch else "")


def nvidia(kernel: Kernel, folder: Path) -> Usage:
    target = ["-target", "nvptx64-nvidia-nvcl", "-march=sm_80"]
    clang("clang-15", kernel, folder, target, "nvptx64--nvidiacl.bc")
    text = run(["ptxas", "-arch=sm_90", "-v", "kernel.s", "-o", "kernel.cubin"], folder)
    registers = number(r"Used (\d+) registers", text)
    local = number(r"(\d+) bytes smem", text + "0 bytes smem")
    # An SM has 64 warps, 32 work-groups, 64 Ki registers given in eights, and 228 KiB.
    warps = -(-kernel.option("GROUP_SIZE") // 32)
    by_registers = 2048 // (-(-registers // 8) * 8) // warps
    groups = min(32, 64 // warps, by_registers, 228 * 1024 // (local + 1024))
    lines = run(["nvdisasm", "--print-code", "kernel.cubin"], folder).splitlines()
    return Usage(
        str(registers),
        number(r"(\d+) bytes stack frame", text) + number(r"(\d+) bytes spill stores", text),
        local,
        f"{groups * warps} of 64",
        [
            line[:-1] if line.endswith(":") else nvidia_instruction(line)
            for line in lines
            if re.match(r"\.L\w+:|\s+/\*[0-9a-f]{4,}\*/", line)
        ],
        "\n".join(lines),
    )


def intel(device: str, kernel: Kernel, folder: Path) -> Usage:
    words = ["ocloc", "compile", "-file", str(kernel.source), "-device", device]
    dump = {"IGC_ShaderDumpEnable": "1", "IGC_DumpToCurrentDir": "1"}
    run([*words, "-options", " ".join(kernel.options)], folder, **dump)
    text = next(folder.glob("*.cos")).read_text()
    width = number(r"LargestCompiledSIMDSize = (\d+)", text)
    # A kernel that spills much is compiled again with its arrays in memory, which is no better.
    private = number(r"PerThreadPrivateMemorySize ?= (\d+)", text + "PerThreadPrivateMemorySize= 0")
    scratch = number(r"PerThreadScratchSpace = (\d+)", text + "PerThreadScratchSpace = 0")
    return Usage(
        f"SIMD{width}",
        scratch // width + private,
        number(r"LocalMemorySize = (\d+)", text + "LocalMemorySize = 0"),
        assembly=next(folder.glob("*.asm")).read_text(),
    )


@dataclass(frozen=True)
class Target:
    compile: Callable[[Kernel, Path], Usage]
    vendor: str
    extensions: str
    local_kib: int
    matrix_instruction: str = ""  # how its name starts, if the GPU has matrix units
    only: str = ""  # a pattern of the labels that it is compiled for
    variants: str = ""  # that it ends up with when those before them fail to build


def amd_target(compiler: str, processor: str, instruction: str = "", only: str = "") -> Target:
    name = f"Advanced Micro Devices {processor}"
    return Target(
        partial(amd, compiler, processor), name, "cl_amd_media_ops", 64, instruction, only
    )


def dpas_target(device: str, lanes: int) -> Target:
    extensions = "cl_intel_subgroups cl_intel_subgroup_matrix_multiply_accumulate"
    variants = f"prefill_dpas{lanes},linear_dpas{lanes}"
    return Target(partial(intel, device), "Intel", extensions, 64, "dpas", FAST, variants)


TARGETS = {
    "AMD gfx1030": amd_target("clang-15", "gfx1030"),
    "AMD gfx1100": amd_target("clang-19", "gfx1100", "v_wmma"),
    "AMD gfx1200": amd_target("clang-19", "gfx1200", "v_wmma", FAST),
    "AMD gfx90a": amd_target("clang-19", "gfx90a", "v_mfma", FAST),
    "NVIDIA sm_90": Target(nvidia, "NVIDIA", "cl_nv_compiler_options", 48, "HMMA"),
    "Intel tgllp": Target(partial(intel, "tgllp"), "Intel", "cl_intel_subgroups", 64),
    "Intel dg2": dpas_target("dg2", 8),
    "Intel pvc": dpas_target("pvc", 16),
}
TOOLS = ("clang-15", "clang-19", "ptxas", "nvdisasm", "ocloc")


def product_loops(code: list[Instruction | str], least_fmas: int) -> list[list[Instruction]]:
    """The smallest loops with a 128-bit global load and that many FMAs, staging and all.

    A loop runs from a label to a branch back to it. One inside it counts as often as it is written.
    """
    labels = {line: i for i, line in enumerate(code) if isinstance(line, str)}
    ends = {
        labels[line.target]: i
        for i, line in enumerate(code)
        if isinstance(line, Instruction) and labels.get(line.target, i) < i
    }
    bodies = {
        (start, end): [line for line in code[start : end + 1] if isinstance(line, Instruction)]
        for start, end in sorted(ends.items())
    }
    hot = [
        span
        for span, body in bodies.items()
        if sum(x.fmas for x in body) >= least_fmas and any(x.load_bits == 128 for x in body)
    ]
    # Loops that the compiler entered in the middle overlap, and are one.
    spans: list[tuple[int, int]] = []
    for start, end in hot:
        if any(start <= a and b <= end and (a, b) != (start, end) for a, b in hot):
            continue
        if spans and start <= spans[-1][1]:
            start = spans.pop()[0]
        spans.append((start, end))
    return [[x for x in code[a : b + 1] if isinstance(x, Instruction)] for a, b in spans]


def fma_share(loop: list[Instruction]) -> float:
    return sum(x.fmas for x in loop) / sum(x.operations for x in loop)


def load_widths(loop: list[Instruction]) -> str:
    counts = Counter(x.load_bits for x in loop if x.load_bits)
    return " + ".join(f"{n}x{bits}" for bits, n in sorted(counts.items(), reverse=True)) or "none"


def default_kernels(build: Path, target: Target, dtype: str) -> list[Kernel]:
    device = [target.vendor, target.extensions, str(target.local_kib * 1024), dtype]
    words = [str(build / "clattn-list-kernels"), *device]
    lines = run(words, build, CLATTN_VARIANTS=target.variants).splitlines()
    return [
        Kernel(label, variant, build / "generated" / "programs" / f"{name}.cl", options.split())
        for label, variant, name, options in (line.split("\t") for line in lines)
        if label.startswith(target.only)
        and (target.matrix_instruction or not label.startswith(FAST))
    ]


def report(target: Target, kernel: Kernel) -> tuple[str, bool]:
    """A row of the table, and whether it meets the conditions."""
    with tempfile.TemporaryDirectory() as folder:
        usage = target.compile(kernel, Path(folder))
    least_fmas = 64 if kernel.option("ITEM_ROWS") > 1 else 32
    # GEMM's epilogue has that many in its activations, and a stage has many times more.
    loops = product_loops(usage.code, 256 if kernel.variant == "linear_gpu" else least_fmas)
    shares = [fma_share(loop) for loop in loops]
    held = usage.code and kernel.label.startswith(HELD_TO_IT)
    fast = kernel.label.startswith(FAST)
    products = len(re.findall(rf"\s{target.matrix_instruction}[._]", usage.assembly)) if fast else 0
    cells = [
        kernel.label,
        kernel.variant,
        f"{kernel.option('TILE_ROWS')}x{kernel.option('TILE_COLUMNS')}",
        usage.registers,
        str(usage.spilled_bytes),
        str(usage.local_bytes),
        usage.occupancy,
        f"{products} {target.matrix_instruction}"
        if fast
        else ", ".join(f"{share:.0%}" for share in shares),
        ", ".join(load_widths(loop) for loop in loops),
    ]
    dense = products > 0 if fast else not held or min(shares, default=0) >= LEAST_FMA_SHARE
    return f"| {' | '.join(cells)} |", usage.spilled_bytes == 0 and dense


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--dtype", default="f32", choices=["f32", "f16", "bf16"])
    parser.add_argument("--target", default="", help="only those with this in their name")
    parser.add_argument("--only", default="", help="only kernels whose label matches this pattern")
    args = parser.parse_args()
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        sys.exit(f"missing: {', '.join(missing)}")

    columns = [
        "Kernel",
        "Variant",
        "Tile",
        "Registers",
        "Spilled bytes",
        "Local bytes",
        "Waves",
        "FMAs",
        "Loads",
    ]
    verdicts = []
    for name, target in TARGETS.items():
        if args.target not in name:
            continue
        kernels = default_kernels(args.build.resolve(), target, args.dtype)
        chosen = [kernel for kernel in kernels if re.search(args.only, kernel.label)]
        if chosen:
            print(f"\n**{name}**\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for row, good in pool.map(partial(report, target), chosen):
                print(row if good else f"{row} FAILS", flush=True)
                verdicts.append(good)
    return 0 if verdicts and all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
