"""RT Doses that came without their plans. Each shows that the patient has a plan, which may be a boost."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial

from bridge.case import Case, OtherPlan
from bridge.errors import InputError
from bridge.inputs.dicom.assembly import build_case, patient_of
from bridge.inputs.dicom.elements import DicomFile
from bridge.inputs.dicom.header import Header, date_of
from bridge.inputs.dicom.linking import paired
from bridge.plans import PlanFacts

Reader = Callable[[Header], bytes | DicomFile]


def absent_plan_uid(dose: Header) -> str:
    """The UID that stands for a lone dose's plan: the dose's own, if it names none."""
    return min(dose.references, default=dose.sop_instance_uid)


def is_lone(dose: Header, plan_uids: Container[str]) -> bool:
    """Whether this is a dose of none of these plans. One that names no plan must at least hold dose."""
    if dose.role != "dose":
        return False
    if dose.references:
        return not any(uid in plan_uids for uid in dose.references)
    return dose.has_grid and dose.dose_type != "ERROR"  # a difference between two doses


def absent_plans(
    doses: Sequence[Header], case: Case, structures: Header, read: Reader
) -> Iterator[OtherPlan]:
    """The plans of lone doses that may be of one course with a case, which is drawn in `structures`."""
    by_plan = defaultdict(list)
    for dose in sorted(doses, key=lambda dose: (not dose.summation.endswith("PLAN"), dose.sop_instance_uid)):
        by_plan[absent_plan_uid(dose)].append(dose)
    for uid, (dose, *_) in sorted(by_plan.items()):
        label = f"RT Dose {dose.sop_instance_uid}"
        if set(dose.frames_of_reference) <= set(structures.frames_of_reference):
            load = cache(partial(_measured, dose, structures, read))
            if not _is_alternative(dose, load, case):
                yield OtherPlan((PlanFacts(uid, label, None),), load, is_absent=True)
        elif facts := _on_another_ct(uid, label, dose, case, read):
            yield OtherPlan((facts,), None, is_absent=True)


def _measured(dose: Header, structures: Header, read: Reader) -> Case:
    """InputError for a dose that is not its whole plan's, since a part cannot show how far that reaches."""
    if not dose.summation.endswith("PLAN"):
        raise InputError("The dose is of a part of its plan.")
    return build_case(paired(dose, structures, None), read)


def _is_alternative(dose: Header, load: Callable[[], Case], case: Case) -> bool:
    """Whether both are whole courses. A dose that does not name all its plans may be a sum with the case."""
    names_all = len(dose.references) >= (2 if dose.summation == "MULTI_PLAN" else 1)
    with suppress(InputError):
        return names_all and case.is_long and not load().dose_doubt and load().is_long
    return False


def _on_another_ct(uid: str, label: str, dose: Header, case: Case, read: Reader) -> PlanFacts | None:
    """Dated by its study, so that one of another year is no part of the course. None for another person's."""
    try:
        file = content if isinstance(content := read(dose), DicomFile) else DicomFile(content, dose.source)
    except InputError:
        return PlanFacts(uid, label, None)
    if case.patient.differs_from(patient_of([file], "")):
        return None
    return PlanFacts(uid, label, None, date_of(file.code("StudyDate")))
