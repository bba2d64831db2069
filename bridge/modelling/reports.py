"""What the modelling reports say. The PDF and the terminal both show these blocks."""

from collections.abc import Mapping, Sequence
from typing import Any

from bridge.modelling import figures
from bridge.modelling.columns import cohort_lines
from bridge.modelling.dean import DeanStudy
from bridge.modelling.figures import SMITH_MODELS, Summary
from bridge.modelling.statistics import MEASURES
from bridge.modelling.training import setting_text
from bridge.modelling.updating import FALLING
from bridge.modelling.validation import Validated
from bridge.report.blocks import Block, Heading, Panel, SideBySide, Table, Text

_LKB_NAMES = {"td50_gy": "TD50 (Gy)", "m": "m", "n": "n"}
_TWO_CALIBRATIONS = (
    "Calibration is the logistic regression of the outcome on the probability, as Dean et al. report it, and "
    "on its logit, as is usual. Only on the logit is the ideal a slope of 1 and an intercept of 0."
)
_AS_FITTED = "The figures describe each learner as fitted, before the recalibration that its model file adds."
_FINDINGS = {
    "none": "No update: the outcomes give no evidence against the model, so its copy has the same risks.",
    "intercept": "A new intercept: the risks were off overall, and there is no evidence for a new slope.",
    "recalibration": "A new intercept and slope: a new intercept alone does not fit the outcomes.",
}


def _number(value: float | None) -> str:
    return (
        "-"
        if value is None
        else f"{value:z.2f}"
        if abs(value) < 10
        else f"{value:.1f}"
        if abs(value) < 1e4
        else f"{value:.1e}"
    )


def _mean(found: Summary | None) -> str:
    return f"{_number(found['mean'])} ({_number(found['sd'])})" if found and found["count"] else "-"


def _interval(found: Summary | None) -> str:
    if not found or found["estimate"] is None:
        return "-"
    return f"{_number(found['estimate'])} ({_number(found['low'])} to {_number(found['high'])})"


def _opening(summary: Summary) -> list[Block]:
    blocks: list[Block] = []
    external = summary.get("external_cohort")
    if summary["synthetic"] or (external and external["synthetic"]):
        blocks.append(
            Panel(Text("SYNTHETIC DATA: these results say nothing about real patients.", bold=True), "bad")
        )
    blocks += cohort_lines(summary, summary["table"])
    if external:
        blocks += cohort_lines(external, f"External, {external['table']}")
    return [*blocks, Panel(summary["warnings"], "warning")] if summary["warnings"] else blocks


def _protocol(fit: Summary) -> str:
    protocol = fit["protocol"]
    tuning = (
        f"each tuned on {protocol['inner_splits']} more" if protocol["tune"] else "with the published setting"
    )
    tuning = f", {tuning}" if fit["setting"] else ""
    external = f" External: {protocol['bootstraps']} bootstrap replicates." if fit["external"] else ""
    return (
        f"Internal: {protocol['splits']} stratified 80/20 splits{tuning}.{external} Seed {protocol['seed']}."
    )


def _saved(fit: Summary) -> list[Block]:
    if not fit["model_file"]:
        return ["An SVC gives no probabilities, so there is no model file."] * (fit.get("learner") == "svc")
    step = fit["recalibration"]
    before = "logit(risk before)" if step and step["on"] == "logit" else "risk before"
    line = step and f", where logit(NTCP) = {step['intercept']:.4g} + {step['slope']:.4g} x {before}"
    return [f"Saved as {fit['model_id']}.toml{line or ''}."]


def _coefficients(fit: Summary) -> list[Block]:
    if "coefficients" not in fit:
        return []
    rows = [
        [name, *(f"{value:.4g}" for value in term.values())] for name, term in fit["coefficients"].items()
    ]
    rows = [["Term", "Coefficient", "Mean", "SD"], ["Intercept", f"{fit['intercept']:.4g}", "", ""], *rows]
    width = 2 if "odds_ratios" in fit else 4  # such a fit standardises nothing
    header, *rows = (row[:width] for row in rows)
    table = Table(header, rows, "lrrr"[:width])
    return [Heading(f"Coefficients, {fit['features']} features", 2), table]


def _odds_ratios(fit: Summary) -> list[Block]:
    if "odds_ratios" not in fit:
        return []

    def shown(value: float | None) -> str:
        return "unbounded" if value is None else f"{value:#.4g}"

    rows = [
        [name, found["term"], shown(found["value"]), " to ".join(map(shown, found["interval"]))]
        for name, found in fit["odds_ratios"].items()
    ]
    return [
        Heading("Odds ratios", 2),
        "For one unit of a number, such as 1 Gy, and for a choice against those that have no term.",
        Table(["Input", "Term", "Odds ratio", "95% Wald interval"], rows, "llrr"),
    ]


