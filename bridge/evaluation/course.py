"""Whether a case is a whole course, judged by the patient's other plans."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Literal

from bridge.case import Case, OtherPlan
from bridge.errors import InputError
from bridge.inputs.summing import SummedStructures, combine, given_fractions, parts_of, with_delivered
from bridge.plans import WHOLE_COURSE_FRACTIONS, PlanFacts, is_short
from bridge.reasons import Reason, Remedies, quoted, reasons_entry

State = Literal["whole", "undecided", "part", "reirradiation"]
# Each further plan triples the readings.
_MOST_SHORT_PLANS = 5


@dataclass(frozen=True)
class Course:
    """Where a case stands among its patient's plans. Only the state `whole` can give an `ntcp`.

    `undecided`: staff must say how it relates to the `others`. It has a range if there are `readings`, the
    courses that it may be a part of. `part`: DICOM shows it to be a part of a longer course.
    `reirradiation`: the `others` were given earlier.
    """

    state: State
    plans: tuple[PlanFacts, ...]
    others: tuple[PlanFacts, ...] = ()
    reason: Reason | None = None
    readings: tuple[Case, ...] = field(default=(), repr=False)
    # Plans of the same months that do not reach the head and neck.
    unrelated: tuple[PlanFacts, ...] = ()

    @property
    def statement(self) -> str:
        """What was taken as the course, in words."""
        if self.state != "whole" and self.reason:
            return self.reason.text
        said = "The plan is treated as the whole course of treatment."
        if len(self.plans) > 1 or any(plan.delivered is not None for plan in self.plans):
            said = f"The course is taken as {' and '.join(map(_given, self.plans))}."
        if self.unrelated:
            said += f" Left out, for giving no dose to the head and neck: {_labels(self.unrelated)}."
        return said

    def to_dict(self, remedies: Remedies | None = None) -> dict[str, Any]:
        """A result's "course"."""
        return {
            "state": self.state,
            "statement": self.statement,
            "plans": [plan.to_dict() for plan in self.plans],
            "others": [plan.to_dict() for plan in self.others],
            **reasons_entry([self.reason] if self.reason else [], remedies),
        }


def _given(plan: PlanFacts) -> str:
    count = "all" if plan.given_fractions == plan.fractions else f"{plan.given_fractions} of the"
    if plan.fractions == 1:
        return f"the one fraction of {plan.label!r}"
    return " ".join(filter(None, [count, str(plan.fractions or ""), f"fractions of {plan.label!r}"]))


def _labels(plans: Sequence[PlanFacts]) -> str:
    return quoted(plan.label for plan in plans)


def _loaded(other: OtherPlan) -> Case | None:
    try:
        return other.load() if other.load else None
    except InputError:
        return None


def course_of(case: Case, reaches_neck: Callable[[Case], bool]) -> Course:
    """Judge a case by the plans beside it. `reaches_neck` tells a related plan from one of, say, the lung."""
    own, uids = case.plans, {plan.uid for plan in case.plans}
    for other in case.others:
        if uids < {plan.uid for plan in other.plans}:
            text = f"This is one part of the course {_labels(other.plans)}, which has its own result."
            return Course("part", own, other.plans, Reason("part_of_course", text))
    if case.sum_doubt:
        return Course("undecided", own, reason=case.sum_doubt)
    if not all(plan.for_treatment for plan in own):
        return _not_for_treatment(case, reaches_neck)

    def is_related(other: OtherPlan) -> bool:
        loaded = _loaded(other)
        return loaded is None or reaches_neck(loaded)

    others = [other for other in case.others if _may_matter(own, other)]
    far = [other for other in others if all(a.is_far_from(b) for a in own for b in other.plans)]
    near = [other for other in others if other not in far]
    earlier = [other for other in far if other.plans[0].order < own[0].order and other.load]
    earlier += [
        o for o in near if not is_short(o.fractions) and not is_short(case.fractions) and _is_prior(o, own)
    ]
    if earlier := list(filter(is_related, earlier)):
        plans = _plans_of(earlier)
        when = f" of {plans[0].day.isoformat()}" if plans[0].day else ""
        text = f"This is a re-irradiation, after {_labels(plans)}{when}; the models take a first course."
        return Course("reirradiation", own, plans, Reason("reirradiation", text))

    unsettled = [other for other in near if is_short(case.fractions) or is_short(other.fractions)]
    related = list(filter(is_related, unsettled))
    if related and reaches_neck(case):
        return _undecided(case, related)
    if lacking := _absent_part(case):
        return Course("part", own, reason=Reason("part_of_course", lacking))
    return Course("whole", own, unrelated=_plans_of([other for other in unsettled if other not in related]))


