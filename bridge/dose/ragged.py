"""Index arithmetic for runs of differing length, which takes the place of loops in Python."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]


def expand(starts: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """Every member of the runs `start ... start + count - 1`: the run that it is in, and its value."""
    run = np.arange(len(counts)).repeat(counts)
    return run, np.arange(len(run)) + (starts - counts.cumsum() + counts)[run]


def batches(counts: Indices, size: int) -> Iterator[slice]:
    """Consecutive runs with about `size` members together, so that temporaries stay in the cache."""
    ends = counts.cumsum()
    cuts = [0, *(ends.searchsorted(np.arange(size, ends[-1], size)) + 1).tolist(), len(counts)]
    return (slice(start, stop) for start, stop in pairwise(cuts) if stop > start)


def totals(run: Indices, values: NDArray[Any], runs: int) -> NDArray[Any]:
    """The sum of the values in each run."""
    return np.bincount(run, values, runs)
