"""A case: one course of one patient, whatever it was read from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from numpy.typing import ArrayLike

from bridge.catalogue.organs import BUILTIN_ORGANS, MUCOSA
from bridge.catalogue.other_structures import is_outline, is_target
from bridge.dose.dvh import Dvh
from bridge.dose.structure_dose import DvhDose, StructureDose, Unusable
from bridge.errors import InputError, InputProblem
from bridge.plans import LEAST_COURSE_GY, PlanFacts, is_short
from bridge.reasons import Reason
from bridge.rules import LEAST_GY_PER_FRACTION, names_differ, too_low_for_course, whole_fractions

# Bounds on the peak of a plausible course dose.
_PRESCRIPTION_SHARE = (0.5, 2.0)
MOST_GY = 200
MOST_GY_IN_A_FRACTION = 3
# A plan's peak is usually within this factor of its highest target's median.
_PEAK_OVER_TARGET = 1.07
# An organ's mean dose is substantial from either of these.
_SUBSTANTIAL_GY, _SUBSTANTIAL_SHARE = 2.0, 0.05
# The text that stands in place of the DVH of a structure with no volume.
EMPTY_DVH = "Its DVH is empty. Contour it, and export again."


@dataclass(frozen=True)
class Patient:
    """Who a case is of. Whatever is unknown is empty or None."""

    id: str = ""
    name: str = ""  # as DICOM writes it: family^given, with = between scripts
    sex: str | None = None
    age_years: float | None = None
    birth_date: str | None = None  # YYYYMMDD

    def differs_from(self, other: Patient) -> bool:
        """Whether these are two people, though their IDs are the same. Without an ID, the name counts too."""
        stated = ((self.birth_date, other.birth_date), (self.sex, other.sex))
        if any(mine and theirs and mine != theirs for mine, theirs in stated):
            return True
        return not self.id and names_differ([self.name, other.name])


@dataclass(frozen=True)
class Source:
    """One file or DICOM object that a case was read from."""

    role: Literal["plan", "structures", "dose", "dvh"]
    name: str
    sop_class_uid: str = ""
    sop_instance_uid: str = ""
    series_uid: str = ""
    study_uid: str = ""


class Structures(ABC):
    """The structures of a case under its dose."""

    # Each unique name, with the name as the planner typed it.
    typed_names: Mapping[str, str]
    # Of the structures asked for so far, those whose data is at fault.
    refusals: dict[str, InputProblem]
    # The UID of the frame of reference, where there is one.
    frame: str = ""

    @abstractmethod
    def dose(self, name: str) -> StructureDose:
        """The dose in one structure. Unusable says why there is none."""

    def forget(self, name: str) -> None:  # noqa: B027
        """Free what was computed for a structure."""

    @property
    @abstractmethod
    def peak_gy(self) -> float:
        """The highest dose anywhere."""

    @property
    def target_names(self) -> tuple[str, ...]:
        """The names of the GTVs, CTVs and PTVs."""
        return tuple(name for name, typed in self.typed_names.items() if is_target(typed))

    @property
    def outline_name(self) -> str | None:
        """The name of the body outline, if it is drawn."""
        return next((name for name, typed in self.typed_names.items() if is_outline(typed)), None)

    @property
    def highest_target_gy(self) -> float:
        """The highest median dose of any target or, with no target to measure, an estimate from the peak."""
        medians_gy = []
        for name in self.target_names:
            with suppress(InputError):
                medians_gy.append(self.dose(name).metric("D50%[Gy]"))
        return max(medians_gy, default=0.0) or self.peak_gy / _PEAK_OVER_TARGET

    @abstractmethod
    def midline_x_mm(self, z_mm: float) -> float | None:
        """The centre of the body outline at this level, where there is one."""


class GivenStructures(Structures):
    """Structures that came as DVHs or masks. Text in place of one says why it cannot be used."""

    def __init__(
        self, doses: Mapping[str, StructureDose | str], peak_gy: float | None = None, source: str = ""
    ) -> None:
        self._doses, self._peak_gy, self._source = doses, peak_gy, source
        self.typed_names = {name: name for name in doses}
        self.refusals = {}

    def dose(self, name: str) -> StructureDose:
        dose = self._doses[name]
        if isinstance(dose, str):
            if dose.endswith(EMPTY_DVH):
                raise Unusable(dose, kind="organ_empty")
            if self._source:
                self.refusals[name] = InputProblem(self._source, dose)
            raise Unusable(dose)
        return dose

    @property
    def are_curves(self) -> bool:
        """Whether the dose is known only in these structures."""
        return self._peak_gy is None

    def peak_doubt(self, mucosa: Iterable[str], fractions: int | None, rx_gy: float | None) -> str | None:
        """Why the curves are unlikely to be of a whole course that prescribes `rx_gy`, if they are.

        Only a target, the outline or the `mucosa` shows how high the dose goes: a gland may get little.
        """
        usable = {name for name, dose in self._doses.items() if not isinstance(dose, str)}
        if usable.isdisjoint([*self.target_names, self.outline_name, *mucosa]):
            fractions = None
        return implausible_dose(
            self.peak_gy, fractions, None if usable.isdisjoint(self.target_names) else rx_gy
        )

    @property
    def peak_gy(self) -> float:
        usable = (dose.max_gy for dose in self._doses.values() if not isinstance(dose, str))
        return max(usable, default=0.0) if self._peak_gy is None else self._peak_gy

    def midline_x_mm(self, z_mm: float) -> float | None:
        outline = self._doses.get(self.outline_name or "", "")
        return None if isinstance(outline, str) or not outline.centroid_mm else outline.centroid_mm[0]


def implausible_dose(peak_gy: float, fractions: int | None, prescription_gy: float | None) -> str | None:
    """Why a dose with this peak is unlikely to be a whole course in Gy, if it is."""
    low, high = _PRESCRIPTION_SHARE
    if prescription_gy and not low <= peak_gy / prescription_gy <= high:
        against = f"against a prescription of {prescription_gy:g} Gy"
    elif not prescription_gy and fractions and too_low_for_course(peak_gy, fractions, "peak"):
        against = f"which is under {LEAST_GY_PER_FRACTION['peak']} Gy for each of {fractions} fractions"
    elif peak_gy > MOST_GY:
        against = "which no head-and-neck course reaches"
    else:
        return None
    return (
        f"The dose peaks at {peak_gy:.4g} Gy, {against}. It may be one fraction, a part of the plan, or in "
        "another unit. Give the dose of the whole course, in Gy."
    )


@dataclass(frozen=True, eq=False)
class OtherPlan:
    """Another plan of the same patient, or several with one dose. `load` is None while it is incomplete."""

    plans: tuple[PlanFacts, ...]
    load: Callable[[], Case] | None
    # Whether only its dose came, and not the RT Plan.
    is_absent: bool = False

    @property
    def fractions(self) -> int | None:
        """The fractions of all its plans."""
        counts = [plan.fractions for plan in self.plans]
        return sum(filter(None, counts)) if all(counts) else None


@dataclass(frozen=True, eq=False)
class Case:
    """One patient's structures under the dose of a course.

    `bridge.load` reads cases from files; `from_dvhs` and `from_arrays` build one from data in memory.
    """

    structures: Structures = field(repr=False)
    patient: Patient = Patient()
    plan_label: str = ""
    fractions: int | None = None
    # Fraction groups and summed plans. With several, the course has no one dose per fraction.
    phases: int = 1
    first_phase: Case | None = field(default=None, repr=False)
    is_ion: bool = False
    # Ion dose that is not marked as RBE-weighted.
    rbe_unstated: bool = False
    prescription_gy: float | None = None
    # Why the dose gives metrics but no NTCP.
    dose_doubt: str | None = None
    warnings: tuple[str, ...] = ()
    sources: tuple[Source, ...] = field(default=(), repr=False)
    # The DICOM file of each source, which a report copies the patient and the study from.
    files: tuple[Any, ...] = field(default=(), repr=False)
    scale: float = 1.0
    # Its own RT Plans in turn, and the patient's others, of which `evaluate` asks whether they belong to it.
    plans: tuple[PlanFacts, ...] = field(default=(), repr=False)
    others: tuple[OtherPlan, ...] = field(default=(), repr=False)
    # Why this sum of plans may count some fractions twice, or why this plan may need to be in a sum.
    sum_doubt: Reason | None = None
    # Why the plan's fraction groups leave the number of fractions unknown.
    fractions_doubt: str | None = None
    # The curves in cc of a file that does not say that they are cumulative.
    unlabelled_curves: frozenset[str] = field(default=frozenset(), repr=False)

    def __post_init__(self) -> None:
        if self.fractions is not None:
            whole_fractions(self.fractions)

    @classmethod
    def from_dvhs(
        cls,
        dvhs: Mapping[str, Dvh | str],
        *,
        fractions: int | None = None,
        patient: Patient | None = None,
        plan_label: str = "",
        phases: int = 1,
        is_ion: bool = False,
        rbe_unstated: bool = False,
        prescription_gy: float | None = None,
        warnings: Sequence[str] = (),
        source: str = "",
    ) -> Case:
        """A case from course DVHs. Text in place of a DVH says why that structure cannot be used.

        `dvhs` is keyed by structure name, `fractions` is their number in the whole course, and `phases`
        is the number of plans that were summed to make these curves.

        >>> Case.from_dvhs({"Parotid_L": Dvh([0, 60], [1, 0])}, fractions=35).structure("Parotid_L").mean_gy
        30.0
        """
        doses = {name: dvh if isinstance(dvh, str) else DvhDose(dvh) for name, dvh in dvhs.items()}
        structures = GivenStructures(doses, source=str(source))
        usable = {name for name, dvh in dvhs.items() if not isinstance(dvh, str)}
        doubt = structures.peak_doubt(BUILTIN_ORGANS.candidates(usable)[MUCOSA], fractions, prescription_gy)
        if usable and fractions != 1 and structures.peak_gy < MOST_GY_IN_A_FRACTION:
            doubt = doubt or (
                f"No curve reaches {MOST_GY_IN_A_FRACTION:g} Gy, so they may be of one fraction. Give "
                "those of the whole course, with a target's among them."
            )
        return cls(
            structures,
            patient or Patient(),
            plan_label,
            fractions,
            phases,
            is_ion=is_ion,
            rbe_unstated=rbe_unstated,
            prescription_gy=prescription_gy,
            dose_doubt=doubt,
            warnings=tuple(warnings),
            sources=(Source("dvh", str(source)),) if source else (),
        )

    @classmethod
    def from_arrays(
        cls,
        dose_gy: ArrayLike,
        masks: Mapping[str, ArrayLike],
        *,
        spacing_mm: Sequence[float],
        axes: str,
        fractions: int | None = None,
        patient: Patient | None = None,
        plan_label: str = "",
    ) -> Case:
        """A case from a 3-D course dose and masks of its shape, boolean or with each voxel's share.

        `axes` gives the direction in which each array axis runs: L or R, A or P, S or I. A stack of
        head-first supine slices from the feet up is "SPL". `spacing_mm` is in the same order. A mask that
        reaches a part where the dose was cut off gets none; a mask named Body tells such a cut from the skin.
        """
        from bridge.dose.voxels import voxel_doses

        doses, peak_gy = voxel_doses(dose_gy, masks, spacing_mm, axes, next(filter(is_outline, masks), ""))
        return cls(
            GivenStructures(doses, peak_gy),
            patient or Patient(),
            plan_label,
            fractions,
            dose_doubt=implausible_dose(peak_gy, fractions, None),
        )

    @property
    def structure_names(self) -> tuple[str, ...]:
        """Every structure's name, made unique."""
        return tuple(self.structures.typed_names)

    @property
    def target_names(self) -> tuple[str, ...]:
        """The names of the GTVs, CTVs and PTVs."""
        return self.structures.target_names

    @property
    def outline_name(self) -> str | None:
        """The name of the body outline, if it is drawn."""
        return self.structures.outline_name

    @property
    def peak_gy(self) -> float:
        """The highest dose anywhere."""
        return self.structures.peak_gy * self.scale

    @property
    def is_long(self) -> bool:
        """Whether it has the fractions of a whole course or, where they are unknown, its target the dose."""
        if self.fractions:
            return not is_short(self.fractions)
        return self.structures.highest_target_gy * self.scale >= LEAST_COURSE_GY

    def named(self, wanted: str) -> list[str]:
        """The structures that a user means by a name: that very one, or else any in another letter case."""
        names = self.structures.typed_names
        if wanted in names:
            return [wanted]
        return [name for name, typed in names.items() if typed.casefold() == wanted.strip().casefold()]

    def absence_of(self, wanted: str) -> str:
        """The sentence that says that no structure has this name."""
        return f"No structure is named {wanted!r}. There are: {', '.join(self.structure_names)}."

    def structure(self, name: str) -> StructureDose:
        """The course dose in one structure, with its DVH and metrics. InputError says why there is none."""
        if name not in self.structures.typed_names:
            raise Unusable(self.absence_of(name))
        return self.structures.dose(name).scaled(self.scale)

    def refusal_of(self, name: str) -> Unusable | None:
        """Why a structure has no dose; None if it has one."""
        try:
            self.structure(name)
        except Unusable as error:
            return error
        return None

    def reaches(self, names: Iterable[str]) -> bool:
        """Whether any of these structures gets a substantial dose, or may do so where the grid ends."""
        least_gy = min(_SUBSTANTIAL_GY, _SUBSTANTIAL_SHARE * self.peak_gy)
        for name in names:
            try:
                if self.structure(name).mean_gy >= least_gy:
                    return True
            except Unusable as error:
                if error.coverage > _SUBSTANTIAL_SHARE:
                    return True
        return False

    def scaled(self, factor: float) -> Case:
        """The same plan with every dose multiplied, in the same number of fractions."""
        return replace(
            self,
            scale=self.scale * factor,
            prescription_gy=self.prescription_gy and self.prescription_gy * factor,
            first_phase=self.first_phase and self.first_phase.scaled(factor),
        )

    def with_warning(self, text: str) -> Case:
        """The same case with one more warning for its report."""
        return replace(self, warnings=(*self.warnings, text))
