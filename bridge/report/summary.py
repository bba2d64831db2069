"""The sections of page one. They need only a result's entry, so a web page can show the very same."""

import re

from bridge.evaluation import TUBE_MODEL
from bridge.ntcp.covariates import COVARIATES
from bridge.ntcp.organs import ORGANS
from bridge.report.blocks import Block, Bullets, Figure, Panel, Paragraph, Table, Text, Tone, small
from bridge.report.plots import risk_bar
from bridge.report.wording import NO_ORGANS, Entry, covariate_text, percent, risk_text

# A second answer to Dijkema's question, at an unconfirmed time point: shown, but not as a headline.
_SECONDARY = ("roesink2001_left", "roesink2001_right")
_HOW = {"alias": " (alias)", "stand_in": " (stand-in)", "chosen": " (chosen)"}
_VERDICT_TONES: dict[str, Tone] = {"above": "bad", "below": "accent", "undecided": "muted"}


def _lead_in(label: str, text: str, tone: Tone) -> Paragraph:
    return Paragraph([Text(f"{label} ", True, tone), text])


def _listed(labels: list[str]) -> str:
    return ", ".join(label[:1].lower() + label[1:] for label in labels)


def _covariate_label(key: str) -> str:
    return COVARIATES[key].label if key in COVARIATES else key


def _unknown_keys(entry: Entry) -> list[str]:
    """The covariates that keep a model from giving one number."""
    partial = (model for model in entry["models"].values() if model["status"] == "partial")
    return list(dict.fromkeys(key for model in partial for key in model["missing"]))


def _causes(model: Entry, entry: Entry) -> tuple[list[str], str]:
    """The organs that a model lacks, whose reasons are given once for all models, and the rest of its reason."""
    lacking = [
        key
        for key, organ in entry["organs"].items()
        if organ["reason"] and organ["reason"] in model["reason"]
    ]
    rest = model["reason"]
    for key in lacking:
        rest = rest.replace(entry["organs"][key]["reason"], "")
    return [ORGANS[key] for key in lacking], rest.strip()


def _beside_number(model_id: str, entry: Entry, said: list[str]) -> list[Block]:
    """The bar or the reason for none, and every note that bears on the number."""
    model = entry["models"][model_id]
    if model["status"] == "not_evaluated":
        lacking, rest = _causes(model, entry)
        return [small(f"Lacks the {_listed(lacking)}. {rest}".strip() if lacking else rest)]
    notes: list[Block] = [small(note, "warning") for note in model["notes"] if note not in said]
    # Unknown covariates have a section of their own.
    if model["reason"] and not (model["status"] == "partial" and model["reason"].startswith("Unknown")):
        notes.insert(0, small(model["reason"], "warning"))
    if model["status"] == "out_of_range":
        return notes
    if model["ntcp_uncalibrated"] is not None:
        notes.append(small(f"{percent(model['ntcp_uncalibrated'])} before recalibration"))
    threshold = entry["triage"]["threshold"] if entry["triage"] and model_id == TUBE_MODEL else None
    height = 9 if model_id in _SECONDARY else 18
    return [
        Figure(risk_bar(model["ntcp"], model["ntcp_range"], threshold=threshold, width=270, height=height)),
        *notes,
    ]


def _risk_row(model_id: str, entry: Entry, said: list[str]) -> list[Block]:
    model, beside = entry["models"][model_id], _beside_number(model_id, entry, said)
    status, source = model["status"], re.split("[,:;]", model["citation"])[0]
    number = Text(risk_text(model), tone="warning" if status == "out_of_range" else "muted")
    if model_id in _SECONDARY:
        return [small(f"{model['title']}, by {source}"), beside, number]
    has_bar = status in ("ok", "partial")
    name = [
        Text(model["title"], has_bar),
        small(f"{model['endpoint']}. {source}" if model_id == TUBE_MODEL else source),
    ]
    return [name, beside, Text(number.text, status == "ok", size="large") if has_bar else number]


def has_organs(entry: Entry) -> bool:
    return any(organ["how"] for organ in entry["organs"].values())


