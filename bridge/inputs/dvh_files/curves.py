"""From the columns of a file to a whole cumulative DVH."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from bridge.case import EMPTY_DVH
from bridge.dose.dvh import Dvh, Floats
from bridge.errors import InputError
from bridge.rules import LEAST_COVERAGE

GY_PER_UNIT = {"gy": 1.0, "cgy": 0.01}
_LARGEST_TAIL = 0.001  # exporters stop one bin short of zero
_PRINTED_ROUNDING = 1e-4
# A DVH's volume and the contour's are sampled differently, and the contour's may be printed to 0.1 cc.
_SAMPLED, _ROUNDED_CC = (0.9, 2.0), 0.05


def from_cumulative(dose_gy: Floats, volume: Floats, whole: float | None, volume_cc: float | None) -> Dvh:
    """Check a cumulative curve, and make it a DVH. InputError says why it is not whole.

    `whole` is the value that stands for all of the structure, such as 100; None for volumes in cc.
    """
    if volume.max(initial=0) <= 0:
        raise InputError(EMPTY_DVH)
    if dose_gy.size < 2:
        raise InputError(
            "It has one row, which is no curve. Give its whole DVH or, if it is a total, remove it."
        )
    order = np.lexsort((-volume, dose_gy))
    dose_gy, volume = dose_gy[order], volume[order]
    if (rises := np.diff(volume) > _PRINTED_ROUNDING * volume.max()).any():
        raise InputError(
            f"Its volume rises with dose at {dose_gy[rises.argmax() + 1]:g} Gy. "
            "Give one cumulative DVH for each structure and plan."
        )
    if whole is None:
        if dose_gy[0] > 0:
            raise InputError("Its DVH does not start at 0 Gy, so its whole volume is unknown. Add that row.")
        whole = float(volume[0])
        if volume_cc and not _SAMPLED[0] * (volume_cc - _ROUNDED_CC) <= whole <= _SAMPLED[1] * volume_cc:
            raise InputError(
                f"Its DVH holds {whole:.3g} of its {volume_cc:.3g} cc. Check that the curve is cumulative, "
                "and that the dose grid covers the structure."
            )
        volume_cc = volume_cc or whole
    if abs(volume[0] / whole - 1) > 1 - LEAST_COVERAGE:
        raise InputError(
            f"Its DVH starts at {100 * volume[0] / whole:.4g}% of the volume. Check the volume's unit, "
            "that the curve is cumulative from 0 Gy, and that the dose grid covers the structure."
        )
    fraction = np.minimum.accumulate(volume / volume[0])
    if fraction[-1] > _LARGEST_TAIL:
        raise InputError(
            f"Its DVH is cut off at {dose_gy[-1]:g} Gy, with {100 * fraction[-1]:.3g}% of the volume above. "
            "Export the whole curve."
        )
    if fraction[-1] > 0:
        dose_gy, fraction = np.append(dose_gy, dose_gy[-1]), np.append(fraction, 0)
    return Dvh(dose_gy, fraction, volume_cc)


def from_density(centre_gy: Floats, density: Floats, volume_cc: float | None) -> Dvh:
    """Make a DVH of a differential curve: volume per unit dose, at the middle of each bin."""
    if centre_gy.size < 2 or density.max() <= 0:
        raise InputError(EMPTY_DVH)
    padded = np.pad(centre_gy, 1, mode="reflect", reflect_type="odd")
    edges_gy = (padded[1:] + padded[:-1]) / 2
    above = np.append(np.cumsum((density * np.diff(edges_gy))[::-1])[::-1], 0)
    return Dvh(edges_gy.clip(0), above / above[0], volume_cc)


def by_name(curves: Sequence[tuple[str, Dvh | str]]) -> dict[str, Dvh | str]:
    """Key curves by name. A repeated name gets its position, so that none hides another.

    Text in place of a curve says why it is unusable, and gets the name in front.
    """
    counts = Counter(name for name, _ in curves)
    named: dict[str, Dvh | str] = {}
    for number, (name, curve) in enumerate(curves, start=1):
        unique = f"{name} ({number})" if counts[name] > 1 else name
        named[unique] = f"{unique}: {curve}" if isinstance(curve, str) else curve
    return named
