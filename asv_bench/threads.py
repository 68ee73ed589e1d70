"""Time the ResNet stem on one thread and on two, alone and beside a second pooling process."""

import multiprocessing
import time

import numpy as np

import pooling

SECONDS = 3


def mean_call_time(threads, barrier=None):
    pooling.set_num_threads(threads)
    x = np.random.default_rng(0).standard_normal((1, 64, 112, 112), np.float32)
    pooling.max_pool(x, 3, 2, 1)
    if barrier:
        barrier.wait()
    calls, began = 0, time.perf_counter()
    while time.perf_counter() - began < SECONDS:
        pooling.max_pool(x, 3, 2, 1)
        calls += 1
    return (time.perf_counter() - began) / calls


def side_by_side(threads):
    context = multiprocessing.get_context("spawn")  # a forked process would stay serial
    with context.Manager() as manager, context.Pool(2) as processes:
        return np.mean(processes.starmap(mean_call_time, [(threads, manager.Barrier(2))] * 2))


if __name__ == "__main__":
    one, two = mean_call_time(1), mean_call_time(2)
    print(f"alone: {one * 1e6:.1f} µs on one thread, {two * 1e6:.1f} µs on two; {one / two:.2f} times as fast")
    serial, default = side_by_side(1), side_by_side(None)
    print(f"two processes: {serial * 1e6:.1f} µs on one thread each, {default * 1e6:.1f} µs by default", end="; ")
    print(f"{default / serial:.2f} times as long")
