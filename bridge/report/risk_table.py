"""The table of page one: a row for each toxicity, its lead model large and the others small beside it."""

from collections.abc import Mapping, Sequence

from bridge.reasons import Remedies, explain
from bridge.report import profile
from bridge.report.blocks import Block, Figure, Paragraph, Table, Text, small
from bridge.report.plots import risk_bar
from bridge.report.wording import Entry, best_to_spare, interval_text, percent, risk_text, short_source

_HEADER = ("Toxicity", "NTCP", "0 to 100%", "Spare (points per Gy)", "Other models")
_WIDTHS = (112, 82, 80, 100, 146)
# Each remark, with its number under the table.
Notes = Mapping[str, int]


def _marks(models: Sequence[Entry], notes: Notes, remedies: Remedies) -> str:
    found = {notes[text] for model in models for text in profile.remarks(model, remedies) if text in notes}
    return f" [{', '.join(map(str, sorted(found)))}]" if found else ""


def _side(model: Entry, entry: Entry) -> str:
    sides = {entry["organs"][key]["side"] for key in model["organs"]}
    return str(sides.pop() or "").capitalize() if len(sides) == 1 else ""


def _shared_title(models: Sequence[Entry], entry: Entry) -> str:
    """A left and a right model's title, without the side."""
    title, side = str(models[0]["title"]), _side(models[0], entry).lower()
    if len(models) > 1 and side:
        title = title.replace(f"the {side} ", "each ").replace(f", {side} ", ", each ")
        title = " ".join(word for word in title.split() if word.lower() != side)
    return title[:1].upper() + title[1:]


def _name(toxicity: Entry, entry: Entry, marks: str) -> list[Block]:
    leads = [entry["models"][key] for key in toxicity["lead"]]
    # A risk that may decide on a feeding tube says exactly what it is the risk of.
    what = leads[0]["endpoint"] if leads[0]["feeding_tube"] else _shared_title(leads, entry)
    source = short_source(leads[0]["citation"])
    what = what.removeprefix(toxicity["label"]).removeprefix(" of").strip(" ,")
    said = f"{what[:1].upper()}{what[1:]} ({source})" if what else source
    return [Paragraph([Text(toxicity["label"], True), small(marks, "warning")]), small(said)]


def _number(model: Entry, side: str) -> list[Block]:
    status = model["status"]
    if profile.has_risk(model):
        is_long = bool(side) and status == "partial"
        number = Text(risk_text(model), status == "ok", size="normal" if is_long else "large")
    else:
        number = Text(risk_text(model), tone="warning", size="small" if side else "normal")
    lines: list[Block] = [Paragraph([small(f"{side} " if side else ""), number])]
    return [*lines, small(interval_text(model))] if interval_text(model) else lines


def _bar(model_id: str, entry: Entry, height: float) -> list[Block]:
    model, triage = entry["models"][model_id], entry["triage"]
    if not profile.has_risk(model):
        return [Figure(risk_bar(None, width=100, height=height))]
    threshold = triage["threshold"] if triage and triage["model"] == model_id else None
    bar = risk_bar(
        model["ntcp"],
        model["ntcp_range"],
        interval=model["ntcp_interval"],
        threshold=threshold,
        width=100,
        height=height,
    )
    before = model["ntcp_uncalibrated"]
    return [Figure(bar), *([] if before is None else [small(f"{percent(before)} uncalibrated")])]


def _lever(model: Entry) -> list[Block]:
    return [
        Paragraph([small(f"{label} ", "plain"), small(points.replace(" ", "\xa0"))])
        for label, points in best_to_spare(model)
    ]


def _others(toxicity: Entry, entry: Entry, notes: Notes, remedies: Remedies) -> list[Block]:
    lines: list[Block] = []
    models = [entry["models"][key] for key in toxicity["models"] if key not in toxicity["lead"]]
    for model in filter(profile.has_risk, models):
        interval = f" ({interval_text(model)})" if interval_text(model) else ""
        number = Text(risk_text(model), model["status"] == "ok", size="small")
        name = small(f"{interval} {model['title']} ({short_source(model['citation'])})")
        lines.append(Paragraph([number, name, small(_marks([model], notes, remedies), "warning")]))
    if without := [model for model in models if not profile.has_risk(model)]:
        sources = ", ".join(dict.fromkeys(short_source(model["citation"]) for model in without))
        marks = small(_marks(without, notes, remedies), "warning")
        lines.append(Paragraph([small(f"No number: {sources}"), marks]))
    return lines


def _row(toxicity: Entry, entry: Entry, notes: Notes, remedies: Remedies) -> list[Block]:
    leads = {key: entry["models"][key] for key in toxicity["lead"]}
    is_pair = len(leads) > 1
    return [
        _name(toxicity, entry, _marks(list(leads.values()), notes, remedies)),
        [line for model in leads.values() for line in _number(model, _side(model, entry) * is_pair)],
        [line for key in leads for line in _bar(key, entry, 14 if is_pair else 20)],
        [line for model in leads.values() for line in _lever(model)],
        _others(toxicity, entry, notes, remedies),
    ]


def _key(models: Sequence[Entry]) -> str:
    """How to read those marks that the table has."""
    parts = {
        "A range spans what is unknown; it is no confidence interval.": "ntcp_range",
        "A 95% CI is the uncertainty of the model's coefficients.": "ntcp_interval",
        "Spare: the organ in which 1 Gy less lowers that risk most.": "levers",
        "Extrapolations, which are not risks, stand with the models at the end.": "ntcp_extrapolated",
    }
    return " ".join(text for text, key in parts.items() if any(model[key] for model in models))


def risk_table(entry: Entry, remedies: Remedies) -> list[Block]:
    """The table, with the numbered remarks on its risks and a key to it."""
    models = [entry["models"][key] for key in profile.shown_models(entry)]
    shared = profile.shared_remarks(entry, remedies)
    texts = dict.fromkeys(t for model in models for t in profile.remarks(model, remedies) if t not in shared)
    notes = {text: number for number, text in enumerate(texts, start=1)}
    rows = [_row(toxicity, entry, notes, remedies) for toxicity in profile.shown_toxicities(entry).values()]
    under: list[Block] = [small(f"[{number}] {text}", "warning") for text, number in notes.items()]
    minor = "" if profile.unknowns(entry) else explain(profile.every_unknown(entry), remedies)
    under += [small(text) for text in (profile.quiet_line([entry]), minor, _key(models)) if text]
    lead_in = [Paragraph([Text("For every risk: ", True, "warning"), " ".join(shared)])] if shared else []
    # The toxicity, the number and the bar always stand; a later column only where a row fills it.
    kept = [column for column in range(len(_HEADER)) if column < 3 or any(row[column] for row in rows)]
    header, widths = [_HEADER[c] for c in kept], [_WIDTHS[c] for c in kept]
    return [*lead_in, Table(header, [[row[c] for c in kept] for row in rows], "lrlll", widths), under]
