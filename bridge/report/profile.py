"""What page one and the terminal say of each toxicity, and what they leave to a quiet line."""

from collections.abc import Iterable, Mapping, Sequence

from bridge.evaluation.estimate import UNVALIDATED
from bridge.reasons import Reason, Remedies, explain, in_sentence
from bridge.report.wording import REPORT_REMEDIES, Entry, by_whom, reasons_of

# These are told once for the whole case, and not for each model.
_TOLD_ONCE = (
    *("organ_missing", "organ_ambiguous", "organ_unusable", "organ_estimated", "covariate_unknown"),
    *("course_undecided", "plan_absent", "delivered_unknown", "part_of_course", "reirradiation"),
)
_UNSETTLED = ("course_undecided", "plan_absent")


def listed(labels: Iterable[str]) -> str:
    """Labels as a list within a sentence, each once."""
    return ", ".join(map(in_sentence, dict.fromkeys(labels)))


def has_risk(model: Entry) -> bool:
    """Whether a model gives a risk, or a range of risks."""
    return model["status"] in ("ok", "partial")


def has_organs(entry: Entry) -> bool:
    """Whether any structure was matched to an organ."""
    return any(organ["how"] for organ in entry["organs"].values())


def is_undrawn(organ: Entry) -> bool:
    """Whether an organ is simply not there: nobody chose it, and no structure's name comes near."""
    return not (organ["how"] or organ["origin"] or any(reason["offered"] for reason in organ["reasons"]))


def extrapolation_notes(model: Entry) -> list[str]:
    """The notes that say what a model's extrapolation took. They stand with it, and not on page one."""
    return [note for note in model["notes"] if note.startswith("The extrapolation")]


def remarks(model: Entry, remedies: Remedies = REPORT_REMEDIES) -> list[str]:
    """What bears on a model's number or its absence, but for what is told once for the whole case."""
    own = [explain([reason], remedies) for reason in reasons_of(model) if reason.kind not in _TOLD_ONCE]
    if model["status"] == "out_of_range" and any(r.kind in _UNSETTLED for r in reasons_of(model)):
        own.append("No range can be given while the course is not settled.")
    notes = model["notes"] if model["status"] != "not_evaluated" else []
    return list(dict.fromkeys([*own, *(note for note in notes if note not in extrapolation_notes(model))]))


def _is_quiet(toxicity: Entry, entry: Entry) -> bool:
    models = [entry["models"][key] for key in toxicity["models"]]
    organs = [entry["organs"][key] for model in models for key in model["organs"]]
    is_silent = all(model["status"] == "not_evaluated" for model in models)
    return is_silent and bool(organs) and all(map(is_undrawn, organs))


def shown_toxicities(entry: Entry) -> dict[str, Entry]:
    """The toxicities that get a row: all but those of which no organ is drawn."""
    return {key: toxicity for key, toxicity in entry["toxicities"].items() if not _is_quiet(toxicity, entry)}


def shown_models(entry: Entry) -> list[str]:
    """The ids of the shown toxicities' models, each toxicity's lead first."""
    rows = shown_toxicities(entry).values()
    return [key for toxicity in rows for key in dict.fromkeys([*toxicity["lead"], *toxicity["models"]])]


def shared_remarks(entry: Entry, remedies: Remedies) -> list[str]:
    """The remarks that hold for every model that ran, if several did."""
    ran = [remarks(m, remedies) for m in entry["models"].values() if m["status"] != "not_evaluated"]
    return [text for text in ran[0] if all(text in others for others in ran)] if len(ran) > 1 else []


def _wanted_organs(entry: Entry) -> set[str]:
    """Those of each shown toxicity's lead, and of the models in whose place it stands."""
    wanted = set()
    for toxicity in shown_toxicities(entry).values():
        last = max(map(toxicity["models"].index, toxicity["lead"]))
        wanted |= {key for each in toxicity["models"][: last + 1] for key in entry["models"][each]["organs"]}
    return wanted