def risks(entry: Entry) -> list[Block]:
    """Each risk as a bar; or, where every model would only say the same, why there is none."""
    models = entry["models"]
    if all(model["status"] == "not_evaluated" for model in models.values()):
        causes = [_causes(model, entry)[1] for model in models.values()]
        if not has_organs(entry):
            causes.insert(0, NO_ORGANS)
        headline = Text("No risk could be computed", True, "warning", "large")
        return [Panel([headline, *filter(None, dict.fromkeys(causes))], "warning")]
    notes = [model["notes"] for model in models.values()]
    shared = [note for note in notes[0] if all(note in others for others in notes)]
    rows = [_risk_row(model_id, entry, shared) for model_id in sorted(models, key=_SECONDARY.__contains__)]
    return [
        *(_lead_in("For every risk:", note, "warning") for note in shared),
        Table(["Outcome", "Risk, on a scale from 0 to 100%", "NTCP"], rows, "llr", (3.1, 3, 1.15)),
    ]


def triage(entry: Entry) -> list[Block]:
    if not entry["triage"]:
        return []
    verdict, model = entry["triage"]["verdict"], entry["models"][TUBE_MODEL]
    threshold = f"the clinic's threshold of {100 * entry['triage']['threshold']:g}%"
    if model["ntcp"] is not None:
        detail = f"The risk, {model['ntcp']:.1%}, is {'at or above' if verdict == 'above' else 'below'} {threshold}."
    elif model["ntcp_range"]:
        detail = f"The range {'spans' if verdict == 'undecided' else f'lies wholly {verdict}'} {threshold}."
    else:
        detail = f"There is no risk to hold against {threshold}."
    tone = _VERDICT_TONES[verdict]
    return [Panel(_lead_in(f"Feeding-tube triage: {verdict}.", detail, tone), tone)]


def warnings(entry: Entry) -> list[Block]:
    flags = [_lead_in("Check:", warning, "bad") for warning in entry["warnings"]]
    return [Panel(flags, "bad")] if flags else []


def missing(entry: Entry) -> list[Block]:
    items = [organ["reason"] for organ in entry["organs"].values() if organ["reason"] and has_organs(entry)]
    if keys := _unknown_keys(entry):
        remedy = (
            f"Unknown: {_listed([_covariate_label(key) for key in keys])}. An outlined bar spans the risk over "
            "every possible value. For one number, enter them on the worklist page, in the clinical table, or "
            f"with --set KEY=VALUE ({', '.join(keys)})."
        )
        items.insert(0, remedy)
    title = Text("What is missing, and how to supply it", True, "warning")
    return [Panel([title, Bullets([small(item, "plain") for item in items])], "warning")] if items else []


def organs(entry: Entry) -> Table:
    """Which structure stood for which organ."""
    rows = []
    for key, organ in entry["organs"].items():
        roi = (
            organ["roi"] + _HOW.get(organ["how"], "")
            if organ["roi"]
            else "several"
            if organ["how"]
            else "not found"
        )
        if organ["reason"]:
            mean = small("not used" if organ["how"] else "", "warning")
        else:
            mean = small(f"{entry['structures'][organ['roi']]['Mean[Gy]']:.1f}", "plain")
        tone: Tone = "warning" if organ["reason"] or organ["warnings"] else "plain"
        rows.append([small(ORGANS[key], "plain"), small(roi, tone), mean])
    return Table(["Organ", "Structure", "Mean (Gy)"], rows, "llr", (0, 1, 0))


def covariates(entry: Entry) -> Table:
    """Each covariate with its origin."""
    rows, needed = [], _unknown_keys(entry)
    for key in dict.fromkeys([*COVARIATES, *entry["covariates"], *needed]):
        if given := entry["covariates"].get(key):
            cells = [small(covariate_text(given["value"]), "plain"), small(given["origin"])]
        else:
            cells = [small("unknown", "warning" if key in needed else "muted"), small("")]
        rows.append([small(_covariate_label(key), "plain"), *cells])
    return Table(["Covariate", "Value", "From"], rows, "lll", (0, 0, 1))
