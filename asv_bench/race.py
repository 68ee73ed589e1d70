"""Race our public functions against the fastest peer and the memory floor.

A row is won at twice the fastest peer, or within 1.25 times the floor.
"""

import argparse
import json
import re
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import threadpoolctl
import torch
from benchmarks.catalogue import GROUPS
from benchmarks.workload import Problem
from memory_floor import floor_call
from random_workloads import random_workloads
from region_peers import region_peers, torchvision_function
from torch_peer import pytorch
from window_peers import torch_peer, window_peers

import pooling
import pooling.torch

BURST_SECONDS = 0.012
PAUSE_SECONDS = 0.03  # longer than any contender's idle threads spin
LONG_CALL = 0.15  # seconds; such a call is timed once
LOST_CAUSE = 3  # a peer this many times slower than the best is not timed again


def burst(call):
    """Return the median time of a call in a short burst; a first, slower call only counts if it fills the burst."""
    times, began = [], time.perf_counter()
    while len(times) < (3 if sum(times) < 0.03 else 1) or time.perf_counter() - began < BURST_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_alternately(calls, threads, rounds):
    times = {name: [] for name in calls}
    for number in range(rounds):
        best_peer = min(
            (min(each) for name, each in times.items() if each and name not in ("ours", "floor")), default=0
        )
        for name, call in calls.items():
            is_slow = number and times[name][0] > max(LOST_CAUSE * best_peer, 0) and name not in ("ours", "floor")
            if not is_slow and (number == 0 or times[name][0] < LONG_CALL):
                time.sleep(PAUSE_SECONDS * (threads > 1))
                times[name].append(burst(call))
    return {name: statistics.median(each) for name, each in times.items()}


