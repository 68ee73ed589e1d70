"""Translate each Cython source once, then compile it for every instruction set and lane type."""

import os
import platform
import re
import sys
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from numpy import get_include
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

GENERATED = Path("build", "cython")
LANE_TYPES = {
    "float32": ("float", 32),
    "float64": ("double", 64),
    "uint8": ("uint8_t", 8),
    "uint16": ("uint16_t", 16),
    "int64": ("int64_t", 64),
}
CALL_PATH = ["_runtime", "_operands", "_windows"]  # built once; the first alone uses OpenMP
KERNELS = {"window": list(LANE_TYPES), "region": ["float32", "float64"], "probabilistic": ["float32", "float64"]}
INSTRUCTION_SETS = {"baseline": []}
if os.environ.get("_PYTHON_HOST_PLATFORM", platform.machine()).endswith("x86_64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma", "-mf16c"]
    INSTRUCTION_SETS["avx512"] = INSTRUCTION_SETS["avx2"] + ["-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]

# Contraction would move bin edges, and integer sums wrap as NumPy's do. Dropping errno and traps changes no result.
FLAGS = ["-O3", "-g0", "-fwrapv", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
FLAGS += [
    "-fno-inline-functions-called-once",
    "-fno-inline-functions",
]  # a kernel in its own function keeps its registers
FLAGS += ["-fno-tree-slp-vectorize"]  # it joins fields that were just stored one by one, which stalls the load
FLAGS += ["-Wno-unused-function", "-Wno-psabi", "-Wno-overflow"]  # about code that a lane type never reaches
FLAGS += os.environ.get("POOLING_CFLAGS", "").split()  # unlike CFLAGS, these come last and so win
DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True, "auto_pickle": False}


def translate(name: str, path: str) -> Extension:
    source = Extension(name, [path])
    return cythonize(source, build_dir=str(GENERATED), include_path=["pyx"], compiler_directives=DIRECTIVES)[0]


def variant(kernel: str, translated: str, instruction_set: str, lane: str) -> Extension:
    """Return the extension that compiles a translated kernel under its own name and macros."""
    name = f"{kernel}_{instruction_set}_{lane}"
    c_type, bits = LANE_TYPES[lane]
    stub = GENERATED / f"{name}.c"
    stub.write_text(f'#include "{Path(translated).relative_to(GENERATED)}"\n')
    macros = {
        f"PyInit_{kernel}": f"PyInit_{name}",
        "LANE": c_type,
        "LANE_BITS": bits,
        "LANE_IS_FLOAT": int(lane.startswith("float")),
        # The kernels rely on inlining to turn constant arguments into separate loops.
        "CYTHON_INLINE": "inline __attribute__((always_inline))",
    }
    return Extension(
        f"pooling._kernels.{name}",
        [str(stub)],
        include_dirs=["pyx"],
        define_macros=[(key, str(value)) for key, value in macros.items()],
        extra_compile_args=FLAGS + INSTRUCTION_SETS[instruction_set],
    )


def extensions() -> list[Extension]:
    modules = [translate(f"pooling.{name}", f"pyx/pooling/{name}.pyx") for name in CALL_PATH]
    for module in modules:
        module.include_dirs.append(get_include())
        module.extra_compile_args += FLAGS
    for kernel, lanes in KERNELS.items():
        (translated,) = translate(f"pooling._kernels.{kernel}", f"pyx/{kernel}.pyx").sources
        builds = [(isa, lane) for lane in lanes for isa in INSTRUCTION_SETS if isa != "avx512" or lane == "float32"]
        builds = [each for each in builds if re.search(os.environ.get("POOLING_ONLY", ""), "_".join((kernel, *each)))]
        modules += [variant(kernel, translated, isa, lane) for isa, lane in builds]
    return modules


class BuildWithOpenMP(build_ext):
    """Give OpenMP to the one module that uses it, if the compiler has it."""

    def has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=["-fopenmp"])
            except CompileError, LinkError:
                return False
        return True

    def build_extensions(self) -> None:
        # On macOS a second OpenMP runtime beside PyTorch's crashes the process.
        if sys.platform != "darwin" and self.has_openmp():
            self.extensions[0].extra_compile_args.append("-fopenmp")
            self.extensions[0].extra_link_args.append("-fopenmp")
        else:
            self.warn("building without OpenMP: every call will run on one thread")
        super().build_extensions()


if __name__ == "__main__":
    setup(
        ext_modules=extensions(),
        cmdclass={"build_ext": BuildWithOpenMP},
        options={"build_ext": {"parallel": os.cpu_count()}},
    )
