"""Which structure of a case stands for which organ, and whether it can be trusted to."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from bridge.case import Case, Structures
from bridge.catalogue.organs import OrganChoice, Organs
from bridge.dose.combined import SummedDose
from bridge.dose.structure_dose import Unusable
from bridge.evaluation.estimating import with_estimates, with_summed_dvhs
from bridge.evaluation.organ_result import How, OrganResult
from bridge.inputs.reach import reaches_neck
from bridge.inputs.summing import SummedStructures
from bridge.settings import Settings

# For an organ's key, its structure's name or "removed".
Chosen = Mapping[str, str | OrganChoice]
WRONG_SIDE_MM = 5.0
# Air in the pharynx and at the skin may hold no dose.
MOST_UNDOSED = 0.1


def find_organs(roi_names: Iterable[str], settings: Settings) -> dict[str, tuple[How, list[str]]]:
    """Each organ's candidates by name or alias or, where it has none, its stand-ins."""
    names, organs = list(roi_names), settings.all_organs
    by_name = organs.candidates(names)
    by_alias = organs.candidates(names, settings.aliases) if settings.aliases else by_name
    stand_ins = organs.candidates(names, settings.stand_ins) if settings.stand_ins else by_name
    found: dict[str, tuple[How, list[str]]] = {}
    for organ in organs:
        if not by_alias[organ] and settings.stand_ins.get(organ):
            found[organ] = ("stand_in", stand_ins[organ])
        else:
            found[organ] = ("name" if by_alias[organ] == by_name[organ] else "alias", by_alias[organ])
    return found


def match_organs(case: Case, chosen: Chosen, settings: Settings) -> dict[str, OrganResult]:
    """Every organ's structure and dose in a case. `chosen` names an organ's structure, or says "removed"."""
    return Matcher(chosen, settings).organs_of(case)


class Matcher:
    """Finds the organs of cases that share plans, such as the readings of one course, once for each plan."""

    def __init__(self, chosen: Chosen, settings: Settings) -> None:
        settings.all_organs.check(chosen)
        self._chosen = {k: OrganChoice(c, "given") if isinstance(c, str) else c for k, c in chosen.items()}
        self._settings = settings
        self._found: dict[tuple[Structures, float, frozenset[str]], dict[str, OrganResult]] = {}

    def organs_of(self, case: Case, by_name: frozenset[str] = frozenset()) -> dict[str, OrganResult]:
        """Every organ's structure and dose in a case. The organs in `by_name` ignore their choice."""
        if (key := (case.structures, case.scale, by_name)) not in self._found:
            if isinstance(summed := case.structures, SummedStructures):
                each = [self.organs_of(part, self._of_others(part, summed.parts)) for part in summed.parts]
                organs = {k: _summed(summed, [m[k] for m in each], case.scale) for k in each[0]}
                self._found[key] = with_summed_dvhs(case, organs, each[0], lambda: summed.on_first)
            else:
                chosen = {k: choice for k, choice in self._chosen.items() if k not in by_name}
                self._found[key] = _of_one_plan(case, chosen, self._settings)
        return self._found[key]

    def _of_others(self, part: Case, parts: Sequence[Case]) -> frozenset[str]:
        """The organs whose chosen structure only other plans have: each CT may name an organ otherwise."""
        return frozenset(
            key
            for key, choice in self._chosen.items()
            if not part.named(choice.roi) and any(other.named(choice.roi) for other in parts)
        )

    def reaches_neck(self, case: Case, beside: Case) -> bool:
        """Whether a plan gives a substantial dose to the head and neck, or may do so to those of `beside`."""
        settings, chosen = self._settings, [choice.roi for choice in self._chosen.values()]
        return reaches_neck(case, [beside.structures.frame], settings.all_organs, settings.aliases, chosen)


def _of_one_plan(case: Case, chosen: Mapping[str, OrganChoice], settings: Settings) -> dict[str, OrganResult]:
    typed_names = case.structures.typed_names
    found = find_organs(dict.fromkeys(typed_names.values()), settings)
    taken = {name for _, typed in found.values() for name in typed} | {
        choice.roi for choice in chosen.values()
    }
    alike = settings.all_organs.near_misses(typed_names)
    organs = {}
    for key, (how, typed) in found.items():
        names = [name for name in typed_names if typed_names[name] in typed]
        blank = OrganResult(key, settings.all_organs[key])
        if key in chosen:
            organs[key] = _as_chosen(case, replace(blank, origin=chosen[key].origin), chosen[key], names)
        elif names:
            organs[key] = _usable(case, replace(blank, candidates=tuple(names), how=how), names)
        else:
            organs[key] = _missing(blank, [name for name in alike.get(key, ()) if name not in taken])
    return with_estimates(case, organs | _on_wrong_side(case, organs, settings.all_organs))


def _missing(blank: OrganResult, alike: Sequence[str]) -> OrganResult:
    words = blank.organ.in_sentence
    hint = f" {' or '.join(map(repr, alike))} may be it, but is not used unasked." if alike else ""
    return blank.refused("organ_missing", f"No {words} was found.{hint}", alike)


def _is_empty(case: Case, name: str) -> bool:
    return (refusal := case.refusal_of(name)) is not None and refusal.kind == "organ_empty"


