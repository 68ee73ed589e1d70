"""Race the jobs of array users on one thread, and print a Markdown table. An argument is a pattern for their names."""

import re
import sys

import cv2
import numba
import numpy as np
from benchmarks.array_jobs import JOBS
from race import time_alternately

import pooling

OUR_OWN = ("plain padding", "dense", "no gaps")


def row(job):
    ours, rivals = job.build()
    for name in rivals.keys() - OUR_OWN if job.agrees else ():
        # The peers' running sums drift, hence the wide tolerance.
        np.testing.assert_allclose(ours(), rivals[name](), rtol=0.02, atol=0.02, err_msg=name)
    times = time_alternately({"ours": ours, **rivals}, 1, 7)
    rival = min(rivals, key=times.get)
    ratio = times[rival] / times["ours"]
    bold = "**" * (ratio < job.target)
    return f"| {job.name} | {times['ours'] * 1e6:,.0f} | {rival} | {bold}{ratio:.2f}{bold} | {job.target:.2g} |"


def table(pattern=""):
    """Yield the lines of the table, each as soon as it is measured."""
    for library in (pooling, numba):
        library.set_num_threads(1)
    cv2.setNumThreads(1)
    yield "| job | µs | fastest rival | rival/ours | target |\n|---|--:|---|--:|--:|"
    yield from (row(job) for job in JOBS if re.search(pattern, job.name))


if __name__ == "__main__":
    for line in table(*sys.argv[1:]):
        print(line, flush=True)
