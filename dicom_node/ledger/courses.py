"""Keeps a patient's courses in step with their plans, and with what staff have said of them."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace

from bridge.errors import InputError
from bridge.inputs.courses import PatientPlans
from dicom_node.ledger.answers import Member, StoredAnswer, add_answer
from dicom_node.ledger.audit import AuditTrail
from dicom_node.ledger.case_states import CaseStates
from dicom_node.ledger.database import Database
from dicom_node.ledger.objects import Objects
from dicom_node.ledger.patient_cases import PatientCases, members_of, plans_of
from dicom_node.ledger.plan_rules import are_two_people
from dicom_node.ledger.records import AnswerKind
from dicom_node.ledger.treatments import is_shared

# How long a case waits for the rest of another plan's export, before what came of it counts as it is.
GRACE_S = 10.0
_COURSE = "course: "  # begins the anchor of a case that adds up others


class Courses:
    """Opens and closes the cases that add plans up, and queues those that another plan may have changed."""

    def __init__(self, db: Database, states: CaseStates, audit: AuditTrail) -> None:
        self._db, self._states, self._audit = db, states, audit

    def settle(self, patient_id: str, why: str, touched: Collection[str] | None = None) -> None:
        """Give the patient's cases the states that their plans and answers call for, in any order of events.

        `why` is the reason of any report that this replaces. `touched` has the UIDs of all that may have
        changed, where that is known.
        """
        with self._db.transaction():
            patient = PatientCases(self._db, patient_id)
            if len(patient.rows) < 2 and len(patient.plans) < 2 and not patient.answers:
                return
            for step in (self._open_and_close, self._mark_parts):
                changes = self._db.changes
                step(patient, why)
                if self._db.changes != changes:
                    patient = PatientCases(self._db, patient_id)
            self._check_again(patient, why, patient.plans.keys() if touched is None else touched)

    def _open_and_close(self, patient: PatientCases, why: str) -> None:
        rows = {row["anchor"]: row for row in patient.rows.values() if row["members"]}
        for members in _wanted(patient):
            self._open(patient, members, rows.pop(_anchor(members), None), why)
        for row in rows.values():
            if row["state"] != "superseded" or row["inputs"]:
                self._states.retire(row["id"], "These plans no longer count as this course.")

    def _open(self, patient: PatientCases, members: list[Member], row: sqlite3.Row | None, why: str) -> None:
        members = sorted(members, key=lambda member: patient.plans[member.plans[0]].header.facts.order)
        plans = [patient.plans[uid].header for member in members for uid in member.plans]
        found = [patient.case_of(member) for member in members]
        members = [replace(m, case=case or m.case) for m, case in zip(members, found, strict=True)]
        inputs, reason = None, "One of its plans is no longer complete. See the patient's other cases."
        if all(found):
            inputs = json.dumps(
                [
                    (patient.inputs(m.case).facts, m.delivered, patient.rows[m.case]["fractions"])
                    for m in members
                ]
            )
            reason = why if row and row["inputs"] else "The plans were added up into one course."
        if row and row["inputs"] == inputs and (inputs or row["state"] == "waiting"):
            return
        case_id = self._states.link(
            row["id"] if row else None,
            _anchor(members),
            replace(plans[0], label=" + ".join(plan.label for plan in plans)),
            "queued" if inputs else "waiting",
            reason,
            inputs,
            [plan.sop_instance_uid for plan in plans],
        )
        self._states.note(case_id, members=json.dumps(list(map(asdict, members))))
        if inputs and not (row and json.loads(row["organs"])):
            # The structures that staff chose on its plans hold for the course, the first plan's above all.
            inherited = {
                column: {
                    k: v for m in members[::-1] for k, v in json.loads(patient.rows[m.case][column]).items()
                }
                for column in ("organs", "organ_authors")
            }
            self._states.note(case_id, **{column: json.dumps(each) for column, each in inherited.items()})

    def _mark_parts(self, patient: PatientCases, why: str) -> None:
        """A case whose plans all lie within a wider case has no risk of its own."""

        def width(row: sqlite3.Row) -> tuple[int, bool]:
            return len(plans_of(row)), bool(row["members"])

        standing = [
            r for r in patient.rows.values() if r["inputs"] or (r["members"] and r["state"] == "waiting")
        ]
        wide = sorted((row for row in standing if width(row) > (1, False)), key=width, reverse=True)
        for row in (row for row in standing if row["inputs"]):
            own = set(plans_of(row))
            whole = next((w["id"] for w in wide if width(w) > width(row) and own <= set(plans_of(w))), None)
            if whole and (whole, "superseded") != (row["part_of"], row["state"]):
                self._states.make_part(row["id"], whole)
            elif row["part_of"] and not whole:
                self._states.queue(row["id"], why)

    def _check_again(self, patient: PatientCases, why: str, touched: Collection[str]) -> None:
        for row in patient.rows.values():
            own = plans_of(row)
            if row["state"] in ("queued", "done") and (
                row["surroundings"] or any(uid in touched for uid in own) or patient.bearing_on(own, touched)
            ):
                source = patient.source(row["id"])
                if source.surroundings != row["surroundings"]:
                    me = source.parts[0].assembly.plans[0]
                    awaited = [p for p in source.bare_plans if not are_two_people(me, p.header)]
                    times = [plan.received_at for plan in awaited]
                    times += map(Objects(self._db).received_at, source.lone_doses)
                    due_at = max([time.time(), *(at + GRACE_S for at in times)])
                    self._states.check_again(row, source.surroundings, why, due_at)

    # As staff answer.

    def combine(self, patient_id: str, delivered: Mapping[int, int | None], author: str) -> int:
        """Make one course of these cases, and return its case's number. It replaces any that they were in."""
        with self._db.transaction():
            patient = PatientCases(self._db, patient_id)
            members = _as_members(patient, delivered)
            uids = {uid for member in members for uid in member.plans}
            for answer in patient.answers:
                if answer.kind == "course" and answer.plans & uids:
                    self._db.run("DELETE FROM answers WHERE id = ?", answer.id)
            add_answer(self._db, patient_id, "course", members, author)
            self.settle(patient_id, "Staff said which plans and fractions make up the course.")
            sql = "SELECT id, part_of FROM cases WHERE patient_id = ? AND anchor = ?"
            ((case_id, whole),) = self._db.rows(sql, patient_id, _anchor(members))
            if whole:
                raise InputError(
                    f"DICOM joins these plans with others, in case {whole}. Name them all, with 0 delivered "
                    "fractions for one that was not given."
                )
            plans = [
                {"case": m.case, "label": patient.rows[m.case]["plan_label"], "delivered": m.delivered}
                for m in members
            ]
            self._audit.add("course_combined", author, None, patient_id, course=case_id, plans=plans)
            return case_id

    def set_apart(self, patient_id: str, case_ids: Sequence[int], kind: AnswerKind, author: str) -> int:
        """Record that no two of these cases are of one course, and return the answer's number."""
        with self._db.transaction():
            rows = [PatientCases(self._db, patient_id).rows[case_id] for case_id in case_ids]
            if closed := next((row for row in rows if row["state"] == "superseded"), None):
                raise InputError(f"Case {closed['id']} cannot be set apart. {closed['reason']}")
            if len({frozenset(plans_of(row)) for row in rows}) < 2:
                raise InputError("Name the cases of at least two plans.")
            members = [Member(row["id"], plans_of(row)) for row in rows]
            answer_id = add_answer(self._db, patient_id, kind, members, author)
            self.settle(patient_id, f"Staff said that the plans are {kind}.")
            self._audit.add("set_apart", author, None, patient_id, kind=kind, cases=list(case_ids))
            return answer_id

    def undo(self, answer_id: int, author: str) -> bool:
        """Take an answer back. False if there is none with this number."""
        with self._db.transaction():
            for answer in StoredAnswer.read(self._db, "id = ?", str(answer_id)):
                self._db.run("DELETE FROM answers WHERE id = ?", answer.id)
                self.settle(answer.patient_id, "Staff took back what they had said of the plans.")
                detail = {"kind": answer.kind, "cases": answer.record.cases}
                self._audit.add("answer_undone", author, None, answer.patient_id, **detail)
                return True
        return False


