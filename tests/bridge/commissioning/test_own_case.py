"""A clinic's case against its planning system's DVHs.

The cube's dose is spread evenly from 17.5 to 32.5 Gy, so its DVH is one straight line.
"""

import json
from statistics import NormalDist

import numpy as np
import pytest

from bridge.commissioning import models, phantoms
from bridge.synthetic import CLINICAL, box_case, head_and_neck
from bridge.synthetic.objects import item


@pytest.fixture
def commission(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(phantoms, "phantom_sections", list)
    monkeypatch.setattr(models, "model_sections", lambda settings: [])

    def run(export, *args):
        if export:
            export.write(tmp_path / "export")
            args = (tmp_path / "export", *args)
        result = cli("commission", "--out", tmp_path, "--json", *args)
        document = json.loads(result.stdout)
        assert result.exit_code == (0 if document["passed"] else 1)
        return document

    return run


def embedding(kind="CUMULATIVE", shift_gy=0.0, unit_gy=1.0):
    edges_gy = np.arange(0, 40.1, 0.5)
    cumulative_cc = np.interp(edges_gy - shift_gy, [17.5, 32.5], [27, 0])
    volumes_cc = cumulative_cc[:-1] if kind == "CUMULATIVE" else -np.diff(cumulative_cc)
    export = box_case()
    export.doses[0].DVHSequence = [
        item(
            DVHReferencedROISequence=[item(ReferencedROINumber=1, DVHROIContributionType="INCLUDED")],
            DVHType=kind,
            DoseUnits="GY",
            DVHDoseScaling=unit_gy,
            DVHVolumeUnits="CM3",
            DVHData=[f"{value:.4f}" for volume in volumes_cc for value in (0.5 / unit_gy, volume)],
        )
    ]
    return export


def exported(tmp_path, *plans, patient="SYNTHETIC-001", roi="Parotid_L"):
    """A DVH file, with a straight line for each (plan label, mean dose)."""
    lines = ["Patient ID,Plan,Structure,Dose [Gy],Volume [cc]"]
    for label, mean_gy in plans:
        points = [(0, 27), (0.7 * mean_gy, 27), (1.3 * mean_gy, 0)]
        lines += [f"{patient},{label},{roi},{dose},{volume}" for dose, volume in points]
    (tmp_path / "dvh.csv").write_text("\n".join(lines))
    return "--dvh", tmp_path / "dvh.csv"


@pytest.mark.parametrize(("kind", "unit_gy"), [("CUMULATIVE", 1), ("DIFFERENTIAL", 1), ("CUMULATIVE", 0.01)])
def test_embedded_dvhs_that_agree(commission, kind, unit_gy):
    document = commission(embedding(kind, unit_gy=unit_gy))
    compared = document["cases"][0]["structures"]["Parotid_L"]
    expected = {"volume_cc": 27, "mean_gy": 25, "d95_gy": 18.25, "d2_gy": 32.2}
    assert compared["ours"] == pytest.approx(expected, abs=0.01)
    assert compared["planning_system"] == pytest.approx(expected, abs=0.01)
    assert document["passed"] and compared["widest_gap_points"] < 0.1


def test_a_difference_fails_and_shows_its_effect_on_ntcp(commission, pdf_text):
    document = commission(embedding(shift_gy=1))
    (case,) = document["cases"]
    risks = {risk["name"]: risk for risk in case["risks"]}
    assert case["structures"]["Parotid_L"]["widest_gap_points"] == pytest.approx(100 / 15, abs=0.01)
    dijkema = risks["dijkema2010_left"]
    expected = [100 * NormalDist(39.9, 0.4 * 39.9).cdf(mean_gy) for mean_gy in (26, 25)]
    assert [dijkema["expected"], dijkema["found"]] == pytest.approx(expected, abs=0.01)
    assert (dijkema["passed"], risks["roesink2001_left"]["passed"]) == (True, False)  # 1.7 and 2.3 points
    assert "Parotid_L, mean dose" in document["problems"][0]["message"]
    text = pdf_text(document["pdf"])
    assert all(words in text for words in ("FAILED", "25.00 (-1.00)", "SYNTHETIC-001", "Planning system"))
    assert commission(embedding(shift_gy=1), "--mean-tolerance", 1.1, "--ntcp-tolerance", 2.5)["passed"]


def test_only_a_record_with_an_ntcp_of_the_clinics_own_says_passed_alone(commission, pages):
    document = commission(embedding())
    assert document["own_ntcp_compared"] and "PASSED: " in pages(document["pdf"])[0]
    export = embedding()
    export.structures.StructureSetROISequence[0].ROIName = "Cube"
    document = commission(export)
    assert (document["passed"], document["own_ntcp_compared"]) == (True, False)
    page = pages(document["pdf"])[0]
    assert "PASSED IN PART" in page and "No NTCP was compared on a case of the clinic's own" in page


def test_a_record_passes_only_in_part_while_a_risk_lacks_their_dvh(commission, pages, tmp_path):
    export = head_and_neck()
    document = commission(
        export, *exported(tmp_path, ("HN", 25)), "--mean-tolerance", 99, "--ntcp-tolerance", 99
    )
    assert document["passed"] and document["compared_models"] == ["dijkema2010_left", "roesink2001_left"]
    page = " ".join(pages(document["pdf"])[0].split())
    assert "PASSED IN PART" in page and "for 2 of 18 models, but not for dean2018, dean2016," in page
    asked = page.partition("Export the planning system's DVHs of ")[2].partition(" too.")[0].split(", ")
    assert {"Pharyngeal_Mucosa", "Parotid_R"} <= set(asked) and "Parotid_L" not in asked


def test_a_case_that_serves_only_to_try_the_estimates_says_that_it_holds_no_dvhs(commission, pages):
    document = commission(head_and_neck())
    assert document["passed"] and "holds no DVHs" in " ".join(pages(document["pdf"])[0].split())


def test_exported_dvhs_come_before_embedded_ones(commission, tmp_path):
    assert commission(embedding(shift_gy=5), *exported(tmp_path, ("Other label", 25), roi="ParotidL"))[
        "passed"
    ]


def test_of_several_exported_plans_the_label_decides(commission, tmp_path):
    assert commission(box_case(), *exported(tmp_path, ("Boost", 10), ("HN", 25)))["passed"]
    document = commission(box_case(), *exported(tmp_path, ("Boost", 25), ("Trial", 25)))
    assert "labelled 'HN'" in document["problems"][0]["message"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"patient": "SYNTHETIC-002"}, "another patient"), ({"roi": "Cord"}, "No structure")],
)
def test_dvhs_of_something_else_fail(commission, tmp_path, options, cause):
    document = commission(box_case(), *exported(tmp_path, ("HN", 25), **options))
    assert not document["passed"] and cause in document["problems"][0]["message"]


