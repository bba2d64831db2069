"""A clinical table that can no longer be read, as the pages and the API show it."""

from bridge.synthetic import box_case
from tests.dicom_node.support import dated, push, reported, running_node, settled, until
from tests.dicom_node.web.support import owners_client, words


def test_a_case_says_that_a_correction_may_be_missing(tmp_path, monkeypatch):
    monkeypatch.setattr("dicom_node.ledger.table_watch.STILL_S", 0.1)
    table, header = tmp_path / "clinical.csv", "patient_id,age\n"
    table.write_text(f"{header}007,64\n")
    with (
        running_node(tmp_path, clinical="clinical.csv", web={"enabled": True}) as node,
        owners_client(node) as client,
    ):
        push(node.scp_port, *dated(box_case("007")).datasets)
        case = reported(node.service, "007")

        def unconfirmed():
            return client.get(f"/api/v1/cases/{case.id}").json()["case"]["unconfirmed"]

        for rows in ('007,"46\n', ""):
            table.write_text(header + rows)
            assert until(unconfirmed) in words(client.get(f"/cases/{case.id}"))
            table.write_text(f"{header}007,64\n")
            until(lambda: not unconfirmed())
        assert len(node.service.case(case.id).results) == 1


def test_a_row_with_too_many_cells_affects_its_patient_only(tmp_path):
    table, header = tmp_path / "clinical.csv", "patient_id,age\n"
    table.write_text(f"{header}007,64\n008,50\n")
    with running_node(tmp_path, clinical="clinical.csv") as node:
        for patient in ("007", "008"):
            push(node.scp_port, *dated(box_case(patient)).datasets)
            reported(node.service, patient)
        table.write_text(f"{header}007,46,5\n008,55\n")
        until(lambda: len(settled(node.service, "008")[0].results) == 2)
        faulty, other = (reported(node.service, patient, results=2) for patient in ("007", "008"))
        assert "Row 2: It has more cells" in " ".join(faulty.result.warnings)
        assert not node.service.known("007", faulty.id).covariates
        known = node.service.known("008", other.id)
        assert (known.values, known.warnings, known.unconfirmed) == ({"age": 55}, [], "")
