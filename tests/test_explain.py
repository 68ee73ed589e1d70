"""`explain` tells how a call is done, and so shows that every way to fold is reached and right."""

import re

import numpy as np
import pytest
from support import ROOT, assert_close
from window_twin import Windows, sliding_cells

import pooling
from pooling import _runtime

RNG = np.random.default_rng(0)
# Each way, with a shape (N, C, *spatial), a layout and a window that reach it on every instruction set.
WAYS = {
    "taps": ((2, 3, 40, 60), "NCHW", (2, 2)),
    "margins": ((2, 3, 40, 60), "NCHW", (4, (2, 1), 2)),
    "doubling": ((1, 2, 60, 300), "NCHW", (21, (2, 1))),
    "filter": ((1, 2, 60, 300), "NCHW", (21, 1)),
    "columns": ((2, 3, 40, 60), "NCHW", (3, 1, 1)),
    "segments": ((2, 3, 9, 6), "NCHW", (2, 2, 1)),
    "turned": ((2, 16, 20, 7), "NCHW", (2, 2, 1)),
    "groups": ((2, 3, 40, 60), "NHWC", ((40, 60),)),
}
OTHERS = {
    "stuffing": lambda x: pooling.sum_pool_backward(x.reshape(1, 2, 128, 6000), (1, 2, 256, 12000), 2),
    "valid pixels": lambda x: pooling.global_avg_pool(x, layout="NHWC", mask=np.ones(x.shape[:3], bool)),
    "edges": lambda x: pooling.segment_pool(x, [0, 7, 30], axis=1),
    "areas": lambda x: pooling.adaptive_avg_pool(x, 7, bins="area"),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_way_is_reached_and_right(isa, way):
    shape, layout, window = WAYS[way]
    x = RNG.standard_normal(shape, np.float32)
    axes = [0, 2, 3, 1] if layout == "NHWC" else [0, 1, 2, 3]
    call = pooling.explain(pooling.sum_pool, x.transpose(axes).copy(), *window, layout=layout)
    (step,) = call.steps
    # The baseline has no cheap permutation, and so no segments.
    assert step.way == way or (way, isa) == ("segments", "baseline")
    assert (step.lane, step.instruction_set, call.copies) == ("float32", isa, [])
    assert_close(call.result, Windows(x, sliding_cells(shape[2:], *window)).values.sum(-1).transpose(axes))


@pytest.mark.parametrize("way", OTHERS)
def test_the_other_ways_are_reached(way):
    x = np.ones((2, 32, 40, 600), np.float32)
    assert [step.way for step in pooling.explain(OTHERS[way], x).steps] == [way]


def test_no_way_is_left_out():
    source = (ROOT / "pyx" / "plan" / "schedule.pxd").read_text().partition("cdef enum Way:")[2].partition("\n\n")[0]
    assert {name.lower().replace("_", " ") for name in re.findall(r"^    (\w+)", source, re.MULTILINE)} == {
        *WAYS,
        *OTHERS,
    }


def test_passes_pieces_and_slices():
    x = np.ones((600, 600), np.float32)
    assert pooling.explain(pooling.max_pool, x, 21, 2).steps[0].details["passes"] == ["H by scans", "W"]
    assert pooling.explain(pooling.avg_pool, x, 4, nodata=0).steps[0].details["passes"][0] == "H without invalid cells"
    details = pooling.explain(pooling.global_avg_pool, np.ones(2**21, np.float32)).steps[0].details
    assert min(details["levels"], details["slices"]) > 1


def test_lanes_copies_and_threads(no_back_off):
    x = np.ones((2000, 2000), np.uint8)
    pooling.set_num_threads(2)
    (step,) = pooling.explain(pooling.max_pool, x, 2).steps
    assert (step.lane, step.threads) == ("uint8", 2 if _runtime.OPENMP else 1)
    assert len(pooling.explain(pooling.max_pool, x.astype(">f4"), 1, out=np.empty(x.shape, ">f4")).copies) == 2
    call = pooling.explain(pooling.roi_align, np.ones((1, 16, 9, 9)), [[0, 0, 8, 8]] * 9, 7)
    assert "packed, in float64 lanes" in str(call)


def test_the_layers_of_the_kernels_hold():
    """Each folder of pyx/ cimports only from those before it."""
    below = {"runtime": "", "simd": "runtime", "plan": "runtime", "tile": "runtime simd plan", "region": "runtime simd"}
    below |= {"fold": below["tile"] + " tile", "rank": below["tile"] + " tile", "scatter": below["tile"] + " tile fold"}
    for path in (ROOT / "pyx").glob("*/*.p[xy][dx]"):
        if (folder := path.parent.name) in below:
            used = set(re.findall(r"^from (\w+)\.\w+ cimport", path.read_text(), re.MULTILINE)) & below.keys()
            assert used <= {folder, *below[folder].split()}, path
