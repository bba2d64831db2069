"""A fitted estimator as a model file: calibrated, bounded by its cohort, and with its origin."""

import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bridge import __version__
from bridge.modelling.design import Design, Selection
from bridge.modelling.statistics import Array, calibration_line, logit
from bridge.ntcp.covariates import COVARIATES
from bridge.ntcp.forms import Feature, Formula
from bridge.ntcp.library import builtin_models, write_model
from bridge.ntcp.model import Bounds, CovariateRule, Model, Range, Recalibration

SYNTHETIC_MARK = "SYNTHETIC: "


def model_id(*parts: str) -> str:
    """The parts as an id, with the last one whole."""
    words = [re.sub(r"[^a-z0-9]+", "_", part.lower()).strip("_") for part in parts]
    start = "_".join(filter(None, words[:-1]))
    start = start if start[:1].isalpha() else f"local_{start}".rstrip("_")
    return f"{start[: 63 - len(words[-1])]}_{words[-1]}"


def marked(text: str, synthetic: bool) -> str:
    return SYNTHETIC_MARK + text.removeprefix(SYNTHETIC_MARK) if synthetic else text


def recalibration(outcome: Array, risk: Array) -> Recalibration | None:
    """None where higher risks do not go with more events, or where no finite line exists."""
    intercept, slope = calibration_line(outcome, logit(risk))
    return Recalibration(on="logit", intercept=float(intercept), slope=float(slope)) if slope > 0 else None


def provenance(selection: Selection) -> dict[str, Any]:
    counts = {key: value for key, value in selection.describe().items() if key != "excluded"}
    software = f"ntcp-bridge {__version__}, scikit-learn {version('scikit-learn')}"
    return counts | {"table_sha256": selection.cohort.sha256, "software": software}


def _around(values: Array) -> Bounds:
    """The cohort's span and one SD each way, so that a patient who is merely the next extreme is in range."""
    margin = float(np.nanstd(values)) if np.nanmax(values) > np.nanmin(values) else 1.0
    low, high = (float(f"{end:.5g}") for end in (np.nanmin(values) - margin, np.nanmax(values) + margin))
    return Bounds(min=None if low < 0 <= np.nanmin(values) else low, max=high)


def _metric_bounds(design: Design, formula: Formula) -> dict[str, Bounds]:
    cohort, rows = design.selection.cohort, design.selection.rows
    if not design.gland:
        columns = zip(design.terms, design.x.T, strict=True)
        return {term.metric: _around(column) for term, column in columns if term.metric}
    bounds = {}
    for organs in dict.fromkeys("+".join(feature.organs) for feature in formula.features):
        mean_gy = np.trapezoid(cohort.dvh(organs)[rows], axis=1)
        if np.isfinite(mean_gy).any():
            bounds[Feature.parse(f"{organs}.Mean[Gy]").name] = _around(mean_gy)
    return bounds


def _covariate_rules(design: Design, formula: Formula) -> dict[str, CovariateRule]:
    selection, rules = design.selection, {}
    for key in formula.covariates:
        spec = design.own_covariates[key].spec(key) if key in design.own_covariates else COVARIATES[key]
        seen = selection.known({key: selection.cohort.covariate(spec)})[key]
        if spec.values is None:
            span = float(seen.min()), float(seen.max())
            rules[key] = CovariateRule(**_around(seen).model_dump(), span=span, otherwise="extrapolate")
        elif not design.gland:
            rules[key] = CovariateRule(values=tuple(value for value in spec.values if value in seen))
    baseline = selection.cohort.covariate(COVARIATES["baseline_dysphagia"], needed=False)[selection.rows]
    if not design.gland and (baseline == 0).all():
        rules["baseline_dysphagia"] = CovariateRule(values=(0,), otherwise="extrapolate")
    return rules


def build_model(
    design: Design,
    formula: Formula,
    steps: Sequence[Recalibration],
    *,
    names: Mapping[str, str],
    method: Mapping[str, Any],
    caveats: Sequence[str],
) -> Model:
    """`names` gives the id, title and endpoint; `method` joins the provenance."""
    selection, synthetic = design.selection, design.selection.cohort.synthetic
    fractions = selection.cohort.fractions()[selection.rows]
    if np.isfinite(fractions).any():
        courses = Bounds(min=np.nanmin(fractions), max=np.nanmax(fractions))
    else:
        courses = builtin_models()["dean2018"].range.fractions
        caveats = [*caveats, f"The cohort's fraction counts were not given; the model takes {courses}."]
    origin = provenance(selection)
    return Model.model_validate(
        {
            "id": names["id"],
            "title": marked(names["title"], synthetic),
            "endpoint": marked(names["endpoint"], synthetic),
            "citation": f"Fitted locally on {origin['patients']} {'synthetic ' * synthetic}patients, "
            f"{origin['events']} with the event",
            "synthetic": synthetic,
            "caveats": caveats,
            "provenance": origin | dict(method),
            "own_covariates": design.own_covariates,
            "range": Range(
                fractions=courses,
                one_dose_per_fraction=any(feature.metric.per_fraction for feature in formula.features),
                metrics=_metric_bounds(design, formula),
                covariates=_covariate_rules(design, formula),
            ),
            "formula": formula,
            "recalibration": steps,
        }
    )


def save(model: Model | None, folder: Path, identifier: str) -> str | None:
    """Write the model. Without one, remove an earlier run's file, which this report would seem to back."""
    path = folder / f"{identifier}.toml"
    if model is None:
        path.unlink(missing_ok=True)
        return None
    write_model(model, path)
    return str(path)
