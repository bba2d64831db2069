"""An RT Structure Set's structures under a dose. Contours are read only for those that are asked for."""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bridge.case import Structures
from bridge.catalogue.other_structures import is_target
from bridge.dose.contours import SAME_PLANE_MM, Solid
from bridge.dose.cuts import Cut, cuts_in, refusal
from bridge.dose.dvh import Floats
from bridge.dose.grid import Dose
from bridge.dose.slabs import solid_of
from bridge.dose.solid_dose import SolidDose
from bridge.dose.structure_dose import StructureDose, Unusable
from bridge.errors import InputError, InputProblem
from bridge.inputs.dicom.contour_data import first_point_mm, is_closed, read_loops
from bridge.inputs.dicom.elements import DicomFile, Item
from bridge.inputs.dicom.levels import SetLevels


class StructureSet:
    """The ROI lists, joined by number."""

    def __init__(self, file: DicomFile) -> None:
        self.file = file
        items = file.items("StructureSetROISequence")
        self._rois = {roi.integer("ROINumber"): roi for roi in items}
        if len(self._rois) < len(items) or None in self._rois:
            raise file.error("Its structures do not each have a number of their own. Export it again.")
        typed = {number: roi.text("ROIName") or f"ROI {number}" for number, roi in self._rois.items()}
        uses = Counter(typed.values())
        self.numbers: dict[str, int | None] = {}
        for number, name in typed.items():
            repeated = uses[name] > 1
            while repeated:
                name = f"{name} ({number})"
                repeated = name in uses
            self.numbers[name] = number
        self.typed_names = {name: typed[number] for name, number in self.numbers.items()}
        self._holders: defaultdict[int | None, list[Item]] = defaultdict(list)
        for holder in file.items("ROIContourSequence"):
            self._holders[holder.integer("ReferencedROINumber")].append(holder)
        self._closed: dict[str, list[Item]] = {}
        # What has been read, for every dose that the set is used with.
        self.solids: dict[str, Solid] = {}
        self.levels_mm: dict[str, Floats] = {}
        self.midlines_mm: dict[tuple[int, ...], float | None] = {}

    def frame_of_reference(self, name: str) -> str:
        """The UID of the frame that a structure was drawn in; empty if it is not stated."""
        return self._rois[self.numbers[name]].code("ReferencedFrameOfReferenceUID")

    def contours(self, name: str) -> list[Item]:
        """A structure's closed contours."""
        if name not in self._closed:
            holders = self._holders[self.numbers[name]]
            self._closed[name] = [
                c for holder in holders for c in holder.items("ContourSequence") if is_closed(c)
            ]
        return self._closed[name]

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Each structure's RTROIInterpretedType, such as PTV; empty if it is not stated."""
        observations = self.file.items("RTROIObservationsSequence")
        by_number = {o.integer("ReferencedROINumber"): o.code("RTROIInterpretedType") for o in observations}
        return {name: by_number.get(number, "") for name, number in self.numbers.items()}


