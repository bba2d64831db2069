"""One patient's linked plans: which of them DICOM joins, and which stand beside each case."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations

from bridge.case import Case, OtherPlan, Patient
from bridge.errors import InputError
from bridge.inputs import course_count
from bridge.inputs.dicom.assembly import build_case
from bridge.inputs.dicom.header import Header
from bridge.inputs.dicom.linking import Assembly
from bridge.inputs.lone_doses import Reader, absent_plans
from bridge.inputs.reach import reaches_neck
from bridge.inputs.summing import combine
from bridge.plans import PlanFacts, grouped, is_short

# The plans of one case: one assembly, or several that are added up.
Parts = tuple[Assembly, ...]
SHARED_ID = "Another person, with another birth date or sex, has the same patient ID. Check the ID."


def person_of(plan: Header) -> Patient:
    """As much of the patient as tells two people under one ID apart."""
    return Patient(plan.patient_id, plan.patient_name, plan.sex or None, birth_date=plan.birth_date or None)


def _facts(parts: Parts) -> tuple[PlanFacts, ...]:
    return tuple(facts for part in parts for facts in part.plan_facts)


def _is_close(one: Assembly, other: Assembly) -> bool:
    """Whether two plans may be of one course."""
    return not person_of(one.plans[0]).differs_from(person_of(other.plans[0])) and all(
        a.may_join(b) for a in one.plan_facts for b in other.plan_facts
    )


def _is_settled(one: Assembly, other: Assembly) -> bool:
    return _is_close(one, other) and any(
        a.is_with(b, "CONCURRENT")
        or (a.is_with(b, "PRIOR") and (is_short(a.fractions) or is_short(b.fractions)))
        for a in one.plan_facts
        for b in other.plan_facts
    )


def _are(one: Assembly, other: Assembly, *relationships: str) -> bool:
    return any(a.is_with(b, r) for a in one.plan_facts for b in other.plan_facts for r in relationships)


def _without_rivals(group: Parts, kept: Collection[str] = ()) -> list[Parts]:
    """The widest choices of plans with no two marked as alternatives, but for those named in `kept`."""
    for pair in combinations(group, 2):
        if _are(*pair, "ALTERNATIVE") and not any(a.has_plan_named(name) for a in pair for name in kept):
            rests = (tuple(a for a in group if a is not left_out) for left_out in reversed(pair))
            found = dict.fromkeys(choice for rest in rests for choice in _without_rivals(rest, kept))
            return [choice for choice in found if not any(set(choice) < set(other) for other in found)]
    return [group]


def _holds_revision(group: Parts) -> bool:
    """Whether one short plan was made from another, and so may have taken its place."""
    short = [a for a in group if all(is_short(plan.fractions) for plan in a.plan_facts)]
    return any(
        _are(*pair, "PREDECESSOR") and not _are(*pair, "PRIOR", "CONCURRENT")
        for pair in combinations(short, 2)
    )


def _widest(assemblies: Sequence[Assembly]) -> list[Assembly]:
    """A MULTI_PLAN dose already holds its plans."""
    return [a for a in assemblies if not any(set(a.plans) < set(other.plans) for other in assemblies)]


class _Builder:
    """Reads each of a patient's assemblies once, with as much of a user's count as is its own."""

    def __init__(
        self, assemblies: Sequence[Assembly], read: Reader, fractions: Mapping[str, int] | int | None
    ) -> None:
        self._assemblies = assemblies
        self._by_plan = fractions if isinstance(fractions, Mapping) else {}
        self._of_course = None if isinstance(fractions, Mapping) else fractions
        self._built = cache(lambda assembly, count: build_case(assembly, read, count))

    def as_part(self, assembly: Assembly) -> Case:
        """As one of several plans in a sum, which shares out the course's count."""
        count = None if _states_count(assembly) else self._by_plan.get(assembly.plans[0].sop_instance_uid)
        return self._built(assembly, count)

    def alone(self, assembly: Assembly) -> Case:
        """By itself. It takes the course's count, unless it may share that with another plan."""
        count = self._of_course or self._by_plan.get(assembly.plans[0].sop_instance_uid)
        if self._of_course and not _states_count(assembly) and (others := self._beside(assembly)):
            case = self._built(assembly, None)
            if not case.fractions and (part := course_count.beside(case, others, self._of_course)):
                return part
        return self._built(assembly, count)

    def facts(self, assembly: Assembly) -> tuple[PlanFacts, ...]:
        """Its plans, with the course's count where that is theirs."""
        if self._of_course and not all(plan.fractions for plan in assembly.plans):
            with suppress(InputError):
                return self.alone(assembly).plans
        return assembly.plan_facts

    def _beside(self, assembly: Assembly) -> list[Case]:
        found = []
        for other in self._assemblies:
            if set(other.plans).isdisjoint(assembly.plans) and _is_close(assembly, other):
                with suppress(InputError):
                    if reaches_neck(
                        case := self._built(other, None), assembly.structures.frames_of_reference
                    ):
                        found.append(case)
        return found


