"""Run the whole race, and write its tables and chart into the manual. It takes about an hour."""

import argparse
import json
import platform
import re
from importlib.metadata import version
from itertools import groupby, product
from pathlib import Path
from statistics import geometric_mean

import arrays
import race
from benchmarks.catalogue import GROUPS
from benchmarks.workload import LAYOUTS
from matplotlib.figure import Figure
from random_workloads import random_workloads

from pooling import _kernels, _runtime

DOCS = Path(__file__).parent.parent / "docs"
LIBRARIES = (
    *("numpy", "torch", "torchvision", "onnxruntime", "openvino", "opencv-python-headless", "tinybrain"),
    *("scipy", "xarray", "bottleneck", "numbagg", "tensorstore"),
)
KINDS = ("float32", "float64", "float16", "uint8", "uint16", "layers")
TITLES = {
    "networks": "Network layers",
    "nearby": "Nearby shapes",
    "training": "Indices and backward",
    "family": "The other window operators",
    "uneven": "Segments and fractional windows",
    "large": "Large windows",
    "types": "Types and masks",
    "detectors": "Detector-sized ROI align",
    "regions": "Other region workloads",
    "boxes": "Volumes, rotated and precise boxes",
    "torch": "Through pooling.torch, against PyTorch and torchvision",
    "random": "Random shapes",
}


def measure(seed, count):
    def rows(groups, *flags):
        return race.run(groups, race.parser().parse_args(["--rounds", "3", *flags]))

    drop_ins = [*GROUPS["networks"], *GROUPS["training"][:4], *GROUPS["detectors"][2:4]]
    return [
        *rows(GROUPS),
        *rows({"torch": drop_ins}, "--torch", "--layout", "N"),
        *rows({"random": random_workloads(seed, 200)}),
        *rows({kind: random_workloads(seed, count, kind) for kind in KINDS}, "--threads", "1", "--rounds", "2"),
    ]


def cells(row):
    bold = "" if race.is_won(row) else "**"
    speedup = (
        f"{bold}{row['peer'] / row['ours']:.1f}{bold} {row['peer_name']}" if row["peer"] else f"{bold}no peer{bold}"
    )
    return f"{row['ours'] * 1e6:,.{int(row['ours'] < 1e-4)}f} | {speedup} | {row['ours'] / row['floor']:.1f}"


def table(one, two, keep):
    head = "| workload | layout | µs | peer/ours | ours/floor | µs, 2 threads | peer/ours | ours/floor |\n"
    lines = [
        f"| {a['workload']} | {a['layout']} | {cells(a)} | {cells(b)} |\n"
        for a, b in zip(one, two, strict=True)
        if keep(a, b)
    ]
    return head + "|---|---|--:|---|--:|--:|---|--:|\n" + "".join(lines)


def table_of_kinds(rows):
    text = "| type | layout | shapes | with a peer | won | slower than a peer | geometric mean | worst |\n"
    text += "|---|---|--:|--:|--:|--:|--:|--:|\n"
    for kind, layout in product(KINDS, LAYOUTS):
        if chosen := [row for row in rows if (row["group"], row["layout"]) == (kind, layout)]:
            speedups = [row["peer"] / row["ours"] for row in chosen if row["peer"]]
            counts = len(chosen), len(speedups), sum(map(race.is_won, chosen)), sum(each < 1 for each in speedups)
            figures = f"{geometric_mean(speedups):.1f} | {min(speedups):.2f}" if speedups else " | "
            text += f"| {kind} | {layout} | {' | '.join(map(str, counts))} | {figures} |\n"
    return text


def processor():
    return ", ".join(
        f"{key} {re.search(rf'^{key}.: (.*)$', Path('/proc/cpuinfo').read_text(), re.M)[1]}".removeprefix("model name ")
        for key in ("model name", "cpu family", "cpu cores")
    )


def page(rows, array_table, seed, count):
    versions = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    text = (
        "# Race results\n\n"
        f"Written by `python asv_bench/publish.py --seed {seed} --count {count}`. "
        "[Performance](performance.md) gives the method. Rows that are not won are in bold.\n\n"
        f"Machine: {processor()}. Build: {_kernels.instruction_set}, {_runtime.COMPILER}, "
        f"Python {platform.python_version()}. Peers: {versions}.\n"
    )
    for group, members in groupby([row for row in rows if row["group"] in TITLES], lambda row: row["group"]):
        one, two = (list(each) for _, each in groupby(members, lambda row: row["threads"]))
        text += f"\n## {TITLES[group]}\n\nOne thread: {race.summary(one)}. Two: {race.summary(two)}.\n\n"
        if group == "random":
            text += "Those slower than a peer:\n\n"
            text += table(one, two, lambda *both: any(row["peer"] and row["peer"] < row["ours"] for row in both))
        else:
            text += table(one, two, lambda *both: True)
    text += "\n## Random shapes of each type\n\nOn one thread. "
    text += f"The *layers* are float32 maxima and averages of planes 6 to 160 cells across.\n\n{table_of_kinds(rows)}"
    return f"{text}\n## Rasters, volumes and series\n\nOn one thread. Missed targets are in bold.\n\n{array_table}"


def chart(rows):
    shown = [row for row in rows if row["group"] in ("networks", "detectors") and row["threads"] == 1]
    shown = [row for row in shown if "backward" not in row["workload"]]
    names = list(dict.fromkeys(row["workload"] for row in shown))
    figure = Figure((8, 6), layout="constrained")
    axes = figure.subplots()
    for shift, (layout, colour) in zip((-0.2, 0.2), {"NCHW": "#2a6fbb", "NHWC": "#d9730d"}.items(), strict=True):
        speedups = [row["peer"] / row["ours"] for row in shown if row["layout"] == layout]
        bars = axes.barh([at + shift for at in range(len(names))], speedups, 0.38, color=colour, label=layout)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
    for level, style in [(1, "-"), (2, ":")]:
        axes.axvline(level, color="black", linestyle=style, linewidth=0.8)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="times as fast as the fastest peer, on one thread", ylim=(len(names) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True, help="for the random shapes; use one that nobody tuned for")
    parser.add_argument("--count", type=int, default=200, help="how many random shapes of each type")
    parser.add_argument("--json", type=Path, help="also keep the rows in this file")
    options = parser.parse_args()
    rows = measure(options.seed, options.count)
    if options.json:
        options.json.write_text(json.dumps(rows))
    array_table = "".join(f"{line}\n" for line in arrays.table())
    (DOCS / "results.md").write_text(page(rows, array_table, options.seed, options.count))
    chart(rows).savefig(DOCS / "race.png", dpi=110)
