"""The verdict on protons, its preselection, and which organ to spare. Each value is worked by hand."""

import math

import pytest

import bridge
from bridge.ntcp.library import builtin_models, write_model
from bridge.ntcp.model import Model
from bridge.report.wording import best_to_spare
from tests.bridge.decisions.plans import CLINICAL, plan, sigmoid

SPARED = {"Glnd_Submand_L": 10, "Glnd_Submand_R": 10, "is_ion": True}
DRY_MOUTH = -2.2951 + 0.0996 * (4 + 5) + 0.0182 * 50 + 0.495
DRY_MOUTH_GAIN = sigmoid(DRY_MOUTH) - sigmoid(DRY_MOUTH - 0.0182 * 40)  # 17.5 points


def difference(reference, other, **options):
    return bridge.compare(reference, [other], CLINICAL, **options).differences[0]


def gain(selection, key):
    return next(test.gain for test in selection.tests if test.models == (key,))


def test_the_photon_plan_is_the_reference_whichever_comes_first():
    forward, backward = difference(plan(), plan(**SPARED)), difference(plan(**SPARED), plan())
    assert forward.protons == backward.protons
    assert (backward.protons.applies, backward.protons.verdict) == (True, "met")
    assert gain(backward.protons, "lipp_xerostomia_g2") == pytest.approx(DRY_MOUTH_GAIN)
    turned = bridge.compare(plan(**SPARED), [plan()], CLINICAL).photon_first()
    assert turned.differences[0].models["lipp_xerostomia_g2"].delta_ntcp == pytest.approx(-DRY_MOUTH_GAIN)


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    ("targets", "coverage"),
    [({"PTV": 54}, "lost"), ({"PTV": 68.9}, "lost"), ({"PTV": None, "CTV": 70}, "in_doubt")],
)
def test_no_verdict_stands_on_a_plan_that_may_lose_coverage(targets, coverage, turned):
    found = difference(*[plan(), plan(**SPARED, **targets)][:: -1 if turned else 1])
    assert {found.protons.verdict, *(test.verdict for test in found.protons.tests)} == {"undecided"}
    assert found.coverage == coverage and "no verdict" in found.conclusion


def test_a_clinic_sets_its_own_thresholds():
    for needed, verdict in ((0.17, "met"), (0.18, "not_met")):
        settings = bridge.Settings(proton_thresholds=[{"models": ["lipp_xerostomia_g2"], "gain": needed}])
        found = difference(plan(), plan(**SPARED), settings=settings)
        assert found.protons.verdict == verdict and "the clinic's thresholds" in found.conclusion


def test_a_recalibration_takes_its_originals_place(tmp_path):
    step = {"on": "logit", "intercept": -3.0, "slope": 1.0}
    changes = {"id": "local", "replaces": "lipp_xerostomia_g2", "proton_grade": None, "recalibration": [step]}
    write_model(
        Model.model_validate(builtin_models()["lipp_xerostomia_g2"].model_dump() | changes),
        tmp_path / "m.toml",
    )
    selection = difference(plan(), plan(**SPARED), settings=bridge.Settings(models=[tmp_path])).protons
    expected = sigmoid(DRY_MOUTH - 3) - sigmoid(DRY_MOUTH - 3 - 0.0182 * 40)
    assert gain(selection, "local") == pytest.approx(expected)
    assert selection.tests[-1].gain == pytest.approx(expected)
    assert not any("lipp_xerostomia_g2" in test.models for test in selection.tests)


def test_the_largest_gain_is_the_risk_minus_that_with_no_dose():
    found = bridge.evaluate(plan(), CLINICAL).proton_preselection
    expected = sigmoid(DRY_MOUTH) - sigmoid(-2.2951 + 0.495)
    assert (found.verdict, found.largest_gain["lipp_xerostomia_g2"]) == ("met", pytest.approx(expected))
    assert bridge.evaluate(plan(is_ion=True), CLINICAL).proton_preselection is None


def test_a_plan_that_spares_everything_needs_no_proton_plan_and_a_missing_organ_decides_nothing():
    low = dict.fromkeys(["Parotid_L", "Parotid_R", "Glnd_Submand_L", "Glnd_Submand_R", "Cavity_Oral"], 1)
    low |= {f"Musc_Constrict_{level}": 1 for level in "SMI"}
    assert bridge.evaluate(plan(**low), CLINICAL).proton_preselection.verdict == "not_met"
    assert (
        bridge.evaluate(plan(**low | {"Cavity_Oral": None}), CLINICAL).proton_preselection.verdict
        == "undecided"
    )


def test_with_unknown_covariates_the_largest_gain_spans_each_of_their_values():
    each = [
        bridge.evaluate(plan(), {"setting": setting, "baseline_xerostomia": baseline}).proton_preselection
        for setting in ("definitive", "postoperative")
        for baseline in ("none", "little", "severe")
    ]
    gains = [found.largest_gain["lipp_xerostomia_g2"] for found in each]
    span = bridge.evaluate(plan()).proton_preselection.largest_gain_range["lipp_xerostomia_g2"]
    assert span == pytest.approx((min(gains), max(gains)))


def test_levers_are_the_fall_in_risk_for_one_gy_the_steepest_first():
    levers = bridge.evaluate(plan(), CLINICAL).models["lipp_xerostomia_g2"].levers
    assert [lever.organ for lever in levers[:2]] == ["parotid_l", "parotid_r"]
    falls = [0.0996 * (4 - math.sqrt(15)), 0.0996 * (5 - math.sqrt(24)), 0.0182 / 2, 0.0182 / 2]
    assert [lever.per_gy for lever in levers] == pytest.approx(
        [sigmoid(DRY_MOUTH) - sigmoid(DRY_MOUTH - f) for f in falls]
    )
    unsure = bridge.evaluate(plan()).models["lipp_xerostomia_g2"].levers[0]
    assert (
        unsure.per_gy is None and unsure.per_gy_range[0] < levers[0].per_gy <= unsure.per_gy_range[1] + 1e-12
    )


@pytest.mark.parametrize(
    ("side", "named"),
    [("right", ["Left parotid"]), ("left", ["Right parotid"]), (None, ["Right parotid", "or left parotid"])],
)
def test_both_parotids_are_named_until_the_tumours_side_says_which_one_counts(side, named):
    known = {"baseline_xerostomia": "none"} | ({"tumour_side": side} if side else {})
    # The right parotid has 25 Gy and the left 16, so the right one lies nearer the curve's steepest point.
    model = bridge.evaluate(plan(), known).models["beetz2012"].to_dict()
    assert [label for label, _ in best_to_spare(model)] == named


@pytest.mark.parametrize(
    ("ctv_gy", "coverage", "verdict"), [(70, "kept", "met"), (54, "in_doubt", "undecided")]
)
def test_a_verdict_needs_a_compared_target_at_the_highest_dose(ctv_gy, coverage, verdict):
    protons = plan(is_ion=True, PTV=None, CTV=ctv_gy, Parotid_L=1, Parotid_R=1)
    (difference,) = bridge.compare(plan(CTV=ctv_gy), [protons], CLINICAL).differences
    assert (difference.coverage, difference.protons.verdict) == (coverage, verdict)


def test_every_ion_plan_gets_its_verdict_whichever_comes_first():
    spared, same = plan(is_ion=True, Parotid_L=1, Parotid_R=None), plan(is_ion=True)
    comparison = bridge.compare(same, [plan(), spared], CLINICAL)
    assert comparison.conclusion.count("the Dutch thresholds") == 2
    assert comparison.to_dict()["organ_means"]["parotid_r"]["mean_gy"] == [25, 25, None]
