"""The few combinations of unknown covariates that decide a range, out of the many that there are."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bridge.catalogue.covariates import Columns, Value, scenarios
from bridge.dose.dvh import Floats
from bridge.errors import InputError
from bridge.ntcp.forms import Logistic
from bridge.ntcp.model import Model

Choices = Mapping[str, Sequence[Value]]
MOST_COMBINATIONS = 100_000
# A difference of risks is flat at its peak, so scores this close together find it to 0.001 points.
_SCORE_BINS, _NUMBER_STEPS = 1024, 257
_ROUGH = 16, 9


def for_risk(model: Model, known: Mapping[str, Value]) -> Columns:
    """Rows of covariates among which the risk, and each term of it, has its lowest and its highest value."""
    return _rows(model, known, model.unknowns(known), bins=1)


def for_difference(model: Model, known: Mapping[str, Value], is_rough: bool = False) -> Columns:
    """Rows of covariates among which a difference between two plans has its extremes.

    A difference of two S-curves peaks between the ends, so these rows cover the scores in between too.
    `is_rough` takes far fewer, and finds the peak to about 1% of itself.
    """
    bins, steps = _ROUGH if is_rough else (_SCORE_BINS, _NUMBER_STEPS)
    choices: dict[str, Sequence[Value]] = dict(model.unknowns(known))
    if isinstance(model.formula, Logistic):
        for key, ends in choices.items():
            if model.specs[key].values is None:
                choices[key] = np.linspace(float(ends[0]), float(ends[-1]), steps).tolist()
    return _rows(model, known, choices, bins)


def _rows(model: Model, known: Mapping[str, Value], choices: Choices, bins: int) -> Columns:
    fixed = {key: known[key] for key in model.covariates if key in known and key not in choices}
    formula = model.formula
    if not (choices and isinstance(formula, Logistic)):
        if math.prod(map(len, choices.values())) > MOST_COMBINATIONS:
            raise InputError("Too many covariates are unknown for this form of model to give a range.")
        return scenarios(fixed, choices) if choices else {key: np.array([fixed[key]]) for key in fixed}
    added = {key: np.array(values) for key, values in choices.items() if key != formula.by}
    by = formula.by or ""
    settings = [{by: value} for value in choices[by]] if by in choices else [{}]
    blocks = [_term_by_term(formula, fixed | setting, added, bins) for setting in settings]
    return {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}


def _term_by_term(formula: Logistic, fixed: Mapping[str, Value], added: Columns, bins: int) -> Columns:
    """Add one covariate at a time, and keep only the lowest and the highest score in each bin."""
    scores, picks = np.zeros(1), np.empty((1, 0), dtype=int)
    for key, values in added.items():
        part = formula.part_of(key, scenarios(fixed, {key: values.tolist()}))
        scores = np.add.outer(scores, part).ravel()
        kept = _ends_of_bins(scores, bins)
        scores, picks = scores[kept], np.column_stack([picks[kept // len(part)], kept % len(part)])
    # With every value in some row, each single term reaches its own extremes too.
    counts = np.array([len(values) for values in added.values()], dtype=int)
    picks = np.concatenate([picks, np.arange(counts.max(initial=0))[:, None] % counts])
    columns = {key: np.full(len(picks), value) for key, value in fixed.items()}
    return columns | {key: values[pick] for (key, values), pick in zip(added.items(), picks.T, strict=True)}


def _ends_of_bins(scores: Floats, bins: int) -> NDArray[Any]:
    order = scores.argsort()
    above = scores[order] - scores[order[0]]
    places = np.minimum((above / (above[-1] or 1.0) * bins).astype(int), bins - 1)
    is_end = np.ones(len(order), bool)
    is_end[1:-1] = places[2:] > places[:-2]
    return order[is_end]


def crossed(model: Model, x: Floats, columns: Columns) -> tuple[Floats, Columns]:
    """Each row of dose inputs with each row of covariates."""
    if len(x) == 1:
        return model.rows(x, columns)
    count = max(map(len, columns.values()), default=1)
    if count == 1:
        return x, {key: column.repeat(len(x)) for key, column in columns.items()}
    return x.repeat(count, axis=0), {key: np.tile(column, len(x)) for key, column in columns.items()}
