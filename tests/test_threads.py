"""Thread counts, forks, and calls from many Python threads."""

import asyncio
import contextvars
import os
import subprocess
import sys
import sysconfig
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


@needs_openmp
@pytest.mark.usefixtures("isa", "no_back_off")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("images", [1, 3])
def test_same_bits_at_every_thread_count(layout, images):
    results = []
    for threads in (1, 2, 3, 7):
        pooling.set_num_threads(threads)
        before = _runtime.count_threaded_calls()
        results.append([array.tobytes() for array in heavy_calls(layout, images)])
        assert (_runtime.count_threaded_calls() - before > 20) == (threads > 1)
    assert all(result == results[0] for result in results)


def at_each_thread_count(call):
    results = []
    for threads in (1, 2, 5):
        pooling.set_num_threads(threads)
        before = _runtime.count_threaded_calls()
        results.append(call().tobytes())
        assert (_runtime.count_threaded_calls() > before) == (threads > 1)
    return set(results)


@needs_openmp
@pytest.mark.usefixtures("isa", "no_back_off")
@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize(("channels", "bins"), [(256, 14), (100, 21), (64, 30)])
def test_deformed_bins_have_the_same_bits(layout, channels, bins):
    rng = np.random.default_rng(0)
    x = to_layout(rng.standard_normal((1, channels, 50, 50), np.float32), layout)
    rois, offsets = np.sort(rng.random((100, 2, 2)) * 50, 1).reshape(100, 4), rng.standard_normal((100, 2, bins, bins))
    assert len(at_each_thread_count(lambda: pooling.deformable_ps_roi_pool(x, rois, offsets, bins, layout=layout))) == 1


@needs_openmp
@needs_torch
@pytest.mark.usefixtures("no_back_off")
@pytest.mark.parametrize("operator", [pooling.avg_pool, pooling.max_pool])
def test_flushing_denormals_changes_no_bit(operator):
    import torch

    x = np.full((1, 16, 200, 200), 1e-40, np.float32)
    expected = x[..., ::2, ::2].tobytes()
    operator(x, 2)
    is_flushing = torch.set_flush_denormal(True)
    try:
        assert at_each_thread_count(lambda: operator(x, 2)) == {expected}
        assert not (x * 1).any() or not is_flushing
    finally:
        torch.set_flush_denormal(False)


@needs_openmp
def test_threads_back_off_after_a_loss_and_return():
    program = """
import time, numpy as np, pooling
from pooling._runtime import back_off, count_threaded_calls
pooling.set_num_threads(2)
x = np.ones((8, 64, 112, 112), "f4")
pauses = [back_off(0.001) for _ in range(5)]
print([round(pause * 1000) for pause in pauses], back_off(0), back_off(60))
pooling.max_pool(x, 2)
print(count_threaded_calls())
back_off(1e-4)
time.sleep(0.1)
pooling.max_pool(x, 2)
print(count_threaded_calls())
"""
    assert run_python(program) == "[2, 8, 32, 64, 64] 0.0 2.0\n0\n1\n"


@needs_openmp
def test_the_least_limit_holds_in_each_context():
    async def task(limit):
        with pooling.thread_limit(limit):
            await asyncio.sleep(0)
            return pooling.get_num_threads()

    async def interleaved():
        return await asyncio.gather(task(1), task(3), task(2))

    pooling.set_num_threads(4)
    with pooling.thread_limit(1), pooling.thread_limit(2):
        assert pooling.get_num_threads() == 1
    assert asyncio.run(interleaved()) == [1, 3, 2]
    assert pooling.get_num_threads() == 4


@pytest.mark.usefixtures("no_back_off")
def test_cancelling_gradients_on_one_pixel():
    grad = np.tile(np.float32([1e8, 1, -1e8]).reshape(3, 1, 1, 1), (500, 256, 1, 1))
    for threads in (1, 2, 5):
        pooling.set_num_threads(threads)
        # A few boxes are added in order in float32, and many in float64.
        assert not pooling.roi_align_backward(grad[:300], (1, 256, 2, 2), [[0, 0, 1, 1]] * 300, 1).any()
        assert (pooling.roi_align_backward(grad, (1, 256, 2, 2), [[0, 0, 1, 1]] * 1500, 1)[..., 0, 0] == 500).all()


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


