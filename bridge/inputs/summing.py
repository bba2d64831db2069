"""Several plans of one patient as one case."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from bridge.case import Case, Source, Structures, implausible_dose
from bridge.dose.combined import SummedDose
from bridge.dose.dvh import Floats
from bridge.dose.grid import Dose
from bridge.dose.metric import eqd2_gy
from bridge.dose.structure_dose import StructureDose, Unusable
from bridge.errors import InputError
from bridge.inputs.course_count import with_rest
from bridge.inputs.dicom.assembly import course_prescription_gy
from bridge.inputs.dicom.structure_set import ContouredStructures
from bridge.plans import LEAST_TARGET_GY_A_FRACTION, MOST_COURSE_GY, WHOLE_COURSE_FRACTIONS, grouped, is_short
from bridge.reasons import Reason, quoted

# A phase whose whole dose is under so many of another's daily doses is probably of one fraction.
_ONE_FRACTION = 1.5
# Plans that are made together are saved in any order.
_MADE_TOGETHER_DAYS = 7


class SummedStructures(Structures):
    """The first plan's structures under the doses of all. A plan's weight is the share that was delivered."""

    def __init__(self, parts: Sequence[Case], weights: Sequence[float]) -> None:
        self.parts, self.weights = parts, weights
        self._each = [_contoured(part) for part in parts]
        self._first = self._each[0]
        self.typed_names, self.refusals = self._first.typed_names, self._first.refusals
        self.frame = self._first.frame
        self._doses: dict[tuple[str | None, ...], StructureDose] = {}
        self._in_eqd2: dict[tuple[float, float], Structures] = {}
        # False where some plans share their days, so that their daily doses add up.
        self.are_in_turn = True

    def shares_frame(self, place: int) -> bool:
        """Whether the plan at this place has the first plan's coordinates."""
        other = self._each[place]
        return other.uid == self._first.uid or (other.frame == self._first.frame and bool(other.frame))

    @cached_property
    def _in_one_frame(self) -> bool:
        return all(map(self.shares_frame, range(len(self.parts))))

    @cached_property
    def on_first(self) -> ContouredStructures:
        """The first plan's contours under the doses added voxel by voxel, for plans in one frame."""
        pairs = zip(self._each, self.weights, strict=True)
        grids = [replace(g, scale=g.scale * weight) for each, weight in pairs for g in each.grids.grids]
        return self._first.under(Dose(grids))

    def in_eqd2(self, alpha_beta_gy: float, scale: float = 1.0) -> Structures | None:
        """The structures under the sum of each plan's scaled dose in 2 Gy fractions, where there is one."""
        if not self.are_in_turn:
            return None
        if (key := (alpha_beta_gy, scale)) not in self._in_eqd2:
            # An escalation tries a hundred scales, each with its organs' doses.
            self._in_eqd2 = {held: found for held, found in self._in_eqd2.items() if held[1] == 1}
            grids = []
            for part, each, weight in zip(self.parts, self._each, self.weights, strict=True):
                grid, *more = each.grids.grids
                if more or part.phases > 1 or not part.fractions or not self._in_one_frame:
                    return None
                convert = partial(_in_eqd2, part.fractions, alpha_beta_gy, weight)
                grids.append(replace(grid, scale=grid.scale * scale, convert=convert))
            self._in_eqd2[key] = self._first.under(Dose(grids))
        return self._in_eqd2[key]

    def dose(self, name: str) -> StructureDose:
        return self.dose_of([name if name in each.typed_names else None for each in self._each])

    def dose_of(self, names: Sequence[str | None]) -> StructureDose:
        """One organ's summed dose, by its name in each plan. One without it takes the first's contour."""
        if (key := tuple(names)) not in self._doses:
            doses = [self._in_plan(place, name, str(names[0])) for place, name in enumerate(names)]
            is_one = self._in_one_frame and all(doses[0].has_contour_of(dose) for dose in doses[1:])
            whole: Callable[[], StructureDose] = lambda: self.on_first.dose(str(names[0]))  # noqa: E731
            self._doses[key] = SummedDose(doses, self.weights, whole if is_one else None)
        return self._doses[key]

    def _in_plan(self, place: int, name: str | None, first_name: str) -> StructureDose:
        try:
            if name is not None:
                return self._each[place].dose(name)
            if self.shares_frame(place):
                return self._first.under(self._each[place].grids).dose(first_name)
            raise Unusable(f"{first_name} is not drawn.")
        except Unusable as error:
            if not place:
                raise
            self.refusals.update(self._each[place].refusals)
            message = f"In the plan {self.parts[place].plan_label!r}: {error.message}"
            raise Unusable(message, volume_cc=error.volume_cc) from error

    def forget(self, name: str) -> None:
        self._doses = {names: dose for names, dose in self._doses.items() if names[0] != name}
        for each in self._each:
            each.forget(name)

    @cached_property
    def peak_gy(self) -> float:
        """The highest dose anywhere or, for plans in different frames, the most that it can be."""
        return self.on_first.peak_gy if self._in_one_frame else self.weighted(lambda each: each.peak_gy)

    def weighted(self, dose_gy: Callable[[Structures], float]) -> float:
        """The sum over the plans of a dose that each has by itself."""
        return sum(dose_gy(each) * weight for each, weight in zip(self._each, self.weights, strict=True))

    @cached_property
    def is_too_high(self) -> bool:
        """Whether the highest target gets more than a course gives."""
        if self.weighted(lambda each: each.peak_gy) <= MOST_COURSE_GY:
            return False
        return self.highest_target_gy > MOST_COURSE_GY

    @cached_property
    def highest_target_gy(self) -> float:
        if self._in_one_frame:
            return self.on_first.highest_target_gy
        return self.weighted(lambda each: each.highest_target_gy)

    @property
    def target_names(self) -> tuple[str, ...]:
        return self._first.target_names

    @property
    def outline_name(self) -> str | None:
        return self._first.outline_name

    def midline_x_mm(self, z_mm: float) -> float | None:
        return self._first.midline_x_mm(z_mm)


