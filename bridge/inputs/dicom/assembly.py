"""From linked objects to a case."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from weakref import WeakValueDictionary

from bridge.case import Case, Patient, Source, implausible_dose
from bridge.catalogue.covariates import COVARIATES
from bridge.dose.grid import Dose
from bridge.inputs.dicom.dose_choice import DoseParts, lists_all_of
from bridge.inputs.dicom.dose_grid import read_grid
from bridge.inputs.dicom.elements import DicomFile
from bridge.inputs.dicom.fraction_groups import phases_in, prescription_gy, same_days_doubt
from bridge.inputs.dicom.header import LAST_PLACEHOLDER_YEAR, SEXES, Header, date_of
from bridge.inputs.dicom.linking import Assembly
from bridge.inputs.dicom.structure_set import ContouredStructures, StructureSet
from bridge.rules import too_low_for_course

_UNITS_IN_A_YEAR = {"Y": 1, "M": 12, "W": 52, "D": 365}
_SAME_AGE_YEARS = 2
_TOO_LITTLE = (
    "The dose peaks at {:.3g} Gy, which is too little for the {} fractions given. It may be one phase: "
    "export every plan of the course, or give this one's own fractions."
)
# By file and frame of reference, so that the plans on one set read each structure once.
_SETS_IN_USE: WeakValueDictionary[tuple[DicomFile, str], StructureSet] = WeakValueDictionary()


def build_case(
    assembly: Assembly, read: Callable[[Header], bytes | DicomFile], fractions: int | None = None
) -> Case:
    """Read linked objects into a case, and judge whether their dose is that of a whole course.

    `read` gives each object's content. `fractions` serves where no plan states them.
    """
    files = {}
    for header in assembly.headers:
        content = read(header)
        files[header] = content if isinstance(content, DicomFile) else DicomFile(content, header.source)
    frame = next((uid for dose in assembly.doses for uid in dose.frames_of_reference), "")
    plans, key = assembly.plans, (files[assembly.structures], frame)
    structure_set = _SETS_IN_USE.get(key) or _SETS_IN_USE.setdefault(key, StructureSet(key[0]))

    def dose_of(terms: DoseParts) -> Dose:
        return Dose([read_grid(files[term.dose], term.times) for term in terms])

    warnings = list(assembly.warnings)
    ion_doses = [dose for dose in assembly.doses if _is_of_ions(dose, plans)]
    if not plans:
        kind = "ions" if ion_doses else "photons"
        warnings.append(f"With no plan, the dose is taken as a whole course of {kind}.")
    for plan in plans:
        for keyword, value in (("PlanIntent", "VERIFICATION"), ("ApprovalStatus", "REJECTED")):
            if files[plan].code(keyword) == value:
                warnings.append(f"The plan {plan.label!r} is marked {value}, and so is not for treatment.")

    dose = dose_of(assembly.terms)
    structures = ContouredStructures(structure_set, dose, frame)
    planned = sum(plan.fractions or 0 for plan in plans) if all(plan.fractions for plan in plans) else 0
    phases = sum(len(plan.groups) or 1 for plan in plans) or _phases_of(assembly.doses[0])
    fractions_doubt = same_days_doubt(plans[0], structures) if planned and len(plans) == 1 else None
    if fractions_doubt:
        phases = phases_in(plans[0], fractions)
    elif planned:
        if fractions not in (None, planned):
            warnings.append(
                f"The plan states {planned} fractions, which are used in place of the {fractions} given."
            )
        fractions = planned
    stated_gy = [prescription_gy(plan, files[plan], dose.peak_gy) for plan in plans]
    course_gy = course_prescription_gy(stated_gy, dose.peak_gy)
    doubts = [*_doubts(assembly), implausible_dose(dose.peak_gy, fractions, course_gy)]
    if fractions != planned and too_low_for_course(dose.peak_gy, fractions, "prescription"):
        # Without a target or a prescription, the grid may hold only the edge of the dose.
        doubts += (
            [_TOO_LITTLE.format(dose.peak_gy, fractions)] if course_gy or structures.target_names else []
        )
    case = Case(
        structures,
        patient_of(list(files.values()), plans[0].planned_at if plans else ""),
        assembly.label,
        fractions,
        phases,
        is_ion=bool(ion_doses),
        rbe_unstated=any(dose.dose_type == "PHYSICAL" for dose in ion_doses),
        prescription_gy=course_gy,
        dose_doubt=next(filter(None, doubts), None),
        warnings=tuple(warnings),
        sources=tuple(_source(header, file) for header, file in files.items()),
        files=tuple(files.values()),
        plans=tuple(replace(p, fractions=fractions) if len(plans) == 1 else p for p in assembly.plan_facts),
        fractions_doubt=None if fractions else fractions_doubt,
    )
    if assembly.first_phase and fractions == planned and (group := plans[0].groups[0]).fractions:
        first_dose = dose_of(assembly.first_phase)
        if not implausible_dose(first_dose.peak_gy, group.fractions, None):
            first_phase = replace(
                case,
                structures=ContouredStructures(structure_set, first_dose, frame),
                plan_label=f"{plans[0].label}, {group.fractions} fractions",
                fractions=group.fractions,
                phases=1,
            )
            case = replace(case, first_phase=first_phase)
    return case


def course_prescription_gy(stated_gy: Sequence[float | None], peak_gy: float) -> float | None:
    """A course's prescription, from those of its phases.

    A boost states its own dose or the running total, and the peak of the summed dose tells which.
    """
    known_gy = [dose_gy for dose_gy in stated_gy if dose_gy]
    if not known_gy or len(known_gy) < len(stated_gy):
        return None
    return min(sum(known_gy), max(known_gy), key=lambda total_gy: abs(total_gy - peak_gy))


def _is_of_ions(dose: Header, plans: Sequence[Header]) -> bool:
    """By its plans or, without them, by the class that it says they are of."""
    return (
        any(plan.is_ion for plan in plans if plan.sop_instance_uid in dose.references)
        if plans
        else dose.is_ion
    )


def _phases_of(dose: Header) -> int:
    return max(len(dose.references), len({group.number for group in dose.groups}), 1)


def _doubts(assembly: Assembly) -> Iterator[str]:
    """Why a dose that can be measured may still not be the course's."""
    for dose in assembly.doses:
        if dose.dose_type == "EFFECTIVE" and not _is_of_ions(dose, assembly.plans):
            yield "The dose is EFFECTIVE, which without an ion plan may mean EQD2. Export the PHYSICAL dose."
        own = [plan for plan in assembly.plans if plan.sop_instance_uid in dose.references]
        lists_groups = any(part.number is not None for part in dose.groups)
        if dose.summation == "PLAN" and lists_groups and own and not lists_all_of(dose, own[0]):
            yield (
                "The dose says that it is of the whole plan, yet lists only some of its beams or fraction "
                "groups. Export the whole plan's dose."
            )
        if dose.is_zero:
            yield "One beam dose is zero throughout, so a beam may be missing. Export the whole plan's dose."
        lists_beams = dose.summation.startswith("FRACTION") and any(part.beams for part in dose.groups)
        if (dose.summation.startswith("BEAM") or lists_beams) and not assembly.plans:
            yield "The dose may be of some beams only. Give the plan with it, and every beam's dose."


