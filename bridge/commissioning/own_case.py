"""A clinic's own case: our DVHs beside its planning system's, and what the difference does to each risk."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from bridge.case import Case
from bridge.commissioning.check import Check
from bridge.dose.dvh import Dvh
from bridge.errors import InputError
from bridge.evaluation.evaluate import evaluate
from bridge.evaluation.matching import Chosen
from bridge.evaluation.measurement import describe
from bridge.evaluation.result import ModelResult
from bridge.inputs.dicom.embedded_dvh import embedded_dvhs
from bridge.settings import Settings

# Below this, systems differ mostly by how they close a contour's ends.
SMALLEST_JUDGED_CC = 1.0


@dataclass(frozen=True)
class Tolerances:
    """How far a mean dose (Gy) and an NTCP (percentage points) may differ from the planning system's."""

    mean_gy: float
    ntcp_points: float


@dataclass(frozen=True)
class Figures:
    """The numbers by which two DVHs are compared."""

    volume_cc: float | None
    mean_gy: float
    d95_gy: float
    d2_gy: float

    @classmethod
    def of(cls, dvh: Dvh) -> "Figures":
        """Read the numbers from a DVH."""
        return cls(dvh.volume_cc, dvh.mean_gy, float(dvh.dose_at(0.95)), float(dvh.dose_at(0.02)))


@dataclass(frozen=True)
class Overlay:
    """One structure's DVH, as we compute it and as the planning system does."""

    name: str
    ours: Dvh
    theirs: Dvh
    check: Check | None  # of the mean dose; None where it is not judged

    @property
    def widest_gap_points(self) -> float:
        """The largest difference between the two curves, in percentage points of volume."""
        # At their points only: between them, a coarse curve says nothing.
        dose_gy = self.theirs.dose_gy
        return 100 * float(np.abs(self.ours.fraction_at(dose_gy) - self.theirs.fraction_at(dose_gy)).max())

    def to_dict(self) -> dict[str, Any]:
        """The overlay as the record's JSON holds it."""
        return {
            "ours": asdict(Figures.of(self.ours)),
            "planning_system": asdict(Figures.of(self.theirs)),
            "widest_gap_points": self.widest_gap_points,
            "passed": self.check and self.check.passed,
        }


@dataclass(frozen=True)
class OwnCase:
    """A clinic's case, compared with its planning system. `source` says where their DVHs came from."""

    case: Case
    source: str
    overlays: list[Overlay]
    risks: list[Check]
    left_out: dict[str, str]  # a structure or a model, and why
    # The models with a risk, or a range of one, on both sets of DVHs. An extrapolation is neither.
    compared_models: list[str]
    # For each model that has a risk on ours, its structures of which the planning system gave no DVH.
    lacking_dvhs: dict[str, list[str]]

    @property
    def checks(self) -> list[Check]:
        """The judged mean doses, then the risks."""
        return [overlay.check for overlay in self.overlays if overlay.check] + self.risks

    def to_dict(self) -> dict[str, Any]:
        """The comparison as the record's JSON holds it."""
        return describe(self.case) | {
            "dvh_source": self.source,
            "structures": {overlay.name: overlay.to_dict() for overlay in self.overlays},
            "risks": [risk.to_dict() for risk in self.risks],
            "left_out": self.left_out,
        }


def holds_dvhs(case: Case) -> bool:
    """Whether the case's RT Dose has the planning system's DVHs in it."""
    return any("DVHSequence" in file for file in case.files)


