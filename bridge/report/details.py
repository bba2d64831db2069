"""The sections after page one. Like the summary's, they need only a result's entry."""

from collections.abc import Sequence

from bridge.report.blocks import Block, SideBySide, Table, Text, small
from bridge.report.figures import term_figures
from bridge.report.profile import extrapolation_notes, shown_models
from bridge.report.wording import Entry, best_to_spare, dose_range, interval_text, percent, risk_text

# A chart of a model with this many terms is as tall as four of the others.
_MANY_TERMS = 15
# So many of the last sources stay with the provenance, which would else be left alone on a last page.
_WITH_PROVENANCE = 3


def terms(entry: Entry) -> list[Block]:
    """A chart of each additive model's terms, with a guide to reading them; nothing if there is none."""
    charts = term_figures(entry)
    if not charts:
        return []
    guide = (
        "Each bar is a term's share of the score, before any recalibration: to the right it raises the risk. "
        "A standardised term counts from the cohort's average patient, and any other from zero. "
        "An outlined bar spans what is unknown."
    )
    tall = [chart for key, chart in charts.items() if len(entry["models"][key]["terms"]) >= _MANY_TERMS]
    short = [chart for chart in charts.values() if chart not in tall]
    cells: list[Block] = []
    for chart in tall:
        cells += [chart, SideBySide(short[:4], (1,))] if short else [chart]
        short = short[4:]
    cells += short
    return [SideBySide(cells), small(guide)]


def estimates(entry: Entry) -> list[Block]:
    """A table of each estimated organ's ranges; nothing if no organ is estimated."""
    rows: list[list[Block]] = []
    for organ in entry["organs"].values():
        if organ["estimate"]:
            ranges = organ["estimate"]["ranges"].items()
            rows.append([organ["label"], " · ".join(_estimated(name, bounds) for name, bounds in ranges)])
    header = [
        "Organ",
        "Range over the plausible contours. V is the volume at or above so many cGy per fraction",
    ]
    return [Table(header, rows, "ll", (1, 4), size="small")] if rows else []


def _estimated(metric: str, bounds: Sequence[float]) -> str:
    name, _, unit = metric.removesuffix("]").partition("[")
    return f"{name} {dose_range(bounds)}{f' {unit}' if unit.strip('%') else '%'}".replace(" ", "\xa0")


def _model_row(model_id: str, model: Entry) -> list[Block]:
    lines: list[Block] = [model["endpoint"], small(model["checksum"])]
    if (beyond := model["ntcp_extrapolated"]) is not None:
        said = [f"Extrapolates to {percent(beyond)}, which is not a risk.", *extrapolation_notes(model)]
        lines.append(small(" ".join(said), "warning"))
    outcome: list[Block] = [
        risk_text(model) + (f" ({interval})" if (interval := interval_text(model)) else "")
    ]
    outcome += [small(f"{label}: {points}") for label, points in best_to_spare(model)]
    return [[model["title"], small(model_id)], lines, outcome]


def models(entry: Entry) -> list[Block]:
    """Each model's source, caveats, endpoint, checksum and result. Those of one source stand together."""
    families: dict[tuple[str, ...], list[list[Block]]] = {}
    shown = shown_models(entry)
    for model_id in shown:
        model = entry["models"][model_id]
        families.setdefault((model["citation"], *model["caveats"]), []).append(_model_row(model_id, model))
    guide = (
        "Under each endpoint is the SHA-256 checksum of the model's content. Under each risk is the best "
        "organ to spare, in points per Gy."
    )
    if rest := [model["title"] for key, model in entry["models"].items() if key not in shown]:
        guide += f" Not run, since none of their organs is drawn: {'; '.join(rest)}."
    blocks: list[Block] = [SideBySide([small(guide)], (1,), stays_with_next=True)]
    for place, ((citation, *caveats), rows) in enumerate(families.items(), start=1):
        notes = [small(" ".join(caveats))] if caveats else []
        table = Table([], rows, "llr", (11, 30, 11), ruled=False, size="small")
        lines: list[Block] = [Text(citation, True, "accent", "small"), *notes, table]
        blocks.append(SideBySide([lines], (1,), stays_with_next=place > len(families) - _WITH_PROVENANCE))
    return blocks