def _as_chosen(case: Case, blank: OrganResult, choice: OrganChoice, by_name: list[str]) -> OrganResult:
    words = blank.organ.in_sentence
    if choice.is_removal:
        drawn = [f"{name} is drawn, but the {words} is stated to be removed." for name in by_name]
        removed = replace(blank, how="removed", warnings=tuple(drawn))
        return removed.refused("organ_removed", f"The {words} was removed.")
    if picked := case.named(choice.roi):
        return _usable(case, replace(blank, candidates=tuple(picked), how="chosen"), by_name)
    return blank.refused("organ_missing", f"The chosen {words} is absent. {case.absence_of(choice.roi)}")


def _summed(structures: SummedStructures, each: Sequence[OrganResult], scale: float) -> OrganResult:
    """One organ over the plans of a course. A plan that lacks it may take the first plan's contour."""
    first = each[0]
    if not first.doses:
        return first
    for place, organ in enumerate(each):
        if organ.cause and not organ.doses:
            can_borrow = first.dose and organ.cause.kind == "organ_missing" and structures.shares_frame(place)
            if not can_borrow:
                text = f"In the plan {structures.parts[place].plan_label!r}: {organ.cause.text}"
                return first.refused(organ.cause.kind, text, organ.cause.offered)
    warnings = tuple(dict.fromkeys(warning for organ in each for warning in organ.warnings))
    estimated = next((organ for organ in each if organ.estimate), None)
    if estimated and estimated.estimate and all(organ.doses for organ in each):
        count = len(estimated.doses)
        columns = [organ.doses if organ.estimate else [organ.doses[0]] * count for organ in each]
        doses = [SummedDose(row, structures.weights).scaled(scale) for row in zip(*columns, strict=True)]
        return replace(estimated, estimate=replace(estimated.estimate, doses=doses), warnings=warnings)
    try:
        dose = structures.dose_of([organ.roi for organ in each]).scaled(scale)
        return replace(first, dose=dose, warnings=warnings)
    except Unusable as error:
        return first.refused("organ_unusable", error.message)


def _usable(case: Case, found: OrganResult, by_name: list[str]) -> OrganResult:
    if len(found.candidates) > 1:
        drawn = tuple(name for name in found.candidates if not _is_empty(case, name))
        found = replace(found, candidates=drawn or found.candidates[:1])
    organ, words, name = found.organ, found.organ.in_sentence, found.roi
    if name is None:
        listed = " and ".join(map(repr, found.candidates))
        return found.refused("organ_ambiguous", f"{listed} could each be the {words}.", found.candidates)
    try:
        dose = case.structure(name)
    except Unusable as error:
        return found.refused("organ_unusable", error.message)

    warnings = list(dose.warnings)
    if not case.is_ion and (undosed := dose.undosed_fraction) > MOST_UNDOSED:
        warnings.append(
            f"{undosed:.0%} of {name} has exactly 0 Gy, which photons do not give. If the dose was not "
            "calculated there, the risk is too low."
        )
    if found.how == "stand_in":
        warnings.append(f"{name} stands in for the {words}, as the settings allow. It is another organ.")
        return replace(found, dose=dose, warnings=tuple(warnings))
    if name not in by_name:
        warnings.append(f"{name} was chosen as the {words}; its name does not say so.")
    low_cc, high_cc = organ.usual_cc or (0, math.inf)
    if dose.volume_cc is not None and not low_cc <= dose.volume_cc <= high_cc:
        warnings.append(
            f"{name} has an implausible volume for the {words}: {dose.volume_cc:.3g} cc, where "
            f"{low_cc:g} to {high_cc:g} cc is usual. Check the contour."
        )
    found = replace(found, dose=dose, warnings=tuple(warnings))
    if organ.shortest_mm and dose.length_mm is not None and round(dose.length_mm, 3) < organ.shortest_mm:
        return found.refused(
            "organ_unusable",
            f"{name} is {dose.length_mm:.4g} mm long, under {organ.shortest_mm:g} mm. Contour the {words} "
            f"{organ.extent}.",
        )
    return found


def _on_wrong_side(
    case: Case, organs: Mapping[str, OrganResult], catalogue: Organs
) -> dict[str, OrganResult]:
    """Paired organs whose names and positions disagree. The patient's left is +x, but x = 0 is anywhere."""
    centroids = {
        key: organ.dose.centroid_mm for key, organ in organs.items() if organ.dose and organ.organ.side
    }
    blocked = {}
    for key, centroid in centroids.items():
        if not centroid:
            continue
        is_left = catalogue[key].side == "left"
        other_key = catalogue.other_side(key) or ""
        reference_x_mm, reference = (
            case.structures.midline_x_mm(centroid[2]),
            "the centre of the body outline",
        )
        if reference_x_mm is None and (other := centroids.get(other_key)):
            reference_x_mm, reference = other[0], str(organs[other_key].roi)
        wrong_mm = 0 if reference_x_mm is None else (reference_x_mm - centroid[0]) * (1 if is_left else -1)
        if wrong_mm > WRONG_SIDE_MM:
            reason = (
                f"{organs[key].roi} lies on the wrong side: {wrong_mm:.0f} mm to the patient's "
                f"{'right' if is_left else 'left'} of {reference}. Check whether left and right are swapped."
            )
        elif centroids.get(other_key) and organs[key].roi == organs[other_key].roi:
            reason = f"{organs[key].roi} cannot be both the left and the right organ. Give each its own."
        else:
            continue
        blocked[key] = organs[key].refused("organ_unusable", reason)
    return blocked
