import hypothesis
import pytest

import pooling
from pooling import _kernels, _runtime, _windows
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
hypothesis.settings.load_profile("seeded")


def use_instruction_set(name):
    _kernels.instruction_set = name
    for cached in (_kernels.load, _plan.forward_plan, _plan.backward_plan, _unpool._plan):
        cached.cache_clear()
    _windows.forget_recent_plans()


@pytest.fixture(params=_kernels.AVAILABLE)
def isa(request):
    """Run a test on each instruction set that the CPU has."""
    default = _kernels.instruction_set
    use_instruction_set(request.param)
    yield request.param
    use_instruction_set(default)


@pytest.fixture
def no_back_off():
    _runtime.hold_back_off(True)
    yield
    _runtime.hold_back_off(False)


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    pooling.set_num_threads(None)