def _in_eqd2(fractions: int, alpha_beta_gy: float, weight: float, dose_gy: Floats) -> Floats:
    return weight * eqd2_gy(dose_gy, fractions, alpha_beta_gy)


def _contoured(case: Case) -> ContouredStructures:
    if not isinstance(case.structures, ContouredStructures):
        raise InputError("DVHs cannot be added up. Export the DVH of the plan sum, or the plans as DICOM.")
    if case.scale == 1:
        return case.structures
    return case.structures.under(
        Dose([replace(g, scale=g.scale * case.scale) for g in case.structures.grids.grids])
    )


def combine(
    cases: Sequence[Case],
    delivered: Mapping[str, int] | None = None,
    *,
    is_told: bool = False,
    fractions: int | None = None,
) -> Case:
    """Add plans of one patient up into one course.

    Args:
        cases: The plans, as `bridge.load` gives them, in any order.
        delivered: The fractions given of a plan, by its label or UID. By default, all.
        is_told: Whether all fractions are known to be given, though `delivered` is empty.
        fractions: The course's number of fractions, where a plan states none or they may share their days.

    Returns:
        The course. It gives no NTCP if it looks like a plan counted twice, unless `delivered` names all
        of its plans but one.

    Raises:
        InputError: The plans are of different patients, or `delivered` does not fit them.
    """
    parts = [part for case in cases for part in parts_of(case)]
    if len({part.patient.id for part in parts}) > 1 or any(
        part.patient.differs_from(other.patient) for part in parts for other in parts
    ):
        raise InputError("The plans are of different patients, so they are not added up.")
    uids = [plan.uid for part in parts for plan in part.plans]
    if twice := next((plan for part in parts for plan in part.plans if uids.count(plan.uid) > 1), None):
        raise InputError(f"The plan {twice.label!r} has two doses, so its sum is ambiguous. Give one.")
    for name, count in (delivered or {}).items():
        place = _place_of(name, parts)
        if fractions and len(parts) > 1 and not parts[place].fractions:
            raise InputError(
                f"The plan {parts[place].plan_label!r} states no number of fractions, so no share of its "
                "dose can be taken. Export it with that number."
            )
        parts[place] = with_delivered(parts[place], _of_whole_part(parts[place], name, count))
    # The last plan runs to its end, but any other may have been cut short.
    unstated = sum(all(plan.delivered is None for plan in part.plans) for part in parts)
    is_told = is_told or unstated < min(2, len(parts))
    parts = [part for part in parts if all(plan.delivered != 0 for plan in part.plans)]
    if not parts:
        raise InputError("No fraction of any plan was delivered, so there is no course.")
    overlap = None
    if fractions and not all(part.fractions for part in parts):
        phases = grouped(parts, _share_days)
        in_turn = all(len(phase) == 1 or all(part.fractions for part in phase) for phase in phases)
        parts, overlap = with_rest(parts, fractions, sum(_lengths(phases)), in_turn)
    course = _summed(_in_turn(parts), is_told, fractions)
    return course if is_told or course.sum_doubt or not overlap else replace(course, sum_doubt=overlap)


