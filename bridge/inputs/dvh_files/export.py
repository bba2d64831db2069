"""What every reader does with the columns that it finds: check each curve, and make a case of them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bridge.case import EMPTY_DVH, Case, Patient
from bridge.catalogue.organs import BUILTIN_ORGANS
from bridge.dose.dvh import Dvh, Floats
from bridge.errors import InputError
from bridge.inputs.dvh_files import curves
from bridge.inputs.dvh_files.differential import differential_doubts, has_hump
from bridge.inputs.table_rows import is_total
from bridge.inputs.tables import HeaderTest, Table, parse_table
from bridge.rules import LEAST_COVERAGE, too_low_for_course

_WHOLE = {"%": 100.0, "percent": 100.0, "pct": 100.0, "fraction": 1.0}
_CC = re.compile(r"cc|ccm|ml|cm\^?[3³]")
_DIFFERENTIAL = re.compile(
    r"dif+[eé]ren[tzc]i[ae]l|(?<![a-z])(d_?dvh|diff[\s_.-]*dvh|dvh[\s_:(-]*diff\b|dvolume|no[nt][\s-]?cumul)"
    r"|cumulative\W+(no|false)\b",
    re.IGNORECASE,
)
_CUMULATIVE = re.compile(r"(?<![a-z])([ck]umul(?!ative[\s_]dose(?![\s_-]vol))|cdvh)", re.IGNORECASE)


def gy_per(unit: str) -> float:
    """Return the Gy in one unit of dose, with or without a mark for RBE. InputError for any other unit."""
    if not (match := re.fullmatch(r"(c?gy)(e|\W*rbe\W*)?", unit.strip().casefold())):
        stated = f"in {unit!r}" if unit else "without a unit"
        raise InputError(f"The doses are {stated}. Export absolute dose, in Gy or cGy.")
    return curves.GY_PER_UNIT[match[1]]


def whole_in(unit: str) -> float | None:
    """Return what stands for all of a structure in a relative unit of volume, or None for cc."""
    key = unit.strip().casefold()
    if key not in _WHOLE and not _CC.fullmatch(key):
        stated = f"in {unit!r}" if unit else "without a unit"
        raise InputError(f"The volumes are {stated}. Export them in % or cc.")
    return _WHOLE.get(key)


def number(text: str) -> float:
    """Read a number with a decimal point or comma, as exports write it. Anything else is NaN."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan


def says_cumulative(headings: str) -> bool:
    """Whether a file's headings call its curves cumulative. InputError if they call them differential."""
    if _DIFFERENTIAL.search(headings):
        raise InputError("This file says that it is differential. Export the cumulative DVH.")
    return bool(_CUMULATIVE.search(headings))


def starts_curve(dose_gy: Floats, volume: Floats, whole: float | None) -> bool:
    """Whether these rows, by themselves, start at all of a structure and then fall."""
    starts = volume.max() >= LEAST_COVERAGE * whole if whole else dose_gy.min() == 0
    return bool(starts and volume.min() < LEAST_COVERAGE * volume.max())


def is_whole_curve(dose_gy: Floats, volume: Floats, whole: float | None) -> bool:
    """Whether these rows, by themselves, run from all of a structure to none of it."""
    return starts_curve(dose_gy, volume, whole) and bool(volume.min() <= (1 - LEAST_COVERAGE) * volume.max())


@dataclass(frozen=True)
class Columns:
    """One structure's rows, not yet checked. `whole` is from `whole_in`. Rows with a NaN volume are blank."""

    dose_gy: Floats
    volume: Floats
    whole: float | None
    volume_cc: float | None = None

    def checked(self) -> Dvh | str | InputError:
        """Return the DVH, the text for an empty structure, or the fault."""
        given = ~np.isnan(self.volume)
        dose_gy, volume = self.dose_gy[given], self.volume[given]
        if np.isnan(dose_gy).any():
            return InputError("One of its volumes has no dose. Fill the dose in.")
        if volume.size and self._are_several(dose_gy, volume):
            return InputError("It has several curves. Tell them apart by a column named patient_id or plan.")
        try:
            return curves.from_cumulative(dose_gy, volume, self.whole, self.volume_cc)
        except InputError as error:
            return EMPTY_DVH if error.message == EMPTY_DVH else error

    def _are_several(self, dose_gy: Floats, volume: Floats) -> bool:
        lowest = np.flatnonzero(dose_gy == dose_gy.min())
        runs = np.split(np.arange(dose_gy.size), np.flatnonzero(np.diff(dose_gy) < 0) + 1)
        # A dose stands twice at a step. Where curves alternate row by row, the lowest does, and is no step.
        alternate = (
            lowest.size > 1 and volume[lowest[0]] == volume[lowest[1]] > 0 and _all_twice(dose_gy, volume)
        )
        return bool(
            (np.diff(lowest) > 1).any()
            or alternate
            or (len(runs) > 1 and all(is_whole_curve(dose_gy[run], volume[run], self.whole) for run in runs))
        )


