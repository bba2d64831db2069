"""The dose of structures that are masks on the dose's own array. Each voxel has its own dose throughout."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bridge.dose.cuts import cuts_in, refusal
from bridge.dose.dvh import Dvh, Floats
from bridge.dose.grid import DoseGrid
from bridge.dose.spatial import DoseMap, Spatial, raw_moments
from bridge.dose.structure_dose import StructureDose
from bridge.dose.surface import ray_angles
from bridge.errors import InputError

# The direction in which an array axis runs: its place in (z, y, x), and its sign in DICOM's coordinates.
_DIRECTIONS = {"S": (0, 1), "I": (0, -1), "P": (1, 1), "A": (1, -1), "L": (2, 1), "R": (2, -1)}


class VoxelDose(StructureDose):
    """The dose within a mask on the dose's own array. Arrays are in the order z, y, x, each ascending."""

    def __init__(self, dose_gy: Floats, mask: Floats, spacing_mm: Floats) -> None:
        self._all_gy, self.mask, self._spacing_mm = dose_gy, mask, spacing_mm
        self._voxels = mask.nonzero()
        self._dose_gy = dose_gy[self._voxels].astype(float)
        self._mm3 = mask[self._voxels] * float(spacing_mm.prod())
        self.volume_cc = float(self._mm3.sum(dtype=float)) / 1000
        self._planes = np.unique(self._voxels[0])
        self.length_mm = float(len(self._planes) * spacing_mm[0])
        self._centroid = [float(np.average(axis, weights=self._mm3)) for axis in self._voxels]
        z_mm, y_mm, x_mm = (self._centroid * spacing_mm).tolist()
        self.centroid_mm = x_mm, y_mm, z_mm

    @property
    def grid(self) -> DoseGrid:
        """The whole dose, with its first voxel at the origin."""
        sizes = zip(self._all_gy.shape, self._spacing_mm, strict=True)
        return DoseGrid(self._all_gy, 1.0, np.eye(3)[::-1], tuple(np.arange(n) * mm for n, mm in sizes))

    @cached_property
    def mean_gy(self) -> float:
        return float(np.average(self._dose_gy, weights=self._mm3))

    @cached_property
    def extremes_gy(self) -> tuple[float, float]:
        return float(self._dose_gy.min()), float(self._dose_gy.max())

    @cached_property
    def dvh(self) -> Dvh:
        return Dvh.of_voxels(self._dose_gy, self._mm3, self.volume_cc)

    @cached_property
    def spatial(self) -> Spatial:
        z_mm, y_mm, x_mm = (
            (axis - centre) * size
            for axis, centre, size in zip(self._voxels, self._centroid, self._spacing_mm, strict=True)
        )
        starts = self._voxels[0].searchsorted(self._planes)
        angle = ray_angles()
        rays_gy = [self._along_rays(plane, angle) for plane in self._planes]
        return Spatial(
            DoseMap(self._planes * self._spacing_mm[0], np.degrees(angle), np.array(rays_gy)),
            np.full(len(self._planes), self._spacing_mm[0]),
            np.maximum.reduceat(self._dose_gy, starts),
            raw_moments(x_mm, y_mm, z_mm, self._dose_gy * self._mm3),
        )

    def _along_rays(self, plane: int, angle: Floats) -> Floats:
        mask, size_mm = self.mask[plane], self._spacing_mm[1:]
        voxels = np.array(mask.nonzero())
        centre = np.average(voxels, axis=1, weights=mask[tuple(voxels)])
        reach_mm = np.hypot(*((voxels.T - centre) * size_mm).T).max() + size_mm.max()
        radius_mm = np.arange(size_mm.min() / 8, reach_mm, size_mm.min() / 4)
        organ_gy = np.pad(np.where(mask, self._all_gy[plane], np.nan), 1, constant_values=np.nan)
        row, column = (
            np.rint(middle + 1 + np.outer(direction, radius_mm) / size).astype(np.intp).clip(0, count - 1)
            for middle, direction, size, count in zip(
                centre, (-np.cos(angle), np.sin(angle)), size_mm, organ_gy.shape, strict=True
            )
        )
        return np.fmax.reduce(organ_gy[row, column], axis=1)


def voxel_doses(
    dose_gy: ArrayLike,
    masks: Mapping[str, ArrayLike],
    spacing_mm: Sequence[float],
    axes: str,
    outline: str = "",
) -> tuple[dict[str, StructureDose | str], float]:
    """Each mask's dose, or why it has none; and the peak of the whole dose. `outline` names the body."""
    dose, spacing = np.array(dose_gy, dtype=float), np.asarray(spacing_mm, dtype=float)
    directions = [_DIRECTIONS.get(letter, (-1, 0)) for letter in axes.upper()]
    if sorted(place for place, _ in directions) != [0, 1, 2]:
        raise InputError(
            f"axes cannot be {axes!r}. Give the direction in which each array axis runs: one of L and R, "
            'one of A and P, and one of S and I, as in "SPL".'
        )
    if spacing.shape != (3,) or not (np.isfinite(spacing) & (spacing > 0)).all():
        raise InputError("spacing_mm must be three numbers above 0.")
    if dose.ndim != 3 or not dose.size or not (np.isfinite(dose) & (dose >= 0)).all():
        raise InputError("The dose must be a 3-D array of finite numbers, from 0 Gy up.")
    order = np.argsort([place for place, _ in directions])
    signs = tuple(slice(None, None, sign) for _, sign in directions)

    doses: dict[str, StructureDose | str] = {}
    for name, given in masks.items():
        mask = np.array(given)
        if mask.shape != dose.shape:
            raise InputError(f"The mask {name} has the shape {mask.shape}, and the dose {dose.shape}.")
        if mask.dtype != bool and not ((mask >= 0) & (mask <= 1)).all():
            raise InputError(f"The mask {name} must be boolean, or hold each voxel's share from 0 to 1.")
        if mask.any():
            doses[name] = VoxelDose(
                dose[signs].transpose(order), mask[signs].transpose(order), spacing[order]
            )
        else:
            doses[name] = f"The mask {name} is empty."
    return doses | _cut_off(doses, outline), float(dose.max())


def _cut_off(doses: Mapping[str, StructureDose | str], outline: str) -> dict[str, str]:
    """Refuse each mask that reaches a part of the array which was never filled."""
    measured = {name: dose for name, dose in doses.items() if isinstance(dose, VoxelDose)}
    undosed = {name: dose for name, dose in measured.items() if not dose.extremes_gy[0]}
    if not undosed or min((grid := next(iter(undosed.values())).grid).values.shape) < 2:
        return {}
    body = measured[outline].mask if outline in measured else None
    cuts = [cut for cut in cuts_in(grid) if cut.crosses_patient(body)]
    return {
        name: refusal(name)
        for name, dose in undosed.items()
        if any(cut.is_reached_by(dose.mask) for cut in cuts)
    }
