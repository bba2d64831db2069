"""The one evaluation behind the command, the node, the web page and the scripts."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, partial

from bridge.case import Case
from bridge.catalogue.covariates import Covariate, parse_covariates
from bridge.evaluation.course import course_of
from bridge.evaluation.curve_doubts import curve_doubt
from bridge.evaluation.matching import Chosen, Matcher
from bridge.evaluation.result import ModelResult, Result, Triage
from bridge.evaluation.risk import Situation, evaluate_model
from bridge.reasons import Reason
from bridge.settings import Settings

_default_settings = cache(Settings)


def evaluate(
    case: Case,
    clinical: Mapping[str, object] | None = None,
    *,
    organs: Chosen | None = None,
    settings: Settings | None = None,
) -> Result:
    """Run every model on one case.

    Args:
        case: From `bridge.load`, `Case.from_dvhs` or `Case.from_arrays`.
        clinical: Covariates by key, such as {"site": "larynx", "age": 60}. They override those in DICOM.
        organs: The structure to use for an organ, such as {"parotid_l": "Gland1"}, or "removed".
        settings: The clinic's own organs, models and thresholds.

    Returns:
        Each model's risk as a probability or, where there is none, its range or its reasons.

    Raises:
        InputError: A covariate or an organ is not known by that name, or a value is not allowed.

    >>> from bridge import Case, Dvh
    >>> case = Case.from_dvhs({"Parotid_L": Dvh([0, 50], [1, 0])}, fractions=35)
    >>> [f"{model.ntcp:.0%}" for model in evaluate(case).models.values() if model.status == "ok"]
    ['18%', '36%']
    """
    settings = settings or _default_settings()
    covariates = _of_patient(case) | parse_covariates(clinical or {}, "given", settings.covariate_specs)
    known = {key: covariate.value for key, covariate in covariates.items()}
    matcher = Matcher(organs or {}, settings)
    matched = matcher.organs_of(case)
    course = course_of(case, partial(matcher.reaches_neck, beside=case))
    situation = Situation(
        case,
        course,
        known,
        matcher.organs_of,
        cache(partial(dose_obstacle, settings=settings, chosen=organs)),
    )
    models = {model_id: evaluate_model(model, situation) for model_id, model in settings.library.items()}
    threshold = settings.feeding_tube_threshold
    triage = (
        _triage(next(r for r in models.values() if r.model.feeding_tube), threshold) if threshold else None
    )
    reported = {key: matched[key] for key in settings.reported_organs}
    return Result(case, covariates, reported, models, triage, case.warnings, settings, course)


def _of_patient(case: Case) -> dict[str, Covariate]:
    stated = {"age": case.patient.age_years, "sex": case.patient.sex}
    return parse_covariates(stated, "DICOM" if case.files else "planning system")


def dose_obstacle(case: Case, settings: Settings, chosen: Chosen | None = None) -> Reason | None:
    """Why no model can run on this case, whatever its organs."""
    if case.fractions is None:
        if case.sum_doubt and case.sum_doubt.kind == "course_undecided":  # the course's count is known
            return case.sum_doubt
        return Reason(
            "fractions_unknown",
            " ".join(filter(None, [case.fractions_doubt, "The number of fractions is unknown."])),
        )
    if doubt := case.dose_doubt or curve_doubt(case, chosen or {}, settings):
        return Reason("dose_doubtful", doubt)
    if case.sum_doubt:
        return case.sum_doubt
    if case.rbe_unstated and not settings.ion_dose_includes_rbe:
        return Reason(
            "rbe_unstated",
            "This ion plan has only a PHYSICAL dose, which may lack the RBE and so look about 10% too low. "
            "Export the EFFECTIVE dose.",
        )
    return None


def _triage(result: ModelResult, threshold: float) -> Triage:
    span = (result.ntcp, result.ntcp) if result.ntcp is not None else result.ntcp_range
    if span and span[0] >= threshold:
        return Triage(threshold, "above", result.model.id)
    return Triage(threshold, "below" if span and span[1] < threshold else "undecided", result.model.id)
