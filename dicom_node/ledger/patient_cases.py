"""All that the ledger holds under one patient ID, as the rules of courses need it."""

import hashlib
import json
import sqlite3
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

from bridge.case import Case
from bridge.errors import InputError
from bridge.inputs.courses import PatientPlans
from bridge.inputs.dicom.header import Header
from bridge.inputs.lone_doses import absent_plan_uid, is_lone
from bridge.plans import is_short
from dicom_node.ledger.answers import Member, StoredAnswer, members_from
from dicom_node.ledger.case_inputs import CaseInputs
from dicom_node.ledger.database import Database
from dicom_node.ledger.objects import Objects, StoredObject, StoredPlan
from dicom_node.ledger.plan_rules import are_two_people, may_bear_on
from dicom_node.ledger.store import Store


def plans_of(row: sqlite3.Row) -> list[str]:
    """The UIDs of a case's plans, in turn."""
    return json.loads(row["plans"]) if row["plans"] else [row["anchor"]]


def members_of(row: sqlite3.Row) -> list[Member]:
    """The cases that a course adds up; none for any other case."""
    return members_from(row["members"])


@dataclass(frozen=True)
class CaseSource:
    """All that a case is read from: its own `parts`, and the patient's other plans that may bear on it."""

    parts: Sequence[CaseInputs]
    others: Sequence[CaseInputs] = ()
    # The other plans that have no complete case, or are another person's.
    bare_plans: Sequence[StoredPlan] = ()
    # By plan UID.
    delivered: Mapping[str, int] | None = None
    fractions: Mapping[str, int] | None = None
    apart: Collection[str] = ()
    course_fractions: int | None = None
    # The doses that came without their plans.
    lone_doses: Sequence[StoredObject] = ()

    def load(self, store: Store) -> Case:
        """Read the stored files, and build the library's case from them."""
        everything = (*self.parts, *self.others)
        objects = (*(each for inputs in everything for each in inputs.objects), *self.lone_doses)
        files = {each.header.sop_instance_uid: each.file for each in objects}

        def read(header: Header) -> bytes:
            try:
                return store.read(files[header.sop_instance_uid])
            except OSError as error:
                raise InputError(
                    f"The node's copy cannot be read: {error.strerror}. Send it again.", header.source
                ) from error

        patient = PatientPlans(
            [each.assembly for each in everything],
            [p.header for p in self.bare_plans],
            [dose.header for dose in self.lone_doses],
        )
        own = tuple(part.assembly for part in self.parts)
        return patient.case(
            own,
            read,
            delivered=self.delivered,
            apart=self.apart,
            fractions=self.fractions,
            course_fractions=self.course_fractions,
        )

    def versions(self, plan_uids: Collection[str]) -> list[object]:
        """What the doses of these other plans rest on."""
        used = [each for each in self.others if set(each.plan_uids) <= set(plan_uids)]
        stated = [(uid, (self.fractions or {}).get(uid)) for each in used for uid in each.plan_uids]
        return [sorted(stored.id for each in used for stored in each.objects), sorted(stated, key=str)]

    @property
    def surroundings(self) -> str:
        """A text that changes whenever the other plans do. It is empty while there are none."""
        if not (self.others or self.bare_plans or self.lone_doses or self.apart):
            return ""
        complete = self.versions([uid for each in self.others for uid in each.plan_uids])
        facts = [
            complete,
            sorted([plan.id for plan in self.bare_plans] + [dose.id for dose in self.lone_doses]),
            sorted(self.apart),
        ]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