class ContouredStructures(Structures):
    """The structures of an RT Structure Set under one dose, each measured when it is first asked for."""

    def __init__(self, structure_set: StructureSet, dose: Dose, frame_of_reference: str) -> None:
        self._set, self.grids, self.frame = structure_set, dose, frame_of_reference
        self.uid = structure_set.file.code("SOPInstanceUID")
        self.typed_names = structure_set.typed_names
        self._doses: dict[str, StructureDose] = {}
        self._across: dict[Cut, bool] = {}
        self.refusals = {}

    def under(self, dose: Dose) -> ContouredStructures:
        """The same structures under another dose."""
        return ContouredStructures(self._set, dose, self.frame)

    @property
    def peak_gy(self) -> float:
        return self.grids.peak_gy

    @property
    def target_names(self) -> tuple[str, ...]:
        """The targets, by name or, where no name tells, by type: planners often leave rings typed as PTV."""
        typed_as_target = (name for name, kind in self._set.kinds.items() if kind in ("PTV", "CTV", "GTV"))
        return tuple(name for name, typed in self.typed_names.items() if is_target(typed)) or tuple(
            typed_as_target
        )

    @cached_property
    def outline_name(self) -> str | None:
        external = (name for name, kind in self._set.kinds.items() if kind == "EXTERNAL")
        return next(external, None) or super().outline_name

    def _is_in_frame(self, name: str) -> bool:
        return not self.frame or self._set.frame_of_reference(name) in ("", self.frame)

    def dose(self, name: str) -> StructureDose:
        if name not in self._doses:
            self._doses[name] = self.measure(name, self.solid(name))
        return self._doses[name]

    def forget(self, name: str) -> None:
        self._doses.pop(name, None)
        self._set.solids.pop(name, None)

    @contextlib.contextmanager
    def _refusing(self, name: str) -> Iterator[None]:
        """Put a fault in a structure's data down to that structure."""
        try:
            yield
        except Unusable:
            raise
        except InputError as error:
            message = f"{name} is refused. {error.message} Mend it in the planning system, and export again."
            self.refusals[name] = InputProblem(self._set.file.source, message, error.kind, error.subject)
            raise Unusable(message, kind=error.kind, subject=error.subject) from error

    def solid(self, name: str) -> Solid:
        """A structure's geometry. Unusable says why it has none."""
        with self._refusing(name):
            return self._solid(name)

    def readable_solid(self, name: str | None) -> Solid | None:
        """A structure's geometry if it has any, for a use in which its faults are no problem."""
        with contextlib.suppress(InputError):
            return self._solid(name) if name else None
        return None

    def _solid(self, name: str) -> Solid:
        if not self._is_in_frame(name):
            raise InputError("It is in another frame of reference than the dose.")
        if name in self._set.solids:
            return self._set.solids[name]
        if loops := read_loops(self._set.contours(name)):
            return self._set.solids.setdefault(name, solid_of(loops, self._levels))
        raise Unusable(
            f"{name} is empty: it has no closed contours. Contour it, and export again.", kind="organ_empty"
        )

    def measure(self, name: str, solid: Solid) -> StructureDose:
        """The dose in any solid, which messages call `name`. Unusable says why there is none."""
        with self._refusing(name):
            dose = SolidDose(name, solid, self.grids)
            # One grid in the solid's own axes shows its zeros as they are, which mostly spares the search.
            grid, *more = self.grids.parts
            may_reach = more or solid.tilt or not grid.is_aligned or dose.undosed_fraction
            if may_reach and (cut := self.cut_reached_by(solid)):
                raise Unusable(refusal(name, cut), volume_cc=dose.volume_cc, coverage=1.0)
        return dose

    def cut_reached_by(self, solid: Solid) -> Cut | None:
        """The part of the dose that was never filled, if a solid reaches one. It may leave the grid."""
        return next((c for c in self._cuts if c.is_reached_by(solid) and self._crosses_patient(c)), None)

    @cached_property
    def _cuts(self) -> list[Cut]:
        return [cut for grid in self.grids.parts for cut in cuts_in(grid)]

    def _crosses_patient(self, cut: Cut) -> bool:
        if cut not in self._across:
            self._across[cut] = cut.crosses_patient(self.readable_solid(self.outline_name))
        return self._across[cut]

    @cached_property
    def _levels(self) -> SetLevels:
        names = list(filter(self._is_in_frame, self.typed_names))
        return SetLevels(self._set.contours, names, self.outline_name)

    def levels_mm(self, name: str) -> Floats:
        """The z at which each of a structure's contours starts, without reading it whole; NaN if damaged."""
        if name not in self._set.levels_mm:
            contours = self._set.contours(name) if self._is_in_frame(name) else []
            levels_mm = [(first_point_mm(contour) or [np.nan])[-1] for contour in contours]
            self._set.levels_mm[name] = np.array(levels_mm, dtype=float)
        return self._set.levels_mm[name]

    def midline_x_mm(self, z_mm: float) -> float | None:
        """The centre of the largest loop on the nearest plane, which leaves out an arm or a mask."""
        if not (self.outline_name and len(levels_mm := self.levels_mm(self.outline_name))):
            return None
        away_mm = np.fmin(np.abs(levels_mm - z_mm), np.inf)
        nearest = tuple(np.flatnonzero(away_mm <= away_mm.min() + SAME_PLANE_MM).tolist())
        if nearest not in self._set.midlines_mm:
            contours = self._set.contours(self.outline_name)
            self._set.midlines_mm[nearest] = _middle_x_mm([contours[place] for place in nearest])
        return self._set.midlines_mm[nearest]


def _middle_x_mm(contours: list[Item]) -> float | None:
    with contextlib.suppress(InputError):
        if loops := read_loops(contours):
            largest = np.abs(loops.signed_areas_mm2).argmax()
            left_mm, front_mm, right_mm, back_mm = loops.boxes_mm[:, largest]
            middle_mm = np.array([left_mm + right_mm, front_mm + back_mm, 2 * loops.z_mm[largest]]) / 2
            return float((loops.tilt.to_patient(middle_mm) if loops.tilt else middle_mm)[0])
    return None