def _update(summary: Summary) -> list[Block]:
    update = summary["update"]
    against = {"none": "The model as it is", "intercept": "A new intercept alone"}
    rows = [
        [
            against[key],
            f"{test['chi_square']:.2f}",
            str(test["df"]),
            "< 0.001" if test["p"] < 0.001 else f"{test['p']:.3f}",
        ]
        for key, test in update["tests"].items()
    ]
    finding = "The slope is kept, since the one that fits would make the risk fall with dose."
    return [
        Heading("Does it need an update?", 2),
        Table(["A new intercept and slope, tested against", "Chi-square", "df", "p"], rows, "lrrr"),
        Text(finding if FALLING in summary["warnings"] else _FINDINGS[update["method"]], bold=True),
        f"Each test is at {update['alpha']:.0%}, and the second counts only if the first rejects. With few "
        "events, only a large fault is found.",
    ]


def _importances(fit: Summary) -> list[Block]:
    if "importances" not in fit:
        return []
    title = f"Forest importances, {fit['features']} features"
    return [figures.importances(fit["importances"], title)]


def _lkb_parameters(fit: Summary, literature: Mapping[str, float] | None = None) -> list[Block]:
    if "parameters" not in fit:
        return []
    rows = []
    for name, found in fit["parameters"].items():
        ends = ["open" if end is None else f"{end:.3g}" for end in found["interval"] or ()]
        published = [f"{literature[name]:g}"] if literature else []
        rows.append([_LKB_NAMES[name], f"{found['estimate']:.3g}", " to ".join(ends) or "held", *published])
    header = ["LKB parameter", "Estimate", "95% profile interval", *["Roesink 2001"] * bool(literature)]
    return [Table(header, rows, "lrrr"[: len(header)])]


def training_report(fit: Summary) -> list[Block]:
    """Lay out the report of one fit."""
    header = [
        "Measure",
        "Internal: mean (SD)",
        "Median",
        "Splits",
        *["External (95% interval)"] * bool(fit["external"]),
    ]
    rows = [
        [MEASURES[name], _mean(found), _number(found["median"]), str(found["count"])]
        + ([_interval(fit["external"][name])] if fit["external"] else [])
        for name, found in fit["internal"].items()
    ]
    return [
        *_opening(fit),
        Heading(f"{fit['title']}, {fit['features']} features"),
        f"Setting: {setting_text(fit['setting'])}. " * bool(fit["setting"])
        + _protocol(fit)
        + " The figures are those of the model as it is saved, with every step repeated in each split."
        * (fit["figures_of"] == "saved_model"),
        Table(header, rows, "lrrrr"[: len(header)]),
        *_lkb_parameters(fit),
        *_saved(fit),
        *_odds_ratios(fit),
        *_coefficients(fit),
        *_importances(fit),
    ]


def _validation(validated: Validated, where: str = "") -> list[Block]:
    summary = validated.summary
    rows = [[MEASURES[name], _interval(found)] for name, found in summary["performance"].items()]
    groups = [
        [
            str(index),
            str(q["patients"]),
            str(q["events"]),
            _number(q["predicted"]),
            _interval(q | {"estimate": q["observed"]}),
        ]
        for index, q in enumerate(summary["quintiles"], 1)
    ]
    interval = (
        "95%, by Rubin's rules" if "imputed" in summary else f"95% of {summary['bootstraps']} bootstraps"
    )
    charts = [
        figures.calibration(summary, validated.risk),
        figures.risk_histogram(validated.risk, validated.selection.outcome),
        figures.decision_curve(summary["decision_curve"]),
    ]
    if "dvh" in summary["quintiles"][0]:
        charts.append(figures.quintile_dvhs(summary["quintiles"]))
    return [
        Heading(f"Validation of {summary['validated']['id']}{where}"),
        f"Its endpoint: {summary['validated']['endpoint']}. "
        f"Mean predicted risk {summary['mean_predicted']:.0%}, "
        f"observed {summary['events'] / summary['patients']:.0%}.",
        Table(["Measure", f"Estimate ({interval})"], rows, "lr"),
        _TWO_CALIBRATIONS,
        Table(
            ["Quintile of risk", "Patients", "Events", "Predicted", "Observed (95% interval)"],
            groups,
            "lrrrr",
        ),
        *_update(summary),
        *_saved(summary),
        SideBySide(charts),
    ]


def validation_report(validated: Validated) -> list[Block]:
    """Lay out the report of one model's validation."""
    return [*_opening(validated.summary), *_validation(validated)]


def _covariate_table(cohorts: Mapping[str, Summary]) -> list[Block]:
    def cell(found: Summary) -> str:
        if "count" in found:
            return f"{found['count']} ({found['share']:.0%})"
        return f"median {found['median']:g} ({found['min']:g} to {found['max']:g})"

    rows = [[name, *(cell(cohort[name]) for cohort in cohorts.values())] for name in cohorts["training"]]
    header = ["Covariate", *map(str.capitalize, cohorts)]
    return [Heading("The cohort"), Table(header, rows, "lrr"[: len(header)])] if rows else []


