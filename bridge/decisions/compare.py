"""Delta NTCP between plans of one patient, with what the gain costs in coverage."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from bridge.case import Case
from bridge.decisions.conclusions import on_protons, on_risks, plan_names
from bridge.decisions.deltas import Delta, delta, structure_sets
from bridge.decisions.protons import ProtonSelection, proton_selection
from bridge.dose.structure_dose import StructureDose
from bridge.errors import InputError
from bridge.evaluation.evaluate import evaluate
from bridge.evaluation.matching import Chosen
from bridge.evaluation.measurement import measure
from bridge.evaluation.result import Result
from bridge.reasons import Remedies
from bridge.rules import names_differ
from bridge.settings import Settings

COVERAGE = ("D98%[Gy]", "D95%[Gy]")
NOTABLE_GY = 1.0
_SAME_LEVEL = 0.95
# "in_doubt": there are targets, but none at the highest dose level can be measured in both plans.
Coverage = Literal["kept", "lost", "in_doubt", "not_compared"]


@dataclass(frozen=True, eq=False)
class Plan:
    """A plan's risks, and its dose to each target by metric."""

    result: Result
    targets: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, result: Result) -> Plan:
        """Measure the targets of an evaluated plan."""
        case, metrics = result.case, (*COVERAGE, "Mean[Gy]", "D2%[Gy]")
        return cls(result, {name: measure(case, name, metrics) for name in case.target_names})

    @property
    def case(self) -> Case:
        """The plan's case."""
        return self.result.case

    def to_dict(self, curves: bool = False, remedies: Remedies | None = None) -> dict[str, Any]:
        """One entry of "cases"."""
        return self.result.to_dict(curves, remedies) | {"targets": self.targets, "peak_gy": self.case.peak_gy}


