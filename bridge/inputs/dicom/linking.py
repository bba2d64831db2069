"""Doses to plans to structure sets, by their references alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from bridge.errors import InputError, InputProblem
from bridge.inputs.dicom.dose_choice import DosePart, DoseParts, choose, preferred_types, unusable
from bridge.inputs.dicom.header import DRAFT_LABEL, ROLE_NAMES, Header
from bridge.plans import PlanFacts
from bridge.rules import names_differ


@dataclass(frozen=True)
class Assembly:
    """The objects of one case. `plans` is empty where the user paired a dose with a structure set."""

    plans: tuple[Header, ...]
    structures: Header
    terms: DoseParts
    # Where the course has several phases: the dose of the first alone, if it came.
    first_phase: DoseParts = ()
    warnings: tuple[str, ...] = ()
    # Whether a MULTI_PLAN dose lists its one plan with others.
    is_in_summed_dose: bool = False

    @property
    def doses(self) -> tuple[Header, ...]:
        """The RT Dose objects that it uses, each once."""
        return tuple(dict.fromkeys(term.dose for term in (*self.terms, *self.first_phase)))

    @property
    def headers(self) -> tuple[Header, ...]:
        """All its objects: plans, then the structure set, then doses."""
        return (*self.plans, self.structures, *self.doses)

    @property
    def label(self) -> str:
        """The labels of its plans, joined by " + "."""
        return " + ".join(plan.label for plan in self.plans)

    @property
    def plan_facts(self) -> tuple[PlanFacts, ...]:
        """What decides how its plans relate to the patient's others."""
        return tuple(replace(plan.facts, is_in_summed_dose=self.is_in_summed_dose) for plan in self.plans)

    def has_plan_named(self, name: str) -> bool:
        """Whether a user means one of its plans by this label or UID."""
        return any(plan.is_named(name) for plan in self.plan_facts)


@dataclass
class Links:
    """The outcome of linking: complete cases, objects that wait for another, and refusals."""

    assemblies: list[Assembly] = field(default_factory=list)
    # Objects that another may yet complete.
    waiting: list[InputProblem] = field(default_factory=list)
    problems: list[InputProblem] = field(default_factory=list)


def link(headers: Iterable[Header], fractions: int | None = None) -> Links:
    """Find every complete case among objects with distinct UIDs, whatever their order.

    `fractions` is the course's count. It multiplies the dose of one fraction where its plan has one fraction
    group, with no count, and is the course's only plan.
    """
    ordered = sorted(headers, key=lambda header: (header.source, header.sop_instance_uid))
    plans = {header.sop_instance_uid: header for header in ordered if header.role == "plan"}
    sets = {header.sop_instance_uid: header for header in ordered if header.role == "structures"}
    links = Links()

    doses_of: defaultdict[tuple[str, ...], list[Header]] = defaultdict(list)
    for dose in (header for header in ordered if header.role == "dose"):
        if problem := _unlinkable(dose):
            links.problems.append(problem)
        elif absent := [uid for uid in dose.references if uid not in plans]:
            links.waiting.append(
                InputProblem(dose.source, _incomplete(dose, f"RT Plan {' and '.join(absent)}"))
            )
        else:
            doses_of[tuple(sorted(dose.references))].append(dose)

    together = [uids for uids in doses_of if len(uids) > 1]
    in_sums = {uid for uids in together for uid in uids}
    alone = [(uid,) for uid in plans if (uid,) in doses_of or uid not in in_sums]
    for uids in (*alone, *together):
        own = in_course_order([plans[uid] for uid in uids])
        is_part = bool(fractions) and not own[0].fractions and _has_company(own[0], plans.values())
        try:
            _link_plans(own, doses_of, sets, links, None if is_part else fractions)
        except InputError as error:
            # Asking for the count again would not help.
            is_asked = is_part and error.kind == "fractions_unknown"
            links.problems.append(replace(error.problem, kind="other") if is_asked else error.problem)

    phases = {
        uid
        for header in ordered
        if len(header.references) > 1
        # Some systems label a sum as the dose of one plan.
        and (
            header.summation == "MULTI_PLAN"
            or (header.summation == "PLAN" and {*header.references} - {*plans})
        )
        for uid in header.references
    }
    for place, assembly in enumerate(links.assemblies):
        dose = assembly.doses[0]
        if dose.summation != "MULTI_PLAN" and dose.references[0] in phases:
            links.assemblies[place] = replace(assembly, is_in_summed_dose=True)

    wanted = {uid for plan in plans.values() for uid in plan.references}
    for uid, structures in sets.items():
        if uid not in wanted and structures.label != DRAFT_LABEL:
            links.waiting.append(
                InputProblem(structures.source, _incomplete(structures, "an RT Plan that refers to it"))
            )
    return links


def _has_company(plan: Header, plans: Iterable[Header]) -> bool:
    """Whether another of these plans may be of its course."""
    others = (other for other in plans if other.patient_id == plan.patient_id and other is not plan)
    return any(plan.facts.may_join(other.facts) for other in others)


def _unlinkable(dose: Header) -> InputProblem | None:
    if dose.has_grid and (reason := unusable(dose)):
        return InputProblem(dose.source, reason)
    if not dose.references:
        return InputProblem(dose.source, "This RT Dose refers to no RT Plan.", "plan_unlinked")
    if len(dose.references) > 1 and dose.summation != "MULTI_PLAN":
        message = f"This {dose.summation} dose refers to several plans. Export one dose for each plan."
        return InputProblem(dose.source, message)
    return None


