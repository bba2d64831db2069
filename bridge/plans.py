"""What a case knows of its plans, and the rules by which two plans of one patient relate."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any, TypeVar

T = TypeVar("T")

# A plan with fewer fractions may be a boost or a replan; two with at least so many are alternatives.
WHOLE_COURSE_FRACTIONS = range(26, 41)
# What the fewest fractions of a whole course give, at 2 Gy each.
LEAST_COURSE_GY = 2.0 * WHOLE_COURSE_FRACTIONS.start
# A sum whose highest target has a higher median is more likely a replan counted twice than a course.
MOST_COURSE_GY = 76.0
# Where the highest target would get less, fractions that were counted in turn may share their days.
LEAST_TARGET_GY_A_FRACTION = 1.6
COURSES_APART_DAYS = 180


@dataclass(frozen=True)
class PlanFacts:
    """One RT Plan of a course. `delivered` is the number of its fractions given, where a user stated it."""

    uid: str
    label: str
    fractions: int | None
    day: date | None = None
    structure_set_uid: str = ""
    # False for a verification plan, or a rejected one.
    for_treatment: bool = True
    # The other plans that it names, each with its RTPlanRelationship.
    relations: tuple[tuple[str, str], ...] = ()
    # Whether a MULTI_PLAN dose lists it with other plans.
    is_in_summed_dose: bool = False
    delivered: int | None = None

    @property
    def given_fractions(self) -> int | None:
        """The fractions taken as delivered: all, unless a user stated fewer."""
        return self.fractions if self.delivered is None else self.delivered

    @property
    def order(self) -> tuple[date, int, str]:
        """Sorts plans by date and, on one day, the longest first."""
        return self.day or date.min, -(self.fractions or 0), self.uid

    def names(self, other: PlanFacts, relationship: str) -> bool:
        """Whether this plan gives that relationship to the other."""
        return (other.uid, relationship) in self.relations

    def is_with(self, other: PlanFacts, relationship: str) -> bool:
        """Whether either plan gives that relationship to the other."""
        return self.names(other, relationship) or other.names(self, relationship)

    def is_named(self, name: str) -> bool:
        """Whether a user means this plan by its UID, or by its label in any letter case."""
        return name == self.uid or name.strip().casefold() == self.label.casefold()

    def is_far_from(self, other: PlanFacts) -> bool:
        """Whether the two are of separate courses. Plans without dates count as close in time."""
        if not (self.day and other.day) or self.structure_set_uid == other.structure_set_uid:
            return False
        return abs((self.day - other.day).days) > COURSES_APART_DAYS

    def may_join(self, other: PlanFacts) -> bool:
        """Whether two plans of one person may be of one course."""
        is_apart = self.is_far_from(other) or self.is_with(other, "ALTERNATIVE")
        return self.for_treatment and other.for_treatment and not is_apart

    def to_dict(self) -> dict[str, Any]:
        """One entry of a course's "plans"."""
        return {
            "uid": self.uid,
            "label": self.label,
            "date": self.day and self.day.isoformat(),
            "fractions": self.fractions,
            "delivered": self.given_fractions,
            "delivered_was_stated": self.delivered is not None,
        }


def is_short(fractions: int | None) -> bool:
    """Whether so few fractions, or an unknown number, may be only a part of a course."""
    return (fractions or 0) < WHOLE_COURSE_FRACTIONS.start


def grouped(plans: Iterable[T], joins: Callable[[T, T], bool]) -> list[tuple[T, ...]]:
    """Group plans so that any two that a relation joins, directly or through others, are together.

    >>> grouped([1, 5, 3, 2], lambda a, b: abs(a - b) == 1)
    [(5,), (1, 3, 2)]
    """
    groups: list[tuple[T, ...]] = []
    for plan in plans:
        met = [group for group in groups if any(joins(plan, held) for held in group)]
        groups = [group for group in groups if group not in met]
        groups.append((*(held for group in met for held in group), plan))
    return groups
