import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bridge.errors import InputError
from bridge.inputs.clinical_table import ClinicalTable
from bridge.inputs.tables import read_table, write_table


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def values(table, patient_id):
    return {key: covariate.value for key, covariate in table.for_patient(patient_id).items()}


@pytest.mark.parametrize(
    "content",
    [
        "patient_id,age,sex,induction_chemo\n007,60.5,male,no\n",
        "\ufeffPatient ID;AGE;Sex;Induction Chemo\r\n007;60,5;M;N\r\n",
        "PatientID\tAge (years)\tGender\tinduction-chemo\r007\t60.5\tMALE\tFALSE",
        "Covariates, by patient_id; 2024\n,,,\n\n"
        '"patient_id", "age", "sex", "induction_chemo"\n007, "60,5", m, 0',
        "sep=;\n;patient_id;age;sex;induction_chemo;;\n;;;;;;\n; 007\u00a0;60.5;M;n;;\n\n;;;\n",
        'sex|induction_chemo|note|age|patient_id\nM|N|"two\nlines | here"|6.05E1|="007"\n',
        "patient_id;age;sex;induction_chemo;site;note\n'007;60,5;M;N;NA;Größe\n".encode("cp1252"),
        "patient_id,age,sex,induction_chemo\n007,60.5,M,N\npatient_id,age,sex,induction_chemo\n007,60.50,m,no",
    ],
)
def test_however_it_was_saved_the_covariates_are_the_same(saved, content):
    table = ClinicalTable.read(saved(content))
    assert values(table, "007") == {"age": 60.5, "sex": "male", "induction_chemo": "no"}
    assert table.for_patient("007")["age"].origin == "table.csv"
    assert table.warnings_for("007") == table.problems == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0", "neither text nor an .xlsx workbook"),
        (b"PK\x03\x04\x14\x00\x06\x00", "no whole .xlsx workbook"),
        ("", "No row names a column 'patient_id'"),
        ("id,age\n1,60\n", "No row names a column 'patient_id'"),
        ('patient_id,note\n1,"open\n2,x\n', "Row 2 cannot be read"),
        ("patient_id,sex,Gender\n1,M,F\n", "both give sex"),
        ("patient_id,Patient ID,age\n1,2,60\n", "2 columns are named"),
        (
            "patient_id,concurent_chemo\n1,none\n",
            "'concurent_chemo' is no covariate, but looks like concurrent",
        ),
    ],
)
def test_a_faulty_table_is_refused_by_cause(saved, content, cause):
    with pytest.raises(InputError, match=re.escape(cause)) as refusal:
        ClinicalTable.read(saved(content))
    assert refusal.value.source.endswith("table.csv")


def test_other_columns_are_no_fault(saved):
    table = ClinicalTable.read(saved("patient_id,stage,side,size,baseline_dysphagia\n1,T2,L,4,2.0\n"))
    assert values(table, "1") == {"baseline_dysphagia": 2}


def test_a_faulty_row_stops_its_patient_only(saved):
    table = ClinicalTable.read(saved("Title\npatient_id,site\nA,larynx\n\nB,tonsil\nC,larynx\nC,parotid\n"))
    assert values(table, "A") == {"site": "larynx"}
    with pytest.raises(InputError, match="Row 5: site cannot be 'tonsil'"):
        table.for_patient("B")
    with pytest.raises(InputError, match="Row 7: Patient C is also in row 6"):
        table.for_patient("C")
    assert len(table.problems) == 2


