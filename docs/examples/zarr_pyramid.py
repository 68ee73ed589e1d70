"""Write a volume and all its levels as an OME-Zarr in one pass, never holding it in memory. Needs Dask and zarr."""

import dask.array as da
import numpy as np
import zarr

import pooling.dask

volume = da.random.default_rng(0).integers(4096, size=(64, 256, 256), chunks=(32, 128, 128), dtype=np.uint16)
voxel, factor = np.array([2.0, 0.5, 0.5]), np.array([1, 2, 2])
levels = [volume, *pooling.dask.pyramid(volume, 4, factor)]

group, arrays, datasets = zarr.create_group("volume.ome.zarr", overwrite=True), [], []
for number, level in enumerate(levels):
    shape = {"shape": level.shape, "chunks": level.chunksize, "dimension_names": [*"zyx"]}
    arrays.append(group.create_array(str(number), dtype=level.dtype, **shape))
    # A coarse voxel's centre lies in the middle of the fine voxels that it covers.
    scale = voxel * factor**number
    place = [{"type": "scale", "scale": [*scale]}, {"type": "translation", "translation": [*(scale - voxel) / 2]}]
    datasets.append({"path": str(number), "coordinateTransformations": place})

da.store(levels, arrays, lock=False)
axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
group.attrs["ome"] = {"version": "0.5", "multiscales": [{"name": "volume", "axes": axes, "datasets": datasets}]}
print([level.shape for level in levels])