def _states_count(assembly: Assembly) -> bool:
    return all(len(plan.groups) == 1 and plan.fractions for plan in assembly.plans)


@dataclass(frozen=True)
class PatientPlans:
    """All under one patient ID: the complete `assemblies`, all `plans`, and the doses that have none."""

    assemblies: Sequence[Assembly]
    plans: Sequence[Header] = ()
    lone_doses: Sequence[Header] = ()

    def settled_courses(self) -> list[Parts]:
        """The plans that RTPlanRelationship joins: those given on the same days, or one after the other."""
        choices = (
            c for group in grouped(_widest(self.assemblies), _is_settled) for c in _without_rivals(group)
        )
        groups = dict.fromkeys(group for choice in choices for group in grouped(choice, _is_settled))
        return [group for group in groups if len(group) > 1 and not _holds_revision(group)]

    def sums(self, stated: Collection[str] = ()) -> list[Parts]:
        """The plans as courses, for a user who asks for sums. `stated` names those with delivered fractions.

        A verification plan, a rejected one, and those of another year or person are never added in.
        """
        # Fewer fractions of a plan inside a summed dose need each plan's own dose.
        own = {plan for assembly in self.assemblies if len(assembly.plans) == 1 for plan in assembly.plans}
        usable = [
            a
            for a in self.assemblies
            if not (len(a.plans) > 1 and own >= set(a.plans) and any(map(a.has_plan_named, stated)))
        ]
        return [c for group in grouped(_widest(usable), _is_close) for c in _without_rivals(group, stated)]

    def case(
        self,
        parts: Parts,
        read: Reader,
        *,
        delivered: Mapping[str, int] | None = None,
        apart: Collection[str] = (),
        fractions: Mapping[str, int] | int | None = None,
        course_fractions: int | None = None,
        may_hold_unrelated: bool = False,
    ) -> Case:
        """Read one case, with the patient's other plans beside it for `evaluate` to weigh.

        Args:
            parts: Its assembly, or those to add up.
            read: Gives an object's content.
            delivered: The fractions given of a plan, by its label or UID.
            apart: The UIDs of plans that staff called alternatives to this case, or unrelated to it.
            fractions: The count where a plan leaves it unknown: the whole course's, or each by plan UID.
            course_fractions: The count of a sum whose plans do not show it.
            may_hold_unrelated: Leave out of the sum a plan that does not reach the head and neck.
        """
        build = _Builder(self.assemblies, read, fractions)
        if may_hold_unrelated and len(parts) > 1:
            cases = [build.as_part(part) for part in parts]
            related = tuple(
                part
                for case, part in zip(cases, parts, strict=True)
                if any(map(part.has_plan_named, delivered or ()))
                or reaches_neck(case, [other.structures.frame for other in cases if other is not case])
            )
        else:
            related = parts
        summed = related or parts
        cases = [build.as_part(part) if len(summed) > 1 else build.alone(part) for part in summed]
        try:
            is_sum = len(cases) > 1 or delivered or len(cases[0].plans) > 1
            case = combine(cases, delivered, fractions=course_fractions) if is_sum else cases[0]
        except InputError as error:
            raise InputError(error.message, parts[0].plans[0].source, error.kind) from error
        if not case.plans:
            return case

        me, own = person_of(parts[0].plans[0]), {plan.uid for plan in case.plans}
        complete = {plan for assembly in self.assemblies for plan in assembly.plans}
        beside = [(a.plans[0], OtherPlan(build.facts(a), partial(build.alone, a))) for a in self.assemblies]
        beside += [(plan, OtherPlan((plan.facts,), None)) for plan in self.plans if plan not in complete]
        beside += [
            (course[0].plans[0], OtherPlan(_facts(course), None))
            for course in self.settled_courses()
            if own < {plan.uid for plan in _facts(course)}
        ]
        # A plan of which no fraction was given is dealt with too.
        closed = own | set(apart) | {p.uid for p in _facts(parts) if any(map(p.is_named, delivered or ()))}
        if any(me.differs_from(person_of(plan)) for plan, _ in beside):
            case = case.with_warning(SHARED_ID if me.id else "Plans of several people have no patient ID.")
        others = tuple(
            other
            for plan, other in beside
            if not me.differs_from(person_of(plan)) and not {p.uid for p in other.plans} <= closed
        )
        if self.lone_doses:
            absent = absent_plans(self.lone_doses, case, parts[0].structures, read)
            others += tuple(other for other in absent if other.plans[0].uid not in closed)
        # A plan that staff set apart settles any relationship that names it.
        plans = tuple(
            replace(p, relations=tuple(r for r in p.relations if r[0] not in apart)) for p in case.plans
        )
        return replace(case, plans=plans, others=others)