def quiet_line(entries: Sequence[Entry]) -> str:
    """The toxicities for which no result has an organ, and the organs that only further models lack."""
    first = entries[0]
    shown = {key for entry in entries for key in shown_toxicities(entry)}
    quiet = [toxicity["label"] for key, toxicity in first["toxicities"].items() if key not in shown]
    wanted = {key for entry in entries for key in _wanted_organs(entry)}
    used = {organ for key in shown_models(first) for organ in first["models"][key]["organs"]} - wanted
    spare = [organ["label"] for key, organ in first["organs"].items() if key in used and is_undrawn(organ)]
    sentences = [f"Not evaluated, since their organs are not drawn: {listed(quiet)}."] if quiet else []
    return " ".join([*sentences, *([f"Further models would need: {listed(spare)}."] if spare else [])])


def organ_fault(organ: Entry, remedies: Remedies = REPORT_REMEDIES) -> str:
    """Why an organ cannot be used, and the remedy. A refusal may not name its organ, so the label leads."""
    reasons = reasons_of(organ)
    is_refused = any(reason.kind == "organ_unusable" for reason in reasons)
    return (f"{organ['label']}: " if is_refused else "") + explain(reasons, remedies)


def _of_several(kind_of: Reason, text: str, organs: Mapping[str, Entry]) -> Reason:
    keys = "|".join(organs)
    labels = listed(organ["label"] for organ in organs.values())
    return Reason(kind_of.kind, text.replace("{organs}", labels), keys if len(organs) == 1 else f"({keys})")


def organ_gaps(entry: Entry, remedies: Remedies) -> list[str]:
    """What keeps the shown risks from being numbers, as far as organs do, with each remedy once."""
    organs = {key: o for key, o in entry["organs"].items() if o["reasons"] and o["how"] != "removed"}
    wanted = _wanted_organs(entry)
    estimated = {key: organ for key, organ in organs.items() if organ["estimate"]}
    undrawn = {key: organ for key, organ in organs.items() if is_undrawn(organ) and key in wanted}
    # A structure that was refused is more of a surprise than one that is absent, so it comes first.
    faults = [
        (organ_fault(organ, {}), reasons_of(organ)[0])
        for organ in organs.values()
        if not (organ["estimate"] or is_undrawn(organ))
    ]
    for text, some in (
        ("Not found: {organs}.", undrawn),
        (f"Not drawn, and so estimated: {{organs}}. That gives only a range. {UNVALIDATED}", estimated),
    ):
        if some:
            reason = _of_several(reasons_of(next(iter(some.values())))[0], text, some)
            faults.append((reason.text, reason))
    by_remedy: dict[str, list[str]] = {}
    for text, reason in faults:
        remedy = remedies.get(reason.kind, "").replace("{subject}", reason.subject)
        by_remedy.setdefault(remedy, []).append(text)
    unremedied = by_remedy.pop("", [])
    return [*unremedied, *(" ".join([*texts, remedy]) for remedy, texts in by_remedy.items())]


def every_unknown(entry: Entry) -> list[Reason]:
    """The covariates that keep a model from giving one number."""
    partial = (model for model in entry["models"].values() if model["status"] == "partial")
    return list(
        dict.fromkeys(r for model in partial for r in reasons_of(model) if r.kind == "covariate_unknown")
    )


def unknowns(entry: Entry) -> list[Reason]:
    """`every_unknown`, if any of them keeps a lead model from giving one number; otherwise none."""
    leads = {
        key: entry["models"][key] for toxicity in entry["toxicities"].values() for key in toxicity["lead"]
    }
    return every_unknown(entry) if every_unknown({"models": leads}) else []


def statement(organ: Entry) -> str:
    """That an organ was removed or its structure chosen, and who said so; empty for any other."""
    what = {"removed": "stated to be removed", "chosen": f"{organ['roi']} was chosen"}.get(organ["how"])
    return f"{organ['label']}: {what}{by_whom(organ)}." if what else ""


def stated_organs(entry: Entry) -> str:
    """Every organ's `statement`."""
    return " ".join(filter(None, map(statement, entry["organs"].values())))
