"""Organs that are not drawn get a range, which holds the value of the organ that was left out."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest

import bridge
from bridge.settings import Settings
from bridge.synthetic import CLINICAL, Phase, Roi, plans_on_one_ct
from bridge.synthetic.shapes import ellipse, on_planes
from tests.pharynx import COMBINED, MUCOSA, STYLES, THREE, Pharynx, evaluated

PARTS = ("constrictor_sup", "constrictor_mid", "constrictor_inf")
TILT = np.array([[1, 0, 0], [0, 0.96, 0.28], [0, -0.28, 0.96]])
ORGANS = ("pharyngeal_mucosa", *PARTS)


def check_holds(guess, truth):
    for key in (key for key in ORGANS if guess.organs[key].estimate):
        low, high = guess.organs[key].estimate.ranges()["Mean[Gy]"]
        assert low - 0.1 <= truth.organs[key].dose.mean_gy <= high + 0.1, key
    estimated = {key: model for key, model in guess.models.items() if model.estimated}
    assert estimated
    for key, model in estimated.items():
        assert (model.status, model.ntcp, model.features) == ("partial", None, {})
        assert model.ntcp_range[0] - 5e-4 <= truth.models[key].ntcp <= model.ntcp_range[1] + 5e-4, key


@pytest.mark.parametrize(
    "seed", [*range(16), *(pytest.param(n, marks=pytest.mark.full) for n in range(16, 200))]
)
def test_the_range_holds_the_true_value(seed, tmp_path):
    pharynx = Pharynx(seed, STYLES[seed % 4], slice_mm=(1.0, 2.0, 2.5, 3.0, 5.0)[seed % 5])
    hidden = [MUCOSA, *(THREE if seed % 3 else [COMBINED]), *(["Esophagus"] if seed // 4 % 2 else [])]
    check_holds(evaluated(pharynx.export(hidden), tmp_path), evaluated(pharynx.export(), tmp_path))


def test_the_range_holds_on_the_clinical_phantom(shared_data, tmp_path):
    folder = shared_data / "head-neck-phantom"
    structures = pydicom.dcmread(folder / "RS.dcm")
    next(roi for roi in structures.StructureSetROISequence if roi.ROIName == MUCOSA).ROIName = "zOther"
    structures.save_as(tmp_path / "RS.dcm")
    for name in ("RP.dcm", "RD.dcm"):
        (tmp_path / name).write_bytes((folder / name).read_bytes())
    guess, truth = (bridge.evaluate(bridge.load(path)[0], CLINICAL) for path in (tmp_path, folder))
    check_holds(guess, truth)
    for name, (low, high) in guess.to_dict()["organs"]["pharyngeal_mucosa"]["estimate"]["ranges"].items():
        assert low - 0.1 <= truth.organs["pharyngeal_mucosa"].dose.metric(name, 35) <= high + 0.1, name


def prism(name, bottom_mm, top_mm, centre_mm=(0, 0)):
    return Roi(name, on_planes(ellipse(centre_mm, (20, 14), 24), np.arange(bottom_mm + 1, top_mm, 2)))


def linear(tmp_path, *more, dose=lambda x, y, z: 50 + z / 5, **options):
    """A constrictor from z = -100 to 0, in which a stretch's mean dose is that at its middle."""
    pharynx = Pharynx()
    export = pharynx.export(pharynx.rois(), [prism(COMBINED, -100, 0), *more], dose, **options)
    return {
        key: organ.estimate and organ.estimate.ranges()
        for key, organ in evaluated(export, tmp_path).organs.items()
    }


def test_the_bounds_are_those_stated(tmp_path):
    ranges = linear(tmp_path)
    middles_mm = [(-30, -17.5), (-70, -47.5), (-90, -80)]
    for key, span in zip(PARTS, middles_mm, strict=True):
        assert ranges[key] == {"Mean[Gy]": pytest.approx(50 + np.array(span) / 5, abs=0.01)}
    # The shortest and longest ends give 34 and 39.5 Gy; a lumen that narrows or widens adds under 2 Gy.
    low, high = ranges["pharyngeal_mucosa"]["Mean[Gy]"]
    assert 32 < low <= 34 and 39.5 <= high < 41.5


def test_a_uniform_dose_on_a_level_counts_as_reaching_it(tmp_path):
    ranges = linear(tmp_path, dose=lambda x, y, z: 70 + 0 * x)["pharyngeal_mucosa"]
    assert (ranges["V200"], ranges["V220"]) == (pytest.approx([100, 100], abs=0.5), [0, 0])


def test_a_drawn_constrictor_is_used_and_places_the_cut(tmp_path):
    ranges = linear(tmp_path, prism(THREE[0], -30, 0))
    assert ranges["constrictor_sup"] is None
    assert ranges["constrictor_mid"]["Mean[Gy]"] == pytest.approx([50 - 56.5 / 5, 50 - 43.5 / 5], abs=0.01)


@pytest.mark.parametrize(
    ("apex_mm", "bottom_mm"),
    [(-110, (-155, -140)), (-160, (-175, -160)), (-180, (-190, -140)), (-20, (-175, -140))],
)
def test_the_lungs_apex_narrows_or_widens_the_lower_end(apex_mm, bottom_mm, tmp_path):
    pharynx = Pharynx()
    more = [prism(COMBINED, -100, 0), prism("Lung_L", -209, apex_mm + 1, (45, 0))]
    result = evaluated(pharynx.export(pharynx.rois(), more), tmp_path)
    assert result.organs["pharyngeal_mucosa"].estimate.shape.bottom_mm == pytest.approx(bottom_mm)