def _of_whole_part(part: Case, name: str, count: int) -> int:
    """All the fractions of one plan in a summed dose stand for all of that dose."""
    is_all = len(part.plans) > 1 and any(p.is_named(name) and p.fractions == count for p in part.plans)
    return part.fractions if is_all and part.fractions else count


def _in_turn(parts: Sequence[Case]) -> list[Case]:
    """In the order of treatment: as DICOM states it, else by date, else the longest first."""
    ordered = sorted(parts, key=lambda part: [plan.order for plan in part.plans])
    days = [part.plans[0].day for part in ordered if part.plans]
    known = list(filter(None, days))
    together = len(days)
    if known and len(known) == len(days):
        together = sum((day - known[0]).days <= _MADE_TOGETHER_DAYS for day in known)
    ordered[:together] = sorted(ordered[:together], key=lambda part: -(part.fractions or 0))

    def follows(part: Case, other: Case) -> bool:
        return any(a.names(b, "PRIOR") for a in part.plans for b in other.plans)

    done = []
    while ordered:
        done.append(next((p for p in ordered if not any(follows(p, o) for o in ordered)), ordered[0]))
        ordered.remove(done[-1])
    return done


def parts_of(case: Case) -> Sequence[Case]:
    """The plans that a case is the sum of, or else the case itself."""
    if not isinstance(case.structures, SummedStructures):
        return [case]
    return [part if case.scale == 1 else part.scaled(case.scale) for part in case.structures.parts]


def _place_of(name: str, parts: Sequence[Case]) -> int:
    places = [place for place, part in enumerate(parts) if any(plan.is_named(name) for plan in part.plans)]
    if len(places) != 1:
        labels = quoted(part.plan_label for part in parts)
        cause = "Several plans are labelled {!r}; give its UID." if places else "No plan is labelled {!r}."
        raise InputError(f"{cause.format(name)} The plans are {labels}.")
    return places[0]


def with_delivered(part: Case, count: int) -> Case:
    """A plan of which so many fractions were given."""
    planned = part.fractions
    if planned is None:
        raise InputError(
            f"The fractions of the plan {part.plan_label!r} are unknown.", kind="fractions_unknown"
        )
    if not (0 <= count <= planned and count % 1 == 0):
        raise InputError(
            f"The plan {part.plan_label!r} has {planned} fractions, so {count} cannot be delivered."
        )
    if len(part.plans) == 1:
        return replace(part, plans=(replace(part.plans[0], fractions=planned, delivered=int(count)),))
    if count != planned:
        raise InputError(f"{part.plan_label} came as one summed dose. Export each plan's own dose.")
    return replace(part, plans=tuple(replace(plan, delivered=plan.fractions) for plan in part.plans))


def given_fractions(part: Case) -> int | None:
    """The fractions of a plan that count in a sum."""
    stated = [plan.delivered for plan in part.plans if plan.delivered is not None]
    return sum(stated) if stated else part.fractions


def _share_days(part: Case, other: Case) -> bool:
    """Whether DICOM marks two parts as given on the same days, which makes them one phase."""
    return any(a.is_with(b, "CONCURRENT") for a in part.plans for b in other.plans)


def _lengths(phases: Sequence[Sequence[Case]]) -> list[int]:
    """The fractions that each phase is known to have."""
    return [max(given_fractions(part) or 0 for part in phase) for phase in phases]


