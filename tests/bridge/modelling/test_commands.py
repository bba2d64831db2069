import json
from pathlib import Path

import numpy as np
import pytest

from bridge.inputs.tables import read_table
from bridge.ntcp.library import read_model

QUICK = ["--splits", 2, "--inner-splits", 1, "--bootstraps", 20, "--trees", 10, "--workers", 1]
V140 = "pharyngeal_mucosa.V140"


def narrow(rows):
    """The columns that the standard features need."""
    return [
        {key: value for key, value in row.items() if "." not in key or ("mucosa.V" in key and "[" not in key)}
        for row in rows
    ]


@pytest.fixture
def train(run, tmp_path):
    return lambda path, *more, status=0: run(
        "train", path, "--outcome", "dysphagia", *QUICK, "--out", tmp_path / "out", *more, status=status
    )


def test_train_as_the_interface_gives_it(run, cohort, tmp_path):
    found = run(
        "train",
        cohort.path,
        "--outcome",
        "dysphagia",
        "--learner",
        "plr",
        "--features",
        "standard",
        "--splits",
        5,
        "--out",
        tmp_path,
    )
    assert 0.65 < found["internal"]["auc"]["mean"] < 0.92  # the true risks give about 0.8
    assert found == json.loads((tmp_path / "result.json").read_text())
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "dysphagia_plr_standard.toml",
        "report.pdf",
        "result.json",
    ]
    assert len(found["coefficients"]) == 26
    assert found["coefficients"]["Mucosa V260"]["coefficient"] == 0
    assert "Too few patients without an event" in found["warnings"][0]
    assert found["warnings"][0] in read_model(found["model_file"]).caveats


def test_an_svc_gives_an_auc_alone_and_no_model(train, cohort):
    found = train(cohort.path, "--learner", "svc", "--features", "spatial")
    assert (list(found["internal"]), found["model_file"]) == (["auc"], None)


def test_a_spreadsheets_copy_in_another_order_gives_the_same_result(train, rows, table, tmp_path):
    def typed(value):
        return (
            ""
            if value is None
            else {"male": "M", "female": "F", "yes": "Y", "no": "N"}.get(value, str(value).replace(".", ","))
        )

    rows = narrow(rows)
    lines = [
        "Our cohort",
        "",
        ";".join(rows[0]).upper(),
        *(";".join(map(typed, row.values())) for row in reversed(rows)),
    ]
    (tmp_path / "sheet.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert train(tmp_path / "sheet.csv")["internal"] == train(table(rows))["internal"]


def test_patients_with_gaps_are_counted_out(train, rows, table):
    rows = narrow(rows)
    for row, column in zip(rows, ["dysphagia", "site", V140], strict=False):
        row[column] = None
    found = train(table(rows))
    assert found["patients"] == 170
    assert found["excluded"] == {
        "dysphagia unknown": [rows[0]["patient_id"]],
        "site unknown": [rows[1]["patient_id"]],
        "dose metrics of pharyngeal_mucosa missing": [rows[2]["patient_id"]],
    }


def without(column):
    return lambda rows: [{key: value for key, value in row.items() if key != column} for row in rows]


def third_row(**cells):
    return lambda rows: [rows[0], rows[1] | cells, *rows[2:]]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: [row | {"dysphagia": 1} for row in rows], "only one class"),
        (lambda rows: rows[:9], "too few patients in one class"),
        (lambda rows: [row | {V140: None} for row in rows], f"'{V140}' is empty"),
        (
            lambda rows: [row | {k: v / 100 for k, v in row.items() if "." in k} for row in rows],
            "look like fractions",
        ),
        (lambda rows: [*rows, rows[0]], "Duplicate patient_id: SYNTHETIC-0-0001 is also in row 2"),
        (without(V140), f"no column '{V140}'"),
        (without("dysphagia"), "no column 'dysphagia'"),
        (without("patient_id"), "patient_id"),
        (third_row(**{V140: "high"}), f"Row 3: 'high' under {V140} is not a number"),
        (third_row(**{V140: 140}), "Give a number from 0 to 100"),
        (third_row(age="old"), "Row 3: 'old' under age"),
        (third_row(site="knee"), "Row 3: site cannot be 'knee'"),
        (third_row(dysphagia=3), "Row 3: dysphagia cannot be '3'"),
        (third_row(patient_id=""), "Row 3: patient_id is empty"),
    ],
)
def test_a_bad_table_gets_its_cause(train, rows, table, spoil, cause):
    (problem,) = train(table(spoil(narrow(rows))), status=1)["problems"]
    assert cause in problem["message"]
    assert Path(problem["source"]).name == "table.csv"