class PatientCases:
    """One reading of a patient's cases, plans and answers. Use it within a snapshot or a transaction."""

    def __init__(self, db: Database, patient_id: str) -> None:
        self._db, self.patient_id = db, patient_id
        self.rows = {
            row["id"]: row for row in db.rows("SELECT * FROM cases WHERE patient_id = ?", patient_id)
        }
        self.answers = StoredAnswer.read(db, "patient_id = ?", patient_id)
        # The plans of each complete case that is no sum of others.
        self.complete = {
            case_id: tuple(plans_of(row))
            for case_id, row in sorted(self.rows.items())
            if row["inputs"] and not row["members"]
        }
        self.inputs = cache(partial(CaseInputs.read, db))

    @cached_property
    def plans(self) -> dict[str, StoredPlan]:
        """Every plan, by UID."""
        return {plan.header.sop_instance_uid: plan for plan in Objects(self._db).plans_of(self.patient_id)}

    @cached_property
    def lone_doses(self) -> dict[str, StoredObject]:
        """Every dose that waits for its plan, or names none, by UID."""
        found: dict[str, StoredObject] = {}
        for row in self.rows.values():
            if row["state"] in ("waiting", "failed") and not (row["members"] or row["anchor"] in self.plans):
                objects, _ = Objects(self._db).connected(self.patient_id, row["anchor"])
                found |= {uid: each for uid, each in objects.items() if is_lone(each.header, objects)}
        return {uid: dose for uid, dose in found.items() if dose.header.patient_id == self.patient_id}

    def case_of(self, member: Member) -> int | None:
        """The complete case that stands for a member of a course today, if there is one."""
        found = [key for key, uids in self.complete.items() if set(uids) == set(member.plans)]
        if found and member.last_case and found[-1] > member.last_case:
            return found[-1]
        return member.case if member.case in found else next(iter(found), None)

    def apart_from(self, plan_uids: Iterable[str]) -> set[str]:
        """The plans that staff called alternatives to these or unrelated, with the rest of their courses."""
        own, apart = set(plan_uids), set[str]()
        for answer in self.answers:
            if answer.kind != "course" and own & answer.plans:
                apart.update(uid for m in answer.members if own.isdisjoint(m.plans) for uid in m.plans)
        for answer in self.answers:
            if answer.kind == "course" and apart & answer.plans:
                apart |= answer.plans
        return apart - own

    def bearing_on(self, plan_uids: Collection[str], among: Iterable[str] | None = None) -> set[str]:
        """By UID, the other plans and lone doses, or those `among`, that could change a report on these."""
        own = [self.plans[uid].header for uid in plan_uids if uid in self.plans]
        lone = self.lone_doses.keys() if among is None else self.lone_doses.keys() & among
        return set(lone if own else ()) | {
            uid
            for uid in (self.plans if among is None else self.plans.keys() & among)
            if uid not in plan_uids and any(may_bear_on(plan, self.plans[uid].header) for plan in own)
        }

    def source(self, case_id: int) -> CaseSource:
        """What a complete case is read from."""
        row = self.rows[case_id]
        members = members_of(row) or [Member(case_id, plans_of(row))]
        parts = [self.inputs(member.case) for member in members]
        own = {uid for part in parts for uid in part.plan_uids}
        me, bearing = parts[0].assembly.plans[0], self.bearing_on(own, self.plans)
        lone_doses = [self.lone_doses[uid] for uid in sorted(self.lone_doses)]
        absent = {absent_plan_uid(dose.header) for dose in lone_doses}
        strangers = {uid for uid in bearing if are_two_people(me, self.plans[uid].header)}
        # One plan of another person is enough to flag the ID.
        bearing -= set(sorted(strangers, key=lambda uid: self.plans[uid].id)[1:])
        others = [
            self.inputs(key)
            for key, uids in self.complete.items()
            if (bearing - strangers).intersection(uids)
        ]
        complete = {uid for each in others for uid in each.plan_uids}
        return CaseSource(
            parts,
            others,
            [self.plans[uid] for uid in sorted(bearing - complete)],
            {m.plans[0]: m.delivered for m in members if m.delivered is not None},
            {r["anchor"]: r["fractions"] for r in self.rows.values() if r["fractions"] and r["inputs"]},
            (self.apart_from(own) | self._in_rival_courses(row)) & (bearing | absent),
            row["fractions"],
            lone_doses,
        )

    def _in_rival_courses(self, row: sqlite3.Row) -> set[str]:
        """Two whole courses are alternatives, so the boost of one is no question for the other."""
        if not self._is_whole_course(row):
            return set()
        own = [self.plans[uid].header.facts for uid in plans_of(row)]
        rivals = (r for r in self.rows.values() if r["id"] != row["id"] and self._is_whole_course(r))
        theirs = (self.plans[uid].header.facts for rival in rivals for uid in plans_of(rival))
        return {
            plan.uid
            for plan in theirs
            if is_short(plan.fractions) and not all(plan.is_far_from(each) for each in own)
        }.difference(plans_of(row))

    def _is_whole_course(self, row: sqlite3.Row) -> bool:
        if not row["inputs"] or row["part_of"] or len(uids := plans_of(row)) < 2:
            return False
        given = (
            sum(self.plans[uid].header.fractions or 0 for uid in m.plans)
            if m.delivered is None
            else m.delivered
            for m in members_of(row) or [Member(row["id"], uids)]
        )
        return not is_short(sum(given))