def _source(header: Header, file: DicomFile) -> Source:
    uids = (
        header.sop_class_uid,
        header.sop_instance_uid,
        file.code("SeriesInstanceUID"),
        file.code("StudyInstanceUID"),
    )
    return Source(header.role, header.source, *uids)


def _agreed(files: Sequence[DicomFile], keyword: str) -> str:
    """An attribute's value, unless the objects contradict each other."""
    values = {file.code(keyword) for file in files} - {""}
    return values.pop() if len(values) == 1 else ""


def _age_years(files: Sequence[DicomFile], born: date | None, planned_at: str) -> int | None:
    """Anonymisers leave birth dates such as 1900-01-01 or the day of the export, and ages such as 0."""
    stated = re.fullmatch(r"(\d{1,3})([YMWD])", _agreed(files, "PatientAge"))
    planned = date_of(planned_at) or date_of(files[0].code("StudyDate"))
    ages = []
    if born and planned and born.year > LAST_PLACEHOLDER_YEAR:
        ages.append(planned.year - born.year - ((planned.month, planned.day) < (born.month, born.day)))
    if stated:
        ages.append(int(stated[1]) // _UNITS_IN_A_YEAR[stated[2]])
    ages = [age for age in ages if 0 < age <= COVARIATES["age"].high]
    return ages[0] if ages and abs(ages[0] - ages[-1]) <= _SAME_AGE_YEARS else None


def patient_of(files: Sequence[DicomFile], planned_at: str) -> Patient:
    """The patient as these objects agree on them, with the age on the DICOM date `planned_at`."""
    born = date_of(_agreed(files, "PatientBirthDate"))
    return Patient(
        files[0].text("PatientID"),
        next(filter(None, (file.text("PatientName") for file in files)), ""),
        SEXES.get(_agreed(files, "PatientSex")),
        _age_years(files, born, planned_at),
        born.strftime("%Y%m%d") if born else None,
    )