def agrees(problem, ours, theirs):
    """Compare results. Peers differ on NaN and on which tie gets a gradient, and some round integers down."""
    ours = problem.as_peers_see(ours)
    if ours.shape != theirs.shape or problem.workload.values == "nan":
        return ours.shape == theirs.shape
    some_channels = np.s_[:, :: max(1, ours.shape[1] // 8)]
    ours, theirs = ours[some_channels].astype(np.float64), theirs[some_channels]
    tolerance = (
        1.01 if problem.dtype.kind in "iu" else (0.1 if problem.dtype.itemsize == 2 else 2e-3) * np.abs(ours).max()
    )
    return np.mean(np.abs(ours - theirs) > tolerance) < 0.002


def working_peers(problem, ours, threads, verbose):
    calls, seconds = {}, {}
    for name, build in (region_peers if problem.workload.boxes else window_peers)(problem, threads).items():
        try:
            call, view = build()
            began = time.perf_counter()
            result = call()
            taken = time.perf_counter() - began
        except Exception as error:  # each library has its own way to say that it lacks this type, rank or option
            if verbose:
                print(f"  {name} cannot run this: {error!r:.150}", file=sys.stderr)
            continue
        if view is None or agrees(problem, ours, view(result)):
            calls[name], seconds[name] = call, taken
        else:
            print(f"  {name} gives another result, and is left out", file=sys.stderr)
    # Some peers take half a minute for a large window, which need not be seen twice.
    return {name: call for name, call in calls.items() if seconds[name] < max(1, 10 * min(seconds.values()))}


def through_torch(problem):
    if problem.workload.boxes:
        return pytorch(problem, torchvision_function(problem, pooling.torch), problem.as_peers_see(problem.x))[0]
    return torch_peer(problem, len(problem.workload.shape) == 3, pooling.torch)[0]


def race(workload, layout, threads, options):
    pooling.set_num_threads(threads)
    if pooling.get_num_threads() != threads:
        sys.exit(f"this build cannot use {threads} threads; see pooling.show_config()")
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    threadpoolctl.threadpool_limits(threads, "blas")
    problem = Problem(workload, layout)
    results = problem.ours()
    results = list(results) if isinstance(results, tuple | list) else [results]
    peers = working_peers(problem, results[0], threads, options.verbose)
    ours = problem.ours
    if options.torch:
        ours, peers = through_torch(problem), {name: call for name, call in peers.items() if "torch" in name.lower()}
    calls = {"ours": ours, **peers, "floor": floor_call(problem, results, threads)}
    del results
    times = time_alternately(calls, threads, options.rounds)
    peer = min(peers, key=times.get, default=None)
    return {
        "workload": workload.name,
        "layout": layout,
        "threads": threads,
        "ours": times["ours"],
        "floor": times["floor"],
        "peer": times.get(peer),
        "peer_name": peer,
    }


def is_won(row):
    needed = 10 if row["peer_name"] == "NumPy" and re.match("weighted|stochastic|probabilistic", row["workload"]) else 2
    return (row["peer"] or 0) >= needed * row["ours"] or row["ours"] <= 1.25 * row["floor"]


def summary(rows):
    speedups = [row["peer"] / row["ours"] for row in rows if row["peer"]] or [np.nan]
    return (
        f"won {sum(map(is_won, rows))} of {len(rows)}; against the fastest peer, "
        f"geometric mean {np.exp(np.log(speedups).mean()):.2f}x, worst {min(speedups):.2f}x"
    )


def line(row, width):
    peer = row["peer"] or np.nan
    return (
        f"{row['workload']:{width}} {row['layout']:6} {row['threads']:7} {row['ours'] * 1e6:9.1f} {peer * 1e6:10.1f} "
        f"{row['peer_name'] or 'none':12} {row['floor'] * 1e6:9.1f} {peer / row['ours']:9.2f} "
        f"{row['ours'] / row['floor']:10.2f} {'' if is_won(row) else ' missed'}"
    )


def has_drop_in(workload):
    plain = workload.dtype != "uint8" and workload.dtype != "uint16"
    return plain and re.fullmatch("(adaptive_)?(max|avg)_pool|(ps_)?roi_(pool|align)", workload.operator)


def run(groups, options):
    rows = []
    for group, workloads in groups.items():
        chosen = [workload for workload in workloads if re.search(options.match, workload.name)]
        chosen = [workload for workload in chosen if not options.torch or has_drop_in(workload)]
        width = max((len(workload.name) for workload in chosen), default=0)
        for threads in options.threads if chosen else ():
            print(f"{group:{width}} layout threads  ours, µs   peer, µs fastest peer floor, µs peer/ours ours/floor")
            start = len(rows)
            for workload in chosen:
                for layout in filter(partial(re.search, options.layout), workload.layouts):
                    rows.append({"group": group, **race(workload, layout, threads, options)})
                    print(line(rows[-1], width), flush=True)
            print(f"{group}, {threads} thread(s): {summary(rows[start:])}\n")
    return rows


def parser():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--random", type=int, metavar="SEED", help="race random shapes instead of the catalogue")
    parser.add_argument("--kind", help="one type for the random shapes, or 'layers' for small planar float32 ones")
    parser.add_argument("--count", type=int, default=200, help="how many random shapes")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--match", default="", help="a pattern for the names of workloads")
    parser.add_argument("--layout", default="", help="a pattern for layouts")
    parser.add_argument("--rounds", type=int, default=5, help="bursts for each contender")
    parser.add_argument("--json", type=Path, help="also write the rows to this file")
    parser.add_argument("--torch", action="store_true", help="race pooling.torch against PyTorch and torchvision")
    parser.add_argument("--verbose", action="store_true", help="say why a peer cannot run a workload")
    return parser


def main():
    options = parser().parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        sys.exit(f"no such group: {', '.join(unknown)}; choose from {', '.join(GROUPS)}")
    groups = {name: GROUPS[name] for name in options.groups or GROUPS}
    if options.random is not None:
        groups = {"random": random_workloads(options.random, options.count, options.kind)}
    rows = run(groups, options)
    if options.json:
        options.json.write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
