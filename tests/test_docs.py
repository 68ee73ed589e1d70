"""Every example in the docstrings, the README, the manual and docs/examples/ runs."""

import doctest
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from support import ROOT

import pooling

ADAPTERS = ("torch", "onnx", "dask", "xarray")
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
MODULES = sorted(
    module.name for module in pkgutil.walk_packages(pooling.__path__, "pooling.") if "_kernels." not in module.name
)
PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))] if ">>>" in page.read_text()]
EXAMPLE_NEEDS = {
    "quickstart": [],
    "coarsen_land": ["matplotlib"],
    "resnet_stem": ["timm"],
    "box_features": ["timm"],
    "zarr_pyramid": ["zarr", "dask"],
}


@pytest.mark.parametrize("adapter", ["", *ADAPTERS])
def test_docstrings(adapter):
    names = {"np": np, "pooling": pooling} | ({adapter: pytest.importorskip(adapter)} if adapter else {})
    chosen = [
        name for name in MODULES if (name.split(".")[1] == adapter if adapter else name.split(".")[1] not in ADAPTERS)
    ]
    if not find_spec("onnxruntime"):
        chosen = [name for name in chosen if name != "pooling.onnx._session"]
    results = [doctest.testmod(importlib.import_module(name), extraglobs=names, optionflags=FLAGS) for name in chosen]
    assert sum(result.attempted for result in results)
    assert not any(result.failed for result in results)


def test_every_public_function_has_an_example():
    assert [name for name in pooling.__all__ if ">>>" not in getattr(pooling, name).__doc__] == []


@pytest.mark.parametrize("name", pooling.__all__)
def test_help_describes_each_parameter(name):
    function = getattr(pooling, name)
    described = re.findall(r"^\**(\w+)(?:, \**(\w+))?(?: :.*)?\n    \S", function.__doc__, re.MULTILINE)
    assert set(inspect.signature(function).parameters) - {"refused"} <= {each for pair in described for each in pair}
    assert "As in :func:" not in function.__doc__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text = page.read_text()
    for adapter in ADAPTERS:
        if f">>> import pooling.{adapter}" in text:
            pytest.importorskip(adapter)
    if not find_spec("onnxruntime"):
        text = re.sub(r"^(>>> .*session\b.*)$", r"\1  # doctest: +SKIP", text, flags=re.MULTILINE)
    examples = doctest.DocTestParser().get_doctest(text.replace("```", "\n```"), {}, page.name, str(page), 0)
    assert not doctest.DocTestRunner(optionflags=FLAGS).run(examples).failed


@pytest.mark.parametrize("example", sorted((ROOT / "docs" / "examples").glob("*.py")), ids=lambda path: path.name)
def test_example(example, tmp_path):
    if missing := [module for module in EXAMPLE_NEEDS[example.stem] if not find_spec(module)]:
        pytest.skip(f"needs {missing}")
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "False" not in done.stdout


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_a_missing_library_names_its_extra(adapter):
    program = f"import sys; sys.modules['{adapter}'] = None; import pooling.{adapter}"
    assert (
        f"pooling-kernels[{adapter}]"
        in subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True).stderr
    )


def test_an_unbuilt_checkout_says_how_to_build():
    program = "import sys; sys.modules['pooling._runtime'] = None; import pooling"
    assert (
        "pip install -e ."
        in subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True).stderr
    )


def test_indices_type_check_as_a_tuple(tmp_path):
    pytest.importorskip("mypy")
    program = """
import numpy as np, pooling
x = np.ones((1, 1, 4, 4))
y, indices = pooling.max_pool(x, 2, layout="NCHW", return_indices=True)
pair: tuple[np.ndarray, np.ndarray] = pooling.roi_pool(x, [[0, 0, 1, 1]], (2, 2), return_indices=True)
alone: np.ndarray = pooling.global_max_pool(x, keepdims=False)
wrong: np.ndarray = pooling.max_pool(x, 2, return_indices=True)  # type: ignore[assignment]
"""
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "-c", program], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stdout
