"""The reference data's encodings and real exports."""

import json

import pytest
from pydicom import dcmread

from benchmarks import accuracy
from bridge.synthetic import Roi, Study, encode, structure_set
from bridge.synthetic.shapes import on_planes, rectangle
from tests.exports.support import MODEL, Reply

CAUSES = {
    "relative-dose": "relative",
    "one-of-two-beams": "beam",
    "organ-beyond-grid": "outside",
    "two-organs-one-name": r"Parotid_L \(2\).*Parotid_L \(3\)",
    "organ-without-contours": "contour|empty",
    "other-frame-of-reference": "frame of reference",
    "other-patient": "patient",
    "cut-structure-set": "cut",
    "cut-dose": "cut",
}


def test_all_44_forms(run, shared_data, subtests):
    answers = json.loads((shared_data / "forms" / "expected.json").read_text())
    assert len(answers) == 44
    for form, answer in answers.items():
        with subtests.test(form):
            reply = run(shared_data / "forms" / form)
            if answer.get("no_number"):
                reply.refuses(CAUSES[form])
                continue
            found = [case["structures"][answer["structure"]] for case in reply.cases]
            assert sorted(s["Mean[Gy]"] for s in found) == pytest.approx(sorted(answer["Mean[Gy]"]), abs=0.03)
            assert all(s["Volume[cc]"] == pytest.approx(answer["Volume[cc]"], rel=0.006) for s in found)
            assert {case["models"][MODEL]["status"] for case in reply.cases} == {"ok"}
            assert reply.status == 0, reply.problems


def test_eclipse_organ_means(shared_data):
    organs = [
        p for p in accuracy.eclipse(shared_data) if p.where.startswith(("BR", "Lens", "Optic", "Orbit"))
    ]
    assert len(organs) == 9
    assert [point for point in organs if point.error > 0.25] == []


def test_raystation_brain_is_two_cases_without_our_organs(run, shared_data):
    reply = run(shared_data / "raystation-brain")
    assert (reply.status, sorted(case["plan_label"] for case in reply.cases)) == (0, ["VMAT", "imrt 4"])
    assert {model["status"] for case in reply.cases for model in case["models"].values()} == {"not_evaluated"}


def test_raystation_rings_are_hollow(run, shared_data):
    # The planner cut the targets out of the brain, and built each wall around its target.
    wanted = ["--roi=PTV_1", "--roi=PTV1_WALL", "--roi=BRAIN - PTV"]
    for case in run(shared_data / "raystation-brain", *wanted, command="metrics").cases:
        target, wall, brain = (case["structures"][option[6:]] for option in wanted)
        assert brain["Mean[Gy]"] < wall["Mean[Gy]"] < target["Mean[Gy]"]
        assert wall["Max[Gy]"] < target["Max[Gy]"]


def test_raystation_proton_is_one_case_and_three_orphans(run, shared_data):
    reply = run(shared_data / "raystation-proton")
    assert (reply.status, reply.case["plan_label"]) == (1, "Cube101010")
    for name in ("v14_RD_beam1", "v14_RD_beam2", "v14_RD_plan"):
        assert any(name in p["source"] and "plan" in p["message"].lower() for p in reply.problems)
    cube = run(shared_data / "raystation-proton", "--roi=Cube101010", command="metrics").case["structures"]
    assert cube["Cube101010"]["Volume[cc]"] == pytest.approx(10 * 10 * 10.5)  # 21 slabs of 5 mm


def test_oncentra_beams_are_summed(run, shared_data):
    folder = shared_data / "oncentra-beams"
    reply = run(folder, command="metrics")
    assert (reply.status, reply.case["fractions"]) == (0, 5)
    beams = [dcmread(path) for path in folder.glob("RD*")]
    peaks_gy = [beam.pixel_array.max() * float(beam.DoseGridScaling) for beam in beams]
    assert max(peaks_gy) < reply.case["structures"]["Square"]["Max[Gy]"] <= sum(peaks_gy)


def test_incomplete_exports_name_what_is_missing(run, shared_data):
    reply = run(shared_data / "incomplete-exports")
    assert (reply.status, reply.cases) == (1, [])
    for system in ("monaco", "pinnacle"):
        assert any(system in p["source"] and "structure set" in p["message"].lower() for p in reply.problems)


def test_odd_doses_are_named(run, shared_data):
    reply = run(shared_data / "odd-doses")
    assert (reply.status, reply.cases, len(reply.problems)) == (1, [], 2)


def test_a_real_feet_first_dose_is_placed_by_the_standards_formula(cli, shared_data, tmp_path):
    path = shared_data / "odd-doses" / "RD.TBB_feet_in_supine.dcm"
    dose = dcmread(path)
    assert [round(value) for value in dose.ImageOrientationPatient] == [-1, 0, 0, 0, 1, 0]
    pixels = dose.pixel_array
    frame, row, column = (int(index[0]) for index in (pixels > 0.6 * pixels.max()).nonzero())
    x = dose.ImagePositionPatient[0] - column * dose.PixelSpacing[1]
    y = dose.ImagePositionPatient[1] + row * dose.PixelSpacing[0]
    z = dose.ImagePositionPatient[2] - dose.GridFrameOffsetVector[frame]
    # Any flip moves the probe off this corner of the field, and the extremes must span the voxel's value.
    probe = on_planes(rectangle((x - 0.2, x + 0.2), (y - 0.2, y + 0.2)), [z - 0.1, z + 0.1])
    structures = structure_set(Study(dose.PatientID), [Roi("Probe", probe)])
    structures.FrameOfReferenceUID = dose.FrameOfReferenceUID
    structures.ReferencedFrameOfReferenceSequence[0].FrameOfReferenceUID = dose.FrameOfReferenceUID
    structures.StructureSetROISequence[0].ReferencedFrameOfReferenceUID = dose.FrameOfReferenceUID
    (tmp_path / "RS.dcm").write_bytes(encode(structures))
    reply = Reply.of(cli("metrics", "--dose", path, "--structures", tmp_path / "RS.dcm", "--json"))
    found = reply.case["structures"]["Probe"]
    assert found["Min[Gy]"] <= pixels[frame, row, column] * dose.DoseGridScaling <= found["Max[Gy]"]
