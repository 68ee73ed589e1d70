"""The PyTorch adapter, and through it PyTorch and torchvision as live oracles."""

import contextlib
import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")

from torch.autograd import forward_ad  # noqa: E402
from torch.testing import assert_close  # noqa: E402

import pooling.torch as ours  # noqa: E402
from pooling.torch import _operators  # noqa: E402

WINDOWS = [f"{kind}_pool{rank}d" for kind in ("max", "avg", "adaptive_max", "adaptive_avg") for rank in (1, 2, 3)]
ROIS = torch.tensor([[0, 1.3, 0.6, 7.2, 6.7], [1, -2.1, 3.3, 6.4, 7.6], [1, 4.2, 4.4, 5.6, 6.3]])


@pytest.fixture(autouse=True)
def served(monkeypatch, every_size):
    """List the NumPy functions that serve calls, since PyTorch would give the same results if all fell back to it."""
    names, run = [], _operators.run_as_torch

    def spy(function, *arrays, **options):
        names.append(function.__name__)
        return run(function, *arrays, **options)

    monkeypatch.setattr(_operators, "run_as_torch", spy)
    spy.names = names
    return names


def count_served():
    return len(_operators.run_as_torch.names)


def first(result):
    return result[0] if isinstance(result, tuple) else result


def assert_same_both_ways(function, reference, x, *arguments, backward=True, **options):
    """Compare results in inference and under autograd, and gradients; half types are held to float32's results."""
    tolerance = {"rtol": 2e-2, "atol": 2e-2} if x.element_size() == 2 else {"rtol": 1e-4, "atol": 1e-4}
    ours_x, their_x = x.detach().requires_grad_(), (x.float() if x.element_size() == 2 else x).detach().requires_grad_()
    before = count_served()
    expected, actual = reference(their_x, *arguments, **options), function(ours_x, *arguments, **options)
    assert first(actual).dtype == x.dtype
    assert_close(actual, expected, check_dtype=False, **tolerance)
    assert_close(function(x.detach(), *arguments, **options), actual, rtol=0, atol=0)
    if backward:
        grad = torch.randn_like(first(actual))
        first(actual).backward(grad)
        first(expected).backward(grad.to(their_x.dtype))
        assert_close(ours_x.grad, their_x.grad, check_dtype=False, **tolerance)
    assert count_served() - before == 2 + backward or not first(actual).numel()


@pytest.fixture(scope="module")
def operator_samples():
    from torch.testing._internal.common_methods_invocations import op_db

    return {info.name.removeprefix("nn.functional."): info for info in op_db if "pool" in info.name}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", WINDOWS)
def test_pytorchs_own_samples(operator_samples, name, dtype):
    samples = list(operator_samples[name].sample_inputs("cpu", dtype))
    assert samples
    for sample in samples:
        assert_same_both_ways(
            getattr(ours, name), getattr(torch.nn.functional, name), sample.input, *sample.args, **sample.kwargs
        )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("rank", [2, 3])
def test_pytorchs_own_fractional_samples(operator_samples, rank, dtype):
    name = f"fractional_max_pool{rank}d"

    def seeded(library):
        return lambda *arguments, **options: torch.manual_seed(0) and getattr(library, name)(*arguments, **options)

    for sample in operator_samples[name].sample_inputs("cpu", dtype):
        assert_same_both_ways(seeded(ours), seeded(torch.nn.functional), sample.input, *sample.args, **sample.kwargs)


@pytest.mark.parametrize("name", ["max_unpool1d", "max_unpool2d", "max_unpool3d"])
def test_pytorchs_own_unpooling_samples(operator_samples, name):
    """These are the samples without equal indices, at which PyTorch's gradient is not the true one."""
    samples = list(operator_samples[name].sample_inputs("cpu", torch.float32))
    assert samples
    for sample in samples:
        assert_same_both_ways(
            getattr(ours, name), getattr(torch.nn.functional, name), sample.input, *sample.args, **sample.kwargs
        )