def test_an_external_cohort_must_be_other_patients(train, rows, many_rows, table):
    known, others = table(narrow(rows)), narrow(many_rows[:60])
    (problem,) = train(known, "--external", table([*others, *narrow(rows[:1])], "both.csv"), status=1)[
        "problems"
    ]
    assert "SYNTHETIC-0-0001 is in the training table too" in problem["message"]
    others[0]["patient_id"] = rows[0]["patient_id"]
    assert "in both tables" in " ".join(train(known, "--external", table(others, "same_id.csv"))["warnings"])


@pytest.mark.parametrize(
    "options",
    [
        ["--learner", "lkb"],
        ["--gland", "both"],
        ["--id", "dean2018"],
        ["--at-least", 1, "--below", 1],
        ["--importances"],
    ],
)
def test_wrong_usage(cli, cohort, tmp_path, options):
    assert cli("train", cohort.path, "--outcome", "dysphagia", "--out", tmp_path, *options).exit_code == 2


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (without("tumour_side"), "'tumour_side' is missing"),
        (
            third_row(**{"parotid_l.V60Gy[%]": 100}),
            "Row 3: The DVH of parotid_l must start at 100 and never rise",
        ),
        (lambda rows: without("parotid_l.V50Gy[%]")(without("parotid_r.V50Gy[%]")(rows)), "stops at 49 Gy"),
    ],
)
def test_bad_dvhs_get_their_cause(train, rows, table, spoil, cause):
    found = train(table(spoil(rows[:40])), "--learner", "lkb", "--gland", "ipsilateral", status=1)
    assert cause in found["problems"][0]["message"]


def test_validate_a_built_in_model(run, rows, table, tmp_path, pdf_text):
    # The two worked patients of the model's documentation, at 0.7718 and 0.1050, and others out of range.
    high = {
        "sex": "male",
        "age": 60,
        "site": "oropharynx",
        "setting": "definitive",
        "concurrent_chemo": "cisplatin",
    }
    low = {
        "sex": "female",
        "age": 50,
        "site": "parotid",
        "setting": "postoperative",
        "concurrent_chemo": "none",
    }
    for patient, dvh in (
        (high, "100 100 100 98 96 93 88 75 62 50 15 0 0"),
        (low, "85 78 72 65 55 45 38 32 25 8 0 0 0"),
    ):
        patient |= {f"pharyngeal_mucosa.V{20 * step}": value for step, value in enumerate(dvh.split(), 1)}
        patient |= {"induction_chemo": "no", "fractions": 30}
    patients = [high] * 20 + [low] * 20 + [high | {"fractions": 5}, high | {"site": "other"}]
    tubes = [1] * 12 + [0] * 8 + [1] * 4 + [0] * 16 + [1, 1]
    path = table(
        [
            p | {"patient_id": f"P{i:02}", "tube": tube}
            for i, (p, tube) in enumerate(zip(patients, tubes, strict=True))
        ]
    )
    found = run(
        "validate", path, "--model", "dean2018", "--outcome", "tube", "--bootstraps", 50, "--out", tmp_path
    )
    assert list(found["excluded"].values()) == [["P40"], ["P41"]]
    assert [(q["predicted"], q["observed"]) for q in found["quintiles"]] == [
        pytest.approx(pair, abs=1e-4) for pair in ((0.1050, 0.2), (0.7718, 0.6))
    ]
    assert read_table(tmp_path / "predictions.csv", "ntcp").numbers("ntcp")[0] == pytest.approx(
        0.7718, abs=1e-4
    )
    text = pdf_text(tmp_path / "report.pdf")
    assert all(part in text for part in ("Too few events", "Decision curve", "Calibration", "DVH by risk"))
    assert "SYNTHETIC" not in text

    again = run(
        "validate",
        path,
        "--model",
        found["model_file"],
        "--outcome",
        "tube",
        "--bootstraps",
        1,
        "--out",
        tmp_path / "again",
    )
    assert [q["predicted"] for q in again["quintiles"]] == pytest.approx([0.1050, 0.7718], abs=1e-4)
    assert found["update"]["method"] == "none"  # chi-square 4.5, where 5.99 would reject
    assert "fitted on this very table" in again["warnings"][-1]


