"""Results recorded from other frameworks, in all three layouts. Where we differ on purpose, the twin decides."""

import numpy as np
import pytest
from support import LAYOUTS, assert_close, assert_same, from_layout, golden, named, to_layout
from window_twin import Windows, sliding_cells

import pooling
from pooling import _windows
from pooling._window import geometry as _geometry
from pooling._window import probabilistic as _probabilistic
from pooling._window import reduction as _reduction
from pooling.compat import mxnet, pylearn2

pytestmark = pytest.mark.usefixtures("isa")


def assert_recorded(actual, recorded):
    tolerance = 1e-2 if recorded.dtype == np.float16 else 1e-4
    np.testing.assert_allclose(actual, recorded, tolerance, tolerance / 5)


def check(name, arrays, geometry, stored="NCHW", all_ties=False, **options):
    """Compare with the recording. Maxima of non-finite values, and gradients that all ties share, go to the twin."""
    arrays = {key: from_layout(value, stored) for key, value in arrays.items()}
    x, rank = arrays["x"], arrays["x"].ndim - 2
    if name == "max_pool":
        windows = Windows(x, sliding_cells(x.shape[2:], **geometry))
        y, indices, slopes = windows.extreme("max")
        ours = {"y": y, "mask": indices}
        if "dy" in arrays:
            ours["dx"] = windows.spread(slopes * arrays["dy"][..., None])
        has_ties = all_ties and (windows.valid & (windows.values == y[..., None])).sum(-1).max() > 1
        arrays = ours | arrays | (ours if not np.isfinite(x).all() else {"dx": ours["dx"]} if has_ties else {})
    for layout in LAYOUTS:
        keywords = geometry | options | {"layout": named(layout, rank)}
        y = from_layout(getattr(pooling, name)(to_layout(x, layout), **keywords), layout)
        if "y" in arrays:
            assert_recorded(y, arrays["y"])
        else:
            assert np.isfinite(y).all()
        if "dx" in arrays:
            dx = getattr(pooling, f"{name}_backward")(to_layout(arrays["dy"], layout), to_layout(x, layout), **keywords)
            assert_recorded(from_layout(dx, layout), arrays["dx"])
        if name == "max_pool":
            indices = pooling.max_pool(to_layout(x, layout), return_indices=True, **keywords)[1]
            np.testing.assert_array_equal(from_layout(indices, layout), arrays["mask"])


@golden("mxnet_Pooling")
def test_mxnet(params, arrays):
    x, kind, stored = arrays["x"], params.get("pool_type", "max"), params.get("layout", "NCHW")
    lengths = from_layout(x, stored).shape[2:]
    geometry = {"kernel_size": lengths}
    options = {
        "lp": {"p": params.get("p_value")},
        "avg": {"count_include_pad": params.get("count_include_pad", True)},
    }.get(kind, {})
    if not params.get("global_pool"):
        geometry = {"kernel_size": params["kernel"], "stride": params.get("stride", 1), "padding": params.get("pad", 0)}
        geometry["convention"] = params.get("pooling_convention", "valid")
    if geometry.get("convention") == "same":
        overhang = max(
            (lengths[0] - 1) // params["stride"][0] * params["stride"][0] + params["kernel"][0] - lengths[0], 0
        )
        geometry |= {"convention": "valid", "padding": [(0, overhang)]}
        options = {"count_include_pad": False} if kind == "avg" else options
    check(
        f"{kind}_pool",
        {key: value for key, value in arrays.items() if "mkldnn" not in key},
        geometry,
        stored,
        **options,
    )
    native = getattr(pooling, f"{kind}_pool")(x, **geometry, **options, layout=named(stored, len(lengths)))
    assert_close(mxnet.Pooling(x, **params), native)


@golden("caffe_Pooling")
def test_caffe(params, arrays):
    geometry = {"kernel_size": arrays["x"].shape[2:]}
    if not params.get("global_pooling"):
        squares = {"kernel": params.get("kernel_size"), "stride": params.get("stride", 1), "pad": params.get("pad", 0)}
        kernel, stride, padding = (
            [params.get(f"{key}_{axis}", square) for axis in "hw"] for key, square in squares.items()
        )
        geometry = {"kernel_size": kernel, "stride": stride, "padding": padding, "convention": "caffe"}
    check("max_pool" if params["pool"] == "MAX" else "avg_pool", arrays, geometry)


