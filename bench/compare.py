#!/usr/bin/env python3
"""Runs clattn-bench's suite beside PyTorch and ONNX Runtime, in turns, and draws the chart.

Prints a Markdown table. The peers work in float32, so 16-bit workloads are left out. On a GPU the
only peer is PyTorch, if it has CUDA or ROCm.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

Row = dict[str, Any]
Peer = Callable[[], object]
functional = torch.nn.functional


def random(row: Row, *shape: int) -> torch.Tensor:
    return torch.randn(shape, device=row["torch_device"], requires_grad=row["kind"] == "training")


def key_mask(row: Row) -> torch.Tensor | None:
    if not row["lengths"]:
        return None
    mask = torch.arange(row["keys"]) < torch.tensor(row["lengths"])[:, None, None, None]
    return mask.to(row["torch_device"])


def torch_peer(row: Row) -> Peer:
    batch, size, mask = row["batch"], row["head_size"], key_mask(row)
    heads = row["heads"], row["kv_heads"], row["kv_heads"]

    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        grouped = {"enable_gqa": True} if heads[0] != heads[1] else {}
        return functional.scaled_dot_product_attention(
            q, k, v, mask, is_causal=row["causal"], **grouped
        )

    if row["kind"] != "layer":
        inputs = [
            random(row, batch, n, row["keys" if i else "queries"], size)
            for i, n in enumerate(heads)
        ]
        upstream = torch.randn_like(inputs[0])
        if row["kind"] == "training":
            return lambda: torch.autograd.grad(attend(*inputs), inputs, upstream)
        return lambda: attend(*inputs)
    width = heads[0] * size
    x = random(row, batch, row["queries"], width)
    joint, last = (
        [random(row, n, width) / width**0.5, random(row, n)] for n in (sum(heads) * size, width)
    )

    def layer() -> torch.Tensor:
        projected = functional.linear(x, *joint).view(batch, -1, sum(heads), size).transpose(1, 2)
        merged = attend(*torch.split(projected, list(heads), 1)).transpose(1, 2).reshape(x.shape)
        return functional.linear(merged, *last)

    return layer


def onnx_session(model: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def onnx_peer(row: Row) -> Peer:
    from onnx import helper, numpy_helper

    size, heads = (
        row["head_size"],
        dict(zip("qkv", (row["heads"], row["kv_heads"], row["kv_heads"]), strict=True)),
    )
    width, mask = heads["q"] * size, key_mask(row)
    feeds: dict[str, Any] = (
        {} if mask is None else {"mask": mask.expand(-1, 1, row["queries"], -1).numpy().copy()}
    )
    settings: dict[str, Any] = {"is_causal": int(row["causal"])}
    names, nodes = [*"qkv", *feeds], []
    constants: list[Any] = []

    def linear(source: str, target: str, outputs: int) -> None:
        weight, bias = random(row, width, outputs) / width**0.5, random(row, outputs)
        constants.extend(
            numpy_helper.from_array(t.numpy(), n + target) for n, t in (("w", weight), ("b", bias))
        )
        nodes.append(helper.make_node("MatMul", [source, f"w{target}"], [f"m{target}"]))
        nodes.append(helper.make_node("Add", [f"m{target}", f"b{target}"], [target]))

    if row["kind"] == "layer":
        feeds["x"] = random(row, row["batch"], row["queries"], width).numpy()
        for name, count in heads.items():
            linear("x", name, count * size)
        settings |= {"q_num_heads": heads["q"], "kv_num_heads": heads["k"]}
        nodes.append(helper.make_node("Attention", names, ["merged"], **settings))
        linear("merged", "y", width)
    else:
        for name, count in heads.items():
            feeds[name] = random(
                row, row["batch"], count, row["queries" if name == "q" else "keys"], size
            ).numpy()
        nodes.append(helper.make_node("Attention", names, ["y"], **settings))
    inputs = [
        helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for n, a in feeds.items()
    ]
    graph = helper.make_graph(
        nodes, "peer", inputs, [helper.make_tensor_value_info("y", 1, None)], constants
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=10)
    session = onnx_session(model.SerializeToString())
    return lambda: session.run(None, feeds)


def median_ms(peer: Peer, seconds: float) -> float:
    times: list[float] = []
    while len(times) < 4 or sum(times) < seconds:
        start = time.perf_counter()
        peer()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    time.sleep(0.1)  # its threads spin for a while, and would slow the next in turn
    return 1e3 * statistics.median(times[1:])


def output_of(*words: object) -> str:
    return subprocess.run(
        list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def race(build: Path, name: str, rounds: int, seconds: float) -> Row | None:
    """One workload: each round times clattn and then each peer."""
    peers: dict[str, Peer] = {}
    times: dict[str, list[float]] = {"clattn": []}
    shares = []
    for _ in range(rounds):
        report = json.loads(
            output_of(
                build / "clattn-bench",
                "--json",
                "--engine",
                "fused",
                "--only",
                name,
                "--seconds",
                seconds,
            )
        )
        row: Row = report["rows"][0] | {
            "device": report["device"],
            "torch_device": "cuda" if report["is_gpu"] else "cpu",
        }
        if row["dtype"] != "f32":
            return None
        if report["is_gpu"] and not torch.cuda.is_available():
            sys.exit(f"this PyTorch cannot use {report['device']}")
        if not peers:
            peers["PyTorch"] = torch_peer(row)
            if not report["is_gpu"] and row["kind"] != "training":
                peers["ONNX Runtime"] = onnx_peer(row)
        times["clattn"].append(row["median_ms"])
        shares.append(row["floor_ms"] / row["median_ms"])
        for who, peer in peers.items():
            times.setdefault(who, []).append(median_ms(peer, seconds))
    best = min(peers, key=lambda who: statistics.median(times[who]))
    ratio = statistics.median(times[best]) / statistics.median(times["clattn"])
    return row | {
        "ms": {who: statistics.median(ms) for who, ms in times.items()},
        "ratio": ratio,
        "share": statistics.median(shares),
    }


def plain_name(row: Row) -> str:
    """A workload in words, for those who do not know the letters."""
    tokens = (
        f"{row['keys']:,} tokens" if row["batch"] == 1 else f"{row['batch']} x {row['keys']} tokens"
    )
    if row["kind"] == "layer":
        model = row["name"].split(" layer")[0] + " " if " layer" in row["name"] else ""
        what = f"{model[:1].upper()}{model[1:]}layer" if model else "Layer"
        return f"{what}, width {row['heads'] * row['head_size']}, {tokens}" + ", padded" * bool(
            row["lengths"]
        )
    what = (
        "Training"
        if row["kind"] == "training"
        else "Decoding"
        if row["queries"] == 1
        else "Attention"
    )
    return f"{what}, {row['heads']} heads of {row['head_size']}, {tokens}" + ", causal" * bool(
        row["causal"]
    )


def draw(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.4 + 0.4 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, (who, colour) in enumerate(
        {"clattn": "#0072b2", "PyTorch": "#d55e00", "ONNX Runtime": "#999999"}.items()
    ):
        speeds = [row["gflops"] * row["median_ms"] / row["ms"].get(who, np.inf) for row in rows]
        if any(speeds):
            axes.barh(
                np.arange(len(rows)) + 0.27 * (place - 1), speeds, 0.27, label=who, color=colour
            )
    axes.set_yticks(range(len(rows)), [plain_name(row) for row in rows])
    axes.set(
        xlabel="useful GFLOP/s, float32 (more is better)",
        title=rows[0]["device"],
        ylim=(len(rows) - 0.4, -0.6),
    )
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--only", default="", help="part of a workload's name")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.3, help="of each turn")
    parser.add_argument("--chart", type=Path, help="a PNG or SVG to draw")
    args = parser.parse_args()
    titles = ["Workload", "clattn, ms", "PyTorch, ms", "ONNX Runtime, ms", "Over the faster"]
    print(f"| {' | '.join(titles)} | Of the floor |\n{'|---' * 6}|")
    rows = []
    for name in output_of(args.build / "clattn-bench", "--list", "--only", args.only).splitlines():
        if row := race(args.build, name, args.rounds, args.seconds):
            rows.append(row)
            cells = [
                f"{row['ms'][who]:.2f}" if who in row["ms"] else ""
                for who in ("clattn", "PyTorch", "ONNX Runtime")
            ]
            print(
                f"| {name} | {' | '.join(cells)} | {row['ratio']:.2f}x | {row['share']:.0%} |",
                flush=True,
            )
    if args.chart and rows:
        draw(rows, args.chart)


if __name__ == "__main__":
    main()
