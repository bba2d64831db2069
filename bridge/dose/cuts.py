"""Where a dose was never written or calculated: it drops at once from treatment levels to planes of zeros."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bridge.dose.contours import Flags, Solid
from bridge.dose.dvh import Floats
from bridge.dose.grid import DoseGrid
from bridge.dose.solid_dose import mean_in

# Treatment levels start at this share of a grid's peak.
_TREATED = 0.1
# Dose tapers if it is under half the peak, and has fallen to this share within this distance.
_TAPERED, _TAPER_MM = 0.6, 10.0
_LEAST_DROP_MM2 = 100.0
# The share of a plane's treated area, or of its high dose, that must drop. Less is a field's edge.
_ACROSS = 0.4
# The share of a structure that may take its dose from the zeros, which allows for rounding alone.
_LEAST_REACH = 1e-4
# At the skin, the first zeros are at most half as much within the body as the last voxels with dose.
_WITHIN_BODY = 0.55
# Towards a rounded surface, the area with dose shrinks by more than this over two planes.
_FULL_SECTION = 0.8
# The share of its dosed area that a grid's last plane must lack, where no empty plane follows it.
_LEAST_LOST = 0.1
_CUT_OFF = "the dose is cut off{}, where it drops at once from treatment levels to exactly 0"

# A structure as contours, or as a mask on the grid's own array.
Region = Solid | NDArray[Any]


@dataclass(frozen=True, eq=False)
class Cut:
    """Zeros that follow treatment levels along one axis of a grid, in the direction `step` (1 or -1).

    Counted in that direction, plane `last` has dose, perhaps only in part, and those from there to `stop`
    have none. `drops` marks where the dose drops: after the plane before `last`, and after `last`.
    """

    grid: DoseGrid
    axis: int
    step: int
    last: int
    stop: int
    drops: Flags

    @property
    def direction(self) -> Floats:
        """The unit vector in the patient that points from the dose into the zeros."""
        return np.multiply(self.grid.directions[self.axis], self.step)

    @property
    def description(self) -> str:
        """What happens to the dose, and where, as a clause."""
        level_mm = self.grid.centres_mm[self.axis][:: self.step][self.last]
        place = f" near {'zyx'[self.axis]} = {level_mm:.0f} mm" if self.grid.is_aligned else ""
        return _CUT_OFF.format(place)

    def _marked(self, first: int, marks: Flags) -> DoseGrid:
        """A grid that is 1 where the planes from `first` on are marked."""
        values = np.zeros(self.grid.values.shape, bool)
        planes = _planes(values, self.axis, self.step)[first : first + len(marks)]
        planes[:] = marks[: len(planes)]
        return replace(self.grid, values=values, scale=1.0, convert=None)

    @cached_property
    def _zeros(self) -> DoseGrid:
        planes = _planes(self.grid.values, self.axis, self.step)
        return self._marked(self.last, planes[self.last : self.stop] == 0)

    def is_reached_by(self, region: Region) -> bool:
        """Whether some of a structure would take its dose from the zeros."""
        if isinstance(region, Solid) and self.grid.is_aligned and not region.tilt:
            ends_mm = [self.step * corner[2 - self.axis] for corner in region.box_mm]
            if (
                max(ends_mm)
                <= self.step * self.grid.centres_mm[self.axis][:: self.step][max(self.last - 1, 0)]
            ):
                return False
        return _mean_in(region, self._zeros) > _LEAST_REACH

    def crosses_patient(self, outline: Region | None) -> bool:
        """Whether the drop is within the body, and not at its surface, beyond which zeros are real.

        Without a body outline, it is so unless the area with dose dwindles towards the drop.
        """
        first = max(self.last - 1, 0)
        drops = self.drops[first - self.last + 1 :]
        if outline is not None and (before := _mean_in(outline, self._marked(first, drops))):
            return _mean_in(outline, self._marked(first + 1, drops)) > _WITHIN_BODY * before
        planes = _planes(self.grid.values, self.axis, self.step)
        return bool(
            np.count_nonzero(planes[first]) >= _FULL_SECTION * np.count_nonzero(planes[max(first - 2, 0)])
        )


def refusal(name: str, cut: Cut | None = None) -> str:
    """Why a structure that reaches a cut has no dose. With the `cut`, it says where in the patient."""
    return (
        f"{name} reaches a part of the dose grid that was never filled: "
        f"{cut.description if cut else _CUT_OFF.format('')}. "
        "Calculate the dose over the whole patient, and export it again."
    )


def _mean_in(region: Region, grid: DoseGrid) -> float:
    if isinstance(region, Solid):
        return mean_in(region, grid)
    return float(region[grid.values].sum(dtype=float) / region.sum(dtype=float))


def _planes(values: NDArray[Any], axis: int, step: int) -> NDArray[Any]:
    return np.moveaxis(values, axis, 0)[::step]


def cuts_in(grid: DoseGrid) -> Iterator[Cut]:
    """Find each drop from treatment levels to planes of zeros, along every axis and in both directions."""
    if grid.values.min() > 0:
        return
    flattened = grid.values.max(axis=0)
    peaks = grid.values.max(axis=(1, 2)), flattened.max(axis=1), flattened.max(axis=0)
    peak = float(flattened.max())
    spacing_mm = [np.ptp(along) / (len(along) - 1) for along in grid.centres_mm]
    for axis in range(3):
        voxel_mm2 = np.prod(spacing_mm) / spacing_mm[axis]
        for step in (1, -1):
            planes, has_dose = _planes(grid.values, axis, step), peaks[axis][::step] > 0
            for last in np.flatnonzero(has_dose & ~np.append(has_dose[1:], False)).tolist():
                stop = last + 1 + int(np.append(has_dose[last + 1 :], True).argmax())
                drops = _drops(planes, last, peak, max(round(_TAPER_MM / spacing_mm[axis]), 1))
                if drops.sum() * voxel_mm2 >= _LEAST_DROP_MM2:
                    yield Cut(grid, axis, step, last, stop, drops)


def _drops(planes: NDArray[Any], last: int, peak: float, taper_planes: int) -> Flags:
    """Where dose at treatment levels gives way to zeros, after the plane before `last` and after `last`."""
    _, before, final = dose = planes[np.maximum(np.arange(last - 2, last + 1), 0)].astype(np.float32)
    level, earlier = _TREATED * peak, planes[np.maximum(np.array([last - 1, last]) - taper_planes, 0)]
    # A taper is no drop: it would reach about 0 by the next voxel anyway, or has already fallen far.
    drops: Flags = (dose[1:] >= level) & (2 * dose[1:] - dose[:-1] >= level / 2)
    drops &= dose[1:] >= np.minimum(_TAPERED * earlier, peak / 2)
    drops[0] &= final == 0
    if last == len(planes) - 1:
        # Only whole lines of zeros show that the grid's last plane was left unfinished.
        drops[0] &= ~final.any(axis=0) | ~final.any(axis=1)[:, None]
        drops[0] &= drops[0].sum() >= _LEAST_LOST * np.count_nonzero(before)
        drops[1] = False
    else:
        drops &= any(
            (drops & (dose[1:] >= least)).sum() > _ACROSS * np.count_nonzero(before >= least)
            for least in (level, peak / 2)
        )
    return drops
