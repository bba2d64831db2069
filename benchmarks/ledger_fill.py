"""Fills a ledger with copies of a finished case, to measure what its size costs."""

from dicom_node.service import Service


def fill(service: Service, count: int) -> None:
    """Each copy has its own patient, UIDs and rows in every table. They share the original's stored files."""
    ledger = service.ledger

    def rows(table: str, where: str, *values: object) -> list[dict]:
        found = ledger.rows(f"SELECT * FROM {table} WHERE {where}", *values)
        return [{key: value for key, value in dict(row).items() if key != "id"} for row in found]

    case_id, patient_id = ledger.row("SELECT id, patient_id FROM cases WHERE state = 'done'")
    result_id = ledger.value("SELECT id FROM results WHERE case_id = ?", case_id)
    (case,), (result,) = rows("cases", "id = ?", case_id), rows("results", "id = ?", result_id)
    objects, deliveries = (
        rows("objects", "patient_id = ?", patient_id),
        rows("outbox", "result_id = ?", result_id),
    )
    trail = rows("audit", "patient_id = ?", patient_id)
    with ledger.transaction():
        for number in range(count):
            own = {"patient_id": f"FILL{number:06d}"}
            name = f"SYNTHETIC^Copy{number}"
            for each in objects:
                object_id = ledger.insert("objects", **each | own | {"uid": f"{each['uid']}.{number}"})
                ledger.insert("links", uid=f"{case['anchor']}.{number}", object_id=object_id)
            shown = {
                "patient_name": name,
                "search": f"{own['patient_id']}\n{name}\n{case['plan_label']}".casefold(),
                "updated_at": case["updated_at"] - count + number,
            }
            copy = {"case_id": ledger.insert("cases", **case | own | shown)}
            copied_result = ledger.insert("results", **result | copy)
            for each in deliveries:
                ledger.insert("outbox", **each | copy | {"result_id": copied_result, "state": "sent"})
            for each in trail:
                ledger.insert("audit", **each | own | copy)
