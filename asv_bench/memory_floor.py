"""Builds floor.pyx on first use, and works out how much of a problem's input its result depends on."""

import math
import platform
import sys
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup

from pooling._table import Gradient

_HERE = Path(__file__).parent


@cache
def _touch():
    kernels, build = str(_HERE.parent / "pyx"), str(_HERE.parent / "build" / "floor")
    extension = Extension(
        "floor",
        [str(_HERE / "floor.pyx")],
        include_dirs=[kernels, np.get_include()],
        define_macros=[("LANE", "float"), ("LANE_BITS", "32"), ("LANE_IS_FLOAT", "1")],
        extra_compile_args=["-O3", "-fopenmp"] + ["-mavx2"] * (platform.machine() == "x86_64"),
        extra_link_args=["-fopenmp"],
    )
    modules = cythonize(
        extension, build_dir=build, include_path=[kernels], compiler_directives={"cdivision": True}, quiet=True
    )
    setup(name="floor", packages=[], ext_modules=modules, script_args=["-q", "build_ext", "-b", build, "-t", build])
    sys.path.append(build)
    return import_module("floor").touch


def _share_needed(problem):
    """Return the share of x that a forward result depends on."""
    workload, options = problem.workload, problem.options
    if "mask" in options:
        return options["mask"].mean()
    if workload.boxes and workload.row.gradient is not Gradient.SELECTS:
        y = problem.ours()
        gradients = workload.row.backward(np.ones_like(y), *problem.arguments, **problem.keywords)
        gradients = (
            gradients if isinstance(gradients, list) else [gradients[0] if isinstance(gradients, tuple) else gradients]
        )
        return sum(map(np.count_nonzero, gradients)) / sum(gradient.size for gradient in gradients)
    if "stride" in options:
        return math.prod(
            np.minimum(np.divide(options["kernel_size"], options["stride"]), np.ones(len(workload.shape) - 2))
        )
    return 1


def floor_call(problem, results, threads):
    share = 1 if problem.workload.is_backward else _share_needed(problem)
    inputs = [array.ravel("K")[: math.ceil(array.size * share)] for array in problem.inputs]
    return partial(_touch(), inputs, [result.nbytes for result in results], threads)