def _their_dvhs(case: Case, exports: Sequence[Case], is_alone: bool) -> tuple[dict[str, Dvh], str]:
    """An export of the same patient and plan or, with no export at all, the DVHs in the RT Dose."""
    plan = case.sources[0].name
    if not exports:
        if dvhs := embedded_dvhs(case):
            return dvhs, "the RT Dose"
        raise InputError(
            "The RT Dose holds no DVHs. Export it with them, or give a DVH file.",
            plan,
            kind="choice_needed",
            subject="dvh",
        )
    same = [export for export in exports if export.patient.id in ("", case.patient.id)]
    if not same:
        raise InputError("The exported DVHs have another patient ID than this case. Give its own.", plan)
    if not (is_alone and len(same) == 1):
        same = [export for export in same if export.plan_label.casefold() == case.plan_label.casefold()]
    if len(same) != 1:
        message = f"{len(same)} of the exported plans are labelled {case.plan_label!r}."
        raise InputError(f"{message} Give one plan, and the DVHs of that plan alone.", plan)
    (export,) = same
    dvhs = {}
    for name in export.structure_names:
        try:
            dvhs[name] = export.structure(name).dvh
        except InputError:
            continue  # reported as having no DVH
    return dvhs, export.sources[0].name


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _by_our_names(names: Sequence[str], dvhs: Mapping[str, Dvh]) -> dict[str, Dvh]:
    """Exports drop spaces and punctuation from names. That is followed only where it leaves no doubt."""
    ours, theirs = list(map(_letters, names)), list(map(_letters, dvhs))
    loose = {key: dvh for key, dvh in zip(theirs, dvhs.values(), strict=True) if theirs.count(key) == 1}
    found = {
        name: loose[key]
        for name, key in zip(names, ours, strict=True)
        if key in loose and ours.count(key) == 1
    }
    return found | {name: dvhs[name] for name in names if name in dvhs}


def _numbers(result: ModelResult) -> Iterator[tuple[str, float]]:
    if result.ntcp is not None:
        yield "", result.ntcp
    if result.ntcp_extrapolated is not None:
        yield ", extrapolated", result.ntcp_extrapolated
    if result.ntcp_range:
        yield from zip((", low end of range", ", high end of range"), result.ntcp_range, strict=True)


def compare_own_case(
    case: Case,
    clinical: Mapping[str, object],
    *,
    exports: Sequence[Case],
    is_alone: bool,
    organs: Chosen,
    settings: Settings,
    tolerances: Tolerances,
) -> OwnCase:
    """Compare a DICOM case's DVHs, and the risks from them, with its planning system's.

    `exports` are the cases read from DVH files; with none, the DVHs in the RT Dose are used. `is_alone`
    says that no other plan was given, so a single export need not have its label. `clinical`, `organs` and
    `settings` are as for `bridge.evaluate`. Raises `InputError` if nothing can be compared.
    """
    given, source = _their_dvhs(case, exports, is_alone)
    theirs = _by_our_names(case.structure_names, given)
    result = evaluate(case, clinical, organs=organs, settings=settings)
    model_organs = {organ.roi for organ in result.organs.values()}
    no_dvh = "The planning system gave no DVH for {}."
    overlays, left_out = [], {}
    for name in sorted(case.structure_names, key=lambda name: name not in model_organs):
        if name not in theirs:
            left_out[name] = no_dvh.format("it")
            continue
        try:
            dose = case.structure(name)
        except InputError as error:
            left_out[name] = error.message
            continue
        check = Check(f"{name}, mean dose", theirs[name].mean_gy, dose.mean_gy, tolerances.mean_gy, "Gy")
        is_judged = name in model_organs or (dose.volume_cc or 0) >= SMALLEST_JUDGED_CC
        overlays.append(Overlay(name, dose.dvh, theirs[name], check if is_judged else None))
    if not any(overlay.check for overlay in overlays):
        raise InputError(
            "No structure has both our DVH and the planning system's. Export theirs again.", source
        )

    on_theirs = Case.from_dvhs({name: theirs.get(name, no_dvh.format(name)) for name in case.structure_names})
    swapped = replace(case, structures=on_theirs.structures, first_phase=None)
    chosen = {key: organ.roi for key, organ in result.organs.items() if organ.roi}
    risks, compared, lacking = [], [], {}
    for model_id, their_result in evaluate(
        swapped, clinical, organs=chosen, settings=settings
    ).models.items():
        ours = result.models[model_id]
        our_numbers, their_numbers = dict(_numbers(ours)), dict(_numbers(their_result))
        for kind in (kind for kind in our_numbers if kind in their_numbers):
            percents = 100 * their_numbers[kind], 100 * our_numbers[kind]
            risks.append(Check(model_id + kind, *percents, tolerances.ntcp_points, "%"))
        if not our_numbers.keys() & their_numbers.keys():
            left_out[model_id] = str((their_result if our_numbers else ours).reason)
        elif ours.in_range and our_numbers.keys() == their_numbers.keys():
            compared.append(model_id)
        if ours.in_range:
            drawn = (chosen[key] for key in ours.model.organs if key in chosen)
            lacking[model_id] = [name for name in drawn if name not in theirs]
    return OwnCase(case, source, overlays, risks, left_out, compared, lacking)
