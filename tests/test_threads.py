"""Thread counts, forks, and calls from many Python threads."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
import threadpoolctl
from support import LAYOUTS, to_layout

import pooling
from pooling import _kernels, _runtime
from pooling._core import config as _config

needs_openmp = pytest.mark.skipif(not _runtime.OPENMP, reason="built without OpenMP")
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs PyTorch")


def run_python(program, **environment):
    inherited = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    done = subprocess.run(
        [sys.executable, "-P", "-c", program], env=inherited | environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def heavy_calls(layout, images):
    rng = np.random.default_rng(0)
    x = to_layout(rng.random((images, 40, 90, 110), np.float32), layout)
    rois = np.column_stack([rng.integers(images, size=200), rng.random((200, 2)) * 50, 50 + rng.random((200, 2)) * 50])
    offsets = rng.standard_normal((200, 2, 3, 3))
    for name, arguments in [
        ("max_pool", (3, 2, 1)),
        ("avg_pool", (3, 1, 1)),
        ("avg_pool", (31, 1, 15)),
        ("lp_pool", (4, 3)),
        ("weighted_pool", (3, 2)),
        ("global_avg_pool", ()),
        ("adaptive_max_pool", (17,)),
        ("roi_pool", (rois, 5)),
        ("roi_align", (rois, 5)),
        ("ps_roi_align", (rois, 2)),
        ("deformable_ps_roi_pool", (rois, offsets, 3)),
        ("crop_and_resize", (rois[:, 1:] / 100, rois[:, 0], 5)),
    ]:
        y = getattr(pooling, name)(x, *arguments, layout=layout)
        gradients = getattr(pooling, f"{name}_backward")(y, x, *arguments, layout=layout)
        yield from [y, *gradients] if isinstance(gradients, tuple) else [y, gradients]
    y, indices = pooling.stochastic_pool(x, 3, 1, layout=layout, rng=1, return_indices=True)
    yield from (indices, pooling.stochastic_pool_backward(y, x, 3, 1, layout=layout, indices=indices))
    yield pooling.max_unpool(y, indices, (90, 110), layout=layout)
    yield from pooling.probabilistic_max_pool(x, 2, layout=layout, rng=1)
    yield pooling.global_avg_pool(x.reshape(-1), layout="L")


@pytest.mark.usefixtures("isa", "no_back_off")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("images", [1, 3])
def test_same_bits_at_every_thread_count(layout, images):
    results = []
    for threads in (1, 2, 3, 7):
        pooling.set_num_threads(threads)
        results.append([array.tobytes() for array in heavy_calls(layout, images)])
    assert all(result == results[0] for result in results)


@pytest.mark.usefixtures("no_back_off")
def test_cancelling_gradients_on_one_pixel():
    grad = np.tile(np.float32([1e8, 1, -1e8]).reshape(3, 1, 1, 1), (500, 256, 1, 1))
    for threads in (1, 2, 5):
        pooling.set_num_threads(threads)
        assert not pooling.roi_align_backward(grad, (1, 256, 2, 2), [[0, 0, 1, 1]] * 1500, 1).any()


@pytest.mark.usefixtures("no_back_off")
def test_an_index_outside_its_window_still_counts():
    pooling.set_num_threads(2)
    indices = np.random.default_rng(0).integers(400 * 400, size=(200, 200))
    for dtype in (np.float32, np.float16):
        gradient = pooling.max_pool_backward(np.ones((200, 200), dtype), (400, 400), 2, layout="HW", indices=indices)
        np.testing.assert_array_equal(gradient.ravel(), np.bincount(indices.ravel(), minlength=400 * 400))


def test_many_python_threads():
    x = np.random.default_rng(0).random((2, 16, 64, 64), np.float32)
    sizes = list(range(1, 12)) * 40
    expected = {size: pooling.avg_pool(x, size, 1) for size in set(sizes)}
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda size: np.array_equal(pooling.avg_pool(x, size, 1), expected[size]), sizes))


def test_the_gil_is_released():
    x, ticks, done = np.ones((16, 512, 512), np.float32), [], threading.Event()

    def tick():
        while not done.is_set():
            ticks.append(None)
            time.sleep(0)

    interval, ticker = sys.getswitchinterval(), threading.Thread(target=tick)
    pooling.lp_pool(x, 3, 1, p=1.5, layout="CHW")
    sys.setswitchinterval(100)  # so that the other thread runs only if the kernel lets it
    try:
        ticker.start()
        before = len(ticks)
        pooling.lp_pool(x, 3, 1, p=1.5, layout="CHW")
        assert len(ticks) > before
    finally:
        done.set()
        sys.setswitchinterval(interval)
        ticker.join()


@needs_openmp
def test_thread_count_follows_the_environment():
    program = "import pooling; print(pooling.get_num_threads())"
    assert run_python(program, OMP_NUM_THREADS="3") == "3\n"
    assert run_python("import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);" + program) == "1\n"
    with threadpoolctl.threadpool_limits(1, "openmp"):
        assert pooling.get_num_threads() == 1
    pooling.set_num_threads(5)
    with pooling.thread_limit(2), ThreadPoolExecutor(1) as other:
        assert (pooling.get_num_threads(), other.submit(pooling.get_num_threads).result()) == (2, 5)
    assert pooling.get_num_threads() == 5


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({}, None),
    ],
)
def test_container_quota(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert _config.cpu_quota(str(tmp_path)) == cores


POOL = "import pooling; pooling.set_num_threads(2); y = pooling.max_pool(np.ones((8, 64, 112, 112), 'f4'), 3, 2, 1)"
TORCH = "import torch; torch.set_num_threads(2); torch.ones(2000, 2000).exp()"


@pytest.mark.parametrize(
    "parent",
    [
        POOL,
        pytest.param(f"import pooling; {TORCH}", marks=needs_torch),
        pytest.param(f"{TORCH}; import pooling", marks=needs_torch),
        pytest.param(TORCH, marks=needs_torch),
    ],
    ids=["we ran threads", "only torch did", "torch was imported first", "we are imported after the fork"],
)
def test_a_forked_child_finishes(parent):
    program = f"""
import os, signal, numpy as np
{parent}
if os.fork() == 0:
    signal.alarm(30)
    {POOL}
    os._exit(int(y.sum() != y.size))
assert os.wait()[1] == 0
{POOL}
print(y.min())
"""
    assert run_python(program) == "1.0\n"


@pytest.mark.parametrize("name", _kernels.AVAILABLE)
def test_the_instruction_set_can_be_forced(name):
    assert f"instruction set: {name}" in run_python("import pooling; pooling.show_config()", POOLING_ISA=name)


def test_importing_loads_no_optional_library():
    modules = set(run_python("import sys, pooling; print(*sys.modules)").split())
    assert not modules & {"torch", "dask", "onnx", "ml_dtypes", "threadpoolctl"}
