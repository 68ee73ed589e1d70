"""Whole models: every pooling call is reached, in that model alone, and all else keeps working."""

import copy
import io
import pickle
import threading
from functools import partial
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.nn.functional import avg_pool2d as imported_pool  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

import pooling  # noqa: E402
from pooling.torch import accelerate, report, restore  # noqa: E402

X = torch.randn(2, 4, 64, 64, generator=torch.Generator().manual_seed(0))
ROIS = torch.tensor([[0, 1.0, 2, 30, 40], [1, 5, 5, 20, 21]])
SMALL_ROIS = torch.tensor([[0, 1.3, 0.6, 7.2, 6.7], [1, -2.1, 3.3, 6.4, 7.6], [1, 4.2, 4.4, 5.6, 6.3]])


def served(function, *arguments):
    return len(pooling.explain(function, *arguments).steps)


def helper(x):
    return imported_pool(x, 2)


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.Sequential(nn.Conv2d(4, 4, 1), nn.ReLU())

    def shrink(self, x):
        return functional.max_pool2d(x, 2)

    def forward(self, x):
        return helper(self.shrink(self.inner(x)))


class Inherits(nn.MaxPool2d):
    pass


class Extends(nn.AvgPool2d):
    def forward(self, x):
        return super().forward(x) + 1


class UsesChildsMethod(Block):
    def __init__(self):
        super().__init__()
        self.child = Block()

    def forward(self, x):
        return self.child.shrink(x)


