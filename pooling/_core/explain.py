"""Asking how a call is done."""

from collections.abc import Callable
from typing import Any, NamedTuple

from pooling._runtime import JOURNAL


class Step(NamedTuple):
    """One run of a kernel."""

    engine: str
    instruction_set: str
    lane: str
    way: str
    why: str
    threads: int
    details: dict[str, Any]

    def __str__(self) -> str:
        threads = f"{self.threads} thread" + "s" * (self.threads > 1)
        details = "".join(f"\n  {name}: {value}" for name, value in self.details.items())
        return f"{self.way}, in {self.lane} lanes ({self.instruction_set}) on {threads}\n  why: {self.why}{details}"


class Explanation:
    """How a call was done. Printing it gives a report.

    Attributes
    ----------
    result
        What the function returned.
    steps : list
        Each run of a kernel, with its `lane` type, `instruction_set`, `way`, the reason `why`, `threads` and `details`.
    copies : list of str
        Each array that was copied on the way in or out, and why.
    """

    def __init__(self) -> None:
        self.result: Any = None
        self.steps: list[Step] = []
        self.copies: list[str] = []

    def note(self, variant: str, way: str, why: str, **details: Any) -> None:
        """Record that a kernel is about to run."""
        engine, instruction_set, lane = variant.split("_")
        self.steps.append(Step(engine, instruction_set, lane, way, why, 1, details))

    def note_threads(self, threads: int) -> None:
        """Record how many threads the latest kernel got."""
        self.steps[-1] = self.steps[-1]._replace(threads=max(threads, self.steps[-1].threads))

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.steps), f"copies: {'; '.join(self.copies) or 'none'}"])


def note_copy(what: str, array: Any) -> None:
    """Record a copy, if the call is being explained."""
    if (explanation := JOURNAL.get(None)) is not None:
        explanation.copies.append(f"{what} ({array.nbytes} bytes)")


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """Call a function once, and tell which kernels served it, in which way, and what was copied.

    The names of the ways, and the details, may change in any release.

    Parameters
    ----------
    function : callable
        Any function that pools in this thread, such as :func:`max_pool` or an accelerated model.
    *args, **kwargs
        Its arguments.

    Returns
    -------
    Explanation
        It has the `result`, the `steps` and the `copies`, and prints as a report.

    Examples
    --------
    >>> x = np.ones((1, 8, 32, 32), np.float32)
    >>> pooling.explain(pooling.max_pool, x, 3, 2, 1)
    columns, in float32 lanes (...) on 1 thread
      why: small overlapping squares can keep their last rows in registers
    ...
    copies: none
    """
    if not callable(function):
        raise TypeError(f"function must be callable, as in explain(pooling.max_pool, x, 2), got {function!r:.80}")
    explanation = Explanation()
    with JOURNAL.set(explanation):
        explanation.result = function(*args, **kwargs)
    return explanation
