"""Estimates against a clinic's own contours: how often the range holds the real value, and how wide it is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from statistics import median
from typing import Any

from bridge.case import Case
from bridge.evaluation.estimate import Estimate
from bridge.evaluation.estimate_sources import Sources
from bridge.evaluation.estimating import ESTIMABLE, estimated, estimates_of
from bridge.evaluation.evaluate import dose_obstacle, evaluate
from bridge.evaluation.matching import Chosen, match_organs
from bridge.evaluation.measurement import describe
from bridge.evaluation.risk import Situation, evaluate_model
from bridge.inputs.dicom.structure_set import ContouredStructures
from bridge.inputs.summing import parts_of
from bridge.settings import Settings
from bridge.synthetic import CLINICAL

# Stands in for what is unknown of a patient, so that a range is the estimate's alone.
_REFERENCE = {**CLINICAL, "sex": "male", "age": 60}
REFERENCE_PATIENT = "a man of 60 with definitive cisplatin chemoradiation of the oropharynx, and no symptoms"
# In Gy or points. The two values are integrated in different ways.
_NUMERICAL = 0.05
TALLY_TITLE = "Estimated organs against drawn ones (not judged)"
TALLY_HEADER = ("Value", "Range holds it", "Median width", "Widest", "Worst miss")


@dataclass(frozen=True)
class Trial:
    """One value with the drawn organ, and its range with that organ estimated."""

    name: str
    unit: str
    real: float
    low: float
    high: float

    @property
    def is_main(self) -> bool:
        """Whether it is a risk or a mean dose, and not one of the many volumes."""
        return self.name.endswith(("NTCP", "Mean"))

    @property
    def miss(self) -> float:
        """How far the real value lies outside the range."""
        beyond = max(self.low - self.real, self.real - self.high)
        return beyond if beyond > _NUMERICAL else 0.0


@dataclass(frozen=True)
class Tally:
    """One value over all the cases."""

    name: str
    unit: str
    cases: int
    held: int
    median_width: float
    widest: float
    worst_miss: float

    @property
    def cells(self) -> list[str]:
        """Its row under `TALLY_HEADER`."""
        unit = "points" if self.unit == "%" else self.unit
        sizes = (f"{size:.1f} {unit}" for size in (self.median_width, self.widest, self.worst_miss))
        return [self.name, f"{self.held} of {self.cases}", *sizes]


@dataclass
class EstimateTrials:
    """The trials of any number of cases. It keeps only their numbers."""

    tried: list[tuple[dict[str, Any], list[Trial]]] = field(default_factory=list)
    left_out: list[tuple[dict[str, Any], str]] = field(default_factory=list)

    def add(self, case: Case, clinical: Mapping[str, object], organs: Chosen, settings: Settings) -> None:
        """Estimate the case's drawn organs as if they were not. The arguments are as for `evaluate`."""
        for part in parts_of(case):
            outcomes = list(_trials(replace(part, others=()), clinical, organs, settings))
            if trials := [outcome for outcome in outcomes if isinstance(outcome, Trial)]:
                self.tried.append((describe(part), trials))
            reasons = [outcome for outcome in outcomes if isinstance(outcome, str)]
            if reasons or not trials:
                reason = " ".join(reasons) or "No organ is both drawn and estimable from the others."
                self.left_out.append((describe(part), reason))

    @property
    def tallies(self) -> list[Tally]:
        """A tally of each value, the risks first."""
        by_name = defaultdict(list)
        for _, trials in self.tried:
            for trial in trials:
                by_name[trial.name, trial.unit].append(trial)
        tallies = []
        for (name, unit), own in by_name.items():
            widths, misses = [trial.high - trial.low for trial in own], [trial.miss for trial in own]
            tallies.append(
                Tally(name, unit, len(own), misses.count(0), median(widths), max(widths), max(misses))
            )
        return sorted(tallies, key=lambda tally: not tally.name.endswith("NTCP"))

    @property
    def patients(self) -> int:
        """The number of patient IDs among the cases that were tried."""
        return len({case["patient_id"] for case, _ in self.tried})

    def to_dict(self) -> dict[str, Any]:
        """The record's "estimates"."""
        return {
            "patients": self.patients,
            "summary": list(map(asdict, self.tallies)),
            "cases": [
                case | {"values": [asdict(trial) | {"held": not trial.miss} for trial in trials]}
                for case, trials in self.tried
            ],
            "left_out": [case | {"reason": reason} for case, reason in self.left_out],
        }


def _trials(
    case: Case, clinical: Mapping[str, object], chosen: Chosen, settings: Settings
) -> Iterator[Trial | str]:
    """The trials of one plan, and in words whatever could not be tried."""
    if not isinstance(case.structures, ContouredStructures):
        return
    if case.dose_doubt:
        yield case.dose_doubt
        return
    organs = match_organs(case, chosen, settings)
    real = {key: dose for key in ESTIMABLE if (dose := organs[key].dose) and organs[key].how != "stand_in"}
    hidden = dict(organs)
    for key, outcome in estimates_of(case, Sources(case.structures, organs), real).items():
        organ = organs[key].organ
        if not isinstance(outcome, Estimate):
            yield f"The {organ.in_sentence} cannot be estimated: {outcome}"
            continue
        hidden[key] = estimated(organs[key], outcome)
        for name, (low, high) in outcome.ranges().items():
            unit = "Gy" if name.endswith("[Gy]") else "%"
            value = real[key].metric(name, case.fractions)
            yield Trial(f"{organ.label}, {name.removesuffix('[Gy]')}", unit, value, low, high)
    if hidden == organs:
        return
    stated = evaluate(case, clinical, organs=chosen, settings=settings).covariates
    drawn = evaluate(
        case, _REFERENCE | {k: c.value for k, c in stated.items()}, organs=chosen, settings=settings
    )
    known = {key: covariate.value for key, covariate in drawn.covariates.items()}
    situation = Situation(
        case, drawn.course, known, lambda _: hidden, lambda one: dose_obstacle(one, settings)
    )
    for model_id, result in drawn.models.items():
        if result.ntcp is not None and (span := evaluate_model(result.model, situation).ntcp_range):
            yield Trial(f"{model_id}, NTCP", "%", 100 * result.ntcp, 100 * span[0], 100 * span[1])