def _performance_table(fits: Sequence[Summary], part: str, columns: Mapping[str, str]) -> Table:
    rows = [
        [f"{fit['learner'].upper()} {fit['features']}", *(_mean(fit[part].get(key)) for key in columns)]
        for fit in fits
    ]
    return Table(
        [f"{part.capitalize()}: mean (SD)", *columns.values()],
        rows,
        "l" + "r" * len(columns),
        [1] * (len(columns) + 1),
    )


def dean_report(study: DeanStudy) -> list[Block]:
    """Lay out the tables and figures of Dean's study."""
    summary = study.summary
    fits = list(summary["models"].values())
    overall = {key: MEASURES[key] for key in ("auc", "log_loss", "brier")}
    calibration = {
        f"calibration_{part}_on_{scale}": f"{part.capitalize()}, {scale}"
        for scale in ("probability", "logit")
        for part in ("slope", "intercept")
    }
    parts = ["internal", *["external"] * bool(summary["external_cohort"])]
    risky = [fit for fit in fits if "brier" in fit["internal"]]
    settings = [
        [fit["model_id"], setting_text(fit["setting"]), "yes" if fit["model_file"] else "no"] for fit in fits
    ]
    preferred = (
        summary["preferred"]
        and f"Preferred, as the simplest within one standard error of the best AUC: {summary['preferred']}."
    )
    return [
        *_opening(summary),
        Heading("Performance"),
        f"{_protocol(fits[0])} {_AS_FITTED}",
        *(_performance_table(fits, part, overall) for part in parts),
        _TWO_CALIBRATIONS,
        *(_performance_table(risky, part, calibration) for part in parts if risky),
        Table(["Model", "Setting", "Saved"], settings, "lll"),
        preferred or "No model could be saved.",
        *_covariate_table(summary["covariates"]),
        SideBySide(
            [figures.grouped_histogram(letter, groups) for letter, groups in summary["histograms"].items()]
        ),
        *(_validation(study.validated, ", as saved, in the external cohort") if study.validated else ()),
        Heading("What the models rest on"),
        *(
            block
            for fit in fits
            if fit is fits[0] or fit["model_id"] == summary["preferred"]
            for block in _coefficients(fit)
        ),
        *(block for fit in fits for block in _importances(fit)),
        figures.correlation_matrix(**summary["spearman"]),
    ]


def _tuning(fit: Summary) -> list[Block]:
    best = sorted(fit["tuning"], key=lambda tried: -tried["auc"])[:5]
    rows = [[setting_text(tried["setting"]), f"{tried['auc']:.3f}"] for tried in best]
    chosen = [f"Setting: {setting_text(fit['setting'])}."] if fit["setting"] else []
    heading = Heading(f"{fit['title']}, at a ratio of {fit['cutoff']:g}", 2)
    return [
        heading,
        *chosen,
        *_saved(fit),
        *([Table([f"The best of {len(fit['tuning'])} settings", "Tenfold AUC"], rows, "lr")] if rows else []),
    ]


def smith_report(summary: Summary) -> list[Block]:
    """Lay out the tables and figures of Smith's study."""

    def table(key: str, names: Sequence[str]) -> Table:
        rows = [
            [f"{step['cutoff']:g}", str(step["test_events"]), *(_interval(step[key][name]) for name in names)]
            for step in summary["sweep"]
        ]
        return Table(
            ["Cut-off", "Events", *map(SMITH_MODELS.__getitem__, names)], rows, "lr" + "r" * len(names)
        )

    lkb, *flexible = summary["models"].values()
    curves: dict[str, Any] = {
        SMITH_MODELS["literature_lkb"]: summary["literature_lkb"],
        SMITH_MODELS["lkb"]: {name: found["estimate"] for name, found in lkb["parameters"].items()},
    }
    return [
        *_opening(summary),
        Heading("AUC in the test set"),
        f"From the DVH of {summary['gland']}; {summary['training_patients']} patients to fit on and "
        f"{len(summary['test_patients'])} to test on; seed {summary['protocol']['seed']}. LKB is fitted "
        "once, and the other two again at each cut-off. Brackets hold 95% bootstrap intervals.",
        table("auc", list(SMITH_MODELS)),
        figures.cutoff_sweep(summary["sweep"]),
        Heading("Gain in AUC over the fitted LKB", 2),
        table("gain_over_lkb", [name for name in SMITH_MODELS if name != "lkb"]),
        Heading("The models"),
        SideBySide([figures.lkb_curves(curves), figures.spline_examples(summary["examples"])]),
        *_tuning(lkb),
        *_lkb_parameters(lkb, summary["literature_lkb"]),
        *(block for fit in flexible for block in _tuning(fit)),
    ]
