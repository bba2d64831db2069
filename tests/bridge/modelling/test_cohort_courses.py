"""A cohort table has a row for each whole first course, and none for anything else."""

import csv
import json

import pytest

from bridge.synthetic import Phase, Study, plans_on_one_ct
from tests.bridge.evaluation.test_incomplete_courses import uncounted

PATIENTS = {
    "PLAIN": [Phase("HN", 35)],
    "BOOST": [Phase("HN", 30), Phase("Boost", 5, 1)],
    "REPLAN": [Phase("HN", 35), Phase("Replan", 5, 40)],
    "TWO": [Phase("HN", 35), Phase("Other", 35, 1)],
}


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("courses")
    for patient, phases in PATIENTS.items():
        plans_on_one_ct(phases, Study(patient), grid_mm=8, points=12).write(folder / patient)
    return folder


def cohort(cli, exports, folder, *options):
    reply = json.loads(
        cli("cohort", exports, "--out", folder / "c.csv", "--workers", 1, "--json", *options).stdout
    )
    return reply, list(csv.DictReader((folder / "c.csv").read_text("utf-8-sig").splitlines()))


def test_a_plan_that_may_be_a_part_gets_no_row(cli, exports, tmp_path):
    reply, rows = cohort(cli, exports, tmp_path)
    assert [row["patient_id"] for row in rows] == ["PLAIN", "TWO", "TWO"]
    assert {problem["kind"] for problem in reply["problems"]} == {"course_undecided"}


def test_a_sum_that_may_count_twice_gets_no_row_and_an_assumed_one_is_listed(cli, exports, tmp_path):
    reply, rows = cohort(cli, exports, tmp_path, "--sum")
    assert [row["patient_id"] for row in rows] == ["BOOST", "PLAIN"]
    assert [problem["kind"] for problem in reply["problems"]] == ["delivered_unknown"] * 2
    assert "taken as delivered for: BOOST." in reply["warnings"][0]


def test_the_table_states_delivered_fractions_and_removed_organs(cli, exports, tmp_path):
    table = "patient_id,delivered,removed\nPLAIN,,submandibular_r\nBOOST,HN=30\nREPLAN,HN=30\nTWO,Other=0\n"
    (tmp_path / "clinical.csv").write_text(table)
    reply, rows = cohort(cli, exports, tmp_path, "--sum", "--clinical", tmp_path / "clinical.csv")
    assert (reply["problems"], reply["warnings"], [row["fractions"] for row in rows]) == ([], [], ["35"] * 4)
    plain = rows[1]
    assert [float(row["parotid_r.Mean[Gy]"]) for row in rows] == pytest.approx(
        [float(plain["parotid_r.Mean[Gy]"])] * 4, abs=0.01
    )
    assert plain["submandibular_r.roi"] == "removed"
    assert plain["submandibular_l+submandibular_r.Mean[Gy]"] == plain["submandibular_l.Mean[Gy]"]


@pytest.mark.parametrize(("options", "labels"), [((), []), (("--sum",), ["HN + Boost"])])
def test_the_tables_count_is_the_courses_and_not_a_boosts(cli, tmp_path, options, labels):
    made = plans_on_one_ct(PATIENTS["BOOST"], Study("BOOST"), grid_mm=8, points=12)
    uncounted(made, 1).write(tmp_path / "in")
    (tmp_path / "clinical.csv").write_text("patient_id,fractions\nBOOST,35\n")
    _, rows = cohort(cli, tmp_path / "in", tmp_path, "--clinical", tmp_path / "clinical.csv", *options)
    assert [(row["plan_label"], row["fractions"]) for row in rows] == [(label, "35") for label in labels]


def test_the_tables_count_does_not_make_a_course_of_a_boosts_dvh(cli, tmp_path):
    dvh = "patient_id: A\nprescription [Gy]: 20\nDose [Gy],Parotid_L [%]\n0,100\n4,100\n15,0\n"
    (tmp_path / "dvh.csv").write_text(dvh)
    (tmp_path / "clinical.csv").write_text("patient_id,fractions\nA,35\n")
    reply, rows = cohort(cli, tmp_path / "dvh.csv", tmp_path, "--clinical", tmp_path / "clinical.csv")
    assert (rows, [problem["kind"] for problem in reply["problems"]]) == ([], ["dose_doubtful"])