def paddle_geometry(params):
    padding = params.get("padding", 0)
    padding = (
        padding.lower()
        if isinstance(padding, str)
        else [padding[:2], padding[2:]]
        if np.size(padding) == 4
        else padding
    )
    rounds_up = params.get("ceil_mode") and not isinstance(padding, str)
    return {
        "kernel_size": params["kernel_size"],
        "stride": params.get("stride"),
        "padding": padding,
        "convention": "full" if rounds_up else "valid",
    }


@golden("paddle_max_pool2d")
def test_paddle_max(params, arrays):
    check("max_pool", arrays, paddle_geometry(params), params.get("data_format", "NCHW"))


@golden("paddle_avg_pool2d")
def test_paddle_avg(params, arrays):
    options = {
        "count_include_pad": not params.get("exclusive", True),
        "divisor_override": params.get("divisor_override"),
    }
    check("avg_pool", arrays, paddle_geometry(params), **options)


def tensorflow_geometry(params):
    return {"kernel_size": params["ksize"], "stride": params["strides"], "padding": params["padding"].lower()}


@golden("tensorflow_max_pool2d")
def test_tensorflow_max(params, arrays):
    check("max_pool", arrays, tensorflow_geometry(params), "NHWC")


@golden("tensorflow_avg_pool2d")
def test_tensorflow_avg(params, arrays):
    check("avg_pool", arrays, tensorflow_geometry(params), "NHWC")


