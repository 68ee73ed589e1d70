"""Store four levels of a Zarr volume four times the size of two workers' memory, beside `da.coarsen`. Needs zarr."""

import tempfile
import time

import dask.array as da
import numpy as np
import zarr
from distributed import Client, LocalCluster

import pooling.dask

SHAPE, CHUNKS, WORKER_BYTES = (1024, 1024, 2048), (128, 256, 256), 2**29


def seconds_to_store(levels, path):
    began = time.perf_counter()
    stores = [
        zarr.create_array(
            f"{path}{number}", shape=each.shape, chunks=each.chunksize, dtype=each.dtype, compressors=None
        )
        for number, each in enumerate(levels)
    ]
    da.store(levels, stores, lock=False)
    return time.perf_counter() - began


if __name__ == "__main__":
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, memory_limit=WORKER_BYTES, host="127.0.0.1", dashboard_address=None
    )
    with tempfile.TemporaryDirectory() as folder, cluster, Client(cluster):
        noise = da.random.default_rng(0).integers(4096, size=SHAPE, chunks=CHUNKS, dtype=np.uint16)
        seconds_to_store([noise], f"{folder}/x")
        x = da.from_zarr(f"{folder}/x0")
        ours = seconds_to_store(pooling.dask.pyramid(x, 4), f"{folder}/ours")
        means = [da.coarsen(np.mean, x, dict.fromkeys(range(3), 2**level)) for level in (1, 2, 3, 4)]
        theirs = seconds_to_store(
            [each.round().astype(np.uint16).rechunk(CHUNKS) for each in means], f"{folder}/theirs"
        )
        for level in range(4):
            assert (da.from_zarr(f"{folder}/ours{level}") == da.from_zarr(f"{folder}/theirs{level}")).all().compute()
    print(f"{x.nbytes / 2**30:.0f} GiB on two workers of {WORKER_BYTES / 2**20:.0f} MiB each")
    print(f"pooling.dask {ours:.1f} s, dask.array.coarsen {theirs:.1f} s: {theirs / ours:.1f} times as fast")
