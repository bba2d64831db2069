"""A number of fractions that a user gives is the course's. What it says of a plan that states none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from bridge.case import Case
from bridge.errors import InputError
from bridge.reasons import Reason, quoted
from bridge.rules import too_low_for_course

# More in each fraction that is left, and a plan probably covers some days of the others too.
_MOST_GY_A_FRACTION = 2.5


def beside(case: Case, others: Sequence[Case], fractions: int) -> Case | None:
    """The plan without a count, if it and these others may be parts of one course; else None."""
    if not others or all(each.is_long for each in (case, *others)):
        return None
    text = (
        f"The plan states no number of fractions. The {fractions} given are taken as the whole course's, "
        f"which may also hold {quoted(other.plan_label for other in others)}."
    )
    return replace(case, sum_doubt=Reason("course_undecided", text))


def with_rest(
    parts: Sequence[Case], fractions: int, counted: int, in_turn: bool
) -> tuple[list[Case], Reason | None]:
    """Give a course's fractions that the `counted` ones leave to the parts that state none.

    `in_turn` is False where DICOM puts such a part on the days of another. Returns the parts, and why these
    may replace fractions of the others, if they may.
    """
    uncounted, rest = [part for part in parts if part.fractions is None], fractions - counted
    labels = quoted(part.plan_label for part in uncounted)
    if rest < 0:
        raise InputError(
            f"The plans beside {labels} already have {counted} fractions, which is more than the {fractions} "
            "given for the course. Correct that number, or give the fractions delivered."
        )
    target_gy = sum(part.structures.highest_target_gy * part.scale for part in uncounted)
    fact = f"{target_gy:.3g} Gy is given by {labels}, for which {rest} of the {fractions} fractions are left."
    settled, doubt = {}, None
    if too_low_for_course(target_gy, rest, "prescription"):
        low = f"{fact} That is too little: check the course's number, and export the dose of all fractions."
        settled = {part: replace(part, dose_doubt=part.dose_doubt or low) for part in uncounted}
    elif in_turn and target_gy > _MOST_GY_A_FRACTION * rest and len(parts) > 1:
        doubt = Reason("delivered_unknown", f"{fact} The fractions delivered of each plan are unknown.")
    elif in_turn and len(uncounted) == 1:
        (part,) = uncounted
        plans = part.plans if len(part.plans) > 1 else tuple(replace(p, fractions=rest) for p in part.plans)
        settled = {part: replace(part, fractions=rest, fractions_doubt=None, plans=plans)}
    return [settled.get(part, part) for part in parts], doubt
