"""Halve a Zarr volume four times the size of two workers' memory, beside `dask.array.coarsen`. Needs zarr."""

import tempfile
import time

import dask.array as da
import numpy as np
import zarr
from distributed import Client, LocalCluster

import pooling.dask

SHAPE, CHUNKS, WORKER_BYTES = (1024, 1024, 2048), (128, 256, 256), 2**29


def seconds_to_store(level, path):
    began = time.perf_counter()
    da.store(
        level,
        zarr.create_array(
            path, shape=level.shape, chunks=level.chunksize, dtype=level.dtype, compressors=None, overwrite=True
        ),
        lock=False,
    )
    return time.perf_counter() - began


if __name__ == "__main__":
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, memory_limit=WORKER_BYTES, host="127.0.0.1", dashboard_address=None
    )
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster):
        seconds_to_store(
            da.random.default_rng(0).integers(4096, size=SHAPE, chunks=CHUNKS, dtype=np.uint16), f"{folder}/x"
        )
        x = da.from_zarr(f"{folder}/x")
        ours = seconds_to_store(pooling.dask.avg_pool(x, 2, layout="DHW", dtype=np.uint16), f"{folder}/ours")
        theirs = seconds_to_store(
            da.coarsen(np.mean, x, {0: 2, 1: 2, 2: 2}).round().astype(np.uint16), f"{folder}/theirs"
        )
        assert (da.from_zarr(f"{folder}/ours") == da.from_zarr(f"{folder}/theirs")).all().compute()
    print(f"{x.nbytes / 2**30:.0f} GiB on two workers of {WORKER_BYTES / 2**20:.0f} MiB each")
    print(f"pooling.dask {ours:.1f} s, dask.array.coarsen {theirs:.1f} s: {theirs / ours:.1f} times as fast")
