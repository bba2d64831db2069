"""Evaluates DVHs that a script posts. Nothing of them is kept."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bridge.case import Case, Patient
from bridge.catalogue.covariates import parse_covariates
from bridge.catalogue.organs import OrganChoice
from bridge.catalogue.other_structures import is_outline, is_target
from bridge.dose.dvh import Dvh
from bridge.errors import InputError, InputProblem
from bridge.evaluation.evaluate import evaluate
from bridge.evaluation.matching import find_organs
from bridge.inputs.dvh_files.curves import GY_PER_UNIT, by_name, from_cumulative
from bridge.inputs.dvh_files.differential import differential_doubts, has_hump
from bridge.optimise.advice import advise, is_serial
from bridge.plans import MOST_COURSE_GY
from bridge.reasons import Reason
from bridge.rules import outside_grid
from bridge.settings import Settings
from dicom_node.ledger.clinical import Known
from dicom_node.service import Service
from dicom_node.web.plain_summary import plain_summary
from dicom_node.web.replies import Evaluated, Evaluation, OrganNames, Problem
from dicom_node.web.requests import PostedPlan, RoiNames, Structure

_REQUEST = "the request"
_COUNTED_TWICE = (
    "The sum gives its highest target {:.0f} Gy, so one plan probably replaces some fractions of another. "
    "Sum only the fractions that are given of each."
)
_WHOLE_VOLUME = {"fraction": 1.0, "percent": 100.0, "cc": None}
_STATE_VOLUME = "Send the cumulative DVH and, if this is one, the structure's volume_cc with it."


def organs_among(asked: RoiNames, settings: Settings) -> OrganNames:
    """Sort a plan's ROI names into organs, targets, serial organs and the body outline."""
    names = list(dict.fromkeys(asked.roi_names))
    by_name = find_organs(names, settings)
    organs = {organ: by_name[organ][1] for organ in settings.reported_organs}
    settings.all_organs.check(asked.organs, "organs")
    for organ, roi in asked.organs.items():
        is_removed = OrganChoice(roi, _REQUEST).is_removal
        if not is_removed and roi not in names:
            raise InputError(f"{roi!r}, chosen as {organ}, is not among the plan's ROIs.", "organs")
        organs[organ] = [] if is_removed else [roi]
    return OrganNames(
        rois=list(dict.fromkeys(roi for found in organs.values() for roi in found)),
        organs=organs,
        targets=list(filter(is_target, names)),
        serial=list(filter(is_serial, names)),
        outline=next(filter(is_outline, names), None),
    )


def _curve(structure: Structure, plan: PostedPlan) -> Dvh | str:
    """A structure's course DVH, or why it has none: one bad organ leaves the other models their numbers."""
    gy_per_unit = GY_PER_UNIT[plan.dose_unit.lower()] * (plan.fractions if plan.dose_per == "fraction" else 1)
    # A planning system's rounding may leave a value just under 0.
    dose_gy, volume = gy_per_unit * np.maximum(structure.dose, 0), np.maximum(structure.volume, 0)
    if reason := outside_grid(structure.coverage):
        return reason
    try:
        return from_cumulative(dose_gy, volume, _WHOLE_VOLUME[plan.volume_unit], structure.volume_cc)
    except InputError as error:
        return error.message


def _maybe_differential(
    dvhs: Mapping[str, Dvh | str], plan: PostedPlan, settings: Settings
) -> dict[str, str]:
    """Why each curve in cc with no stated volume may be differential, for those that may."""
    unstated = {
        name: posted for name, posted in zip(dvhs, plan.structures, strict=False) if not posted.volume_cc
    }
    if plan.volume_unit != "cc" or not unstated:
        return {}
    organs = {roi: organ for organ, (_, rois) in find_organs(unstated, settings).items() for roi in rois}
    organs |= {
        roi.strip().casefold(): organ for organ, roi in plan.organs.items() if organ in settings.all_organs
    }
    usual_cc = {
        name: settings.all_organs[organ].usual_cc
        for name, posted in unstated.items()
        if (organ := organs.get(posted.name.casefold()) or organs.get(name))
    }
    humped = (name for name, each in unstated.items() if has_hump(np.array(each.dose), np.array(each.volume)))
    curves = {name: dvh for name, dvh in dvhs.items() if isinstance(dvh, Dvh)}
    doubts = differential_doubts(curves, usual_cc, next(humped, None), _STATE_VOLUME)
    return {name: f"{name}: {doubt}" for name, doubt in doubts.items() if name in unstated}


def _without_token(plan: PostedPlan) -> Known:
    """The same for every patient, so that it does not tell whom the node knows."""
    unused = "Covariates that the node may have for this patient were not used: the request had no token."
    return Known({}, [unused] if plan.patient_id else [])


def evaluate_posted(plan: PostedPlan, service: Service, caller: str | None) -> Evaluated:
    """Evaluate a posted plan with the node's settings and, for a known caller, its covariates."""
    dvhs = by_name([(structure.name, _curve(structure, plan)) for structure in plan.structures])
    dvhs |= _maybe_differential(dvhs, plan, service.settings)
    unusable = [dvh for dvh in dvhs.values() if isinstance(dvh, str)]
    if len(unusable) == len(dvhs):
        raise InputError(" ".join(unusable), "structures")
    known = service.known_for_new_plan(plan.patient_id) if caller else _without_token(plan)
    case = Case.from_dvhs(
        dvhs,
        fractions=plan.fractions,
        patient=Patient(plan.patient_id, sex=plan.sex, age_years=plan.age_years),
        plan_label=plan.plan_label,
        phases=plan.phases,
        is_ion=plan.radiation != "photon",
        rbe_unstated=plan.radiation == "ion_physical",
        warnings=known.warnings,
    )
    if plan.phases > 1 and (target_gy := case.structures.highest_target_gy) > MOST_COURSE_GY:
        case = replace(case, sum_doubt=Reason("dose_doubtful", _COUNTED_TWICE.format(target_gy)))
    given = parse_covariates(plan.covariates, _REQUEST, service.settings.covariate_specs)
    organs = known.removed | {key: OrganChoice(roi, _REQUEST) for key, roi in plan.organs.items()}
    result = evaluate(case, known.covariates | given, organs=organs, settings=service.settings)
    entry = result.to_dict()
    return Evaluated(
        cases=[Evaluation.model_validate(entry)],
        problems=[Problem.model_validate(InputProblem("structures", reason)) for reason in unusable],
        summary=plain_summary(entry),
        advice=None if plan.advice is None else advise(result, plan.advice),
    )
