"""From exports and a clinical table to a cohort table. It needs no scikit-learn, so workers start quickly."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from bridge.case import Case
from bridge.dose.metric import PER_FRACTION_NAMES, SUMMARY_NAMES
from bridge.dose.structure_dose import AT_LEVEL
from bridge.errors import InputError, Problem
from bridge.evaluation import dose_obstacle, feature_value
from bridge.loading import PendingCase
from bridge.measurement import measure
from bridge.modelling.columns import ID, SYNTHETIC, dvh_column, other_cells
from bridge.modelling.runner import Runner
from bridge.ntcp.clinical_table import ClinicalTable
from bridge.ntcp.forms import Feature
from bridge.ntcp.matching import match_organs
from bridge.ntcp.organs import ORGANS
from bridge.settings import Settings
from bridge.tables import column_key, write_table

DVH_LEVELS_GY = range(91)
_LEADING = (ID, "plan_label", "fractions", "phases", SYNTHETIC)


def organ_columns(organ: str) -> list[str]:
    names = [f"{organ}.{name}" for name in (*SUMMARY_NAMES, *PER_FRACTION_NAMES)]
    return names + [dvh_column(organ, gy) for gy in DVH_LEVELS_GY]


def organ_cells(case: Case, organ: str, roi: str) -> dict[str, Any]:
    """The values of `organ_columns` that this structure has."""
    found = measure(case, roi, per_fraction=True)
    values = {name: found[name] for name in SUMMARY_NAMES} | found.get("per_fraction", {})
    percent = 100 * case.structure(roi).dvh.fraction_at(np.array(DVH_LEVELS_GY) * AT_LEVEL)
    curve = zip(DVH_LEVELS_GY, percent.round(4).tolist(), strict=True)
    return {f"{organ}.{name}": value for name, value in values.items()} | {
        dvh_column(organ, gy): v for gy, v in curve
    }


@dataclass(frozen=True)
class Recipe:
    """What to take from each case. Small, since it travels to the workers with every one."""

    settings: Settings = field(default_factory=Settings)
    chosen: Mapping[str, str] = field(default_factory=dict)
    extra: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings, chosen: Mapping[str, str], metrics: Sequence[str] = ()) -> Recipe:
        """Beside the usual columns: the `metrics`, and every other input of the clinic's models."""
        if unknown := chosen.keys() - ORGANS.keys():
            raise InputError(
                f"{', '.join(sorted(unknown))} is not an organ. Use {', '.join(ORGANS)}.", "--organ"
            )
        features = [*map(Feature.parse, metrics)]
        features += [
            f for model in settings.library.values() for f in (*model.features, *model.range_features)
        ]
        usual = {column for organ in ORGANS for column in organ_columns(organ)}
        extra = tuple(dict.fromkeys(feature.name for feature in features if feature.name not in usual))
        return cls(Settings(**settings.model_dump(exclude={"models"})), chosen, extra)

    def row(self, case: Case) -> dict[str, Any]:
        """The case's cells, and under "notes" what a reader of them should know."""
        if obstacle := dose_obstacle(case, self.settings):
            raise InputError(obstacle)
        if not case.patient.id:
            raise InputError("The export has no patient ID, so it cannot be matched to an outcome.")
        organs = match_organs(case, self.chosen, self.settings)
        if not any(organ.dose for organ in organs.values()):
            reasons = [organ.reason for organ in organs.values() if organ.candidates and organ.reason]
            raise InputError(
                " ".join(reasons) or "No structure is named like any organ. Add aliases to the settings."
            )
        row: dict[str, Any] = {
            ID: case.patient.id,
            "plan_label": case.plan_label,
            "fractions": case.fractions,
            "phases": case.phases,
            SYNTHETIC: "yes" if "SYNTHETIC" in f"{case.patient.id} {case.patient.name}".upper() else "no",
            "age": case.patient.age_years,
            "sex": case.patient.sex,
        }
        notes = list(case.warnings)
        for key, organ in organs.items():
            notes += organ.warnings
            if organ.dose and organ.roi:
                row |= {f"{key}.roi": organ.roi} | organ_cells(case, key, organ.roi)
            elif organ.reason and (organ.candidates or key in self.chosen):
                notes.append(organ.reason)
        for feature in map(Feature.parse, self.extra):
            try:
                row[feature.name] = round(feature_value(feature, case, organs), 6)
            except InputError as error:
                notes += [error.message] * all(organs[organ].dose is not None for organ in feature.organs)
        return row | {"notes": list(dict.fromkeys(notes))}


