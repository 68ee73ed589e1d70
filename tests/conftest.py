import os
import re

import hypothesis
import pytest

import pooling
from pooling import _kernels, _runtime, _windows
from pooling._window import fractional as _fractional
from pooling._window import plan as _plan
from pooling._window import unpool as _unpool

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.register_profile(
    "thorough", hypothesis.settings.get_profile("seeded"), derandomize=False, max_examples=3000
)
hypothesis.settings.register_profile("brief", hypothesis.settings.get_profile("seeded"), max_examples=50)
hypothesis.settings.load_profile("seeded")


def refuse_unexpected_skip(report):
    """Fail on a skip whose reason does not match POOLING_EXPECTED_SKIPS, if that is set."""
    expected = os.environ.get("POOLING_EXPECTED_SKIPS")
    if expected and report.skipped and not re.search(expected, str(report.longrepr[2])):
        report.outcome, report.longrepr = "failed", f"unexpected skip: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_unexpected_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_unexpected_skip((yield))


def use_instruction_set(name):
    _kernels.instruction_set = name
    for cached in (_kernels.load, _plan.forward_plan, _plan.backward_plan, _unpool._plan, _fractional._plan):
        cached.cache_clear()
    _windows.forget_recent_plans()


INSTRUCTION_SETS = [_kernels.instruction_set] if os.environ.get("POOLING_ISA") else _kernels.AVAILABLE


@pytest.fixture
def each_isa():
    """Give a function that goes through the instruction sets, for a test whose oracle is too slow to repeat."""
    default = _kernels.instruction_set
    yield lambda: map(use_instruction_set, INSTRUCTION_SETS)
    use_instruction_set(default)


@pytest.fixture(params=INSTRUCTION_SETS)
def isa(request, each_isa):
    """Run a test on each instruction set that the CPU has, or on the one that POOLING_ISA names."""
    use_instruction_set(request.param)
    return request.param


@pytest.fixture
def every_size(monkeypatch):
    """Serve tensors that are too small for that to pay."""
    break_even = pytest.importorskip("pooling.torch._break_even")
    monkeypatch.setattr(break_even, "SERVES_ALL", True)
    for name in break_even.LEAST:
        monkeypatch.setitem(break_even.LEAST, name, (0,) * 5)


@pytest.fixture
def no_back_off():
    _runtime.hold_back_off(True)
    yield
    _runtime.hold_back_off(False)


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    pooling.set_num_threads(None)