def _anchor(members: Sequence[Member]) -> str:
    return _COURSE + " ".join(sorted(uid for member in members for uid in member.plans))


def _wanted(patient: PatientCases) -> Iterator[list[Member]]:
    """The courses that staff have named, then those that DICOM joins unless staff have said otherwise."""
    stated = [answer for answer in patient.answers if answer.kind == "course"]
    yield from (list(answer.members) for answer in stated)
    # Of two doses of one plan the later counts, and its report names the other.
    named = {uid for uid, plan in patient.plans.items() if plan.header.relations}
    named |= {uid for each in named for uid, _ in patient.plans[each].header.relations}
    newest = {uids: case_id for case_id, uids in patient.complete.items() if named.intersection(uids)}
    member_of = {patient.inputs(key).assembly: Member(key, uids) for uids, key in newest.items()}
    for parts in PatientPlans(list(member_of)).settled_courses():
        members = [member_of[part] for part in parts]
        uids = {uid for member in members for uid in member.plans}
        if not any(uids <= answer.plans for answer in stated) and not any(
            patient.apart_from(member.plans) & uids for member in members
        ):
            yield members


def _as_members(patient: PatientCases, delivered: Mapping[int, int | None]) -> list[Member]:
    """The cases of a new course. One that is itself a course gives its own."""
    members: dict[int, Member] = {}
    for case_id, count in delivered.items():
        row = patient.rows[case_id]
        if not row["inputs"]:
            raise InputError(f"Case {case_id} cannot be added to a course. {row['reason']}")
        if not row["members"]:
            _check_delivered(patient, row, count)
            members[case_id] = Member(case_id, plans_of(row), count, max(patient.rows))
        elif count is not None:
            raise InputError(
                f"Case {case_id} is a course. Give the delivered fractions of each of its plans."
            )
        else:
            members = {member.case: member for member in members_of(row)} | members
    uids = [uid for member in members.values() for uid in member.plans]
    if len(set(uids)) < len(uids):
        raise InputError("Two of these cases hold the same plan, which would count twice. Leave one out.")
    plans = [patient.plans[uid].header for uid in uids]
    if is_shared(plans):
        raise InputError("These plans are of different people under one patient ID. Check the ID.")
    given = [member for member in members.values() if member.delivered != 0]
    for plan in (patient.plans[uid].header for member in given for uid in member.plans):
        if not plan.for_treatment:
            raise InputError(
                f"The plan {plan.label!r} is a verification plan, or was rejected. Leave it out."
            )
    if not given:
        raise InputError("No fraction of any plan was delivered, so there is no course.")
    if len(members) == 1 and given[0].delivered is None:
        raise InputError("Name at least two cases, or one with its delivered fractions.")
    return list(members.values())


def _check_delivered(patient: PatientCases, row: sqlite3.Row, count: int | None) -> None:
    if count is None:
        return
    counts = [patient.plans[uid].header.fractions for uid in plans_of(row)]
    planned, label = row["fractions"] or (all(counts) and sum(filter(None, counts))), row["plan_label"]
    if not planned:
        raise InputError(f"The fractions of the plan {label!r} are unknown. State them on case {row['id']}.")
    if not 0 <= count <= planned:
        raise InputError(f"The plan {label!r} has {planned} fractions, so {count} cannot be delivered.")
    if len(counts) > 1 and count != planned:
        raise InputError(
            f"{label} came as one summed dose. Export each plan's own dose, and name those cases."
        )