def test_a_case_without_dvhs_fails_and_says_how_to_give_them(commission, pdf_text):
    document = commission(box_case())
    assert "--dvh" in document["problems"][0]["message"]
    assert all(words in pdf_text(document["pdf"]) for words in ("FAILED", "holds no DVHs"))


def test_dvhs_without_a_case_fail(cli, commission, tmp_path):
    option, path = exported(tmp_path, ("HN", 25))
    assert cli("commission", option, path).exit_code == 2
    assert "DICOM" in commission(None, path)["problems"][0]["message"]


@pytest.mark.parametrize("known", [CLINICAL, {}])
def test_a_model_whose_organ_has_no_dvh_is_named_as_not_compared(commission, tmp_path, known):
    options = exported(tmp_path, ("HN", 50), roi="Pharyngeal_Mucosa")
    (case,) = commission(head_and_neck(), *options, *(f"--set={k}={v}" for k, v in known.items()))["cases"]
    kinds = [""] if known else [", low end of range", ", high end of range"]
    names = [model + kind for model in ("dean2018", "dean2016") for kind in kinds]
    assert [risk["name"] for risk in case["risks"]] == names
    assert "no DVH for Parotid_L" in case["left_out"]["dijkema2010_left"]


def test_a_real_eclipse_export_agrees_with_its_own_dvhs(commission, shared_data):
    folder = shared_data / "eclipse-head"
    pair = "--dose", folder / "RD.dcm", "--structures", folder / "RS.dcm"
    document = commission(None, *pair, "--dvh", folder / "eclipse-dvh.csv")
    assert document["passed"] and len(document["cases"][0]["structures"]) == 16