@pytest.mark.parametrize(
    ("content", "stopped"),
    [
        ("patient_id,age\nA,60,5\nB,70\n60,50\n", "A"),
        ("patient_id,age,\nA,60,a note\nB,70,\n", "A"),
        ("patient_id,age\nB,70\nA,61\nA,60,5\nTotal,2,0\n", "A"),
        ("name,patient_id,age\nDoe, J,A,60\nRoe,B,70\n", "A"),
        ("name,patient_id,age\nDoe,A,60,5\nRoe,B,70\n", "A"),
        ("patient_id,age\nA,1,60\nB,70\n", "A,1"),
        # The header lacks a column, so C's 80 may be no age.
        ("patient_id,age\nA,75,60\nC,80,\nB,70\n", "A C"),
    ],
)
def test_a_row_with_too_many_cells_stops_whoever_it_may_be_of(saved, content, stopped):
    table = ClinicalTable.read(saved(content))
    assert (values(table, "B"), table.warnings_for("B")) == ({"age": 70}, [])
    assert len(table.problems) == len(stopped.split())
    for patient_id in stopped.split():
        with pytest.raises(InputError, match=r"Row \d: It has more cells"):
            table.for_patient(patient_id)
        assert table.warnings_for(patient_id) == []
    if "60,50" in content:
        assert values(table, "60") == {"age": 50}


def test_other_tables_are_refused_for_a_row_with_too_many_cells(saved):
    with pytest.raises(InputError, match="Row 3: It has more cells"):
        read_table(saved("patient_id,age\n\n1,60,5\n"), "patient_id")


@pytest.mark.parametrize(("typed", "wanted"), [("7", "007"), ("007", "7"), ("7.0", "7"), ("p1", "P1")])
def test_a_similar_id_does_not_match_but_is_pointed_out(saved, typed, wanted):
    table = ClinicalTable.read(saved(f"patient_id,age\n{typed},60\n,70\n"))
    assert table.for_patient(wanted) == table.for_patient("") == {}
    assert "Row 2 has a similar ID" in table.warnings_for(wanted)[0]


def test_a_table_without_covariates_says_so(saved):
    assert "no covariate column" in ClinicalTable.read(saved("patient_id,Alter\n1,60\n")).warnings_for("1")[0]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "1,234", "1.234,5", "1 234,5", "-,5", "1,5E-3"], [1.5, 1.234, 1234.5, 1234.5, -0.5, 0.0015]),
        (
            ["1.5", "1.234", "1,234.5", "1'234", "1,234,567", "\u22122"],
            [1.5, 1.234, 1234.5, 1234, 1234567, -2],
        ),
        (["", "NA", "#N/A", "0"], [math.nan, math.nan, math.nan, 0]),
    ],
)
def test_numbers(saved, cells, expected):
    table = read_table(saved("id;x\n" + "".join(f"a;{cell}\n" for cell in cells)), "id")
    np.testing.assert_array_equal(table.numbers("X"), expected)


@pytest.mark.parametrize(
    "cells", [["1,5", "1.234"], ["1.5", "1,234"], ["1", "45%"], ["1", "inf"], ["1", "1_0"]]
)
def test_a_doubtful_number_is_named_with_its_row(saved, cells):
    table = read_table(saved("id;x\n" + "".join(f"a;{cell}\n" for cell in cells)), "id")
    with pytest.raises(InputError, match=re.escape(f"Row 3: {cells[1]!r} under x")):
        table.numbers("x")


def test_written_text_cannot_run_as_a_formula(tmp_path):
    rows = [{"id": "=1+1", "x": -1.5}, {"id": "\t@SUM(A1)", "y": np.int64(2)}, {"id": "007", "x": math.nan}]
    write_table(tmp_path / "out.csv", rows)
    assert (tmp_path / "out.csv").read_bytes() == b"id,x,y\r\n'=1+1,-1.5,\r\n'@SUM(A1),,2\r\n007,,\r\n"
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


def test_a_table_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(InputError, match="cannot be written"):
        write_table(tmp_path / "absent" / "out.csv", [{"id": 1}])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.text("=+-@'\",;|\t\n 07.é名").map(str.strip), st.floats(allow_nan=False, allow_infinity=False)
        ),
        min_size=1,
        max_size=5,
    )
)
def test_what_is_written_reads_back_unchanged(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_table(path, ({"id": name, "x": number} for name, number in rows), ["id", "x"])
    table = read_table(path, "id")
    assert list(zip(table.texts("id"), table.numbers("x"), strict=True)) == rows
