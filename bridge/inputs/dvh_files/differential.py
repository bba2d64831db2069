"""Which curves in cc may be differential, where nothing says that they are cumulative.

One that rises is refused as any curve is. One that only falls may have the very shape of a cumulative curve.
The curves of a plan are all of one kind, so any that starts level settles it. Otherwise sizes must tell: a
cumulative curve starts at the organ's volume, and a differential one adds up to it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from bridge.dose.dvh import Dvh, Floats

UsualCc = tuple[float, float]

_SAY_CUMULATIVE = (
    'Export the cumulative DVH or, if this is one, write "Cumulative" in a line above the header.'
)
_SAME_MEAN_GY = 0.5
_LEVEL = 0.9999
# Rows further apart were typed, which nobody does with a differential curve.
_WIDEST_BIN_GY = 5.0
# On the scale of `_oddness`: a volume that is rare but occurs, and a clear lead over another.
_RARE, _CLEARLY = 1.05, 0.3


def _oddness(volume_cc: float, usual_cc: UsualCc) -> float:
    """0 in the middle of the usual range and 1 at its ends, on a scale of ratios."""
    low, high = (math.log(max(end_cc, 1e-3)) for end_cc in usual_cc)
    return abs(2 * math.log(max(volume_cc, 1e-9)) - low - high) / max(high - low, 1e-9)


def _is_typed(dvh: Dvh) -> bool:
    return bool(np.diff(dvh.dose_gy).max() > _WIDEST_BIN_GY)


def _has_shoulder(dvh: Dvh, is_organ: bool) -> bool:
    """Whether a curve starts level and then falls, as most cumulative ones do.

    A target's or a typed one may fall at once. Another that does so could be a dose spread evenly from 0 Gy.
    """
    fraction = dvh.volume_fraction
    is_level = fraction[1] > _LEVEL and dvh.fraction_at(dvh.mean_gy / 20) > _LEVEL
    is_gradual = np.count_nonzero((fraction > 0) & (fraction < _LEVEL)) > 1
    return bool(is_level and (is_gradual or not is_organ or _is_typed(dvh)))


def _shift_gy(dvh: Dvh) -> float:
    """How much higher the mean dose would be if each row were the bin that starts at its dose."""
    centres_gy = (dvh.dose_gy[:-1] + dvh.dose_gy[1:]) / 2
    return float(np.average(centres_gy, weights=dvh.volume_fraction[:-1]) - dvh.mean_gy)


def _totals_cc(dvh: Dvh) -> list[float]:
    """What the rows add up to if each is a bin's cc, cc per Gy, or cc per cGy."""
    start_cc, fraction = dvh.volume_cc or 0.0, dvh.volume_fraction
    area_gy = float(fraction[:-1] @ np.diff(dvh.dose_gy))
    return [start_cc * float(fraction.sum()), start_cc * area_gy, start_cc * area_gy * 100]


def _fits(dvh: Dvh, usual_cc: UsualCc, total_cc: float) -> bool:
    """Whether an organ may as well have this total as the volume at which its curve starts."""
    start, total = _oddness(dvh.volume_cc or 0.0, usual_cc), _oddness(total_cc, usual_cc)
    if _is_typed(dvh):
        return total < min(start - _CLEARLY, _RARE)
    # A start that is absurdly small leaves room for a total that is merely odd.
    return total < max(_RARE, start - 1)


def _matters(dvh: Dvh, usual_cc: UsualCc, total_cc: float) -> bool:
    """Whether the other reading has another mean dose, or a much larger volume that is the likelier one."""
    start_cc = dvh.volume_cc or 0.0
    is_larger = total_cc > 1.5 * start_cc and _oddness(total_cc, usual_cc) < _oddness(start_cc, usual_cc)
    return is_larger or abs(_shift_gy(dvh)) >= _SAME_MEAN_GY


def _doubted_totals_cc(organs: Mapping[str, tuple[Dvh, UsualCc]], has_shoulder: bool) -> dict[str, float]:
    """What each curve adds up to, for those that may be differential and would then give another result."""
    found: dict[str, float] = {}
    for totals_cc in zip(*(_totals_cc(dvh) for dvh, _ in organs.values()), strict=True):  # by unit
        fitting = {name: cc for name, cc in zip(organs, totals_cc, strict=True) if _fits(*organs[name], cc)}
        is_open = not has_shoulder and len(fitting) == len(organs)
        for name, total_cc in fitting.items():
            dvh, usual_cc = organs[name]
            # A curve may have been pasted in from another export, which only its own size can show.
            if (dvh.volume_cc or 0.0) < usual_cc[0] / 3 or (is_open and _matters(dvh, usual_cc, total_cc)):
                found.setdefault(name, total_cc)
    return found


def has_hump(dose_gy: Floats, volume: Floats) -> bool:
    """Whether the volume rises well above its start, as in a differential curve. A NaN is a blank."""
    volume = volume[np.lexsort((-volume, dose_gy))]
    volume = volume[~np.isnan(volume)]
    return bool(volume.size and volume[0] < 0.9 * volume.max())


def differential_doubts(
    dvhs: Mapping[str, Dvh],
    usual_cc: Mapping[str, UsualCc | None],
    humped: str | None = None,
    remedy: str = _SAY_CUMULATIVE,
) -> dict[str, str]:
    """Say why each of a plan's unlabelled curves in cc may be differential, for those that may.

    `usual_cc` has the range of each that is a known organ. `humped` names a curve beside them that rises.
    """
    shouldered = {name for name, dvh in dvhs.items() if _has_shoulder(dvh, bool(usual_cc.get(name)))}
    organs = {
        n: (dvh, usual) for n, dvh in dvhs.items() if n not in shouldered and (usual := usual_cc.get(n))
    }
    doubts = {
        name: f"Its DVH may be differential: it starts at {dvhs[name].volume_cc:.3g} cc, and its bins add up "
        f"to {total_cc:.3g} cc. {remedy}"
        for name, total_cc in _doubted_totals_cc(organs, bool(shouldered)).items()
    }
    if other := humped or (None if shouldered else next(iter(doubts), None)):
        alike = f"Its DVH may be differential, as that of {other} seems to be. {remedy}"
        return dict.fromkeys(dvhs.keys() - shouldered, alike) | doubts
    return doubts