def _all_twice(dose_gy: Floats, volume: Floats) -> bool:
    """Whether most doses stand twice, and not as the corners of a staircase or as repeated rows."""
    doses, volumes = np.unique(dose_gy).size, np.unique(volume).size
    points = np.unique(np.c_[dose_gy, volume], axis=0).shape[0]
    return bool(dose_gy.size >= 1.5 * doses and points > doses and volumes > doses)


# A structure's rows, or its DVH, or why it has none, or the fault in its rows.
Curve = Columns | Dvh | str | InputError


def export_table(text: str, path: Path, is_header: HeaderTest) -> Table:
    """Read the table of an export that was recognised by this header, less any rows of totals."""
    table = parse_table(text, str(path), is_header)
    if table is None:
        raise InputError("The export has lost its header. Export it again.")
    return table.without(lambda row: is_total(next(filter(None, row))))


def case_of(
    found: Sequence[tuple[str, Curve]],
    path: Path,
    fractions: int | None,
    *,
    patient: Patient | None = None,
    plan_label: str = "",
    is_sum: bool = False,
    prescription_gy: float | None = None,
    is_cumulative: bool = False,
) -> Case:
    """Make a case of one plan's named curves. Each faulty one is listed among the case's refusals.

    `is_cumulative` tells that the file says so. Otherwise, a curve in cc that may be differential is refused,
    unless it starts at its structure's stated volume.
    """
    if not found:
        raise InputError("The export holds no structure. Select some, and export again.")
    checked = [(name, curve.checked() if isinstance(curve, Columns) else curve) for name, curve in found]
    dvhs = curves.by_name([(name, c.message if isinstance(c, InputError) else c) for name, c in checked])
    faulty = {name for name, (_, c) in zip(dvhs, checked, strict=False) if isinstance(c, InputError)}
    unlabelled = {
        name: (typed, curve)
        for name, (typed, curve) in zip(dvhs, found, strict=False)
        if isinstance(curve, Columns) and curve.whole is None and not (is_cumulative or curve.volume_cc)
    }
    organs = {name: BUILTIN_ORGANS.organ_of(typed) for name, (typed, _) in unlabelled.items()}
    doubts = differential_doubts(
        {name: dvh for name in unlabelled if isinstance(dvh := dvhs[name], Dvh)},
        {name: BUILTIN_ORGANS[organ].usual_cc for name, organ in organs.items() if organ},
        next((name for name, (_, c) in unlabelled.items() if has_hump(c.dose_gy, c.volume)), None),
    )
    dvhs |= {name: f"{name}: {doubt}" for name, doubt in doubts.items()}
    case = Case.from_dvhs(
        dvhs,
        fractions=fractions,
        patient=patient,
        plan_label=plan_label or path.stem,
        phases=2 if is_sum else 1,  # no export says how many
        source=str(path),
    )
    for name in (name for name in dvhs if name in faulty or name in doubts):
        with suppress(InputError):  # asking for it lists it
            case.structure(name)
    return replace(
        case,
        prescription_gy=prescription_gy,
        dose_doubt=case.dose_doubt or too_little(prescription_gy, fractions),
        unlabelled_curves=frozenset(name for name in unlabelled if isinstance(dvhs[name], Dvh)),
    )


def too_little(prescription_gy: float | None, fractions: int | None) -> str | None:
    """Why a plan may be one phase, if so. Most exports state no fractions, so the count is the course's."""
    if prescription_gy and too_low_for_course(prescription_gy, fractions, "prescription"):
        return (
            f"The plan prescribes {prescription_gy:g} Gy, which is too little for {fractions} fractions. It "
            "may be one phase: export the plan sum, or give this plan's own fractions."
        )
    return None
