"""A dose array that was calculated in only a part of the patient, and the zeros that are real."""

import numpy as np
import pytest

import bridge

Z, Y, X = np.mgrid[:20, :24, :28]
GLAND = (abs(Z - 10) < 4) & (abs(Y - 12) < 4) & (abs(X - 14) < 4)  # seven voxels each way
BODY = np.ones(Z.shape, bool)


def risk(dose_gy, axes="SPL", **others):
    masks = {"Parotid_L": GLAND, **others}
    case = bridge.Case.from_arrays(dose_gy, masks, spacing_mm=(3, 3, 3), axes=axes, fractions=35)
    return case, bridge.evaluate(case).models["dijkema2010_left"]


@pytest.mark.parametrize("others", [{}, {"Body": BODY}])
@pytest.mark.parametrize("axes", ["SPL", "RIA"])
@pytest.mark.parametrize("keep", [Z < 12, Z > 8, Y < 12, X > 12, Z < 5, Z != 10], ids=range(6))
def test_an_organ_that_reaches_the_zeros_gives_no_number(keep, axes, others):
    _, model = risk(40.0 * keep, axes, **others)
    assert model.status == "not_evaluated"
    assert "cut off, where it drops at once" in model.reason


@pytest.mark.parametrize(
    ("dose_gy", "others", "mean_gy"),
    [
        pytest.param(40.0 * (Z < 14), {}, 40, id="clear of the cut"),
        pytest.param(np.clip(120 - 10.0 * Z, 0, 40), {}, (40 + 40 + 30 + 20 + 10) / 7, id="after a taper"),
        pytest.param(40.0 * (X < 17), {"Body": X < 17}, 40 * 6 / 7, id="beyond the skin"),
        pytest.param(40.0 * ((Y != 12) | (X != 14)), {}, 40 * 48 / 49, id="in air"),
    ],
)
def test_real_zeros_keep_the_number(dose_gy, others, mean_gy):
    case, model = risk(dose_gy, **others)
    assert (model.status, case.structure("Parotid_L").mean_gy) == ("ok", pytest.approx(mean_gy))


def test_a_single_slice_is_read():
    case = bridge.Case.from_arrays([[[0, 40]]], {"Gland": [[[1, 1]]]}, spacing_mm=(3, 3, 3), axes="SPL")
    assert case.structure("Gland").mean_gy == 20
