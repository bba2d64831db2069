"""Curves in a file that does not say whether they are cumulative or differential."""

from pathlib import Path

import numpy as np
import pytest

import bridge
from bridge.inputs.dvh_files.curves import from_cumulative
from bridge.inputs.dvh_files.export import Columns, case_of

# The share of a gland that gets more than each dose. In all of these, the differential curve never rises.
SHAPES = {
    "exponential": lambda gy: np.exp(-gy / 8),
    "ramp": lambda gy: (1 - gy / 50).clip(0) ** 2,
    "flat": lambda gy: (1 - gy / 50).clip(0),
    "half spared": lambda gy: np.where(gy > 0, 0.5 * (1 - gy / 50).clip(0), 1),
}


@pytest.fixture
def load(tmp_path):
    def load(dose_gy, columns, title=""):
        rows = (
            ",".join(f"{value:.6g}" for value in row) for row in zip(dose_gy, *columns.values(), strict=True)
        )
        (tmp_path / "a.csv").write_text("\n".join([title, ",".join(["Dose [Gy]", *columns]), *rows]))
        return bridge.load(tmp_path / "a.csv", fractions=35)[0]

    return load


def bins(above):
    return -np.diff(above, append=0)


@pytest.mark.parametrize(("unit", "whole"), [("cc", 15), ("cc", 26), ("cc", 55), ("%", 100)])
@pytest.mark.parametrize("bin_gy", [0.1, 0.5, 1])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_differential_curve_is_refused(load, shape, bin_gy, unit, whole):
    dose_gy = np.arange(0, 90, bin_gy)
    with pytest.raises(bridge.InputError, match=r"differential|cumulative"):
        load(dose_gy, {f"Parotid_L [{unit}]": whole * bins(SHAPES[shape](dose_gy))})


@pytest.mark.parametrize("shape", SHAPES)
def test_coarse_bins_of_an_ordinary_gland_are_refused(load, shape):
    dose_gy = np.arange(0, 90, 5)
    with pytest.raises(bridge.InputError, match="may be differential"):
        load(dose_gy, {"Parotid_L [cc]": 26 * bins(SHAPES[shape](dose_gy))})


def test_a_curve_that_nothing_tells_from_a_cumulative_one_has_the_same_mean(load):
    dose_gy = np.arange(0, 90, 2.5)  # the first bin of this 55 cc gland holds 15 cc
    case = load(dose_gy, {"Parotid_L [cc]": 55 * bins(SHAPES["exponential"](dose_gy))})
    assert case.structure("Parotid_L").mean_gy == pytest.approx(8, abs=0.1)


@pytest.mark.parametrize("volume_cc", [4, 26, 90])
@pytest.mark.parametrize("bin_gy", [0.1, 0.5, 1])
def test_a_cumulative_curve_is_read_whatever_the_glands_size(load, bin_gy, volume_cc):
    dose_gy = np.arange(0, 90, bin_gy)
    case = load(dose_gy, {"Parotid_L [cc]": np.interp(dose_gy, [10, 40], [volume_cc, 0])})
    assert case.structure("Parotid_L").mean_gy == pytest.approx(25, abs=0.01)


def test_a_few_typed_rows_are_read(load):
    case = load([0, 10, 20, 30, 40], {"Parotid_L [cc]": [30, 22.5, 15, 7.5, 0]})
    assert case.structure("Parotid_L").mean_gy == 20


def test_the_word_cumulative_settles_a_doubt(load):
    curve = [0, 10, 20, 30], {"Parotid_L [cc]": [12, 8, 4, 0]}
    assert load(*curve, "Cumulative DVH").structure("Parotid_L").mean_gy == 15
    with pytest.raises(bridge.InputError, match="may be differential"):
        load(*curve, "Accumulated dose")


@pytest.mark.parametrize("other", [[12, 8, 4, 0], [1, 20, 5, 0]])
def test_the_doubt_spreads_to_a_structure_of_unknown_size(load, other):
    with pytest.raises(bridge.InputError, match="as that of Parotid_L"):
        load([0, 10, 20, 30], {"Ring [cc]": [9, 5, 2, 0], "Parotid_L [cc]": other})


def test_a_chosen_organ_is_judged_too(load):
    dose_gy = np.arange(90.0)
    case = load(dose_gy, {"Gland [cc]": 26 * bins(SHAPES["ramp"](dose_gy))})
    risk = bridge.evaluate(case, organs={"parotid_l": "Gland"}).models["dijkema2010_left"]
    assert risk.ntcp is None
    assert "may be differential" in risk.reason


def test_cc_per_gy_that_starts_at_an_ordinary_volume_is_refused(load):
    dose_gy = np.arange(0, 90, 0.25)  # the first bin of this 60 cc gland has 15 cc per Gy
    with pytest.raises(bridge.InputError, match="may be differential"):
        load(dose_gy, {"Parotid_L [cc]": 60 * bins((1 - dose_gy / 8).clip(0) ** 2) / 0.25})


def test_an_even_dose_that_ends_within_a_bin_is_no_shoulder(load):
    dose_gy = np.arange(0, 90, 5)
    with pytest.raises(bridge.InputError, match="may be differential"):
        load(dose_gy, {"Parotid_L [cc]": 60 * bins((1 - dose_gy / 22).clip(0))})


def test_a_cumulative_curve_beside_it_settles_a_spared_gland(load):
    dose_gy = np.arange(90.0)
    gland = {"Parotid_L [cc]": 8 * SHAPES["half spared"](dose_gy * 5)}  # half at 0 Gy, the rest up to 10 Gy
    with pytest.raises(bridge.InputError, match="may be differential"):
        load(dose_gy, gland)
    case = load(dose_gy, gland | {"PTV [cc]": np.interp(dose_gy, [66, 72], [100, 0])})
    assert case.structure("Parotid_L").mean_gy == pytest.approx(2.75)


@pytest.mark.parametrize(("stated_cc", "is_read"), [(12, True), (24, False), (4, False)])
def test_a_stated_volume_settles_it(stated_cc, is_read):
    curve = Columns(np.array([0.0, 10, 20, 30]), np.array([12.0, 8, 4, 0]), None, stated_cc)
    model = bridge.evaluate(case_of([("Parotid_L", curve)], Path("a"), 35)).models["dijkema2010_left"]
    assert model.status == "ok" if is_read else f"holds 12 of its {stated_cc} cc" in model.reason


def test_a_cochlea_whose_volume_was_rounded_up_is_read():
    dvh = from_cumulative(np.array([0.0, 20, 40]), np.array([0.06, 0.06, 0]), None, volume_cc=0.1)
    assert dvh.mean_gy == pytest.approx(30)


def test_a_typed_curve_that_starts_level_is_cumulative(load):
    case = load(np.array([0.0, 35, 65]), {"Pharyngeal_Mucosa [cc]": np.array([27.0, 27, 0])})
    assert case.structure("Pharyngeal_Mucosa").mean_gy == pytest.approx(50)
