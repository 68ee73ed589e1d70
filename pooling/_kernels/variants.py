"""Which kernels are built, and what each lane type can do. The build and the loader both read it here."""

from typing import NamedTuple


class Lane(NamedTuple):
    """A type in which kernels compute."""

    c_type: str
    bits: int
    sums: bool = True
    locates: bool = True
    # The element types that its kernels convert as they load, each with the maxima and minima that it is asked for:
    # "all", "dense" (with a mask or indices; else half floats go as uint16) or "none" (they have lanes of their own).
    loads: tuple[tuple[str, str], ...] = ()


LANES = {
    "float32": Lane(
        "float",
        32,
        loads=(("uint8", "none"), ("uint16", "none"), ("int16", "all"), ("float16", "dense"), ("bfloat16", "dense")),
    ),
    "float64": Lane("double", 64),
    "uint8": Lane("uint8_t", 8, sums=False, locates=False),
    "uint16": Lane("uint16_t", 16, locates=False, loads=(("uint8", "none"),)),
    "uint32": Lane("uint32_t", 32, sums=False, locates=False),
    "int64": Lane("int64_t", 64),
}
ENGINES = {
    "window": tuple(LANES),
    "rank": ("float32", "float64", "uint8", "uint16", "int64"),
    "region": ("float32", "float64"),
    "probabilistic": ("float32", "float64"),
}


def built_for(instruction_set: str, lane: str) -> str:
    """Return the instruction set of the kernels that serve a lane type. AVX-512 has only float32, for a short build."""
    return "avx2" if instruction_set == "avx512" and lane != "float32" else instruction_set