def _incomplete(header: Header, lacks: str) -> str:
    label = f" {header.label!r}" if header.label else ""
    return f"Incomplete: the {ROLE_NAMES[header.role]}{label} is missing {lacks}. Export that too."


def in_course_order(plans: Sequence[Header]) -> tuple[Header, ...]:
    """Sort plans by date of planning; among plans of one day, the longest phase comes first."""
    return tuple(
        sorted(plans, key=lambda p: (p.planned_at[:8], -(p.fractions or 0), p.planned_at, p.sop_instance_uid))
    )


def _link_plans(
    plans: tuple[Header, ...],
    doses_of: dict[tuple[str, ...], list[Header]],
    sets: dict[str, Header],
    links: Links,
    fractions: int | None,
) -> None:
    """One plan, or the plans of a MULTI_PLAN dose."""
    plan = plans[0]
    if len(plan.references) != 1:
        raise InputError(
            f"The plan {plan.label!r} refers to {len(plan.references) or 'no'} structure sets, and may be "
            "cut off.",
            plan.source,
            "plan_unlinked",
        )
    offered = doses_of.get(tuple(sorted(p.sop_instance_uid for p in plans)), [])
    doses = [dose for dose in offered if dose.has_grid]
    own = [dose for dose in doses_of.get((plan.sop_instance_uid,), []) if dose.has_grid]
    choice, first_phase = choose(plan, own, fractions if len(plans) == 1 else None)
    if len(plans) > 1:
        if len(plan.groups) == 1 and len(choice.options) == 1:
            first_phase = choice.options[0]
        by_type = (
            [d for d in doses if d.dose_type == kind]
            for kind in preferred_types(any(p.is_ion for p in plans))
        )
        choice.options = [(DosePart(dose),) for dose in next(filter(None, by_type), [])]
        choice.lacks, choice.fault = None if doses else "its RT Dose", None
    if choice.fault:
        raise InputError(
            f"The doses of the plan {plan.label!r} cannot be added up. {choice.fault}",
            plan.source,
            choice.kind,
        )

    structures = sets.get(plan.references[0])
    lacks = [] if structures else [f"RT Structure Set {plan.references[0]}"]
    if choice.lacks:
        lacks.append(
            "an RT Dose with a dose grid (the one that came has none)"
            if offered and not doses
            else choice.lacks
        )
    if lacks or not structures:
        links.waiting.append(InputProblem(plan.source, _incomplete(plan, ", and ".join(lacks))))
        return
    for terms in choice.options:
        rivals = [other[0].dose.sop_instance_uid for other in choice.options if other is not terms]
        warnings = [
            f"This plan has another dose of the same type, with its own result: {uid}." for uid in rivals
        ]
        try:
            links.assemblies.append(assembled(plans, structures, terms, first_phase, warnings))
        except InputError as error:
            links.problems.append(error.problem)


def assembled(
    plans: tuple[Header, ...],
    structures: Header,
    terms: DoseParts,
    first_phase: DoseParts = (),
    warnings: Iterable[str] = (),
) -> Assembly:
    """Join objects into one case. InputError unless they agree on the patient and the frame of reference."""
    notes = list(warnings)
    headers = Assembly(plans, structures, terms, first_phase).headers
    for header in headers:
        if header.patient_id != headers[0].patient_id:
            raise InputError(
                f"The patient ID of this {ROLE_NAMES[header.role]} differs from that of the "
                f"{ROLE_NAMES[headers[0].role]}. Check that the files are of one patient.",
                header.source,
            )
    if names_differ(header.patient_name for header in headers):
        if not structures.patient_id:
            raise InputError("The objects have no patient ID, and their names differ.", structures.source)
        notes.append("The objects agree on the patient's ID, but not on the name.")
    placed = [header for header in reversed(headers) if header.frames_of_reference]
    for header in placed:
        if placed[0].frames_of_reference[0] not in header.frames_of_reference and placed[0] is not header:
            raise InputError(
                f"This {ROLE_NAMES[placed[0].role]} is in another frame of reference than the "
                f"{ROLE_NAMES[header.role]}, so their coordinates do not agree. Export both from one plan.",
                placed[0].source,
            )
    if any(not header.frames_of_reference for header in headers if header.role != "plan"):
        notes.append(
            "The dose or the structure set states no frame of reference, so their agreement is unchecked."
        )
    if len({plan.references for plan in plans}) > 1:
        notes.append(
            f"The plans have different structure sets; that of {plans[0].label!r} is used throughout."
        )
    return Assembly(plans, structures, terms, first_phase, tuple(dict.fromkeys(notes)))


def paired(dose: Header, structures: Header, fractions: int | None) -> Assembly:
    """Join a dose and a structure set that no plan links. A dose of one fraction needs `fractions`."""
    if reason := "This RT Dose has no dose grid." if not dose.has_grid else unusable(dose):
        raise InputError(reason, dose.source)
    times = fractions if dose.summation.endswith("SESSION") else 1
    if times is None:
        raise InputError(
            "The dose is of one fraction, and their number is unknown.", dose.source, "fractions_unknown"
        )
    return assembled((), structures, (DosePart(dose, times),))