def _summed(parts: Sequence[Case], is_told: bool, stated: int | None) -> Case:
    first, given = parts[0], {part: given_fractions(part) or 0 for part in parts}
    weights = [given[part] / part.fractions if part.fractions else 1.0 for part in parts]
    if weights == [1] and len(first.plans) < 2:
        return replace(first, others=())
    structures, phases = SummedStructures(parts, weights), grouped(parts, _share_days)
    counts = _lengths(phases)
    if len(parts) == 1 < len(first.plans) and all(plan.fractions for plan in first.plans):
        counts = [plan.fractions or 0 for plan in first.plans]
    sum_doubt = None if is_told else _counted_twice(phases, structures)
    fractions, fractions_doubt = (
        _counted(counts, structures, stated) if all(given.values()) else (stated, None)
    )
    if weights == [1]:
        doubt = None if fractions else fractions_doubt or first.fractions_doubt
        return replace(first, others=(), sum_doubt=sum_doubt, fractions=fractions, fractions_doubt=doubt)
    structures.are_in_turn = len(phases) == len(parts) and all(counts) and fractions == sum(counts)
    warnings = [warning for part in parts for warning in part.warnings]
    if fractions and stated not in (None, fractions, *(part.fractions for part in parts)):
        warnings.append(
            f"The plans make {fractions} fractions, which are used in place of the {stated} given."
        )
    stated_gy = [p.prescription_gy and p.prescription_gy * w for p, w in zip(parts, weights, strict=True)]
    is_one_phase = set(given.values()) == {fractions} and all(p.phases == 1 for p in parts)
    first_phase = first.first_phase if first.phases > 1 else replace(first, others=())
    most_gy = structures.weighted(lambda each: each.peak_gy)
    return Case(
        structures,
        first.patient,
        " + ".join(part.plan_label for part in parts),
        fractions,
        1 if is_one_phase else sum(part.phases for part in parts),
        first_phase if (structures.are_in_turn and len(parts) > 1) or first.phases > 1 else None,
        is_ion=any(part.is_ion for part in parts),
        rbe_unstated=any(part.rbe_unstated for part in parts),
        prescription_gy=course_prescription_gy(stated_gy, most_gy),
        dose_doubt=next(_phase_doubts(parts), None),
        sum_doubt=sum_doubt,
        fractions_doubt=fractions_doubt,
        warnings=tuple(dict.fromkeys(warnings)),
        sources=tuple(_files_by_source(parts)),
        files=tuple(_files_by_source(parts).values()),
        plans=tuple(plan for part in parts for plan in part.plans),
    )


def _counted(
    counts: Sequence[int], structures: SummedStructures, stated: int | None
) -> tuple[int | None, str | None]:
    """The fractions of a course with phases of these lengths, or why they are unknown."""
    total = sum(counts)
    if (
        len(counts) == 1
        or total <= WHOLE_COURSE_FRACTIONS[-1]
        or structures.highest_target_gy >= LEAST_TARGET_GY_A_FRACTION * total
    ):
        return total, None
    listed = " and ".join(map(str, counts))
    if stated and not max(counts) <= stated <= total:
        raise InputError(
            f"Plans of {listed} fractions make a course of {max(counts)} to {total}, not of {stated}."
        )
    doubt = (
        f"The plans of {listed} fractions may be given on the same days, as a low-neck field is, or in turn."
    )
    return stated, None if stated else doubt


def _files_by_source(parts: Sequence[Case]) -> dict[Source, Any]:
    return {source: file for part in parts for source, file in zip(part.sources, part.files, strict=True)}


def _counted_twice(phases: Sequence[Sequence[Case]], structures: SummedStructures) -> Reason | None:
    whole = [phase[0].plan_label for phase in phases if not all(is_short(part.fractions) for part in phase)]
    if len(whole) > 1:
        fact = f"{quoted(whole)} are each a whole course, and so are probably alternatives."
    elif structures.is_too_high:
        fact = (
            f"The sum gives its highest target {structures.highest_target_gy:.0f} Gy, so one plan probably "
            "replaces some fractions of another."
        )
    else:
        return None
    return Reason("delivered_unknown", f"{fact} The fractions delivered of each are unknown.")


def _phase_doubts(parts: Sequence[Case]) -> Iterator[str]:
    """In a sum, one phase that is a single fraction would hide behind the others."""
    daily_gy = max((part.peak_gy / part.fractions for part in parts if part.fractions), default=0)
    most_gy = sum(part.peak_gy for part in parts)
    for part in parts:
        # A boost may state the running total as its prescription, which is no fault in a sum.
        stated_gy = part.prescription_gy
        is_total = bool(stated_gy and abs(stated_gy - most_gy) < abs(stated_gy - part.peak_gy))
        doubt = part.dose_doubt
        if is_total and doubt == implausible_dose(part.peak_gy, part.fractions, stated_gy):
            doubt = implausible_dose(part.peak_gy, part.fractions, None)
        is_daily = (part.fractions or 0) > 1 and part.peak_gy < _ONE_FRACTION * daily_gy
        if doubt:
            yield f"In the plan {part.plan_label!r}: {doubt}"
        elif is_daily and (is_total or not stated_gy):
            yield (
                f"The plan {part.plan_label!r} peaks at {part.peak_gy:.3g} Gy in {part.fractions} fractions, "
                "about what another phase gives in one. Export the dose of all its fractions."
            )