@dataclass(frozen=True, eq=False)
class Difference:
    """One plan against the reference. `coverage_gy` is the change in each target that both plans have."""

    plan: Plan
    models: dict[str, Delta]
    protons: ProtonSelection
    coverage_gy: dict[str, dict[str, float]]
    peak_gy: float
    contours_differ: bool
    warnings: tuple[str, ...]
    # Of the ion plan against the photon plan, or else of this plan against the reference.
    coverage: Coverage
    conclusion: str

    def to_dict(self, remedies: Remedies | None = None) -> dict[str, Any]:
        """One entry of "comparisons"."""
        return {
            "plan_label": self.plan.case.plan_label,
            "conclusion": self.conclusion,
            "coverage": self.coverage,
            "models": {model_id: change.to_dict(remedies) for model_id, change in self.models.items()},
            "proton_selection": self.protons.to_dict(),
            "delta_targets": self.coverage_gy,
            "delta_peak_gy": self.peak_gy,
            "contours_differ": self.contours_differ,
            "warnings": list(self.warnings),
        }


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` gives: the reference, and each other plan's difference from it."""

    reference: Plan
    differences: tuple[Difference, ...]

    @property
    def plans(self) -> list[Plan]:
        """The reference, then the others."""
        return [self.reference, *(difference.plan for difference in self.differences)]

    @property
    def plan_names(self) -> list[str]:
        """A distinct name for each of `plans`."""
        return plan_names([plan.case.plan_label for plan in self.plans])

    @property
    def conclusion(self) -> str:
        """What the comparison comes to: a sentence for each plan but the reference."""
        # Against an ion reference, a second ion plan would get no verdict.
        seen = self.photon_first() if self.differences[1:] else self
        return " ".join(difference.conclusion for difference in seen.differences)

    @property
    def organ_means(self) -> dict[str, dict[str, Any]]:
        """For each organ that some plan has, its `label` and its `mean_gy` in each of `plans`, or None."""
        means = {}
        for key, found in self.reference.result.organs.items():
            if any(doses := [plan.result.organs[key].dose for plan in self.plans]):
                means[key] = {"label": found.organ.label, "mean_gy": [d and d.mean_gy for d in doses]}
        return means

    def photon_first(self) -> Comparison:
        """The same comparison with a photon plan as its reference, where it has one."""
        first = next((plan for plan in self.plans if not plan.case.is_ion), self.reference)
        return (
            self
            if first is self.reference
            else _compared([first, *(p for p in self.plans if p is not first)])
        )

    def to_dict(self, curves: bool = False, remedies: Remedies | None = None) -> dict[str, Any]:
        """`cases` starts with the reference, so `comparisons[i]` is about `cases[i + 1]`."""
        return {
            "conclusion": self.conclusion,
            "plan_names": self.plan_names,
            "organ_means": self.organ_means,
            "cases": [plan.to_dict(curves, remedies) for plan in self.plans],
            "comparisons": [difference.to_dict(remedies) for difference in self.differences],
        }


def compare(
    reference: Case,
    others: Sequence[Case],
    clinical: Mapping[str, object] | None = None,
    *,
    organs: Chosen | Sequence[Chosen] | None = None,
    settings: Settings | None = None,
) -> Comparison:
    """Compare plans of one patient: each other plan's risks minus the reference's, as probabilities.

    Args:
        reference: The plan to set the others against.
        others: One or more other plans.
        clinical: Covariates, as for `evaluate`. Every plan gets the same.
        organs: Chosen structures for all plans, or a list with those of each.
        settings: The clinic's own organs, models and thresholds.

    >>> from bridge import Case, Dvh
    >>> old, new = (Case.from_dvhs({"Parotid_L": Dvh([0, gy], [1, 0])}, fractions=35) for gy in (60, 50))
    >>> [f"{d.delta_ntcp:.0%}" for d in compare(old, [new]).differences[0].models.values() if d.delta_ntcp]
    ['-9%', '-12%']
    """
    if not others:
        raise InputError("There is no plan to compare with the reference. Give at least one other.")
    cases = [reference, *others]
    _refuse_other_patients(cases)
    chosen = organs if isinstance(organs, Sequence) else [organs or {}] * len(cases)
    results = [evaluate(c, clinical, organs=o, settings=settings) for c, o in zip(cases, chosen, strict=True)]
    # A birthday between two plans, or a DVH file without sex and age, is no difference between plans.
    shared = {key: value for result in reversed(results) for key, value in result.covariates.items()}
    return _compared(
        [
            Plan.of(r if r.covariates == shared else evaluate(r.case, shared, organs=o, settings=settings))
            for r, o in zip(results, chosen, strict=True)
        ]
    )


def _compared(plans: Sequence[Plan]) -> Comparison:
    names = dict(zip(plans, plan_names([plan.case.plan_label for plan in plans]), strict=True))
    return Comparison(plans[0], tuple(_difference(plans[0], plan, names) for plan in plans[1:]))


def _refuse_other_patients(cases: Sequence[Case]) -> None:
    patients = [case.patient for case in cases]
    # Systems write one name in several ways, so the family name counts only where an ID is missing.
    names = [patient.name for patient in patients]
    is_named_apart = not all(patient.id for patient in patients) and names_differ(names, family_only=True)
    for what, values in (
        ("IDs", [patient.id for patient in patients]),
        ("birth dates", [patient.birth_date for patient in patients]),
        ("sexes", [patient.sex for patient in patients]),
        ("names", names if is_named_apart else []),
    ):
        stated = [value for value in dict.fromkeys(values) if value]
        if len(stated) > 1:
            raise InputError(
                f"The plans are of different patients, with the {what} {' and '.join(stated)}. "
                "Compare the plans of one patient."
            )


def _coverage_gy(reference: Plan, other: Plan) -> dict[str, dict[str, float]]:
    return {
        name: {metric: other.targets[name][metric] - doses[metric] for metric in COVERAGE}
        for name, doses in reference.targets.items()
        if None not in (doses[COVERAGE[0]], other.targets.get(name, {}).get(COVERAGE[0]))
    }


def _judged_coverage(
    baseline: Plan, candidate: Plan, names: Mapping[Plan, str]
) -> tuple[Coverage, str | None]:
    """How the candidate covers the targets and, if no verdict may stand on it, why."""
    changes = _coverage_gy(baseline, candidate)
    change_gy, target = min(
        ((min(change.values()), name) for name, change in changes.items()), default=(0, "")
    )
    if change_gy < -NOTABLE_GY:
        return "lost", (
            f"{names[candidate]} covers {target} less well than {names[baseline]}, by {-change_gy:.1f} Gy, "
            "so no verdict rests on its gains."
        )
    if changes:
        # A proton plan may have no PTV, so another target at the highest dose level will do.
        means_gy = {name: doses["Mean[Gy]"] or 0 for name, doses in baseline.targets.items()}
        highest = max(means_gy, key=means_gy.__getitem__)
        if max(means_gy[name] for name in changes) >= _SAME_LEVEL * means_gy[highest]:
            return "kept", None
        return "in_doubt", (
            f"{names[candidate]} has no usable {highest}, the target with the highest dose in "
            f"{names[baseline]}, so no verdict rests on its gains."
        )
    if baseline.targets or candidate.targets:
        return "in_doubt", (
            f"{names[candidate]} and {names[baseline]} have no usable target of the same name, so coverage "
            "is unchecked and no verdict rests on the gains."
        )
    return "not_compared", None


def _difference(reference: Plan, other: Plan, names: Mapping[Plan, str]) -> Difference:
    before, after = reference.case, other.case
    coverage_gy = _coverage_gy(reference, other)
    peak_gy = after.peak_gy - before.peak_gy
    contours = _contour_warning(reference, other)
    warnings = [*_coverage_warnings(reference, coverage_gy), *filter(None, [contours])]
    if peak_gy > NOTABLE_GY:
        warnings.append(f"The maximum dose is {peak_gy:.1f} Gy higher.")
    if before.fractions != after.fractions and before.fractions and after.fractions:
        warnings.append(f"It has {after.fractions} fractions, and the reference {before.fractions}.")
    if (
        before.prescription_gy
        and after.prescription_gy
        and abs(before.prescription_gy - after.prescription_gy) > 0.05
    ):
        warnings.append(
            f"It prescribes {after.prescription_gy:g} Gy, the reference {before.prescription_gy:g}."
        )
    if not (before.patient.id and after.patient.id):
        warnings.append("A patient ID is missing, so nothing shows that both plans are of one patient.")
    baseline, candidate = (other, reference) if before.is_ion and not after.is_ion else (reference, other)
    coverage, withheld = _judged_coverage(baseline, candidate, names)
    protons = proton_selection(baseline.result, candidate.result, reference.result.known, withheld)
    changes = {key: delta(reference.result, other.result, key) for key in reference.result.models}
    if withheld and (protons.applies or coverage == "lost"):
        conclusion = withheld
    elif protons.applies:
        conclusion = on_protons(protons, names[baseline], names[candidate])
        models = baseline.result.settings.all_models
        if any(models[key].synthetic for test in protons.tests for key in test.models):
            conclusion += " A tested model was fitted on synthetic data: not for patients."
    else:
        conclusion = on_risks(changes, names[reference], names[other])
    if coverage != "kept" and conclusion != withheld:
        conclusion += " Target coverage was not compared."
    return Difference(
        other,
        changes,
        protons,
        coverage_gy,
        peak_gy,
        contours is not None,
        tuple(warnings),
        coverage,
        conclusion,
    )


def _listed(items: Sequence[str], most: int = 3) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def _coverage_warnings(reference: Plan, coverage_gy: Mapping[str, Mapping[str, float]]) -> list[str]:
    if not coverage_gy:
        return ["Target coverage was not compared: the plans have no usable target of the same name."]
    warnings = []
    changes = sorted((min(change.values()), name) for name, change in coverage_gy.items())
    if lost := [f"{name} by {-change_gy:.1f} Gy" for change_gy, name in changes if change_gy < -NOTABLE_GY]:
        warnings.append(f"Target coverage is lower: {_listed(lost)}.")
    usable = (name for name, doses in reference.targets.items() if doses[COVERAGE[0]] is not None)
    if absent := [name for name in usable if name not in coverage_gy]:
        warnings.append(f"Coverage was not compared for {_listed(absent)}: absent or unusable in this plan.")
    return warnings


def usable_dose(case: Case, name: str) -> StructureDose | None:
    """The dose in a structure, or None where there is none to give."""
    return None if case.refusal_of(name) else case.structure(name)


def _contour_warning(reference: Plan, other: Plan) -> str | None:
    pairs = {
        str(o.roi): (o.dose, other.result.organs[key].dose) for key, o in reference.result.organs.items()
    }
    pairs |= {
        name: (usable_dose(reference.case, name), usable_dose(other.case, name)) for name in other.targets
    }
    if changed := [name for name, (one, two) in pairs.items() if one and two and not one.has_contour_of(two)]:
        return (
            f"The contours differ ({_listed(changed)}), so some of the difference may not come from the dose."
        )
    sets = [structure_sets(plan.result) for plan in (reference, other)]
    if all(sets) and sets[0] != sets[1]:
        return "It has another structure set, so the contours may differ, though volumes and centres agree."
    return None
