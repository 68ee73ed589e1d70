"""Translate each Cython file once, compile it for every variant that needs it, and link the engines.

An engine is one module of pyx/engines/ with the files that it cimports. Those files are translated like modules, but
are linked into the engine as plain objects and never imported, so they may hold nothing but `nogil` code.
POOLING_ONLY is a pattern for the names of the engines to build, such as `window_avx2_float32`.
"""

import hashlib
import os
import platform
import re
import runpy
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

from Cython.Build import cythonize
from numpy import get_include
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError
from setuptools.modified import newer_group

PYX, GENERATED = Path("pyx"), Path("build", "cython")
VARIANTS = runpy.run_path("pooling/_kernels/variants.py")
# These modules are built once, for the baseline.
COMMON = {
    "pooling._runtime": "runtime/threads.pyx",
    "pooling._operands": "pooling/_operands.pyx",
    "pooling._windows": "pooling/_windows.pyx",
    "pooling._recent": "pooling/_recent.pyx",
    "pooling._planner": "engines/planner.pyx",
}
# These files are compiled again for each type that a lane type loads, and their entry is renamed after it.
FOR_EACH_SOURCE = {"fold/kernels.pyx": "fold", "fold/scans.pyx": "scan", "fold/hiding.pyx": "hide"}
INSTRUCTION_SETS = {"baseline": []}
if os.environ.get("_PYTHON_HOST_PLATFORM", platform.machine()).endswith("x86_64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma", "-mf16c"]
    INSTRUCTION_SETS["avx512"] = INSTRUCTION_SETS["avx2"] + ["-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]

# Contraction would move bin edges, and integer sums wrap as NumPy's do. Dropping errno and traps changes no result.
FLAGS = ["-O3", "-g0", "-fwrapv", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fvisibility=hidden"]
# A kernel in its own function keeps its registers.
FLAGS += ["-fno-inline-functions-called-once", "-fno-inline-functions"]
FLAGS += ["-fno-tree-slp-vectorize"]  # It joins fields that were just stored one by one, which stalls the load.
FLAGS += ["-fno-lto"]  # Conda's Pythons ask for it, which would compile every engine again as it is linked.
FLAGS += ["-Wno-unused", "-Wno-psabi", "-Wno-overflow"]  # These are about code that a lane type never reaches.
USER_FLAGS = os.environ.get("POOLING_CFLAGS", "").split()  # Unlike CFLAGS, these come last and so win.
WITHOUT_LOOPS = ["engines/window.pyx", "engines/rank.pyx", "engines/planner.pyx"]  # These gain nothing from -O3.
# Few x86 processors lack AVX2. For those, this level compiles in half the time, and runs 5% slower on average.
FALLBACK_FLAGS = ["-O1", "-fpeel-loops", "-ftree-vectorize", "-w"] * ("avx2" in INSTRUCTION_SETS)
# The kernels rely on inlining to turn constant arguments into separate loops.
INLINING = {"CYTHON_INLINE": "inline __attribute__((always_inline))"}
# Reading these headers takes half the time of a small file, so they are precompiled for each variant.
PRELUDE = '#include <Python.h>\n#include <stdatomic.h>\n#include "simd/vector.h"\n'
PRELUDE_MACROS = ("PyMODINIT_FUNC", "LANE", "LANE_BITS", "LANE_IS_FLOAT")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "freethreading_compatible": True,
}


class Unit(NamedTuple):
    """One run of the C compiler."""

    path: str
    macros: tuple[tuple[str, str], ...] = ()
    flags: tuple[str, ...] = ()

    @property
    def prelude(self) -> Unit | None:
        """The headers that it shares with the other linked files of its variant, if it is one of those."""
        macros = tuple(pair for pair in self.macros if pair[0] in PRELUDE_MACROS)
        return Unit("prelude", macros, self.flags) if len(macros) == len(PRELUDE_MACROS) else None


def unit(path: str, macros: dict, flags: list[str]) -> Unit:
    return Unit(path, tuple((key, str(value)) for key, value in macros.items()), tuple(flags))


@cache
def linked_files(path: str) -> frozenset[str]:
    """Return the .pyx files that a file needs through its cimports."""
    names = re.findall(r"^from (\w+)\.(\w+) cimport", (PYX / path).read_text(), re.MULTILINE)
    found = {f"{folder}/{name}.{ending}" for folder, name in names if folder != "pooling" for ending in ("pxd", "pyx")}
    found = {each for each in found if (PYX / each).exists()}
    return frozenset(each for each in found.union(*map(linked_files, found)) if each.endswith(".pyx"))


def lane_macros(lane) -> dict:
    loads = {f"LOADS_{name.upper()}": int(name in dict(lane.loads)) for name, _ in VARIANTS["LANES"]["float32"].loads}
    kind = {"LANE": lane.c_type, "LANE_BITS": lane.bits, "LANE_IS_FLOAT": int(lane.c_type in ("float", "double"))}
    return INLINING | loads | kind | {"SUMS": int(lane.sums), "LOCATES": int(lane.locates)}


def source_macros(entry: str, name: str, selects: str) -> dict:
    return {
        f"{entry}_lanes": f"{entry}_{name}",
        "SOURCE": "LANE" if name == "lanes" else "uint16_t" if "float" in name else f"{name}_t",
        "SOURCE_NAME": name,
        "IS_NATIVE": int(name == "lanes"),
        "SELECTS": int(selects == "all"),
        "SELECTS_DENSELY": int(selects == "dense"),
        "HIDES_SELECTING": int(selects != "none"),
    }


def linked_units(path: str, lane=None, flags: tuple[str, ...] = ()) -> list[Unit]:
    units = []
    for each in sorted(linked_files(path)):
        # The compiler drops the code that would import a file, once nothing exports it.
        macros = {"PyMODINIT_FUNC": "static PyObject*"}
        if each.startswith("plan/"):
            units.append(unit(each, macros | INLINING, []))
        elif each in FOR_EACH_SOURCE:
            for name, selects in [("lanes", "all"), *lane.loads]:
                own = source_macros(FOR_EACH_SOURCE[each], name, selects)
                own[f"__pyx_module_is_main_{each.removesuffix('.pyx').replace('/', '__')}"] = (
                    f"{Path(each).stem}_{name}"
                )
                units.append(unit(each, macros | lane_macros(lane) | own, flags))
        else:
            units.append(unit(each, macros | lane_macros(lane), flags))
    return units


def modules() -> dict[str, list[Unit]]:
    found = {name: [Unit(path), *linked_units(path)] for name, path in COMMON.items()}
    for engine, lanes in VARIANTS["ENGINES"].items():
        for lane_name in lanes:
            for instruction_set in {VARIANTS["built_for"](each, lane_name) for each in INSTRUCTION_SETS}:
                name, path = f"{engine}_{instruction_set}_{lane_name}", f"engines/{engine}.pyx"
                lane, flags = VARIANTS["LANES"][lane_name], INSTRUCTION_SETS[instruction_set]
                if instruction_set == "baseline" and lane_name != "float64":  # On those lanes, GCC 12 would crash.
                    flags = FALLBACK_FLAGS
                macros = lane_macros(lane) | {f"PyInit_{engine}": f"PyInit_{name}", "VARIANT": f'"{name}"'}
                if re.search(os.environ.get("POOLING_ONLY", ""), name):
                    found[f"pooling._kernels.{name}"] = [unit(path, macros, flags), *linked_units(path, lane, flags)]
    return found


def module_name(path: str) -> str:
    names = {common: name for name, common in COMMON.items()}
    return names.get(path) or path.removesuffix(".pyx").replace("engines/", "pooling._kernels.").replace("/", ".")


def translation_of(each: Unit) -> str:
    return str(GENERATED / PYX / Path(each.path).with_suffix(".c"))


class Build(build_ext):
    """Compile the units of all modules side by side, each only if it has changed, and then link the modules."""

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

    def flags_of(self, each: Unit) -> list[str]:
        flags = [*FLAGS, *each.flags, *["-O1"] * (each.path in WITHOUT_LOOPS), *USER_FLAGS]
        return flags + self.openmp * (each.path == COMMON["pooling._runtime"])

    def folder_of(self, each: Unit) -> str:
        # A linked file uses nothing of Python's, so the builds for all versions share its object.
        is_shared = "PyMODINIT_FUNC" in dict(each.macros)
        recipe = each.macros, self.flags_of(each), self.plat_name, os.environ.get("CC"), os.environ.get("CFLAGS")
        objects = Path(self.build_temp).with_name("linked") if is_shared else Path(self.build_temp)
        return str(objects / hashlib.sha256(repr(recipe).encode()).hexdigest()[:12])

    def object_of(self, each: Unit) -> str:
        return self.compiler.object_filenames([translation_of(each)], output_dir=self.folder_of(each))[0]

    def is_stale(self, each: Unit) -> bool:
        return self.force or newer_group([translation_of(each), str(PYX / "simd" / "vector.h")], self.object_of(each))

    def run_compiler(self, each: Unit, source: str, folder: str, *options: str) -> str:
        includes = [str(PYX), get_include()]
        return self.compiler.compile([source], folder, list(each.macros), includes, 0, options, self.flags_of(each))[0]

    def precompile(self, prelude: Unit, scratch: str) -> list[str]:
        """Return the options with which a file starts from precompiled headers."""
        header = Path(tempfile.mkdtemp(dir=scratch), "prelude.c")
        header.write_text(PRELUDE)
        Path(self.run_compiler(prelude, str(header), scratch, "-x", "c-header")).rename(f"{header}.gch")
        return ["-include", str(header)]

    def compile_units(self, units: list[Unit]) -> None:
        preludes = {each.prelude for each in units} - {None}
        with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.process_cpu_count()) as pool:
            options = dict(zip(preludes, pool.map(lambda each: self.precompile(each, scratch), preludes), strict=True))

            def compile_unit(each: Unit) -> str:
                return self.run_compiler(
                    each, translation_of(each), self.folder_of(each), *options.get(each.prelude, ())
                )

            list(pool.map(compile_unit, units))

    def build_extensions(self) -> None:
        # On macOS a second OpenMP runtime beside PyTorch's crashes the process.
        self.openmp = ["-fopenmp"] if sys.platform != "darwin" and self.has_openmp() else []
        if not self.openmp:
            self.warn("building without OpenMP: every call will run on one thread")
        # The slowest units go first, so that no core is left waiting for one of them at the end.
        units = sorted({*sum(MODULES.values(), [])}, key=lambda each: (each.path not in FOR_EACH_SOURCE, each))  # noqa: RUF017
        sources = [Extension(module_name(path), [str(PYX / path)]) for path in {each.path: None for each in units}]
        cores = os.process_cpu_count()
        cythonize(
            sources, build_dir=str(GENERATED), include_path=[str(PYX)], compiler_directives=DIRECTIVES, nthreads=cores
        )
        self.compile_units([each for each in units if self.is_stale(each)])
        for extension in self.extensions:
            extension.extra_objects = extension.depends = [*map(self.object_of, MODULES[extension.name])]
            extension.extra_link_args = self.openmp * (extension.name == "pooling._runtime")
        super().build_extensions()


MODULES = modules()

if __name__ == "__main__":
    setup(ext_modules=[Extension(name, []) for name in MODULES], cmdclass={"build_ext": Build})
