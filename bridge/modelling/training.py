"""One learner on one cohort: validated, tuned, fitted, and made into a model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from bridge.errors import InputError
from bridge.modelling import calibration, nested, odds, pooling, saving, statistics
from bridge.modelling.design import FEWEST_OF_A_CLASS, Design
from bridge.modelling.learners import Learner, LkbLearner, LogisticLearner, Plr, Rfc, RiskLearner, Setting
from bridge.modelling.lkb import LIMITS
from bridge.modelling.nested import Protocol
from bridge.modelling.runner import Runner
from bridge.modelling.saving import HeldOut
from bridge.modelling.solvers import stall_warnings, watching
from bridge.modelling.statistics import Array
from bridge.ntcp.forms import Formula, Logistic
from bridge.ntcp.model import Model

EVENTS_FOR_A_PARAMETER = 10
EVENTS_TO_VALIDATE = 100
_LEAST_SLOPE = 0.75


@dataclass(frozen=True)
class Trained:
    """A fit's JSON summary, and its model: None for an SVC, or for a fit that predicts nothing."""

    summary: dict[str, Any]
    model: Model | None


@dataclass(frozen=True)
class Deployed(Trained):
    """A final fit, whose `predict` gives the recalibrated risks for rows of a design, saved or not."""

    predict: Callable[[Array], Array]


def setting_text(setting: Setting) -> str:
    """Write a learner's setting as `name = value` pairs."""
    return ", ".join(f"{key} = {value}" for key, value in setting.items()) or "none"


def _rarer_kind(outcome: Array) -> str:
    return "events" if outcome.sum() == _rarer(outcome) else "patients without an event"


def _rarer(outcome: Array) -> int:
    return int(min(outcome.sum(), len(outcome) - outcome.sum()))


def too_few_to_fit(outcome: Array, parameters: int) -> list[str]:
    """Give a warning, in a list, if there are too few events for so many parameters."""
    if _rarer(outcome) >= EVENTS_FOR_A_PARAMETER * parameters:
        return []
    return [
        f"Too few {_rarer_kind(outcome)} to trust the fit: {_rarer(outcome)} for {parameters} "
        f"predictors, where {EVENTS_FOR_A_PARAMETER} for each is the usual least."
    ]


def too_few_to_validate(outcome: Array, group: str) -> list[str]:
    """Give a warning, in a list, if the group has too few events to validate on."""
    if _rarer(outcome) >= EVENTS_TO_VALIDATE:
        return []
    return [
        f"Too few {_rarer_kind(outcome)} to trust the validation: {_rarer(outcome)} in the "
        f"{group}, where {EVENTS_TO_VALIDATE} is the usual least. Go by the intervals."
    ]


def predictors(learner: Learner, design: Design) -> int:
    """Count a fit's degrees of freedom. A smooth DVH has about six, however many points describe it."""
    if design.gland:
        return len(LIMITS) if isinstance(learner, LkbLearner) else 6
    return int((np.ptp(design.x, axis=0) > 0).sum())


def check_apart(design: Design, external: Design) -> list[str]:
    """Refuse an external cohort that holds training patients. Two centres may well share an ID by chance."""
    shared, ours, theirs = np.intersect1d(design.selection.ids, external.selection.ids, return_indices=True)
    # Imputed covariates differ by chance, so then the doses alone are compared.
    drawn = [bool(term.covariate) for term in design.terms] if design.gaps or external.gaps else False
    same = (np.isclose(design.x[ours], external.x[theirs]) | drawn).all(axis=1) & (not np.all(drawn))
    for patient_id in shared[same]:
        raise external.selection.cohort.error(
            f"Patient {patient_id} is in the training table too. An external cohort must be other patients."
        )
    return [
        f"{len(shared)} IDs are in both tables, with other data. Check that they are other patients."
    ] * bool(len(shared))


def _formula(
    learner: RiskLearner, design: Design, fits: Sequence[Any]
) -> tuple[Formula, dict[str, Any], list[str]]:
    """The formula of the fits to each table, what the summary says of it, and its caveats."""
    formula: Formula
    summary: dict[str, Any] = {}
    caveats: list[str] = []
    if isinstance(learner, LogisticLearner):
        formula, summary, caveats = odds.pooled_logistic(fits, design)
    else:
        formula = odds.pooled_plr(fits, design) if len(fits) > 1 else learner.formula(fits[0], design)
    if isinstance(formula, Logistic):
        summary["intercept"] = formula.intercept
        summary["coefficients"] = {
            term.name: term.model_dump(include={"coefficient", "mean", "sd"}) for term in formula.terms
        }
    if isinstance(learner, LkbLearner):
        intervals = fits[0].intervals(design.x, design.outcome)
        summary["parameters"] = {
            name: {"estimate": value, "interval": intervals.get(name)}
            for name, value in fits[0].parameters_.items()
        }
        if any(None in interval for interval in intervals.values()):
            caveats.append("The data leave the interval of an LKB parameter open. Consider holding n fixed.")
    return formula, summary, caveats


