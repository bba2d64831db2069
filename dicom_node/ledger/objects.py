"""The RT objects that were received, in every version, and the references between them."""

import sqlite3
import time
from dataclasses import dataclass
from typing import Self

from bridge.inputs.dicom.header import Header
from dicom_node.ledger.database import Database


@dataclass(frozen=True)
class StoredObject:
    """One version of an RT object. `file` is its name in the store."""

    id: int
    header: Header
    file: str
    changed: bool  # other content came earlier under its UID

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> Self:
        """From a row of the `objects` table."""
        return cls(row["id"], Header.from_json(row["header"]), row["file"], bool(row["changed"]))


@dataclass(frozen=True)
class StoredPlan:
    """The newest version of an RT Plan, with its treatment."""

    id: int
    header: Header
    treatment_id: int
    received_at: float


class Objects:
    """The index of stored objects."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, header: Header, file: str, changed: bool, treatment_id: int | None) -> None:
        """Index a stored file as the newest version of its UID. Only a plan has a treatment."""
        with self._db.transaction():
            object_id = self._db.insert(
                "objects",
                uid=header.sop_instance_uid,
                patient_id=header.patient_id,
                header=header.to_json(),
                file=file,
                changed=changed,
                treatment_id=treatment_id,
                received_at=time.time(),
            )
            for reference in set(header.references):
                self._db.insert("links", uid=reference, object_id=object_id)

    def renew(self, stored: StoredObject) -> None:
        """Count its retention from now, since a sender that repeats it takes it for newly stored."""
        self._db.run("UPDATE objects SET received_at = ? WHERE id = ?", time.time(), stored.id)

    def received_at(self, stored: StoredObject) -> float:
        """When it last came, in seconds since the epoch."""
        return float(self._db.value("SELECT received_at FROM objects WHERE id = ?", stored.id))

    def newest(self, uid: str, patient_id: str) -> StoredObject | None:
        """The patient's newest version of a UID; failing that another patient's, which linking refuses."""
        sql = "SELECT * FROM objects WHERE uid = ? ORDER BY patient_id = ? DESC, id DESC LIMIT 1"
        return StoredObject.from_row(row) if (row := self._db.row(sql, uid, patient_id)) else None

    def plans_of(self, patient_id: str) -> list[StoredPlan]:
        """Every plan of a patient, complete or not."""
        sql = "SELECT * FROM objects WHERE patient_id = ? AND treatment_id IS NOT NULL ORDER BY id"
        return [
            StoredPlan(row["id"], Header.from_json(row["header"]), row["treatment_id"], row["received_at"])
            for row in {row["uid"]: row for row in self._db.rows(sql, patient_id)}.values()
        ]

    def uids_of(self, patient_id: str) -> set[str]:
        """The UIDs of all of a patient's objects."""
        return {uid for (uid,) in self._db.rows("SELECT uid FROM objects WHERE patient_id = ?", patient_id)}

    def of_waiting_case(self, case_id: int) -> list[Header]:
        """The plan and the doses that a waiting case has. A lone structure set gives none."""
        if not (case := self._db.row("SELECT * FROM cases WHERE id = ? AND state = 'waiting'", case_id)):
            return []
        anchor, patient_id = case["anchor"], case["patient_id"]
        return [
            header
            for header in (each.header for each in self.connected(patient_id, anchor)[0].values())
            if header.patient_id == patient_id
            and header.role != "structures"
            and anchor in (header.sop_instance_uid, *header.references)
        ]

    def came_earlier_for_another_patient(self, stored: StoredObject) -> bool:
        """Whether its UID first arrived under another patient ID."""
        sql = "SELECT 1 FROM objects WHERE uid = ? AND patient_id != ? AND id < ?"
        return bool(self._db.value(sql, stored.header.sop_instance_uid, stored.header.patient_id, stored.id))

    def patients_referring_to(self, uid: str) -> list[str]:
        """The IDs of the patients who have an object that refers to this UID."""
        sql = "SELECT DISTINCT patient_id FROM links JOIN objects ON id = object_id WHERE links.uid = ?"
        return [patient_id for (patient_id,) in self._db.rows(sql, uid)]

    def connected(self, patient_id: str, uid: str) -> tuple[dict[str, StoredObject], list[sqlite3.Row]]:
        """The newest version of each object that references join to this UID, and the cases among them."""
        referring = (
            "SELECT objects.uid FROM links JOIN objects ON id = object_id "
            "WHERE links.uid = ? AND patient_id = ?"
        )
        objects: dict[str, StoredObject] = {}
        cases: list[sqlite3.Row] = []
        seen, waiting = set[str](), {uid}
        while waiting:
            seen.add(uid := waiting.pop())
            if stored := self.newest(uid, patient_id):
                objects[uid] = stored
                waiting.update(stored.header.references)
            waiting.update(each for (each,) in self._db.rows(referring, uid, patient_id))
            waiting -= seen
            cases += self._db.rows("SELECT * FROM cases WHERE patient_id = ? AND anchor = ?", patient_id, uid)
        return objects, cases
