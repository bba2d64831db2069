"""Grows a random forest one level at a time, all trees together.

On a few hundred patients, nearly all of a usual forest's time is the overhead of each tree. Here one sort and
one running sum find the best Gini split of every node on a level. The trees are those of scikit-learn's
RandomForestClassifier, but for the random numbers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, zip_longest

import numpy as np

from bridge.modelling.statistics import Array

_DRAWS_AT_ONCE = 12_000  # keeps a level's arrays in the processor's cache


@dataclass(frozen=True)
class Trees:
    """Nodes in level order over the whole forest, as `bridge.ntcp.fitted_forms.forest_risks` reads them."""

    count: int
    feature: Array  # -1 at a leaf
    threshold: Array
    risk: Array
    importances: Array


def grow(
    x: Array,
    outcome: Array,
    *,
    trees: int,
    max_features: int,
    max_depth: int | None,
    weights: Array,
    random: np.random.Generator,
) -> Trees:
    """Each tree takes a bootstrap sample, drawn in proportion to the weights."""
    patients, features = x.shape
    grower = _Grower(x, outcome, max_features, random)
    batch = max(_DRAWS_AT_ONCE // patients, 1)
    importances = np.zeros((trees, features))
    batches = []
    for first in range(0, trees, batch):
        credit = importances[first : first + batch]
        drawn = random.choice(patients, (len(credit), patients), p=weights / weights.sum())
        batches.append(list(grower.levels(drawn, max_depth, credit)))
    levels = [part for level in zip_longest(*batches) for part in level if part is not None]
    feature, threshold, risk = (np.concatenate(column) for column in zip(*levels, strict=True))
    return Trees(trees, feature, threshold, risk, _shares(_shares(importances).sum(0)))


def _shares(values: Array) -> Array:
    total = values.sum(-1, keepdims=True)
    return values / np.where(total > 0, total, 1)


class _Grower:
    def __init__(self, x: Array, outcome: Array, max_features: int, random: np.random.Generator) -> None:
        self.x, self.outcome, self.max_features, self.random = (
            x,
            outcome.astype(np.int32),
            max_features,
            random,
        )
        self.patients = len(x)
        self.ordered = np.sort(x, axis=0)
        ranks = [
            np.searchsorted(ordered, column) for ordered, column in zip(self.ordered.T, x.T, strict=True)
        ]
        # A sort key holds the node, then the value's rank, then the outcome in its lowest bit.
        self.stride = 2 * self.patients
        fits = self.stride * max(self.patients, _DRAWS_AT_ONCE) < 2**31
        self.keys = (2 * np.array(ranks) + self.outcome).astype(np.int32 if fits else np.int64).ravel()

    def levels(self, drawn: Array, max_depth: int | None, credit: Array) -> Iterator[tuple[Array, ...]]:
        """Each level's features, thresholds and risks. Adds each tree's decreases in impurity to `credit`."""
        tree = np.arange(len(drawn))
        patient = drawn.ravel()  # always grouped by node
        size = np.full(len(drawn), self.patients)
        for depth in count():
            events = np.add.reduceat(self.outcome[patient], np.cumsum(size) - size)
            feature, threshold = np.full(len(size), -1), np.zeros(len(size))
            mixed = (events > 0) & (events < size) & (depth != max_depth)
            if mixed.any():
                feature[mixed], threshold[mixed], gain = self._split(
                    patient[mixed.repeat(size)], size[mixed], events[mixed]
                )
                np.add.at(credit, (tree[mixed], feature[mixed]), gain)
            yield feature, threshold, events / size
            split = feature >= 0
            if not split.any():
                return
            patient, size = patient[split.repeat(size)], size[split]
            right = self.x[patient, feature[split].repeat(size)] > threshold[split].repeat(size)
            child = np.arange(0, 2 * len(size), 2).repeat(size) + right
            patient, size, tree = (
                patient[child.argsort(kind="stable")],
                np.bincount(child),
                tree[split].repeat(2),
            )

    def _split(self, patient: Array, size: Array, events: Array) -> tuple[Array, Array, Array]:
        order = self.random.random((len(size), self.x.shape[1])).argsort(axis=1).T
        feature, threshold, gain = self._best(patient, size, events, order[: self.max_features])
        stuck = feature < 0
        if stuck.any() and self.max_features < len(order):
            # All that it drew was constant, so the node goes on to the first feature that is not.
            feature[stuck], threshold[stuck], gain[stuck] = self._best(
                patient[stuck.repeat(size)], size[stuck], events[stuck], order[:, stuck], first=True
            )
        return feature, threshold, gain

    def _best(
        self, patient: Array, size: Array, events: Array, candidates: Array, first: bool = False
    ) -> tuple[Array, Array, Array]:
        """The best split of each node among candidates[rank, node]; feature -1 where all are constant."""
        nodes, start = np.arange(len(size)), np.cumsum(size) - size
        where = (candidates * self.patients).repeat(size, axis=1)
        where += patient
        keys = self.keys.take(where, mode="clip")
        keys += (nodes * self.stride).astype(keys.dtype).repeat(size)
        keys.sort(axis=1)

        total = size.repeat(size)
        left = np.arange(1, len(patient) + 1) - start.repeat(size)
        running = keys & 1
        running[:, start[1:]] -= events[:-1]
        gain = running.cumsum(axis=1, out=running).astype(np.float32)
        # The decrease in Gini impurity is in proportion to (events on the left - those expected)^2 n / (l r).
        gain -= (left * events.repeat(size) / total).astype(np.float32)
        gain *= gain
        gain *= (total / np.maximum(left * (total - left), 1)).astype(np.float32)
        gain += 1e-20  # a split that gains nothing is still a split
        keys >>= 1
        gain[:, :-1] *= keys[:, :-1] != keys[:, 1:]
        gain[:, start + size - 1] = 0

        best = np.maximum.reduceat(gain, start, axis=1)
        row = (best > 0 if first else best).argmax(axis=0)
        best, feature = best[row, nodes], candidates[row, nodes]
        hits = np.flatnonzero(gain[row.repeat(size), np.arange(len(patient))] == best.repeat(size))
        at = hits[np.searchsorted(hits, start)]
        below, above = (self.ordered[keys[row, at + step] % self.patients, feature] for step in (0, 1))
        middle = below / 2 + above / 2
        return np.where(best > 0, feature, -1), np.where(middle < above, middle, below), best