def _not_for_treatment(case: Case, reaches_neck: Callable[[Case], bool]) -> Course:
    """A verification copy or a rejected plan joins no course, but may stand for only one phase of one."""
    short = [
        other
        for other in case.others
        if is_short(other.fractions)
        and _may_matter(case.plans, other)
        and not any(a.is_far_from(b) for a in case.plans for b in other.plans)
        and ((loaded := _loaded(other)) is None or reaches_neck(loaded))
    ]
    if not short:
        return Course("whole", case.plans)
    plans = _plans_of(short)
    text = f"This plan is not for treatment, and beside {_labels(plans)} it may be only a part of a course."
    return Course("part", case.plans, plans, Reason("part_of_course", text))


def _may_matter(own: Sequence[PlanFacts], other: OtherPlan) -> bool:
    return all(
        b.for_treatment and a.uid != b.uid and not a.is_with(b, "ALTERNATIVE")
        for a in own
        for b in other.plans
    )


def _is_prior(other: OtherPlan, own: Sequence[PlanFacts]) -> bool:
    return any(a.names(b, "PRIOR") for a in own for b in other.plans)


def _plans_of(others: Sequence[OtherPlan]) -> tuple[PlanFacts, ...]:
    plans = {plan.uid: plan for other in others for plan in other.plans}
    return tuple(sorted(plans.values(), key=lambda plan: plan.order))


def _absent_part(case: Case) -> str | None:
    """What DICOM says of a plan that is not here."""
    here = {plan.uid for plans in (case.plans, *(other.plans for other in case.others)) for plan in plans}
    if len(case.plans) == 1 and case.plans[0].is_in_summed_dose:
        return "A summed dose shows this plan to be one part of a longer course. Export all of its plans."
    for uid, relationship in (relation for plan in case.plans for relation in plan.relations):
        if uid not in here and relationship in ("PRIOR", "CONCURRENT"):
            when = "before it" if relationship == "PRIOR" else "on the same days"
            return f"The plan names another that is given {when}, and that one is absent. Export it too."
    return None


def _undecided(case: Case, related: Sequence[OtherPlan]) -> Course:
    plans = _plans_of(related)
    if absent := _plans_of([other for other in related if other.is_absent]):
        text = (
            f"No RT Plan came with {' or '.join(plan.label for plan in absent)}, which may be another phase "
            "of this course. Export its plan too."
        )
        return Course("undecided", case.plans, plans, Reason("plan_absent", text))
    short = [other for other in related if is_short(other.fractions)]
    rank = (-(case.fractions or 0), case.plans[0].order)
    is_longest = all(rank < (-(other.fractions or 0), other.plans[0].order) for other in related)
    if is_short(case.fractions) and not is_longest:
        text = (
            f"This plan may be a boost or a replan of {_labels(plans)}, so it is no whole course by itself."
        )
        return Course("undecided", case.plans, plans, Reason("course_undecided", text))

    text = f"{_labels(plans)} may be a boost or a replan of this plan, so the course is not settled."
    loaded = [_loaded(other) for other in short]
    readings: tuple[Case, ...] = ()
    if unusable := [
        other for other, found in zip(short, loaded, strict=True) if not (found and found.fractions)
    ]:
        text += f" No range can be given until {_labels(_plans_of(unusable))} is exported whole."
    elif len(short) > _MOST_SHORT_PLANS:
        text += " There are too many plans to give a range."
    elif case.fractions:
        with suppress(InputError):  # a summed dose, of which no fractions can be taken off
            readings = (case, *_readings(case, [found for found in loaded if found]))
        if not any(reading.fractions in WHOLE_COURSE_FRACTIONS for reading in readings):
            readings = ()
    return Course("undecided", case.plans, plans, Reason("course_undecided", text), readings)


def _readings(case: Case, short: Sequence[Case]) -> Iterator[Case]:
    """The case with any of the short plans added, or replacing as many of its last fractions."""
    for uses in product(("absent", "added", "replaces"), repeat=len(short)):
        used = [plan for plan, use in zip(short, uses, strict=True) if use != "absent"]
        replaced = sum(
            plan.fractions or 0 for plan, use in zip(short, uses, strict=True) if use == "replaces"
        )
        uids = [facts.uid for plan in used for facts in plan.plans]
        if used and len(set(uids)) == len(uids) and replaced < (case.fractions or 0):
            reading = combine([*_without_last(case, replaced), *used], is_told=True)
            if reading.fractions_doubt:  # too many to be given in turn
                reading = replace(reading, fractions=case.fractions, fractions_doubt=None)
            if not (isinstance(reading.structures, SummedStructures) and reading.structures.is_too_high):
                yield reading.scaled(case.scale)


def _without_last(case: Case, fractions: int) -> list[Case]:
    """A course's plans, with its last fractions taken off."""
    kept = []
    for part in reversed(parts_of(replace(case, scale=1.0))):
        given = given_fractions(part) or 0
        kept.append(with_delivered(part, max(given - fractions, 0)) if fractions else part)
        fractions = max(fractions - given, 0)
    return kept
