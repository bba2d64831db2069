"""From exports and a clinical table to a cohort table. It needs no scikit-learn, so workers start quickly."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from bridge.catalogue.organs import REMOVED
from bridge.errors import InputError, InputProblem
from bridge.inputs.clinical_table import ClinicalTable
from bridge.inputs.loading import PendingCase
from bridge.inputs.shared_files import changed_ns
from bridge.inputs.summing import combine
from bridge.inputs.tables import column_key, write_table
from bridge.modelling.case_row import COURSE, NOTES, Recipe, organ_columns
from bridge.modelling.columns import ID, SYNTHETIC, flags, other_cells, some_of
from bridge.modelling.runner import Runner
from bridge.reasons import Reason
from bridge.rules import whole_fractions

DELIVERED = "delivered"
_LEADING = (ID, "plan_label", "fractions", "phases", COURSE, SYNTHETIC)


@dataclass(frozen=True)
class _Stated:
    """What the clinical table says of one patient's course."""

    fractions: int | None = None
    delivered: Mapping[str, int] = field(default_factory=dict)
    removed: tuple[str, ...] = ()


def _extract(pending: PendingCase, recipe: Recipe, stated: _Stated) -> dict[str, Any]:
    try:
        case = pending.load()
        if stated.delivered:
            case = replace(combine([case], stated.delivered), others=case.others)
            case = replace(case, fractions=case.fractions or stated.fractions)
        elif stated.fractions and not case.fractions:
            case = pending.counted(stated.fractions)
        row = recipe.row(case, stated.removed)
        is_assumed = len(case.plans) > 1 and all(plan.delivered is None for plan in case.plans)
        problems = [*map(astuple, case.structures.refusals.values())]
        return {"row": row, "problems": problems, "is_assumed": is_assumed}
    except InputError as error:
        problem = error.problem
    except Exception as error:  # one odd export must not cost the other thousand
        problem = InputProblem("", f"An unforeseen error, {error!r}. Evaluate this export to see it in full.")
    source, message = (
        problem.source or str(pending.sources[0]),
        f"Patient {pending.patient_id}: {problem.message}",
    )
    return {"row": None, "problems": [astuple(replace(problem, source=source, message=message))]}


def _identity(pending: PendingCase, *more: object) -> str:
    """Changes when a file does. A file that has gone is left for the worker to report."""
    states = [
        (str(path), (s := path.stat()).st_size, s.st_mtime_ns, changed_ns(path, s))
        for path in pending.sources
        if path.exists()
    ]
    return repr((pending.patient_id, pending.plan_label, states, more))


@dataclass
class Extraction:
    """How a cohort table came out."""

    rows: int = 0
    noted: int = 0
    organs: Counter[str] = field(default_factory=Counter)
    problems: list[InputProblem] = field(default_factory=list)
    warnings: list[Reason] = field(default_factory=list)


def with_label(
    pending: list[PendingCase], patterns: Sequence[str]
) -> tuple[list[PendingCase], list[InputProblem]]:
    """The plans whose label fits a pattern, and the patients who are then left with none."""
    kept = [
        case for case in pending if any(fnmatchcase(case.plan_label.lower(), p.lower()) for p in patterns)
    ]
    found = {case.patient_id for case in kept}
    lost = {case.patient_id: str(case.sources[0]) for case in pending if case.patient_id not in found}
    unmatched = f"has no plan whose label fits {' or '.join(map(repr, patterns))}."
    return kept, [
        InputProblem(source, f"Patient {patient_id} {unmatched}") for patient_id, source in lost.items()
    ]


