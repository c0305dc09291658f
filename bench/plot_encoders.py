#!/usr/bin/env python3
"""Draws the table that clattn-encoders prints, and passes it on.

Usage: clattn-encoders | plot_encoders.py CHART
"""

import sys

from matplotlib.figure import Figure

LABELS = (
    "convolution: O(k n d²), 1 step, path n/k",
    "recurrent: O(n d²), n steps, path n",
    "self-attention: O(n² d), 1 step, path 1",
)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    lines = sys.stdin.read().splitlines()
    print(*lines, sep="\n")
    rows = [[float(cell) for cell in line.split("|")[1:5]] for line in lines[4:]]
    if not rows:
        sys.exit("the input holds no table")
    lengths, *times = zip(*rows, strict=True)
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for label, ms, marker in zip(LABELS, times, "os^", strict=True):
        axes.loglog(lengths, ms, marker=marker, label=label)
    axes.set_xticks(lengths, [f"{n:.0f}" for n in lengths])
    axes.set_xticks([], minor=True)
    axes.set(xlabel="sequence length n", ylabel="milliseconds", title=lines[0])
    axes.legend(frameon=False)
    figure.savefig(sys.argv[1], dpi=110)


if __name__ == "__main__":
    main()