@pytest.mark.parametrize("rank", [2, 3])
def test_boxes_against_grid_sample(rank):
    torch.manual_seed(0)
    x, low = torch.randn(1, 3, *(11, 9, 13)[:rank], dtype=torch.float64), torch.rand(rank, dtype=torch.float64) + 1
    high, lengths = low + 6.3, torch.tensor(x.shape[:1:-1])
    steps = [torch.lerp(low[axis], high[axis], (torch.arange(6.0).double() + 0.5) / 6) for axis in range(rank)]
    grid = torch.stack(torch.meshgrid(steps[::-1], indexing="ij")[::-1], -1) * 2 / lengths - 1
    samples = torch.nn.functional.grid_sample(x, grid[None], align_corners=False)
    expected = getattr(torch.nn.functional, f"avg_pool{rank}d")(samples, 2)
    assert_close(ours.roi_align(x, [torch.cat([low, high])[None]], 3, 1.0, 2, True), expected)


@pytest.mark.parametrize("name", WINDOWS)
def test_pytorchs_own_mistakes(operator_samples, name):
    for mistake in operator_samples[name].error_inputs("cpu") if operator_samples[name].error_inputs_func else ():
        sample = mistake.sample_input
        with pytest.raises(mistake.error_type):
            getattr(ours, name)(sample.input, *sample.args, **sample.kwargs)


