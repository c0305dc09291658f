#!/usr/bin/env python3
"""Times whole models beside llama.cpp and ONNX Runtime, in turns, and draws the chart.

Prints a Markdown table. It needs the packages llama-cpp-python, onnx, onnxruntime, huggingface_hub,
gguf and matplotlib, and downloads all-MiniLM-L6-v2.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from compare_onnxruntime import make_minilm, median_ms, open_session
from huggingface_hub import snapshot_download
from llama_peer import NEW, PROMPT, Llama

MINILM_WEIGHTS = 6 * 12 * 384**2  # in its projections
COLOURS = {
    "clattn": "#0072b2",
    "llama.cpp": "#d55e00",
    "ik_llama.cpp": "#e69f00",
    "ONNX Runtime": "#999999",
}


@dataclass
class Row:
    group: str
    name: str
    tokens: int
    times: dict[str, list[float]] = field(default_factory=dict)  # in ms, of each round

    def add(self, times: dict[str, float]) -> None:
        for who, ms in times.items():
            self.times.setdefault(who, []).append(ms)

    def racers(self) -> list[str]:
        return [who for who in COLOURS if who in self.times]

    def rate(self, who: str) -> float:
        return 1e3 * self.tokens / statistics.median(self.times[who])

    def ratio(self, who: str) -> float:
        turns = zip(self.times["clattn"], self.times[who], strict=True)
        return statistics.median(theirs / ours for ours, theirs in turns)


@dataclass
class Command:
    binary: Path
    folder: Path
    device: str = ""

    def __call__(self, *words: object, **tensors: Any) -> Any:
        line = [self.binary, *words, "--json", "-o", self.folder / "out.npy"]
        for name, values in tensors.items():
            np.save(self.folder / name, values)
            line += [f"--{name.replace('_', '-')}", self.folder / f"{name}.npy"]
        report = json.loads(subprocess.check_output(list(map(str, line))))
        self.device = report["device"]
        return report

    def ceilings(self) -> Any:
        line = [self.binary.with_name("clattn-bench"), "--only", "no workload", "--json"]
        return json.loads(subprocess.check_output(list(map(str, line))))


def time_ik(bench: Path, path: Path, prompt: int) -> list[float]:
    """Its last test decodes after a prompt, and times the decoding alone."""
    line = [bench, "-m", path, "-t", len(os.sched_getaffinity(0)), "-p", prompt, "-n", 0]
    line += ["-gp", f"{prompt},{NEW}", "-rtr", 1, "-r", 1, "-o", "json"]
    printed = subprocess.check_output(list(map(str, line)), stderr=subprocess.DEVNULL, text=True)
    return [int(ns) / 1e6 for ns in re.findall(r'"avg_ns": (\d+)', printed)]


def least_work(path: Path, prompt: int) -> tuple[int, int, bool]:
    """A prompt's operations in projections, the weights' bytes, and whether they are blocks."""
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
    inner = [tensor for name, tensor in tensors.items() if name.startswith("blk.")]
    output = tensors.get("output.weight") or tensors["token_embd.weight"]
    # Past the last block's attention, only the last token goes on.
    blocks = len({tensor.name.split(".")[1] for tensor in inner})
    operations = 2 * prompt * sum(tensor.n_elements for tensor in inner) * (blocks - 1) // blocks
    size = sum(tensor.n_bytes for tensor in [*inner, output])
    return operations, size, output.n_bytes < 2 * output.n_elements


def race_decoder(clattn: Command, path: Path, args: argparse.Namespace) -> Iterator[Row]:
    peer = Llama(path, prompt=args.prompt)
    peer.feed(peer.prompt[:64])
    operations, size, in_blocks = least_work(path, args.prompt)
    reading = Row(f"A prompt of {args.prompt} tokens", path.stem, args.prompt)
    decoding = Row(f"Decoding {NEW} more", path.stem, NEW)
    words = ["generate", "--model", path, "--max-tokens", 1 + NEW, "--ignore-eos"]
    clattn(*words, tokens=np.array(peer.prompt[:100]))  # compiles
    for _ in range(args.rounds):
        ceilings, report = clattn.ceilings(), clattn(*words, tokens=np.array(peer.prompt))
        times = {
            "ceiling": [
                operations / ceilings["peak_dot_gops" if in_blocks else "peak_gflops"] / 1e6,
                NEW * (size + report["cache_bytes"]) / ceilings["bandwidth_gb_s"] / 1e6,
            ],
            "clattn": [report["prefill_ms"], report["decode_ms"]],
            "llama.cpp": list(peer.times_ms()),
        }
        if args.ik:
            times["ik_llama.cpp"] = time_ik(args.ik, path, args.prompt)
        for phase, row in enumerate((reading, decoding)):
            row.add({who: both[phase] for who, both in times.items()})
    peer.close()
    yield from (reading, decoding)


def race_encoder(clattn: Command, name: str, lengths: Any, rounds: int) -> Row:
    folder = snapshot_download(
        "sentence-transformers/all-MiniLM-L6-v2", allow_patterns=["config.json", "*.safetensors"]
    )
    graph = clattn.folder / "minilm.onnx"
    if not graph.exists():
        make_minilm(graph)
    session = open_session(graph, "CPUExecutionProvider")
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    ids = np.random.default_rng(0).integers(1000, 20000, mask.shape) * mask
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    row = Row("Embedding with MiniLM", name, int(mask.sum()))
    words = ["run", "--model", folder, "--pool", "mean", "--repeat", max(3, 3000 // row.tokens)]
    for _ in range(rounds):
        ceilings, report = clattn.ceilings(), clattn(*words, tokens=ids, key_mask=mask)
        row.add(
            {
                "ceiling": 2 * MINILM_WEIGHTS * row.tokens / ceilings["peak_gflops"] / 1e6,
                "clattn": report["median_ms"],
                "ONNX Runtime": median_ms(lambda: session.run(None, feeds), 0.7),
            }
        )
    return row


def draw(groups: dict[str, list[Row]], device: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.3), layout="constrained")
    bars = {}
    for place, (title, rows) in enumerate(groups.items(), 1):
        axes = figure.add_subplot(1, len(groups), place)
        racers = rows[0].racers()
        width = 0.8 / len(racers)
        for side, who in enumerate(racers):
            places = np.arange(len(rows)) + width * (side + 0.5) - 0.4
            bars[who] = axes.bar(places, [row.rate(who) for row in rows], width, color=COLOURS[who])
            axes.bar_label(bars[who], fmt="%.0f", fontsize=8)
        axes.set_xticks(range(len(rows)), [row.name.replace(" ", "\n", 1) for row in rows])
        axes.set(title=title, ylabel="tokens a second" if place == 1 else None)
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(device, fontsize=9)
    samples = [bar.patches[0] for bar in bars.values()]
    figure.legend(samples, bars, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("gguf", type=Path, nargs="*", help="decoders; a file's name is its label")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--prompt", type=int, default=PROMPT, help="its length")
    parser.add_argument("--ik", type=Path, help="ik_llama.cpp's llama-bench, to race it too")
    parser.add_argument("--no-encoder", action="store_true")
    parser.add_argument("--chart", type=Path, help="a PNG or SVG to draw")
    args = parser.parse_args()
    texts = {
        "1 of 16 tokens": [16],
        "1 of 128": [128],
        "32 of 16 to 128": np.linspace(16, 128, 32, dtype=int),
    }
    with tempfile.TemporaryDirectory() as folder:
        clattn = Command(args.build / "clattn", Path(folder))
        rows = [row for path in args.gguf for row in race_decoder(clattn, path, args)]
        if not args.no_encoder:
            rows += [race_encoder(clattn, *text, args.rounds) for text in texts.items()]
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.group, []).append(row)
    print(f"{clattn.device}\n")
    print("| Work | | clattn, tokens/s | Of the ceiling | Peers' tokens/s, and the ratio |")
    print("|---" * 5 + "|")
    for row in (row for each in groups.values() for row in each):
        peers = "; ".join(
            f"{who} {row.rate(who):.0f}, {row.ratio(who):.2f}x" for who in row.racers()[1:]
        )
        own = f"{row.rate('clattn'):.0f} | {row.ratio('ceiling'):.0%}"
        print(f"| {row.group} | {row.name} | {own} | {peers} |")
    if args.chart:
        draw(groups, clattn.device, args.chart)


if __name__ == "__main__":
    main()
