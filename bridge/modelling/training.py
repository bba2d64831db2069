"""One learner on one cohort: validated, tuned, fitted, and made into a model."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bridge.modelling import nested, saving, statistics
from bridge.modelling.design import FEWEST_OF_A_CLASS, Design
from bridge.modelling.learners import Learner, LkbLearner, Rfc, RiskLearner, Setting
from bridge.modelling.lkb import LIMITS
from bridge.modelling.nested import Protocol
from bridge.modelling.runner import Runner
from bridge.modelling.statistics import Array
from bridge.ntcp.forms import Logistic
from bridge.ntcp.model import Model

EVENTS_FOR_A_PARAMETER = 10
EVENTS_TO_VALIDATE = 100


@dataclass(frozen=True)
class Trained:
    """`summary` is ready for JSON. There is no `model` for an SVC, or for a fit that predicts nothing."""

    summary: dict[str, Any]
    model: Model | None


def setting_text(setting: Setting) -> str:
    return ", ".join(f"{key} = {value}" for key, value in setting.items()) or "none"


def _rarer(outcome: Array) -> int:
    return int(min(outcome.sum(), len(outcome) - outcome.sum()))


def too_few_to_fit(outcome: Array, parameters: int) -> list[str]:
    if _rarer(outcome) >= EVENTS_FOR_A_PARAMETER * parameters:
        return []
    return [
        f"Too few events to trust the fit: the rarer outcome has {_rarer(outcome)} patients for {parameters} "
        f"predictors, where {EVENTS_FOR_A_PARAMETER} for each is the usual least."
    ]


def too_few_to_validate(outcome: Array, group: str) -> list[str]:
    if _rarer(outcome) >= EVENTS_TO_VALIDATE:
        return []
    return [
        f"Too few events to trust the validation: the rarer outcome has {_rarer(outcome)} patients in the "
        f"{group}, where {EVENTS_TO_VALIDATE} is the usual least. Go by the intervals."
    ]


def predictors(learner: Learner, design: Design) -> int:
    """A smooth DVH has about six degrees of freedom, however many points describe it."""
    if design.gland:
        return len(LIMITS) if isinstance(learner, LkbLearner) else 6
    return int((np.ptp(design.x, axis=0) > 0).sum())


def check_apart(design: Design, external: Design) -> list[str]:
    """Refuse an external cohort that holds training patients. Two centres may well share an ID by chance."""
    shared, ours, theirs = np.intersect1d(design.selection.ids, external.selection.ids, return_indices=True)
    for patient_id in shared[np.isclose(design.x[ours], external.x[theirs]).all(axis=1)]:
        raise external.selection.cohort.error(
            f"Patient {patient_id} is in the training table too. An external cohort must be other patients."
        )
    return [
        f"{len(shared)} IDs are in both tables, with other data. Check that they are other patients."
    ] * bool(len(shared))


def deploy(
    learner: RiskLearner,
    design: Design,
    setting: Setting,
    protocol: Protocol,
    runner: Runner,
    *,
    identifier: str,
    endpoint: str | None,
    auc: float | None,
) -> Trained:
    """The final fit, as a model whose risks are right for the cohort.

    Class weights pull risks towards a half, and tuning on the AUC says nothing of their spread. So the model
    is recalibrated on risks predicted out of fold. Only LKB, as plain maximum likelihood, can do without.
    """
    x, outcome, selection = design.x, design.outcome, design.selection
    estimator = learner.fit(x, outcome, setting, protocol.seed_for("final"))
    formula = learner.formula(estimator, design)
    caveats = too_few_to_fit(outcome, predictors(learner, design))
    summary: dict[str, Any] = {"model_id": identifier, "recalibration": None, "warnings": caveats}
    refusal = None
    if isinstance(formula, Logistic):
        summary["intercept"] = formula.intercept
        summary["coefficients"] = {
            term.name: term.model_dump(include={"coefficient", "mean", "sd"}) for term in formula.terms
        }
    if isinstance(learner, LkbLearner):
        intervals = estimator.intervals(x, outcome)
        summary["parameters"] = {
            name: {"estimate": value, "interval": intervals.get(name)}
            for name, value in estimator.parameters_.items()
        }
        if any(None in interval for interval in intervals.values()):
            caveats.append(
                "The data leave the interval of an LKB parameter open. Consider fixing n, with --lkb-n."
            )
        if {"td50_gy", "m"} & set(estimator.at_limit_):
            refusal = "TD50 or m ran to the end of its range, so the data show no usable dose response"

    steps = []
    complete = selection.cohort.followed_fully(selection.definition)[selection.rows]
    if not (isinstance(learner, LkbLearner) and complete.all()):
        rows, risk = nested.out_of_fold(learner, x, outcome, setting, protocol, runner, identifier)
        if _rarer(outcome[complete]) < FEWEST_OF_A_CLASS:
            refusal = "too few patients have complete follow-up to calibrate it"
        elif step := saving.recalibration(outcome[rows][complete[rows]], risk[complete[rows]]):
            steps, summary["recalibration"] = [step], step.model_dump()
        else:
            refusal = "out of fold, its risks do not rise with the events, or part them too well to calibrate"
    if refusal:
        return Trained(
            summary | {"warnings": [*caveats, f"The model {identifier} is not saved: {refusal}."]}, None
        )
    names = {
        "id": identifier,
        "title": f"{endpoint or selection.definition} ({learner.title.lower()}, local)",
        "endpoint": endpoint or f"The local outcome {selection.definition}",
    }
    method = {"learner": learner.name, "features": design.label, "setting": setting, "seed": protocol.seed}
    if auc is not None:
        method["held_out_auc"] = round(auc, 4)
        caveats = [*caveats, f"Its AUC on held-out patients of its own cohort was {auc:.2f}."]
    model = saving.build_model(design, formula, steps, names=names, method=method, caveats=caveats)
    return Trained(summary, model)


def train(
    learner: Learner,
    design: Design,
    protocol: Protocol,
    runner: Runner,
    *,
    external: Design | None = None,
    importances: bool = False,
    identifier: str | None = None,
    endpoint: str | None = None,
) -> Trained:
    """Dean's protocol. `internal` and `external` describe the learner as fitted, before any recalibration."""
    x, outcome = design.x, design.outcome
    stage = f"{learner.name} {design.label}"
    warnings = check_apart(design, external) if external else []
    splits = nested.nested_validation(learner, x, outcome, protocol, runner, stage)
    shuffles = nested.shuffles(outcome, protocol.splits, protocol.seed_for("final tuning"))
    setting, tuning = nested.tune(learner, x, outcome, shuffles, protocol, runner, stage)
    internal = {
        name: statistics.summarise(np.array([split[name] for split in splits]))
        for name in statistics.MEASURES
        if name in splits[0]
    }
    summary: dict[str, Any] = design.selection.describe() | {
        "learner": learner.name,
        "title": learner.title,
        "features": design.label,
        "protocol": vars(protocol) | ({"trees": learner.trees} if isinstance(learner, Rfc) else {}),
        "setting": setting,
        "tuning": tuning,
        "settings_in_outer_splits": dict(
            Counter(setting_text(split["setting"]) for split in splits).most_common()
        ),
        "internal": internal,
        "external": None,
        "model_id": identifier
        or saving.model_id(design.selection.definition.column, f"{learner.name}_{design.label}"),
    }
    if external:
        (score,) = learner.scores(x, outcome, external.x, [setting], protocol.seed_for("final"))
        summary["external_cohort"] = external.selection.describe()
        summary["external"] = statistics.bootstrap(
            nested.measures(learner),
            external.outcome,
            score,
            protocol.bootstraps,
            protocol.seed_for("external"),
        )
        warnings += too_few_to_validate(external.outcome, "external cohort")
    if importances and isinstance(learner, Rfc):
        shares = nested.bootstrap_importances(learner, x, outcome, setting, protocol, runner, stage)
        summary["importances"] = dict(zip(design.names, shares, strict=True))
    if not isinstance(learner, RiskLearner):
        return Trained(
            summary | {"warnings": too_few_to_fit(outcome, predictors(learner, design)) + warnings}, None
        )
    final = deploy(
        learner,
        design,
        setting,
        protocol,
        runner,
        identifier=summary["model_id"],
        endpoint=endpoint,
        auc=internal["auc"]["mean"],
    )
    return replace(
        final, summary=summary | final.summary | {"warnings": final.summary["warnings"] + warnings}
    )
