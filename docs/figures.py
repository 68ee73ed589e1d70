"""The manual's pictures."""

import runpy
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import pooling

BLUE, ORANGE, GREY = "#2a6fbb", "#d9730d", "#d5d9de"


def draw_windows(axes, length, kernel, stride, padding):
    rows = [(f'"{name}"', {"convention": name, "padding": padding}) for name in ("valid", "full", "caffe", "ceil")]
    rows.append(('padding="same"', {"padding": "same"}))
    for row, (_, options) in enumerate(rows):
        # Pooling the identity shows which cells each window reads.
        reads = pooling.sum_pool(np.eye(length), kernel, stride, layout="CL", **options).T
        before = kernel - int(reads[0].sum())
        after = (
            padding if options["padding"] != "same" else max((len(reads) - 1) * stride + kernel - length - before, 0)
        )
        for cell in range(-before, length + after):
            inside = 0 <= cell < length
            axes.add_patch(
                Rectangle(
                    (cell, row),
                    1,
                    0.36,
                    facecolor=GREY if inside else "white",
                    edgecolor="grey",
                    hatch=None if inside else "////",
                )
            )
        for window, cells in enumerate(reads):
            start = window * stride - before
            axes.plot(
                [start + 0.12, start + kernel - 0.12],
                [row + 0.5 + 0.13 * (window % 2)] * 2,
                color=BLUE if cells.any() else ORANGE,
                linewidth=4,
            )
    axes.set_yticks(np.arange(len(rows)) + 0.3, [name for name, _ in rows], family="monospace")
    axes.set(xticks=[], xlim=(-1.3, length + 2.3), ylim=(len(rows) - 0.1, -0.2))
    axes.set_title(f"length {length}, kernel {kernel}, stride {stride}, padding {padding}", fontsize=10)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def conventions():
    figure = Figure((11, 3.6), layout="constrained")
    for number, (axes, geometry) in enumerate(
        zip(figure.subplots(1, 3), [(6, 3, 2, 0), (5, 2, 2, 1), (6, 2, 3, 0)], strict=True)
    ):
        draw_windows(axes, *geometry)
        axes.tick_params(labelleft=number == 0)
    return figure


def boxes():
    figure, box, bins = Figure((9, 4), layout="constrained"), (1.3, 0.8, 7.4, 5.3), 2
    x1, y1, x2, y2 = box
    pool, align = figure.subplots(1, 2)
    # With one channel for each cell, the result shows the cells that each bin reads.
    cells = pooling.roi_pool(np.eye(63).reshape(1, 63, 7, 9), [box], bins)[0].reshape(7, 9, -1)
    for number, read in enumerate(np.moveaxis(cells, -1, 0)):
        rows, columns = np.nonzero(read)
        corner, inset = (columns.min(), rows.min()), 0.06 + 0.04 * number
        pool.add_patch(
            Rectangle(
                np.add(corner, inset),
                np.ptp(columns) + 1 - 2 * inset,
                np.ptp(rows) + 1 - 2 * inset,
                color=BLUE,
                alpha=0.25,
            )
        )
    steps = (np.arange(2 * bins) + 0.5) / (2 * bins)
    align.plot(*np.meshgrid(x1 + steps * (x2 - x1), y1 + steps * (y2 - y1)), "o", color=BLUE)
    align.plot(
        [x1, x2, np.nan, (x1 + x2) / 2, (x1 + x2) / 2],
        [(y1 + y2) / 2, (y1 + y2) / 2, np.nan, y1, y2],
        color=ORANGE,
        linewidth=1,
    )
    for axes, title in [
        (pool, "roi_pool: corners and bins snap to whole cells"),
        (align, "roi_align: bilinear samples, sampling_ratio=2"),
    ]:
        axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=ORANGE, linewidth=2))
        axes.set(xlim=(0, 9), ylim=(7, 0), xticks=range(10), yticks=range(8), aspect=1, axisbelow=True)
        axes.set_title(title, fontsize=10)
        axes.grid(color=GREY)
    return figure


def angles():
    figure, (width, height, angle) = Figure((9, 3.8), layout="constrained"), (10, 4, 0.5)
    # Aligning maps of coordinates shows where each bin is read.
    places = np.mgrid[:12, :16][None, ::-1] + 0.5
    for axes, clockwise in zip(figure.subplots(1, 2), (False, True), strict=True):
        x, y = pooling.roi_align_rotated(places, [[8, 6, width, height, angle]], (2, 5), clockwise=clockwise)[0]
        axes.plot(x.ravel(), y.ravel(), "+", color=BLUE)
        axes.plot(x[0, 0], y[0, 0], "o", color=BLUE, markersize=9)
        along = np.array([x[0, 1] - x[0, 0], y[0, 1] - y[0, 0]]) / 2
        corner, turn = (8 - width / 2, 6 - height / 2), np.degrees(np.arctan2(along[1], along[0]))
        axes.add_patch(Rectangle(corner, width, height, fill=False, edgecolor="grey", linestyle=":"))
        style = {"fill": False, "edgecolor": ORANGE, "linewidth": 2}
        axes.add_patch(Rectangle(corner, width, height, angle=turn, rotation_point="center", **style))
        arrow = {"arrowstyle": "->", "connectionstyle": f"arc3,rad={-0.15 if clockwise else 0.15}"}
        axes.annotate("", np.add((8, 6), 6.5 * along), (14.5, 6), arrowprops=arrow)
        axes.set(xlim=(0, 16), ylim=(12, 0), xlabel="x", ylabel="y", aspect=1)
        axes.set_title(f"angle {angle}, clockwise={clockwise}", fontsize=10)
    return figure


def draw_all(folder: Path):
    folder.mkdir(parents=True, exist_ok=True)
    for draw in (conventions, boxes, angles):
        draw().savefig(folder / f"{draw.__name__}.png", dpi=130)
    runpy.run_path(Path(__file__).parent / "examples" / "coarsen_land.py")["figure"].savefig(
        folder / "coarsen_land.png"
    )
