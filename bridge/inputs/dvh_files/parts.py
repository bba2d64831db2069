"""Which of one patient's plans, given as DVHs, may be only a part of a course."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from bridge.case import Case
from bridge.catalogue.organs import BUILTIN_ORGANS
from bridge.plans import LEAST_COURSE_GY, is_short
from bridge.reasons import Reason, quoted

_SUM = re.compile(
    r"(?<![a-z])(plan ?sum|sum|summed|summe|somme|suma|composite)(?![a-z])|^total$", re.IGNORECASE
)
_PART = re.compile(r"boost|cone ?down|(?<![a-z])ph(ase)?[ _-]?(\d|i+(?![a-z]))", re.IGNORECASE)
_MOST_NAMED = 4


def names_a_sum(label: str) -> bool:
    """Whether a plan's label calls it a sum of plans."""
    return bool(_SUM.search(label))


@dataclass(frozen=True)
class _Plan:
    place: int
    label: str
    is_short: bool
    is_sum: bool


def _is_short(case: Case, given_fractions: int | None) -> bool:
    """Go by the best that the file states. A user's count is that of the course, whatever the plan."""
    if case.fractions and not given_fractions:
        return is_short(case.fractions)
    if case.prescription_gy:
        return case.prescription_gy < LEAST_COURSE_GY
    has_low_target = bool(case.target_names) and case.structures.highest_target_gy < LEAST_COURSE_GY
    return has_low_target or bool(_PART.search(case.plan_label))


def _may_reach_neck(case: Case) -> bool:
    names = BUILTIN_ORGANS.of_head_and_neck(case.structures.typed_names, {})
    return not names or case.reaches(names) or any(name in case.structures.refusals for name in names)


def part_doubts(
    cases: Iterable[Case], given_fractions: int | None
) -> Iterator[tuple[int, Reason, list[int]]]:
    """Give the place of each plan that may be a part, the reason, and the places of those that it names."""
    plans = [
        _Plan(place, case.plan_label, _is_short(case, given_fractions), case.phases > 1)
        for place, case in enumerate(cases)
        if _may_reach_neck(case)
    ]
    short, sums = [plan for plan in plans if plan.is_short], [plan for plan in plans if plan.is_sum]
    for plan in (plan for plan in plans if not plan.is_sum):
        related = sums or (plans if plan.is_short else short)
        if others := list(islice((other for other in related if other is not plan), _MOST_NAMED)):
            labels = quoted(other.label for other in others)
            text = (
                f"This plan may be one phase of the plan sum {labels}, which has its own result."
                if sums
                else f"This plan and {labels} may be parts of one course, such as a phase and its boost. "
                "DVHs cannot be added up, so export the DVH of the plan sum."
            )
            text += " If this plan is a whole course, evaluate it on its own."
            yield plan.place, Reason("part_of_course", text), [other.place for other in others]