class _Clinical:
    """What the clinical table adds to a row: checked covariates, and its other columns as they stand."""

    def __init__(self, clinical: ClinicalTable, ours: Sequence[str]) -> None:
        self._clinical, table = clinical, clinical.table
        covariates = [table.columns[position] for position in clinical.columns.values()]
        self.patients = other_cells(table, {column_key(name) for name in (*ours, *covariates)})
        self.columns = list(next(iter(self.patients.values()), [{}])[0])
        ids = table.texts(ID)
        self._synthetic = (
            {ids[row] for row in np.flatnonzero(flags(table, SYNTHETIC) == 1)} if SYNTHETIC in table else ()
        )
        self._delivered: dict[str, dict[str, int]] = {}
        for row, cell in enumerate(table.texts(DELIVERED) if DELIVERED in table else ()):
            if "=" in cell:  # otherwise the column is about something else
                pairs = [
                    re.fullmatch(r"\s*(.+?)\s*=\s*(\d+)\s*", part)
                    for part in re.split("[;,]", cell)
                    if part.strip()
                ]
                if not all(pairs):
                    raise table.error(row, f"{DELIVERED} cannot be {cell!r}. Write it like HN=28; Replan=7.")
                self._delivered[ids[row]] = {pair[1]: int(pair[2]) for pair in pairs if pair}
        counts = table.numbers("fractions") if "fractions" in table else np.array([])
        self.fractions: dict[str, int] = {}
        for row in np.flatnonzero(~np.isnan(counts)).tolist():
            try:
                self.fractions[ids[row]] = whole_fractions(counts[row])
            except InputError as error:
                raise table.error(row, error.message) from error

    def stated(self, patient_id: str) -> _Stated:
        """What the patient's row says of the course. A faulty row says nothing here, and fails in `cells`."""
        try:
            removed = tuple(self._clinical.removed_of(patient_id))
        except InputError:
            removed = ()
        return _Stated(self.fractions.get(patient_id), self._delivered.get(patient_id, {}), removed)

    def cells(self, row: Mapping[str, Any]) -> dict[str, Any]:
        patient_id, notes = row[ID], row[NOTES] + self._clinical.warnings_for(row[ID])
        first, *again = self.patients.get(patient_id, [{}])
        if any(cells != first for cells in again):
            message = f"Duplicate {ID}: {patient_id} has several rows that differ. Keep one."
            raise InputError(message, self._clinical.table.source)
        if (listed := self.fractions.get(patient_id, row["fractions"])) != row["fractions"]:
            message = (
                f"Patient {patient_id} has {listed} fractions here, but {row['fractions']} in the export."
            )
            raise InputError(
                f"{message} Export the whole course, or mend the table.", self._clinical.table.source
            )
        covariates = {
            key: covariate.value for key, covariate in self._clinical.for_patient(patient_id).items()
        }
        return (
            first
            | covariates
            | {NOTES: notes}
            | ({SYNTHETIC: "yes"} if patient_id in self._synthetic else {})
        )


def write_cohort(
    path: Path,
    pending: list[PendingCase],
    recipe: Recipe,
    table: ClinicalTable | None,
    covariates: Sequence[str],
    runner: Runner,
    options: object = None,
) -> Extraction:
    """Write a cohort table with a row for each case that can be read.

    `options` is whatever else shaped the cases, so that a changed option is not resumed from the journal.
    """
    organs = recipe.settings.all_organs
    doses = [name for organ in organs for name in (f"{organ}.roi", *organ_columns(organ))] + [
        feature.name for feature in recipe.extra
    ]
    clinical = table and _Clinical(table, [*_LEADING, *covariates, NOTES, *doses])
    tasks = [
        (case, recipe, clinical.stated(case.patient_id) if clinical else _Stated())
        for case in sorted(pending, key=lambda case: (case.patient_id, case.plan_label))
    ]
    # One DVH file can hold two plans of one name, which only their order tells apart.
    alike = groupby(tasks, lambda task: (task[0].patient_id, task[0].plan_label))
    identities = (_identity(*task, options, place) for _, same in alike for place, task in enumerate(same))
    results = runner.map(
        "Reading cases", _extract, tasks, identities, failed=lambda result: not result["row"]
    )
    done, plans, assumed = Extraction(), Counter[str](), list[str]()

    def rows() -> Iterator[dict[str, Any]]:
        for result in results:
            done.problems += [InputProblem(*problem) for problem in result["problems"]]
            if not (row := result["row"]):
                continue
            try:
                row |= clinical.cells(row) if clinical else {}
            except InputError as error:
                done.problems.append(error.problem)
                continue
            plans[row[ID]] += 1
            assumed.extend([row[ID]] * result["is_assumed"])
            done.organs.update(organ for organ in organs if row.get(f"{organ}.roi", REMOVED) != REMOVED)
            done.noted += bool(row[NOTES])
            yield row | {NOTES: " ".join(row[NOTES])}

    write_table(
        path, rows(), [*_LEADING, *covariates, *(clinical.columns if clinical else ()), NOTES, *doses]
    )
    done.rows = plans.total()
    if several := sorted(patient_id for patient_id, count in plans.items() if count > 1):
        done.warnings.append(
            Reason("several_phases", f"Several plans, and so several rows: {some_of(several)}.")
        )
    if assumed:
        text = f"All fractions of each plan were taken as delivered for: {', '.join(dict.fromkeys(assumed))}."
        done.warnings.append(Reason("delivered_unknown", text))
    if clinical:
        doubts = {
            "No row in the clinical table": plans.keys() - clinical.patients.keys(),
            "In the clinical table, but without a usable export": clinical.patients.keys() - plans.keys(),
        }
        done.warnings += [
            Reason("other", f"{doubt}: {some_of(sorted(ids))}.") for doubt, ids in doubts.items() if ids
        ]
    return done