def _lkb_refusal(estimator: Any) -> str | None:
    steepest = np.isclose(estimator.parameters_["m"], LIMITS["m"][0])
    if "td50_gy" in estimator.at_limit_ or ("m" in estimator.at_limit_ and not steepest):
        return "TD50 or m ran to the end of its range, so there is no usable dose response"
    return None


def deploy(
    learner: RiskLearner,
    design: Design,
    setting: Setting,
    protocol: Protocol,
    runner: Runner,
    *,
    identifier: str,
    endpoint: str | None,
    held_out: HeldOut | None,
    tables: Array | None = None,
    doubts: Sequence[str] = (),
) -> Deployed:
    """The final fit, as a model whose risks are right for the cohort.

    Class weights pull risks towards a half, and tuning on the AUC says nothing of their spread. So the model
    is recalibrated on risks predicted out of fold. Only plain maximum likelihood can do without.
    A fit that is no better than chance on `held_out` patients gives no model.
    `tables` are the design's imputations, where they are drawn already. `doubts` join the caveats.
    """
    outcome, selection = design.outcome, design.selection
    tables = design.tables(protocol.seed_for("imputation")) if tables is None else tables
    with watching() as stalled:
        fits = [learner.fit(x, outcome, setting, protocol.seed_for("final")) for x in tables]
        formula, summary, caveats = _formula(learner, design, fits)
    caveats = too_few_to_fit(outcome, predictors(learner, design)) + design.caveats + caveats
    caveats += [*doubts, *stall_warnings(stalled, "the final fit")]
    summary = {"model_id": identifier, "recalibration": None, "warnings": caveats} | summary
    refusal = held_out.doubt if held_out else "the test set has only one class, so its AUC is unknown"
    if isinstance(learner, LkbLearner):
        refusal = refusal or _lkb_refusal(fits[0])

    step, complete = None, selection.followed_fully[selection.rows]
    if _rarer(outcome[complete]) < FEWEST_OF_A_CLASS:
        refusal = refusal or "too few patients have complete follow-up to calibrate it"
    elif not (complete.all() and learner.is_calibrated(fits[0], tables[0], outcome)):
        rows, risk = nested.out_of_fold(learner, tables, outcome, setting, protocol, runner, identifier)
        unseen = outcome[rows][complete[rows]], risk[complete[rows]], int(complete.sum())
        step, notes = calibration.line(*unseen)
        if (doubt := HeldOut.of(*unseen).doubt) or not step:
            refusal = refusal or f"out of fold, {doubt or 'its risks do not rise with the events'}"
        elif not refusal:
            caveats += notes
            summary["recalibration"] = step.model_dump()
        step = step or calibration.line_or_shift(*unseen)

    def predict(x: Array) -> Array:
        risks = np.array([fit.predict_proba(x)[:, 1] for fit in fits])
        return calibration.applied(
            step, expit(statistics.logit(risks).mean(0)) if len(fits) > 1 else risks[0]
        )

    if refusal or not held_out:
        warnings = [*caveats, f"The model {identifier} is not saved: {refusal}."]
        return Deployed(summary | {"warnings": warnings}, None, predict)
    names = {
        "id": identifier,
        "title": f"{endpoint or selection.definition} ({learner.title.lower()}, local)",
        "endpoint": endpoint or f"The local outcome {selection.definition}",
    }
    method = {"learner": learner.name, "features": design.label, "setting": setting, "seed": protocol.seed}
    method["held_out_auc"] = round(held_out.auc, 4)
    if design.covariates_left_out:
        method["covariates_left_out"] = list(design.covariates_left_out)
    caveats = [*caveats, f"Its AUC on held-out patients of its own cohort was {held_out.auc:.2f}."]
    steps = [step] if step else []
    model = saving.build_model(design, formula, steps, names=names, method=method, caveats=caveats)
    return Deployed(summary, model, predict)