def _extract(pending: PendingCase, recipe: Recipe) -> dict[str, Any]:
    source = str(pending.sources[0])
    try:
        case = pending.load()
        row = recipe.row(case)
        return {"row": row, "problems": [[p.source, p.message] for p in case.structures.refusals.values()]}
    except InputError as error:
        return {
            "row": None,
            "problems": [[error.source or source, f"Patient {pending.patient_id}: {error.message}"]],
        }


def _identity(pending: PendingCase, recipe: Recipe, options: object) -> str:
    """Changes when a file does. A file that has gone is left for the worker to report."""
    states = [
        (str(path), (s := path.stat()).st_size, s.st_mtime_ns) for path in pending.sources if path.exists()
    ]
    return repr((pending.patient_id, pending.plan_label, states, recipe, options))


@dataclass
class Extraction:
    """How a cohort table came out."""

    rows: int = 0
    organs: Counter[str] = field(default_factory=Counter)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def with_label(
    pending: list[PendingCase], patterns: Sequence[str]
) -> tuple[list[PendingCase], list[Problem]]:
    """The plans whose label fits a pattern, and the patients who are then left with none."""
    kept = [
        case for case in pending if any(fnmatchcase(case.plan_label.lower(), p.lower()) for p in patterns)
    ]
    found = {case.patient_id for case in kept}
    lost = {case.patient_id: str(case.sources[0]) for case in pending if case.patient_id not in found}
    message = "Patient {} has no plan whose label fits --plan."
    return kept, [Problem(source, message.format(patient_id)) for patient_id, source in lost.items()]


def write_cohort(
    path: Path,
    pending: list[PendingCase],
    recipe: Recipe,
    clinical: ClinicalTable | None,
    covariates: Sequence[str],
    runner: Runner,
    options: object = None,
) -> Extraction:
    """One row for each case that can be read. `options` is whatever else shaped the cases, for the journal."""
    pending = sorted(pending, key=lambda case: (case.patient_id, case.plan_label))
    identities = (_identity(case, recipe, options) for case in pending)
    results = runner.map("Reading cases", _extract, [(case, recipe) for case in pending], identities)
    done = Extraction()
    dose_columns = [name for organ in ORGANS for name in (f"{organ}.roi", *organ_columns(organ))] + [
        *recipe.extra
    ]
    ours = {column_key(name) for name in (*_LEADING, *covariates, "notes", *dose_columns)} - {SYNTHETIC}
    carried = other_cells(clinical.table, ours) if clinical else {}
    others = [name for name in next(iter(carried.values()), [{}])[0] if column_key(name) != SYNTHETIC]
    counts: Counter[str] = Counter()

    def rows() -> Iterator[dict[str, Any]]:
        for result in results:
            done.problems += [Problem(*problem) for problem in result["problems"]]
            if not (row := result["row"]):
                continue
            try:
                row |= _clinical_cells(clinical, carried, row) if clinical else {}
            except InputError as error:
                done.problems.append(error.problem)
                continue
            counts[row[ID]] += 1
            done.organs.update(organ for organ in ORGANS if f"{organ}.roi" in row)
            yield row | {"notes": " ".join(row["notes"])}

    write_table(path, rows(), [*_LEADING, *covariates, *others, "notes", *dose_columns])
    done.rows = counts.total()
    doubts = {
        "have several plans, and so several rows; choose with --plan, or add them with --sum": [
            patient_id for patient_id, count in counts.items() if count > 1
        ],
        "have no row in the clinical table": [
            patient_id for patient_id in counts if clinical and patient_id not in carried
        ],
        "of the clinical table have no usable export": [
            patient_id for patient_id in carried if patient_id not in counts
        ],
    }
    done.warnings = [f"{len(ids)} patients {doubt}: {_some(ids)}." for doubt, ids in doubts.items() if ids]
    return done


def _some(ids: Sequence[str]) -> str:
    return ", ".join(ids[:10]) + (" and others" if len(ids) > 10 else "")


def _clinical_cells(
    clinical: ClinicalTable, carried: Mapping[str, list[dict[str, Any]]], row: Mapping[str, Any]
) -> dict[str, Any]:
    patient_id = row[ID]
    first, *again = carried.get(patient_id, [{}])
    if any(cells != first for cells in again):
        message = f"Duplicate {ID}: {patient_id} has several rows that differ. Keep one."
        raise InputError(message, clinical.table.source)
    cells = {name: cell for name, cell in first.items() if column_key(name) != SYNTHETIC}
    if any(
        column_key(name) == SYNTHETIC and str(cell).lower() in ("yes", "y", "1", "true")
        for name, cell in first.items()
    ):
        cells[SYNTHETIC] = "yes"
    covariates = {key: covariate.value for key, covariate in clinical.for_patient(patient_id).items()}
    return cells | covariates | {"notes": row["notes"] + clinical.warnings_for(patient_id)}