class Unpools(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool, self.unpool = nn.MaxPool2d(3, return_indices=True), nn.MaxUnpool2d(3)

    def forward(self, x):
        return self.unpool(*self.pool(x), output_size=x.shape)


MODELS = {
    "methods and helpers": (Block, 2),
    "a subclass": (partial(Inherits, 2), 1),
    "a subclass with a forward": (partial(Extends, 2), 1),
    "a child's method": (UsesChildsMethod, 1),
    "a partial": (partial(Calls, partial(functional.adaptive_max_pool2d, output_size=3)), 1),
    "a lambda": (partial(Calls, lambda x: torch.max_pool2d(x, 3, 2, 1)), 1),
    "a name in a string": (partial(Calls, lambda x, kind="avg": getattr(functional, f"{kind}_pool2d")(x, 2)), 1),
    "keywords": (partial(Calls, lambda x: functional.max_pool2d(input=x, kernel_size=2, return_indices=True)[0]), 1),
    "lp": (partial(nn.LPPool2d, 2, 2), 1),
    "unpooling": (Unpools, 2),
    "fractional": (partial(nn.FractionalMaxPool2d, 2, output_ratio=0.6), 1),
    "roi_align": (partial(Calls, lambda x: torchvision.ops.roi_align(x, ROIS, 3, 1.0, 2, True)), 1),
    "roi_pool": (partial(Calls, lambda x: torchvision.ops.roi_pool(x, ROIS, 3)), 1),
    "a graph": (lambda: torch.fx.symbolic_trace(Block()), 2),
}


@pytest.mark.usefixtures("every_size")
@pytest.mark.parametrize("name", MODELS)
def test_every_call_is_reached(name):
    build, calls = MODELS[name]
    model = build()
    fast = accelerate(accelerate(copy.deepcopy(model)))
    results = []
    for each in (model, fast):
        torch.manual_seed(0)
        x = X.clone().requires_grad_()
        results.append((y := each(x), torch.autograd.grad(y.square().sum(), x)))
    assert_close(*results, rtol=1e-4, atol=1e-4)
    assert (served(fast, X), served(model, X)) == (calls, 0)
    assert [row.served_by for row in report(fast, X)] == ["pooling"] * calls
    assert [row.served_by for row in report(model, X)] == ["PyTorch"] * calls
    assert served(restore(fast), X) == 0
    assert name == "a graph" or [*map(type, fast.modules())] == [*map(type, model.modules())]


@pytest.mark.usefixtures("every_size")
def test_inception():
    model = torchvision.models.inception_v3(init_weights=False).eval()
    x = torch.rand(1, 3, 99, 99)
    with torch.inference_mode():
        expected, table = model(x), report(accelerate(model), x)
        assert_close(model(x), expected)
    assert [row.served_by for row in table] == ["pooling"] * 14
    assert table[2][:4] == ("Mixed_5b", "avg_pool2d", (1, 192, 10, 10), (1, 192, 10, 10))
    assert "14 of 14 calls served" in str(table)


def test_small_calls_stay_with_pytorch():
    model = accelerate(Block())
    for _ in range(2):
        assert served(model, X[:1, :, :8, :8]) == 0
    assert {row.why for row in report(model, X[:1, :, :8, :8])} == {"PyTorch is faster at this size"}
    with torch.no_grad():
        assert served(model, X.repeat(8 * torch.get_num_threads(), 1, 1, 1)) == 2
    assert "only float tensors" in report(accelerate(Inherits(2)), X.long())[0].why


@pytest.mark.usefixtures("every_size")
def test_copies_pickles_hooks_and_export():
    model, seen = Block(), []
    expected = model(X)
    accelerate(model)
    for same in (copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert served(same, X) == 2
        assert_close(same(X), expected)
    assert b"pooling" not in pickle.dumps(restore(copy.deepcopy(model)))
    assert repr(model) == repr(Block())
    for strict in (False, True):
        exported = torch.export.export(model, (X,), strict=strict)
        assert "ops.pooling" not in str(exported.graph)
        assert_close(exported.module()(X), expected)
    torch.compiler.reset()
    assert_close(torch.compile(model, fullgraph=True, backend="aot_eager")(X), expected)
    assert_close(torch.fx.symbolic_trace(model)(X), expected)
    model.inner.register_forward_hook(lambda *call: seen.append(call[0]))
    report(model, X)
    assert seen == [model.inner]
    assert [len(each._forward_hooks) + len(each._forward_pre_hooks) for each in (model, model.inner)] == [0, 1]


@pytest.mark.usefixtures("every_size")
def test_a_stored_model_with_functional_calls():
    model = pickle.loads((Path(__file__).parent / "stored" / "functional.pickle").read_bytes())
    assert served(model, [X], [X], ["0"]) == 1


@pytest.mark.usefixtures("every_size")
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_exception_leaves_no_mode_behind(error):
    def fail(_):
        raise error

    model = Block()
    model.inner.append(Calls(fail))
    for call in (accelerate(model), partial(report, model)):
        with pytest.raises(error):
            call(X)
        assert served(functional.max_pool2d, X, 2) == 0
        assert not torch.overrides.has_torch_function_unary(X)


@pytest.mark.usefixtures("every_size")
def test_other_threads_are_left_alone():
    counts = []

    def elsewhere(x):
        thread = threading.Thread(target=lambda: counts.append(served(functional.max_pool2d, x, 2)))
        thread.start()
        thread.join()
        return functional.max_pool2d(x, 2)

    assert (served(accelerate(Calls(elsewhere)), X), counts) == (1, [0])


@pytest.mark.usefixtures("every_size")
def test_children_run_without_the_mode():
    """Under any mode, PyTorch gives up its fused attention."""
    model, modes = Block(), []
    model.inner.append(Calls(lambda x: modes.append(torch.overrides.has_torch_function_unary(x)) or x))
    assert (served(accelerate(model), X), modes) == (2, [False])


@pytest.mark.usefixtures("every_size")
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_repeat_the_same_calls(reentrant):
    class Saves(UsesChildsMethod):
        def forward(self, x):
            x = checkpoint(self.child, x, use_reentrant=reentrant)
            return checkpoint(self.shrink, x, use_reentrant=reentrant)

    model, gradients = Saves(), []
    for each in (model, accelerate(copy.deepcopy(model))):
        x = X.clone().requires_grad_()
        each(x).sum().backward()
        gradients.append(x.grad)
    assert_close(*gradients)


@pytest.mark.usefixtures("every_size")
def test_autograd_keeps_only_taps():
    saved, x = [], X.clone().requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: saved.append(tensor.dtype) or tensor, lambda same: same
    ):
        pooling.torch.max_pool2d(x, 3, 2, 1)
    assert saved == [torch.uint8]
    jacobians = [
        torch.autograd.functional.jacobian(partial(each.max_pool2d, kernel_size=2), X[:1, :1, :4, :4], vectorize=True)
        for each in (pooling.torch, functional)
    ]
    assert_close(*jacobians)


@pytest.mark.parametrize("function", [accelerate, restore, report])
def test_a_model_must_be_a_module(function):
    with pytest.raises(TypeError, match=r"must be a torch\.nn\.Module, got function"):
        function(helper)


@pytest.mark.usefixtures("every_size")
def test_a_model_that_the_first_release_pickled():
    stored = pickle.loads((Path(__file__).parent / "stored" / "accelerated_v1.pickle").read_bytes())
    assert len(stored) == 17
    for name, module in stored.items():
        original = copy.copy(module)
        original.__class__ = getattr(torch.nn, type(module).__name__, None) or getattr(
            torchvision.ops, type(module).__name__
        )
        x = torch.rand(2, 4, *[8] * (int(name[-1]) if name[-1].isdigit() else 2), requires_grad=True)
        arguments = (
            ({"0": x}, [SMALL_ROIS[:1, 1:], SMALL_ROIS[1:, 1:]], [(8, 8)] * 2)
            if name == "pyramid"
            else (x, SMALL_ROIS)[: 1 + ("roi" in name)]
        )
        assert_close(module(*arguments), original(*arguments))
        assert served(module, *arguments) > 0


@pytest.mark.usefixtures("every_size")
def test_an_accelerated_classifier_is_the_same_model():
    torch.manual_seed(0)
    model, x = torchvision.models.googlenet(init_weights=False).eval(), torch.randn(1, 3, 96, 96)
    fast = accelerate(copy.deepcopy(model))
    assert sum(type(module).__module__.startswith("pooling") for module in fast.modules()) == 14
    assert_close(fast.state_dict(), model.state_dict())
    buffer = io.BytesIO()
    torch.save(fast, buffer)
    for same in (fast, copy.deepcopy(fast), torch.load(io.BytesIO(buffer.getvalue()), weights_only=False)):
        assert_close(same(x), model(x))
        assert served(same, x) == 14
    assert fast.to("meta")(x.to("meta")).shape == (1, 1000)


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.usefixtures("every_size")
def test_accelerated_roi_modules(trains):
    ops, maps = (
        torchvision.ops,
        {str(level): torch.randn(2, 4, 64 >> level, 64 >> level, requires_grad=trains) for level in range(3)},
    )
    boxes = list(torch.rand(2, 30, 2, 2).sort(2)[0].flatten(2) * 256)
    for module in [
        ops.RoIPool(2, 0.25),
        ops.RoIAlign(2, 0.25, 2),
        ops.PSRoIAlign(2, 0.25, 2),
        ops.MultiScaleRoIAlign(list(maps), 3, 2),
    ]:
        fast = pickle.loads(pickle.dumps(accelerate(copy.deepcopy(module))))
        assert type(fast) is not type(module)
        arguments = (
            (maps, boxes, [(256, 256)] * 2) if isinstance(module, ops.MultiScaleRoIAlign) else (maps["0"], boxes)
        )
        assert_close(fast(*arguments), module(*arguments), rtol=1e-4, atol=1e-4)
        if trains:
            assert_close(
                *(torch.autograd.grad(each(*arguments).sum(), maps["0"]) for each in (fast, module)),
                rtol=1e-4,
                atol=1e-4,
            )


@pytest.mark.usefixtures("every_size")
def test_roi_modules_take_keywords():
    x = torch.rand(2, 1, 8, 8)
    assert_close(
        accelerate(torchvision.ops.RoIPool(2, 1.0))(input=x, rois=SMALL_ROIS),
        torchvision.ops.roi_pool(x, SMALL_ROIS, 2),
    )
