"""Coarsen the land around Vancouver Island, without letting the sea in. The data ships with Matplotlib."""

import numpy as np
from matplotlib import cbook
from matplotlib.figure import Figure

import pooling

grid = cbook.get_sample_data("topobathy.npz")
height = np.where(grid["topo"] > 0, grid["topo"], np.nan)
area = np.cos(np.radians(grid["latitude"]))[:, None]

# A block needs 4 of its 16 cells to be land, and each cell weighs by its area.
land = {"nodata": np.nan, "min_count": 4, "weights": area, "convention": "ceil"}
fields = {
    "height, m": height,
    "mean of 4x4 blocks": pooling.avg_pool(height, 4, **land),
    "their standard deviation": pooling.std_pool(height, 4, **land),
}
print({name: field.shape for name, field in fields.items()})

figure = Figure((10, 2.6), layout="constrained")
for axes, (name, field) in zip(figure.subplots(1, 3), fields.items(), strict=True):
    figure.colorbar(axes.imshow(field, origin="lower", vmin=0))
    axes.set(title=name, xticks=[], yticks=[])
if __name__ == "__main__":
    figure.savefig("coarsen_land.png")