@pytest.mark.usefixtures("isa")
@given(st.integers(0, 2**32), st.sampled_from(["max", "avg"]), st.sampled_from([torch.float32, torch.float16]))
def test_random_windows(seed, kind, dtype):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    kernel = rng.integers(1, 8, 2)
    x = torch.randn(2, rng.choice([1, 3, 17]), *rng.integers(7, 40, 2), dtype=dtype)
    x = x.contiguous(memory_format=torch.channels_last) if rng.random() < 0.5 else x
    arguments = kernel.tolist(), rng.integers(1, 5, 2).tolist(), rng.integers(0, kernel // 2 + 1).tolist()
    options = {
        "ceil_mode": bool(rng.integers(2)),
        "return_indices" if kind == "max" else "count_include_pad": bool(rng.integers(2)),
    }
    function, reference = getattr(ours, f"{kind}_pool2d"), getattr(torch.nn.functional, f"{kind}_pool2d")
    assert_same_both_ways(function, reference, x, *arguments, **options)
    assert (
        first(function(x, *arguments, **options)).is_contiguous()
        == first(reference(x, *arguments, **options)).is_contiguous()
    )


@pytest.mark.usefixtures("isa")
@given(st.integers(0, 2**32), st.sampled_from(["roi_pool", "roi_align", "ps_roi_pool", "ps_roi_align"]))
def test_random_boxes(seed, name):
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    size = int(rng.integers(1, 4))
    x = torch.randn(2, size * size * rng.choice([1, 9]), *rng.integers(5, 30, 2))
    # torchvision's ps_roi_pool clips differently in its two directions, so only boxes well inside have a true gradient.
    inside = name == "ps_roi_pool" and seed % 2 == 0
    corners = (
        torch.rand(2, 5, 2, 2).sort(2)[0].flatten(2) * (4 if inside else 70)
        + torch.tensor([0, 0, 1, 1])
        - 10 * (not inside)
    )
    arguments = {
        "roi_align": (int(rng.integers(-1, 4)), bool(rng.integers(2))),
        "ps_roi_align": (int(rng.integers(-1, 4)),),
    }.get(name, ())
    function, reference = getattr(ours, name), getattr(torchvision.ops, name)
    assert_same_both_ways(
        function, reference, x, list(corners), size, 0.5, *arguments, backward=inside or name != "ps_roi_pool"
    )


CALLS = {
    "max": lambda x: ours.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    "max with indices": lambda x: ours.max_pool2d(x, 2, return_indices=True),
    "unbatched max": lambda x: ours.max_pool3d(x, 2),
    "avg": lambda x: ours.avg_pool2d(x, (3, 2), 1, (1, 0), count_include_pad=False),
    "adaptive max": lambda x: ours.adaptive_max_pool2d(x, (3, None)),
    "adaptive avg": lambda x: ours.adaptive_avg_pool2d(x, 3),
    "roi_pool": lambda x: ours.roi_pool(x, ROIS, 2),
    "roi_align": lambda x: ours.roi_align(x, [ROIS[:1, 1:], ROIS[1:, 1:]], 2, 0.9, 2, True),
    "ps_roi_pool": lambda x: ours.ps_roi_pool(x, ROIS, 2),
    "ps_roi_align": lambda x: ours.ps_roi_align(x, ROIS, 2),
    "weighted": lambda x: ours.weighted_pool(x, 3, 2, "same"),
    "stochastic": lambda x: ours.stochastic_pool(x, 2, 1, ((1, 0), 0), rng=3),
    "probabilistic": lambda x: ours.probabilistic_max_pool(x, 2, top_down=x[..., ::2, ::2].sin(), rng=1),
    "deformable": lambda x: ours.deformable_ps_roi_pool(x, ROIS, x.flatten()[:24].reshape(3, 2, 2, 2), 2, group_size=2),
    "fractional": lambda x: ours.fractional_max_pool2d(x, 2, 5, _random_samples=x.new_full((2, 4, 2), 0.3)),
    "unpool": lambda x: ours.max_unpool2d(*ours.max_pool2d(x, 2, return_indices=True), 2),
    "volume": lambda x: ours.roi_align(x[:, None], torch.tensor([[1, 1.2, 0.4, 0.3, 6, 7, 3.1]]), 2, (1, 0.9, 0.8)),
    "levels": lambda x: ours.multiscale_roi_align([x, x[..., ::2, ::2]], ROIS, 2, [1, 0.5], finest_scale=2),
    "rotated": lambda x: ours.roi_align_rotated(x, torch.cat([ROIS, ROIS[:, 1:2]], 1), 2),
    "precise": lambda x: ours.precise_roi_pool(x, list(x.flatten()[:16].reshape(2, 2, 4).cumsum(2)), 2),
    "segments": lambda x: ours.segment_pool(x, torch.tensor([0, 3, 4, 8]), "std", axis=2),
    "crop": lambda x: ours.crop_and_resize(
        x, x.flatten()[:12].reshape(3, 4) / 2.1, ROIS[:, 0].long(), 3, layout="NCHW"
    ),
}


def features(memory_format=torch.contiguous_format):
    torch.manual_seed(0)
    return (torch.rand(2, 4, 8, 8, dtype=torch.float64) + 0.5).contiguous(memory_format=memory_format).requires_grad_()


@pytest.mark.parametrize("name", CALLS)
def test_gradcheck(name):
    assert torch.autograd.gradcheck(CALLS[name], features(), fast_mode=True)
    if name.endswith(("max", "avg", "align")):
        assert torch.autograd.gradgradcheck(CALLS[name], features(), fast_mode=True)


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_opcheck(name, memory_format, monkeypatch):
    operator, calls = _operators.forward_op, []
    monkeypatch.setattr(_operators, "is_unwatched", lambda *tensors: False)
    monkeypatch.setattr(_operators, "forward_op", lambda *arguments: calls.append(arguments) or operator(*arguments))
    CALLS[name](features(memory_format))
    arguments = [
        each.detach().requires_grad_(each.requires_grad) if torch.is_tensor(each) else each
        for each in calls[-1 if name == "unpool" else 0]
    ]
    assert set(torch.library.opcheck(operator, tuple(arguments)).values()) == {"SUCCESS"}


@pytest.mark.parametrize("name", CALLS)
def test_compiles_without_graph_breaks(name):
    torch.compiler.reset()
    compiled, x = torch.compile(CALLS[name], fullgraph=True, backend="aot_eager"), features()
    result = compiled(x)
    assert count_served()
    assert_close(result, CALLS[name](x))
    assert_close(*(torch.autograd.grad(first(function(x)).sum(), x) for function in (compiled, CALLS[name])))


def test_inductor_with_changing_shapes():
    model = torch.nn.Sequential(
        torch.nn.MaxPool2d(3, 2, 1, ceil_mode=True), torch.nn.ReLU(), torch.nn.AdaptiveAvgPool2d(2)
    )
    accelerated = ours.accelerate(copy.deepcopy(model))

    def both(x):
        return accelerated(x), ours.adaptive_avg_pool2d(ours.max_pool2d(x, 3, 2, 1, ceil_mode=True).relu(), 2)

    compiled = torch.compile(both, fullgraph=True, dynamic=True)
    for size in (9, 12, 15):
        x = torch.randn(2, 3, size, size + 4)
        assert_close(compiled(x), (model(x), model(x)))
    assert count_served() == 6  # The compiler keeps the modules' windows, which it can fuse.


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_no_copy_and_torchs_thread_count(memory_format, monkeypatch):
    import pooling

    x, seen = torch.ones(2, 3, 8, 8).contiguous(memory_format=memory_format), []

    def spy(reduction, array, *arguments, forward=pooling._window.extrema.forward):
        result = forward(reduction, array, *arguments)
        seen.append((array.ctypes.data, pooling.get_num_threads(), result.ctypes.data))
        return result

    monkeypatch.setattr("pooling._window.extrema.forward", spy)
    threads = torch.get_num_threads()
    pooling.set_num_threads(4)
    try:
        torch.set_num_threads(1)
        y = ours.max_pool2d(x, 1)
        torch.set_num_threads(3)
        with pooling.thread_limit(1):
            ours.max_pool2d(x, 1)
    finally:
        torch.set_num_threads(threads)
    assert [each[:2] for each in seen] == [(x.data_ptr(), 1)] * 2
    assert y.data_ptr() == seen[0][2]


def test_core_functions_take_tensors():
    import pooling

    x = torch.tensor([1.0, -4, 2, 3])
    assert pooling.max_pool(x.bfloat16(), 2, layout="L").tolist() == [1, 3]
    assert pooling.max_pool(torch.complex(x, x).conj().imag, 2, layout="L").tolist() == [4, -2]
    with pytest.raises(TypeError, match=r"pooling\.torch"):
        pooling.max_pool(x.requires_grad_(), 2, layout="L")


def test_transforms_and_exports_use_pytorchs_kernels():
    x = torch.randn(3, 2, 6, 6)
    expected = torch.nn.functional.avg_pool2d(x, 2)
    assert_close(torch.vmap(lambda each: ours.avg_pool2d(each, 2))(x), expected)
    assert_close(torch.func.jvp(lambda each: ours.avg_pool2d(each, 2), (x,), (x,))[1], expected)
    model = ours.accelerate(torch.nn.Sequential(torch.nn.AvgPool2d(2)))
    assert "pooling" not in str(torch.export.export(model, (x,)).graph)
    assert count_served() == 0


@pytest.mark.parametrize("name", ["max", "avg", "adaptive max", "adaptive avg"])
def test_tangents_inside_compile(name):
    def tangent(x):
        return torch.func.jvp(CALLS[name], (x,), (x.sin(),))[1]

    torch.compiler.reset()
    x = features().detach()
    expected = torch.autograd.functional.jvp(CALLS[name], x, x.sin())[1]
    assert_close(torch.compile(tangent, backend="aot_eager")(x), expected)
    small = x[:1, :1]
    jacobian = torch.compile(torch.func.jacfwd(CALLS[name]), backend="aot_eager")(small)
    assert_close(jacobian, torch.autograd.functional.jacobian(CALLS[name], small))


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize("name", [name for name in list(CALLS)[6:] if name not in ("fractional", "unpool")])
def test_forward_mode_is_never_silently_wrong(name, compiles):
    def with_duals(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(first(CALLS[name](forward_ad.make_dual(x, x)))).tangent

    torch.compiler.reset()
    for tangent in (with_duals, lambda x: torch.func.jvp(CALLS[name], (x,), (x,))):
        with pytest.raises((NotImplementedError, RuntimeError), match=r"forward|jvp|functorch"):
            (torch.compile(tangent, backend="aot_eager") if compiles else tangent)(features().detach())


@pytest.mark.parametrize("name", CALLS)
def test_tensors_can_still_be_resized(name):
    x, tracked = features().detach().clone(), features()
    results = CALLS[name](x)
    gradient = torch.autograd.grad(first(CALLS[name](tracked)).sum(), tracked)
    for tensor in (x, tracked, *gradient, *(results if isinstance(results, tuple) else [results])):
        assert tensor.untyped_storage().resizable()
    assert x.resize_(10**5).shape == (10**5,)


@pytest.mark.parametrize("module", ["RoIAlign", "RoIPool", "PSRoIAlign", "PSRoIPool"])
def test_strict_export(module):
    original = getattr(torchvision.ops, module)(2, 0.5, *[2] * module.endswith("Align"))
    x = features().detach().float()
    exported = torch.export.export(ours.accelerate(copy.deepcopy(original)), (x, ROIS), strict=True)
    assert "pooling" not in str(exported.graph).replace("pooling/", "")
    assert_close(exported.module()(x, ROIS), original(x, ROIS))


def test_overrides_are_called():
    class Watched(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, arguments=(), options=None):
            return (
                "mine"
                if "pool" in function.__name__
                else super().__torch_function__(function, types, arguments, options)
            )

    x = torch.ones(1, 1, 4, 4).as_subclass(Watched)
    assert [getattr(ours, name)(x, 2) for name in WINDOWS[1::3]] == ["mine"] * 4


def test_in_the_place_of_pytorchs_functions(monkeypatch):
    x = torch.arange(16).reshape(1, 1, 4, 4)
    monkeypatch.setattr(torch.nn.functional, "max_pool2d", ours.max_pool2d)
    monkeypatch.setattr(torchvision.ops, "roi_align", ours.roi_align)
    assert torch.nn.MaxPool2d(2)(x).flatten().tolist() == [5, 7, 13, 15]
    assert torchvision.ops.roi_align(x.float().to("meta"), ROIS.to("meta"), 2).shape == (3, 1, 2, 2)


@pytest.mark.parametrize("mistake", [True, 1.0, (True, True), (1.0, 1.0)])
def test_a_mistake_does_not_spoil_the_next_call(mistake):
    x = torch.rand(1, 1, 13, 11)
    with contextlib.suppress(TypeError):
        ours.max_pool2d(x, 2, 2, 0, mistake)
    for dilation in (1, (1, 1)):
        assert_same_both_ways(ours.max_pool2d, torch.nn.functional.max_pool2d, x, 2, 2, 0, dilation)


def pooled_batch(batch):
    return ours.max_pool2d(torch.stack(batch), 3, 2, 1)


def test_inside_data_loader_workers():
    images = torch.randn(4, 64, 112, 112)
    expected = pooled_batch(list(images))
    loader = torch.utils.data.DataLoader(images, 2, num_workers=2, collate_fn=pooled_batch, timeout=60)
    assert_close(torch.cat(list(loader)), expected)


@pytest.mark.parametrize(
    "name", [*WINDOWS[1::3], *WINDOWS[2::3], "roi_pool", "roi_align", "ps_roi_pool", "ps_roi_align"]
)
def test_results_have_pytorchs_format_and_leave_the_input_free(name):
    x = torch.rand(2, 4, *[8] * (3 if "3d" in name else 2), requires_grad=True)
    x = x.clone(memory_format=torch.channels_last_3d if "3d" in name else torch.channels_last)
    arguments = (ROIS, np.int64(2)) if "roi" in name else (2,)
    y, expected = (
        getattr(library, name)(x, *arguments)
        for library in (ours, torchvision.ops if "roi" in name else torch.nn.functional)
    )
    assert y.stride() == expected.stride()
    assert_close(y, expected)
    x += 1
    y.sum().backward()
