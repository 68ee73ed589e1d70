"""Build a pyramid of a Zarr volume with Dask, never holding the volume in memory. Needs the dask extra and zarr."""

import tempfile
from itertools import pairwise
from pathlib import Path

import dask.array as da
import numpy as np
from dask.diagnostics import ProgressBar

import pooling.dask

with tempfile.TemporaryDirectory() as folder, ProgressBar():
    paths = [str(Path(folder, f"level{level}.zarr")) for level in range(4)]
    da.random.default_rng(0).integers(4096, size=(128, 512, 512), chunks=(64, 256, 256), dtype=np.uint16).to_zarr(
        paths[0]
    )

    for source, target in pairwise(paths):
        level = pooling.dask.avg_pool(da.from_zarr(source), 2, convention="ceil", layout="DHW", dtype=np.uint16)
        level.to_zarr(target)
        print(Path(target).name, level.shape, level.dtype)
