"""The asv suite: the race's catalogue, the cost of a call, and memory."""

import tracemalloc
from dataclasses import replace
from functools import lru_cache

import numpy as np

import pooling

from .array_jobs import JOBS
from .catalogue import GROUPS, NETWORKS, TRAINING, TYPES, UNRACED
from .workload import Problem

ROWS = {
    f"{workload.name} [{layout}]": (workload, layout)
    for group in (*GROUPS.values(), UNRACED)
    for workload in group
    for layout in workload.layouts
}


@lru_cache(maxsize=1)
def problem(row):
    """Asv repeats `setup` before every sample."""
    return Problem(*ROWS[row])


class Catalogue:
    params = (list(ROWS), [1, 2])
    param_names = ("workload", "threads")

    def setup(self, row, threads):
        pooling.set_num_threads(threads)
        self.call = problem(row).ours
        # With a `setup`, asv times single calls, so small ones are repeated here.
        self.repeats = max(1, 1_000_000 // problem(row).x.size)

    def time_calls(self, row, threads):
        for _ in range(self.repeats):
            self.call()


class ArrayJobs:
    params = ([job.name for job in JOBS],)
    param_names = ("job",)

    def setup(self, name):
        pooling.set_num_threads(1)
        self.call, _ = next(job for job in JOBS if job.name == name).build()

    def time_call(self, name):
        self.call()


class Overhead:
    def setup(self):
        self.x = np.ones((1, 1, 4, 1100), np.float32)
        self.tiny = self.x[..., :4].copy()
        self.unseen = [self.x[..., :width].copy() for width in range(4, 1004)]  # more than the plan cache holds

    def time_1000_tiny_calls(self):
        for _ in range(1000):
            pooling.max_pool(self.tiny, 2)

    def time_1000_new_shapes(self):
        for x in self.unseen:
            pooling.max_pool(x, 2)

    def timeraw_import(self):
        return "import pooling", "import numpy"


class Memory:
    params = (
        [f"{each.name} [{each.layouts[0]}]" for each in [NETWORKS[0], NETWORKS[5], *TRAINING[:4], *TYPES[:5]]],
        [1, 10],
    )
    param_names = ("workload", "times the batch")

    def setup(self, row, factor):
        workload, layout = ROWS[row]
        pooling.set_num_threads(2)
        self.call = Problem(replace(workload, shape=(workload.shape[0] * factor, *workload.shape[1:])), layout).ours

    def peakmem_call(self, row, factor):
        self.call()

    def track_bytes_beyond_the_output(self, row, factor):
        self.call()
        tracemalloc.start()
        results = self.call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - sum(result.nbytes for result in (results if isinstance(results, tuple) else [results]))

    track_bytes_beyond_the_output.unit = "bytes"
