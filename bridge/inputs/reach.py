"""Whether a plan is one of the head and neck, and so may belong to the course of another."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from bridge.case import Case
from bridge.catalogue.organs import BUILTIN_ORGANS, Organs
from bridge.catalogue.other_structures import hints_at_neck, is_of_another_site
from bridge.inputs.dicom.structure_set import ContouredStructures

# An organ this close to a plan's highest dose may get much of it, though a small grid leaves the organ out.
_NEAR_MM = 60.0


def reaches_neck(
    case: Case,
    frames: Collection[str],
    organs: Organs = BUILTIN_ORGANS,
    aliases: Mapping[str, Iterable[str]] | None = None,
    chosen: Iterable[str] = (),
) -> bool:
    """Whether a plan gives a substantial dose to the head and neck, or nothing shows that it does not.

    `frames` are the frames of reference of the plans beside it, and `chosen` the structures that a user
    named as organs.
    """
    typed_names = case.structures.typed_names
    named = [*organs.of_head_and_neck(typed_names, aliases), *(n for roi in chosen for n in case.named(roi))]
    # A name that is too loose for a model still shows where the dose goes.
    hinted = [name for name, typed in typed_names.items() if hints_at_neck(typed)]
    for names in (named, hinted):
        if any(_is_drawn(case, name) for name in names):
            return case.reaches(names) or any(_is_near_peak(case, name) for name in names)
    return case.structures.frame in frames or not any(map(is_of_another_site, typed_names.values()))


def _is_near_peak(case: Case, name: str) -> bool:
    """Whether a structure lies outside the dose grid, yet close to its highest dose."""
    structures = case.structures
    if not case.refusal_of(name) or not isinstance(structures, ContouredStructures):
        return False
    if (solid := structures.readable_solid(name)) is None:
        return False
    points_mm = np.c_[solid.loops.x_mm, solid.loops.y_mm, solid.z_mm[solid.plane_of_vertex]]
    points_mm = solid.tilt.to_patient(points_mm) if solid.tilt else points_mm
    for grid in structures.grids.grids:
        voxel = np.unravel_index(grid.values.argmax(), grid.values.shape)
        peak_mm = np.linalg.solve(
            grid.directions, [c[i] for c, i in zip(grid.centres_mm, voxel, strict=True)]
        )
        if np.linalg.norm(points_mm - peak_mm, axis=1).min() < _NEAR_MM:
            return True
    return False


def _is_drawn(case: Case, name: str) -> bool:
    return (refusal := case.refusal_of(name)) is None or bool(refusal.volume_cc)
