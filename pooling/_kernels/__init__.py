"""The compiled kernels: one module per source, instruction set and lane type, each loaded on first use."""

import os
from functools import cache
from importlib import import_module
from typing import Any

from pooling._kernels.variants import built_for
from pooling._runtime import INSTRUCTION_SETS

# A module for a missing instruction set crashes as it loads, so only the CPU decides what is available.
AVAILABLE = INSTRUCTION_SETS
instruction_set = os.environ.get("POOLING_ISA") or AVAILABLE[-1]
if instruction_set not in AVAILABLE:
    raise ImportError(
        f"POOLING_ISA={instruction_set!r} is not available on this CPU; use one of {AVAILABLE} or unset it"
    )


@cache
def load(kernel: str, lane: str) -> Any:
    """Return the module of `kernel` that computes in the type named `lane`."""
    return import_module(f"{__name__}.{kernel}_{built_for(instruction_set, lane)}_{lane}")
