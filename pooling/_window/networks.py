"""Networks of comparisons that find some ranks of a window, for pyx/rank/network.pyx to run on rows of windows.

Neighbouring windows share their sorted columns, and the merges of 2, 4, 8, ... columns (after Adams 2021). Whatever the
wanted ranks do not need is dropped.
"""

from functools import cache, lru_cache, reduce
from itertools import count
from typing import NamedTuple

import numpy as np

from pooling._core.arrays import Array

type Wire = tuple[int, int]  # This is a node, and how many pixels further on it is read.
_SMALLER, _LARGER, _BOTH, _GATHER = range(4)


class Network(NamedTuple):
    """The `Comparison` and `Wire` structs of the kernel, and how many rows of scratch they use."""

    steps: Array
    ranks: Array
    rows: int


class _Graph:
    """The first nodes are a window's rows. Step i makes the two nodes from ``rows + 2 * i`` on."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.steps: list[tuple[Wire, Wire | None]] = []

    def compare(self, a: Wire, b: Wire | None) -> list[Wire]:
        """Return the smaller and the larger. Without `b`, the first is `a` gathered from strided windows."""
        node = self.rows + 2 * len(self.steps)
        self.steps.append((a, b))
        return [(node, 0), (node + 1, 0)]

    def merge(self, a: list[Wire], b: list[Wire]) -> list[Wire]:
        """Join two sorted lists by Batcher's odd-even merge."""
        if not (a and b):
            return a or b
        if len(a) == len(b) == 1:
            return self.compare(a[0], b[0])
        (first, *even), odd = self.merge(a[::2], b[::2]), self.merge(a[1::2], b[1::2])
        pairs = [wire for pair in zip(odd, even, strict=False) for wire in self.compare(*pair)]
        return [first, *pairs, *odd[len(even) :], *even[len(odd) :]]

    def sort(self, cells: list[Wire], gathers: bool = False) -> list[Wire]:
        """Sort cells of the window's rows."""
        if len(cells) < 2:
            return [self.compare(cell, None)[0] if gathers else cell for cell in cells]
        half = len(cells) // 2
        return self.merge(self.sort(cells[:half], gathers), self.sort(cells[half:], gathers))

    def pick(self, a: list[Wire], b: list[Wire], rank: int) -> Wire:
        """Find one rank of two sorted lists: of all ways to take ``rank + 1`` cells, the least largest cell."""

        def largest(taken: int) -> Wire:
            ends = a[:taken][-1:] + b[: rank + 1 - taken][-1:]
            return ends[0] if len(ends) == 1 else self.compare(*ends)[1]

        ways = map(largest, range(max(rank + 1 - len(b), 0), min(rank + 1, len(a)) + 1))
        return reduce(lambda best, other: self.compare(best, other)[0], ways)

    def shared_halves(self, width: int, dilation: int) -> tuple[list[Wire], list[Wire]]:
        """Return the sorted cells of two parts of a window that moves by one pixel."""

        def halves(columns: int) -> tuple[list[Wire], list[Wire]]:
            left = 1 << (columns - 1).bit_length() - 1
            return block(left), [(node, shift + left * dilation) for node, shift in block(columns - left)]

        @cache
        def block(columns: int) -> list[Wire]:
            return self.merge(*halves(columns)) if columns > 1 else self.sort([(row, 0) for row in range(self.rows)])

        return halves(width)

    def assemble(self, results: list[Wire]) -> Network:
        """Keep the steps that the results need, and give each node a row of scratch for as long as it is read."""
        extra: dict[int, int] = {}
        last_read: dict[int, int] = {}

        def need(wire: Wire, further: int, when: int) -> None:
            extra[wire[0]] = max(extra.get(wire[0], 0), wire[1] + further)
            last_read.setdefault(wire[0], when)

        for wire in results:
            need(wire, 0, len(self.steps))
        kept = []
        for number, (a, b) in reversed(list(enumerate(self.steps))):
            if made := [node for node in (self.rows + 2 * number, self.rows + 2 * number + 1) if node in extra]:
                further = max(extra[node] for node in made)
                kept.append((number, a, b or a, made, further, b is None))
                need(a, further, number)
                need(b or a, further, number)
        places, fresh, steps = {row: row for row in range(self.rows)}, count(self.rows), []
        free: list[int] = []
        for number, a, b, made, further, gathers in reversed(kept):
            # A step may overwrite what it reads, since it reads ahead of where it writes.
            free += [places[node] for node in {a[0], b[0]} if node >= self.rows and last_read[node] == number]
            places |= {node: free.pop() if free else next(fresh) for node in made}
            kind = _GATHER if gathers else _BOTH if len(made) == 2 else (_SMALLER, _LARGER)[(made[0] - self.rows) % 2]
            steps.append((kind, places[made[0]], places[made[-1]], places[a[0]], a[1], places[b[0]], b[1], further))
        wires = [(places[node], shift) for node, shift in results]
        return Network(np.array(steps, np.intc), np.array(wires, np.intc), next(fresh) - self.rows)


@lru_cache(maxsize=64)
def network(rows: int, width: int, dilation: int, is_strided: bool, shares: bool, ranks: range) -> Network:
    """Return the network that finds some ranks of windows of `rows` rows and `width` columns."""
    graph = _Graph(rows)
    if shares:
        a, b = graph.shared_halves(width, dilation)
    else:
        cells = [(row, column * dilation) for row in range(rows) for column in range(width)]
        a, b = (graph.sort(half, is_strided) for half in (cells[: len(cells) // 2], cells[len(cells) // 2 :]))
    if len(ranks) <= 2:
        return graph.assemble([graph.pick(a, b, rank) for rank in ranks])
    return graph.assemble(graph.merge(a, b)[ranks.start : ranks.stop])
