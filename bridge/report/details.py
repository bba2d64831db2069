"""The sections after page one. Like the summary's, they need only a result's entry."""

from bridge.dose.metric import LEVELS_CGY, MOMENTS, SUMMARY_NAMES
from bridge.evaluation import TUBE_MODEL
from bridge.ntcp.matching import MUCOSA
from bridge.report.blocks import Block, Grid, Heading, Table, Text, small
from bridge.report.figures import term_figures
from bridge.report.wording import Entry, percent, risk_text


def _cell(value: float | None, form: str = ".1f") -> Text:
    return small("n/a" if value is None else format(value, f"z{form}"), "plain")


def metrics(entry: Entry) -> list[Block]:
    rows = [
        [small(name, "plain"), *(_cell(structure[metric]) for metric in SUMMARY_NAMES)]
        for name, structure in entry["structures"].items()
    ]
    header = ["Structure", *(name.replace("[", " (").replace("]", ")") for name in SUMMARY_NAMES)]
    blocks: list[Block] = [Table(header, rows, "lrrrr", (3, 1, 1, 1, 1))]
    roi = entry["organs"][MUCOSA]["roi"]
    if values := entry["structures"].get(roi, {}).get("per_fraction"):
        rows = [
            [small(label, "plain"), *(_cell(values[f"{label[0]}{level}"]) for level in LEVELS_CGY)]
            for label in ("Volume (%)", "Length (%)", "Circumference (%)")
            if f"{label[0]}20" in values
        ]
        align, widths = "l" + "r" * len(LEVELS_CGY), (2.1,) + (1,) * len(LEVELS_CGY)
        header = ["At or above cGy", *map(str, LEVELS_CGY)]
        blocks += [Heading(f"{roi}, per fraction", 2), Table(header, rows, align, widths)]
        if "eta001" in values:
            moments = [small("eta", "plain"), *(_cell(values[f"eta{powers}"], ".3f") for powers in MOMENTS)]
            blocks.append(Table(["Moment", *MOMENTS], [moments], align, widths))
    return blocks


def terms(entry: Entry) -> list[Block]:
    charts = term_figures(entry)
    if not charts:
        return []
    guide = (
        "Each bar is a term's share of the model's score, before any recalibration: to the right it raises "
        "the risk. Dean's terms count from the cohort's average patient, and LIPP's from no dose and no "
        "complaints. An outlined bar spans the unknown covariates. The parotid flow models have one input only."
    )
    cells: list[Block] = list(charts.values())
    if TUBE_MODEL in charts:  # as tall as two of the others
        cells[1:3] = [Grid(cells[1:3], (1,))]
    return [small(guide), Grid(cells)]


def models(entry: Entry) -> list[Block]:
    """Endpoints, sources, caveats and checksums. Models that share a source are listed together."""
    families: dict[tuple[str, ...], list[list[Block]]] = {}
    for model_id, model in entry["models"].items():
        value: list[Block] = [small(risk_text(model), "plain")]
        if model["ntcp_extrapolated"] is not None:
            value.append(small(f"Extrapolates to {percent(model['ntcp_extrapolated'])}, which is not a risk"))
        described = [small(model["endpoint"], "plain"), small(f"SHA-256 {model['checksum']}")]
        family = families.setdefault((model["citation"], *model["caveats"]), [])
        family.append([small(model_id, "plain"), described, value])
    blocks: list[Block] = []
    for (citation, *caveats), rows in families.items():
        notes = [small(caveat, "warning") for caveat in caveats]
        blocks += [Heading(citation, 2), *notes, Table([], rows, "llr", (1, 4, 1.1))]
    return blocks