@golden("tensorflow_max_pool_with_argmax")
def test_tensorflow_argmax(params, arrays):
    _, height, width, channels = arrays["x"].shape
    check(
        "max_pool",
        arrays | {"mask": arrays["argmax"] // channels % (height * width)},
        tensorflow_geometry(params),
        "NHWC",
    )


@golden("theano_pool_2d")
def test_theano(params, arrays):
    geometry = {"kernel_size": params["ws"], "stride": params["stride"], "padding": params["pad"]}
    geometry["convention"] = "valid" if params["ignore_border"] else "ceil"
    missing = np.subtract(params["ws"], arrays["x"].shape[2:])
    if not params["ignore_border"] and missing.max() > 0:  # Theano always gives one window
        geometry["padding"] = [(0, max(cells, 0)) for cells in missing.tolist()]
    name = {"max": "max_pool", "sum": "sum_pool"}.get(params["mode"], "avg_pool")
    options = {"count_include_pad": params["mode"] == "average_inc_pad"} if name == "avg_pool" else {}
    check(name, arrays, geometry, all_ties=True, **options)


def pylearn2_case(params, arrays):
    """Return the geometry, and the arrays without the cells that a positive `start` skips."""
    start = params.get("start", 0)
    geometry = {
        "kernel_size": params["pool_shape"],
        "stride": params["pool_stride"],
        "padding": [(max(-start, 0), 0)] * 2,
    }
    cut = {key: arrays[key][:, start:, start:] for key in ("x", "dx") if key in arrays and start > 0}
    return geometry | {"convention": "full"}, arrays | cut


@golden("cudaconvnet_max_pool_c01b")
def test_convnet_max(params, arrays):
    geometry, cut = pylearn2_case(params, arrays)
    check("max_pool", cut, geometry, "CHWN", all_ties=True)
    assert_same(pylearn2.max_pool_c01b(arrays["x"], **params), pooling.max_pool(cut["x"], **geometry, layout="c01b"))


@golden("pylearn2_mlp_max_pool_c01b")
def test_mlp_max_c01b(params, arrays):
    check("max_pool", arrays, pylearn2_case(params, arrays)[0], "CHWN", all_ties=True)


@golden("pylearn2_mlp_max_pool")
def test_mlp_max(params, arrays):
    check("max_pool", arrays, pylearn2_case(params, arrays)[0] | {"convention": "ceil"}, all_ties=True)


def check_weighted(compat, params, arrays, stored):
    geometry, cut = pylearn2_case(params, arrays)
    if (cut["x"] < 0).any():
        with pytest.raises(ValueError, match="negative"):
            compat(arrays["x"], **params)
        return
    x = from_layout(cut["x"], stored)
    y = to_layout(Windows(x, sliding_cells(x.shape[2:], **geometry)).weighted()[0], stored)
    check("weighted_pool", {"y": y} | cut, geometry, stored)
    assert_close(compat(arrays["x"], **params), y)


@golden("cudaconvnet_weighted_max_pool_c01b")
def test_convnet_weighted(params, arrays):
    check_weighted(pylearn2.weighted_max_pool_c01b, params, arrays, "CHWN")


@golden("pylearn2_weighted_max_pool_bc01")
def test_pylearn2_weighted(params, arrays):
    check_weighted(pylearn2.weighted_max_pool_bc01, params, arrays, "NCHW")


def check_stochastic(compat, params, arrays, stored):
    geometry, cut = pylearn2_case(params, arrays)
    if (cut["x"] < 0).any():
        with pytest.raises(ValueError, match="negative"):
            compat(arrays["x"], **params)
        return
    windows = _geometry.sliding(dilation=1, **geometry)
    drawing = _reduction.selection(_reduction.STOCHASTIC, True)
    y, indices = _windows.forward(drawing, cut["x"], windows, stored, None, None, draws=np.ascontiguousarray(cut["u"]))
    assert compat(arrays["x"], **params).shape == y.shape
    if "y" not in cut:  # a draw of 1 still picks a cell
        assert (y > 0).all()
        return
    assert_same(y, cut["y"])
    if len(np.unique(cut["x"])) == cut["x"].size:  # otherwise the frameworks feed every equal cell
        assert_recorded(
            pooling.stochastic_pool_backward(cut["dy"], cut["x"], **geometry, layout=stored, indices=indices), cut["dx"]
        )


@golden("cudaconvnet_stochastic_max_pool_c01b")
def test_convnet_stochastic(params, arrays):
    check_stochastic(pylearn2.stochastic_max_pool_c01b, params, arrays, "CHWN")


@golden("pylearn2_stochastic_max_pool_bc01")
def test_pylearn2_stochastic(params, arrays):
    check_stochastic(pylearn2.stochastic_max_pool_bc01, params, arrays, "NCHW")


def check_probabilistic(kernel, arrays, layout):
    z, top_down = arrays["z"], arrays.get("top_down")
    draw = (lambda shape, dtype: arrays["u"].reshape(shape)) if "u" in arrays else None
    results = _probabilistic.pool_with_draws(z, kernel, top_down, layout, draw)
    for actual, key in zip(results, ("p", "h", "p_sample", "h_sample"), strict=False):
        assert_recorded(actual, arrays[key])
    dz, dtop = pooling.probabilistic_max_pool_backward(
        arrays["dp"], arrays["dh"], z, kernel, top_down=top_down, layout=layout
    )
    assert_recorded(dz, arrays["dz"])
    if top_down is not None:
        assert_recorded(dtop, arrays["dtop_down"])


@golden("pylearn2_prob_max_pool")
def test_probabilistic_bc01(params, arrays):
    check_probabilistic(params["pool_shape"], arrays, "bc01")


@golden("pylearn2_prob_max_pool_b01c")
def test_probabilistic_b01c(params, arrays):
    check_probabilistic(params["pool_shape"], arrays, "b01c")


@golden("pylearn2_prob_max_pool_c01b")
def test_probabilistic_c01b(params, arrays):
    check_probabilistic(params["pool_shape"], arrays, "c01b")


@golden("pylearn2_prob_max_pool_channels")
def test_probabilistic_channels(params, arrays):
    check_probabilistic(params["pool_size"], arrays, "NL")


def test_googlenet_needs_caffes_rounding():
    def chain(convention):
        x = np.zeros((1, 2, 112, 112), np.float32)
        return [(x := pooling.max_pool(x, 3, 2, convention=convention)).shape[-1] for _ in range(4)]

    assert chain("caffe") == [56, 28, 14, 7]
    assert chain("valid") == [55, 27, 13, 6]