def test_a_feet_first_prone_grid_gives_the_same(tmp_path):
    turned = linear(tmp_path, across=(1, 0, 0), down=(0, -1, 0))["pharyngeal_mucosa"]
    assert turned["Mean[Gy]"] == pytest.approx(linear(tmp_path)["pharyngeal_mucosa"]["Mean[Gy]"], abs=0.01)


@pytest.mark.parametrize("short", [{"low_mm": -140}, {"dose": lambda x, y, z: np.where(z > -140, 60.0, 0)}])
def test_dose_that_was_not_calculated_widens_the_range(short, tmp_path):
    low, high = linear(tmp_path, **{"dose": lambda x, y, z: 60 + 0 * x} | short)["pharyngeal_mucosa"][
        "Mean[Gy]"
    ]
    assert low < 60 * 160 / 190 and high == pytest.approx(60, abs=0.01)


@pytest.mark.parametrize(
    ("more", "options", "words"),
    [
        ([prism(COMBINED, -40, 0)], {}, "is 40 mm"),
        ([prism(THREE[0], -30, 0), prism(THREE[2], -100, -70)], {}, "gap of 40 mm"),
        ([Roi(COMBINED, [loop * [3, 3, 1] for loop in prism("", -100, 0).loops])], {}, "no plausible lumen"),
        ([Roi(COMBINED, [loop @ TILT for loop in prism("", -100, 0).loops])], {}, "tilted"),
        ([prism(COMBINED, -100, 0)], {"low_mm": -100}, "no dose was calculated"),
    ],
)
def test_a_poor_source_gives_its_reason(more, options, words, tmp_path):
    pharynx = Pharynx()
    model = evaluated(pharynx.export(pharynx.rois(), more, **options), tmp_path).models["dean2018"]
    assert model.status == "not_evaluated" and "cannot be estimated" in model.reason and words in model.reason


def test_only_an_absent_or_empty_organ_is_estimated(tmp_path):
    pharynx = Pharynx()

    def how(without=(), more=(), **options):
        return evaluated(pharynx.export(without, more), tmp_path, **options).organs["pharyngeal_mucosa"].how

    assert how() == "name"
    assert how(more=[Roi(MUCOSA, [])]) == "estimated"
    assert how(more=[pharynx.changed(MUCOSA, list, "Mucosa_Pharynx")]) == "name"
    assert how(more=[pharynx.changed(MUCOSA, lambda loops: loops[:20])]) == "name"
    assert how([MUCOSA], organs={"pharyngeal_mucosa": "Absent"}) is None
    assert how([MUCOSA], organs={"pharyngeal_mucosa": "removed"}) == "removed"
    assert how([MUCOSA], organs={"larynx": "removed"}) is None
    assert how([MUCOSA], settings=Settings(stand_ins={"pharyngeal_mucosa": [COMBINED]})) == "stand_in"
    assert how([MUCOSA, COMBINED, THREE[2]]) is None


def test_a_plan_in_two_phases_has_the_plan_s_own_range(tmp_path):
    def ranges(*phases):
        plans_on_one_ct(phases, one_constrictor=True, without=[MUCOSA]).write(
            folder := tmp_path / str(len(phases))
        )
        result = bridge.evaluate(bridge.load(folder, sum_plans=True)[0], CLINICAL)
        mucosa = result.to_dict(curves=True)["organs"]["pharyngeal_mucosa"]["estimate"]
        return [*result.models["lipp_dysphagia_g2"].ntcp_range, *mucosa["ranges"]["Mean[Gy]"]]

    assert ranges(Phase("A", 30), Phase("B", 5, day=1)) == pytest.approx(ranges(Phase("A", 35)), rel=1e-3)


def test_zeros_of_ions_are_real_unless_the_dose_is_cut_off(tmp_path):
    def highest_mean_gy(dose):
        pharynx = Pharynx()
        case = evaluated(pharynx.export([MUCOSA], dose=dose), tmp_path).case
        return (
            bridge.evaluate(replace(case, is_ion=True))
            .organs["pharyngeal_mucosa"]
            .estimate.ranges()["Mean[Gy]"][1]
        )

    end_mm = -Pharynx().length - 25
    assert highest_mean_gy(lambda x, y, z: np.where(z > end_mm, 60.0, 0)) == pytest.approx(60, abs=0.01)
    assert highest_mean_gy(lambda x, y, z: np.clip(2 * (z - end_mm), 0, 60)) < 56


def test_a_scaled_plan_scales_the_range(tmp_path):
    case = evaluated(Pharynx().export([MUCOSA]), tmp_path).case
    whole, half = (
        bridge.evaluate(each).organs["pharyngeal_mucosa"].estimate.ranges()["Mean[Gy]"]
        for each in (case, replace(case, scale=0.5))
    )
    assert half == pytest.approx(np.divide(whole, 2))


def test_a_plan_delivered_in_part_has_the_range_of_the_shorter_plan(tmp_path):
    def dean(fractions, **options):
        plans_on_one_ct([Phase("A", fractions)], without=[MUCOSA]).write(tmp_path)
        return bridge.evaluate(bridge.load(tmp_path, **options)[0], CLINICAL).models["dean2018"].ntcp_range

    assert dean(35, sum_plans=True, delivered={"A": 33}) == pytest.approx(dean(33), abs=2e-3)