def test_a_model_recalibrated_on_synthetic_data_says_so(run, cohort, tmp_path):
    found = run(
        "validate",
        cohort.path,
        "--model",
        "dean2018",
        "--outcome",
        "dysphagia",
        "--bootstraps",
        5,
        "--out",
        tmp_path,
    )
    model = read_model(found["model_file"])
    assert (model.id, model.synthetic, model.title[:9]) == ("dean2018_local", True, "SYNTHETIC")


def test_the_dean_study(run, cohort, rows, many_rows, table, tmp_path, pdf_text):
    out = tmp_path / "out"
    found = run(
        "study",
        "dean",
        cohort.path,
        "--outcome",
        "dysphagia",
        "--external",
        table(many_rows[:90]),
        *QUICK,
        "--no-tune",
        "--out",
        out,
    )
    assert len(found["models"]) == 9
    assert len(list(out.glob("*.toml"))) == 6 + 1
    assert all(0.6 < fit["external"]["auc"]["estimate"] < 0.95 for fit in found["models"].values())
    assert [
        len(found["models"][f"dysphagia_rfc_{name}"]["importances"])
        for name in ("standard", "spatial", "combined")
    ] == [26, 52, 65]
    assert found["histograms"]["V"]["event"]["median"][6] == np.median(
        [row[V140] for row in rows if row["dysphagia"]]
    )
    assert found["covariates"]["training"]["Male"]["count"] == sum(row["sex"] == "male" for row in rows)
    assert len(found["spearman"]["rho"]) == 65 + 2
    text = pdf_text(out / "report.pdf")
    for part in (
        "SYNTHETIC DATA",
        "Too few patients without an event",
        "Dose-length",
        "Dose-circumference",
        "Spearman",
        "DVH by risk",
    ):
        assert part in text


def test_the_smith_study(run, cohort, rows, table, tmp_path, pdf_text):
    options = [
        "--gland",
        "contralateral",
        "--no-tune",
        "--cutoff",
        0.01,
        "--cutoff",
        0.7,
        "--bootstraps",
        50,
        "--workers",
        1,
    ]
    found = run("study", "smith", cohort.path, *options, "--out", tmp_path)
    assert (found["training_patients"], len(found["test_patients"])) == (121, 52)
    assert [step["cutoff"] for step in found["sweep"]] == [0.25, 0.5, 0.7]
    assert any("cut-off 0.01 is left out" in warning for warning in found["warnings"])
    assert [read_model(fit["model_file"]).formula.formula.form for fit in found["models"].values()] == [
        "lkb",
        "spline",
        "network",
    ]
    assert all(
        part in pdf_text(tmp_path / "report.pdf") for part in ("AUC by cut-off", "The spline basis", "TD50")
    )

    # With n = 1, the literature's model ranks the test patients by the contralateral mean dose.
    tested = [row for row in rows if row["patient_id"] in found["test_patients"]]
    mean_gy = np.array(
        [row[f"parotid_{'r' if row['tumour_side'] == 'left' else 'l'}.Mean[Gy]"] for row in tested]
    )
    lost = np.array([row["saliva_ratio"] < 0.5 for row in tested])
    assert found["sweep"][1]["auc"]["literature_lkb"]["estimate"] == pytest.approx(
        np.mean(mean_gy[lost, None] > mean_gy[~lost]), abs=0.004
    )

    in_percent = table([row | {"saliva_ratio": 100 * row["saliva_ratio"]} for row in rows[:20]])
    assert (
        "looks like a percent"
        in run("study", "smith", in_percent, *options, "--out", tmp_path, status=1)["problems"][0]["message"]
    )


def test_a_synthetic_cohort_never_replaces_a_real_table(run, table):
    real = table([{"patient_id": "1"}])
    run("synthetic-cohort", real, "--patients", 2, status=1)
    assert real.read_text().split() == ["patient_id", "1"]