def _external(
    external: Design, predict: Callable[[Array], Array], measure: Any, protocol: Protocol, complete: bool
) -> dict[str, Any]:
    """The summary's entries on the external cohort; if `complete`, on its patients with full follow-up."""
    selection = external.selection.complete() if complete else external.selection
    selection.check_classes(2)
    kept = np.isin(external.selection.rows, selection.rows)
    scores = np.array([predict(x[kept]) for x in external.tables(protocol.seed_for("external imputation"))])
    seed = protocol.seed_for("external")
    return {
        "external_cohort": selection.describe(),
        "external": pooling.bootstrap(measure, selection.outcome, scores, protocol.bootstraps, seed),
    }


def _overfitted(internal: dict[str, Any]) -> list[str]:
    slope = internal["calibration_slope_on_logit"]["median"]
    if slope is None or slope >= _LEAST_SLOPE:
        return []
    return [
        f"The fit's risks are too extreme: on held-out patients its calibration slope was {slope:.2f}, where "
        "1 is right. Fewer inputs, or a penalised fit, would do better."
    ]


def _about(
    learner: Learner, design: Design, protocol: Protocol, splits: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    return {
        "learner": learner.name,
        "title": learner.title,
        "features": design.label,
        "covariates_left_out": list(design.covariates_left_out),
        "protocol": vars(protocol) | ({"trees": learner.trees} if isinstance(learner, Rfc) else {}),
        "settings_in_outer_splits": dict(
            Counter(setting_text(split["setting"]) for split in splits).most_common()
        ),
        "internal": {
            name: statistics.summarise(np.array([split[name] for split in splits]))
            for name in statistics.MEASURES
            if name in splits[0]
        },
        "external": None,
    }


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
    as_fitted: bool = False,
) -> Trained:
    """Validate a learner by nested splits, tune it, fit it and make a model of it, by Dean's protocol.

    The summary's `internal` and `external` describe the model that is saved, its recalibration included.
    With `as_fitted` they describe the learner before that step, as Dean's paper does.
    """
    outcome, selection = design.outcome, design.selection
    stage, warnings = f"{learner.name} {design.label}", design.warnings
    if design.gaps and not isinstance(learner, LogisticLearner | Plr):
        raise InputError("Only logistic regressions can be pooled over imputations.")
    as_saved = isinstance(learner, RiskLearner) and not as_fitted
    if external:
        warnings += check_apart(design, external) + sorted(external.selection.cohort.warnings)
        warnings += too_few_to_validate(external.outcome, "external cohort")
        if as_saved:
            external.selection.complete().check_classes(2)
    with watching() as stalled:
        followed_fully = selection.followed_fully[selection.rows] if as_saved else None
        splits = nested.nested_validation(
            learner, design.imputed or design.x, outcome, protocol, runner, stage, followed_fully
        )
        tables = design.tables(protocol.seed_for("imputation"))
        shuffles = nested.shuffles(outcome, protocol.splits, protocol.seed_for("final tuning"))
        setting, tuning = nested.tune(learner, tables, outcome, shuffles, protocol, runner, stage)
        summary = selection.describe() | _about(learner, design, protocol, splits)
        summary |= {
            "setting": setting,
            "tuning": tuning,
            "figures_of": "saved_model" if as_saved else "learner_as_fitted",
            "model_id": identifier
            or saving.model_id(str(selection.definition), f"{learner.name} {design.name}"),
        }

        def predict(x: Array) -> Array:
            return learner.scores(design.x, outcome, x, [setting], protocol.seed_for("final"))[0]

        final = None
        if isinstance(learner, RiskLearner):
            others, events = nested.HELD_OUT * np.bincount(outcome)
            by_chance = statistics.chance_auc(events, others, nested.overlap(protocol.splits))
            final = deploy(
                learner,
                design,
                setting,
                protocol,
                runner,
                identifier=summary["model_id"],
                endpoint=endpoint,
                held_out=HeldOut(summary["internal"]["auc"]["mean"], by_chance),
                tables=tables,
                doubts=_overfitted(summary["internal"]) * isinstance(learner, LogisticLearner),
            )
        if external:
            scored = final.predict if final and as_saved else predict
            summary |= _external(external, scored, nested.measures(learner), protocol, as_saved)
    if importances and isinstance(learner, Rfc):
        shares = nested.bootstrap_importances(learner, design.x, outcome, setting, protocol, runner, stage)
        summary["importances"] = dict(zip(design.names, shares, strict=True))
    caveats = too_few_to_fit(outcome, predictors(learner, design)) + design.caveats
    summary |= final.summary if final else {"warnings": caveats}
    summary["warnings"] = summary["warnings"] + warnings + stall_warnings(stalled)
    return Trained(summary, final.model if final else None)