def test_many_threads_with_many_shapes():
    """The threads fight over the slots of recent plans, and over the plans that an engine makes late."""
    x, start = np.arange(400.0), threading.Barrier(8)

    def churn(seed):
        start.wait()
        for length in np.random.default_rng(seed).integers(2, 200, 3000).tolist():
            view = x[: 2 * length : 1 + length % 2]
            assert pooling.global_max_pool(view, keepdims=False) == view[-1]

    with ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(churn, range(8)))) == 8


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_the_gil_stays_off():
    program = """
import sys, numpy as np, pooling
x = np.ones((1, 1, 4, 4))
pooling.max_pool(x, 2), pooling.roi_pool(x, [[0, 0, 1, 1]], 1), pooling.probabilistic_max_pool(x, 2)
print(sys._is_gil_enabled())
"""
    assert run_python(program) == "False\n"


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
    assert run_python("import os, pooling; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);" + program) == "1\n"
    assert run_python("import pooling; pooling.set_num_threads(2);" + program, OMP_THREAD_LIMIT="1") == "1\n"
    with threadpoolctl.threadpool_limits(1, "openmp"):
        assert pooling.get_num_threads() == 1
    pooling.set_num_threads(5)
    with pooling.thread_limit(2), ThreadPoolExecutor(1) as other:
        elsewhere = other.submit(contextvars.Context().run, pooling.get_num_threads).result()
        assert (pooling.get_num_threads(), elsewhere) == (2, 5)
    assert pooling.get_num_threads() == 5


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({}, None),
        ({"cpu.max": "max 100000", "a/cpu.max": "300000 100000", "a/b/cpu.max": "500000 100000"}, 3),
        ({"cpu/c/cpu.cfs_quota_us": "200000", "cpu/c/cpu.cfs_period_us": "100000"}, 2),
        *[({"cpu.max": odd}, None) for odd in ("5", "5 0", "1 2 3", "² 5", "5 x")],
    ],
)
def test_container_quota(tmp_path, files, cores):
    for name, text in (files | {"groups": "0::/a/b\n4:cpu,cpuacct:/c\n3:memory:/d\nnonsense\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert _config.cpu_quota(str(tmp_path), str(tmp_path / "groups")) == cores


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
    os._exit(int(y.sum() != y.size or (pooling._runtime.OPENMP and pooling.get_num_threads() != 2)))
assert os.wait()[1] == 0
{POOL}
print(y.min())
"""
    assert run_python(program) == "1.0\n"


@needs_openmp
@pytest.mark.parametrize("method", ["forkserver", "fork"])
def test_workers_have_threads_only_if_they_ask(tmp_path, method):
    (tmp_path / "main.py").write_text(f"""
import multiprocessing, numpy as np, pooling
from pooling import _runtime

def work():
    default, before = pooling.get_num_threads(), _runtime.count_threaded_calls()
    _runtime.hold_back_off(True)
    {POOL.removeprefix("import pooling; ")}
    return default, _runtime.count_threaded_calls() - before, float(y.min())

if __name__ == "__main__":
    work()
    with multiprocessing.get_context("{method}").Pool(1) as pool:
        print(pool.apply(work))
""")
    done = subprocess.run([sys.executable, tmp_path / "main.py"], capture_output=True, text=True, timeout=120)
    assert done.stdout == "(1, 1, 1.0)\n", done.stderr


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    "call",
    [
        "stochastic_pool(np.ones((3000, 3000), 'f4'), 301, 1, layout='HW')",
        "max_pool(np.ones((9000, 9000), 'f4'), 4001, 1, layout='HW', return_indices=True, out=out)",
        "roi_align_backward(np.ones((40000, 8, 1, 1)), (1, 8, 999, 999), [[0, 0, 999, 999]] * 40000, 1)",
    ],
    ids=["draws", "out", "boxes"],
)
@pytest.mark.bulky
def test_a_signal_stops_a_long_call(call, threads):
    """Each of these calls would take minutes, and so outlast the time that `run_python` allows."""
    program = f"""
import signal, numpy as np, pooling
pooling.set_num_threads({threads})
out = np.zeros((5000, 5000), "f4")
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 1)
try:
    pooling.{call}
except KeyboardInterrupt:
    print(out.any(), pooling.max_pool([1, 2], 2, layout="L"))
"""
    assert run_python(program) == "False [2]\n"


@pytest.mark.parametrize("name", _kernels.AVAILABLE)
def test_the_instruction_set_can_be_forced(name):
    assert f"instruction set: {name}" in run_python("import pooling; pooling.show_config()", POOLING_ISA=name)


def test_importing_loads_no_optional_library():
    modules = set(run_python("import sys, pooling; print(*sys.modules)").split())
    assert not modules & {"torch", "dask", "onnx", "ml_dtypes", "threadpoolctl"}
