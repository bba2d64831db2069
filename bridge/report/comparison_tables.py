"""The tables of a comparison. A gain is always the reference's value minus the other plan's."""

from collections.abc import Mapping, Sequence

from bridge.decisions.compare import COVERAGE, NOTABLE_GY, Difference, Plan
from bridge.decisions.shown_gains import shown_gain, shown_gains
from bridge.ntcp.thresholds import ThresholdTest
from bridge.report import profile
from bridge.report.blocks import Block, Paragraph, Table, Text, Tone, small
from bridge.report.decision import peak_name
from bridge.report.wording import Entry, dose_range, risk_text, short_source

_MOST_TARGETS = 4
_VERDICTS = {"met": "met", "not_met": "not met", "undecided": "undecided", "not_evaluated": "not evaluated"}
# The plans by name, the reference first; and the others' differences from it.
Plans = Mapping[str, Plan]
Others = Mapping[str, Difference]


def _table(header: Sequence[str], rows: Sequence[Sequence[Block]], first: float) -> Table:
    rest = len(header) - 1
    return Table(header, rows, "l" + "r" * rest, (first, *(1,) * rest), size="small")


def _points(other: Difference, models: tuple[str, ...]) -> list[float]:
    """The gain of a model or a tested sum, as shown wherever it stands: one figure, a range or none."""
    tests = other.protons.tests
    test = next((test for test in tests if test.models == models), None)
    if test and test.gain is not None:
        return [shown_gains([(t.models, t.gain, t.threshold) for t in tests if t.gain is not None])[models]]
    if test:
        return [shown_gain(gain, test.threshold) for gain in test.gain_range or ()]
    change = other.models[models[0]]
    deltas = reversed(change.delta_range or ()) if change.delta_ntcp is None else [change.delta_ntcp]
    return [round(-100 * delta, 1) for delta in deltas]


def _signed(values: Sequence[float], bold: bool = False) -> Text:
    text = " to ".join(dict.fromkeys(f"{value:+.1f}" if value else "0.0" for value in values))
    tone: Tone = "good" if values and min(values) > 0 else "bad" if values and max(values) < 0 else "plain"
    return Text(text, bold, tone)


def _gain(other: Difference, model_id: str, bold: bool) -> list[Block]:
    cell: list[Block] = [_signed(_points(other, (model_id,)), bold)]
    if interval := other.models[model_id].delta_interval:
        cell.append(small(f"95% CI {-100 * interval[1]:z.1f}, {-100 * interval[0]:z.1f}"))
    return cell


def _header(first: str, plans: Plans, change: str) -> list[str]:
    """With one other plan there is room for its own values too."""
    reference, *others = plans
    if len(others) == 1:
        return [first, reference, *others, change]
    return [first, reference, *(f"{change}: {name}" for name in others)]


def risks(plans: Plans, others: Others, entries: Sequence[Entry]) -> Table:
    """Each risk under the reference and its gain in each other plan, by toxicity, with the leads in bold."""
    first, rows = entries[0], []
    shown = {key for entry in entries for key in profile.shown_toxicities(entry)}
    for toxicity in (toxicity for key, toxicity in first["toxicities"].items() if key in shown):
        for key in dict.fromkeys([*toxicity["lead"], *toxicity["models"]]):
            models, is_lead = [entry["models"][key] for entry in entries], key in toxicity["lead"]
            if not is_lead and all(model["status"] == "not_evaluated" for model in models):
                continue
            source = small(f" ({short_source(models[0]['citation'])})")
            row: list[Block] = [Paragraph([Text(models[0]["title"], is_lead), source])]
            row += [risk_text(model) for model in models[: 2 if len(plans) == 2 else 1]]
            rows.append([*row, *(_gain(other, key, is_lead) for other in others.values())])
    return _table(_header("Outcome", plans, "Gain"), rows, 3.4 if len(plans) < 4 else 2.2)


def _test(other: Difference, test: ThresholdTest) -> Paragraph:
    stressed = test.verdict if other.protons.applies else None
    tone: Tone = "good" if stressed == "met" else "warning" if stressed == "undecided" else "muted"
    verdict = Text(" " + _VERDICTS[test.verdict].replace(" ", "\xa0"), stressed == "met", tone)
    return Paragraph([_signed(_points(other, test.models)).text, verdict])


def thresholds(others: Others) -> Table:
    """Each threshold for protons, with each plan's gain and verdict."""
    rows: list[list[Block]] = [
        [tests[0].label, f"{100 * tests[0].threshold:g}", *map(_test, others.values(), tests)]
        for tests in zip(*(other.protons.tests for other in others.values()), strict=True)
    ]
    verdicts = [Text(_VERDICTS[other.protons.verdict], other.protons.applies) for other in others.values()]
    rows.append([Text("Any one of these", True), "", *verdicts])
    widths = (2.3, 0.62, *(1.35,) * len(others))
    return Table(["Gain in points", "Needed", *others], rows, "lr" + "r" * len(others), widths, size="small")


def _mean(entry: Entry, key: str) -> tuple[float | None, str]:
    organ = entry["organs"][key]
    if organ["estimate"]:
        return None, f"{dose_range(organ['estimate']['ranges']['Mean[Gy]'])}, estimated"
    if organ["reasons"] or not organ["roi"]:
        return None, "removed" if organ["how"] == "removed" else "no number"
    mean_gy = round(entry["structures"][organ["roi"]]["Mean[Gy]"], 1)
    return mean_gy, f"{mean_gy:.1f}"


def organ_means(plans: Plans, entries: Sequence[Entry]) -> Table:
    """Each drawn organ's mean dose in each plan and, for one other plan, the dose that it spares."""
    rows = []
    for key, organ in entries[0]["organs"].items():
        if all(profile.is_undrawn(entry["organs"][key]) for entry in entries):
            continue
        (before_gy, after_gy, *_), texts = zip(*(_mean(entry, key) for entry in entries), strict=True)
        row: list[Block] = [organ["label"], *texts]
        if len(plans) == 2:
            row.append(_signed([] if None in (before_gy, after_gy) else [round(before_gy - after_gy, 1)]))
        rows.append(row)
    spared = ["Saved"] if len(plans) == 2 else []
    return _table(["Mean dose (Gy)", *plans, *spared], rows, 2.1)


def shown_targets(reference: Plan, others: Others) -> list[str]:
    """A few targets: those that lose coverage, then PTVs, then the rest."""

    def rank(name: str) -> tuple[float, bool]:
        changes_gy = (gy for other in others.values() for gy in other.coverage_gy.get(name, {}).values())
        worst_gy = min(changes_gy, default=0)
        return worst_gy if worst_gy < -NOTABLE_GY else 0, "ptv" not in name.casefold()

    usable = [name for name, doses in reference.targets.items() if doses[COVERAGE[0]] is not None]
    shown = sorted(usable, key=rank)[:_MOST_TARGETS]
    return [name for name in usable if name in shown]


def _dose(dose_gy: float, worse_by_gy: float) -> Text:
    return Text(f"{dose_gy:.1f}", True, "bad") if worse_by_gy > NOTABLE_GY else Text(f"{dose_gy:.1f}")


def coverage(plans: Plans, others: Others, targets: Sequence[str]) -> Table:
    """The targets' coverage and the highest dose in each plan, in red where notably worse."""
    reference = next(iter(plans.values()))
    rows: list[list[Block]] = []
    for target in targets:
        row: list[Block] = [target, " / ".join(f"{reference.targets[target][m]:.1f}" for m in COVERAGE)]
        for other in others.values():
            if change_gy := other.coverage_gy.get(target):
                first, second = (_dose(other.plan.targets[target][m], -change_gy[m]) for m in COVERAGE)
                row.append(Paragraph([first, " / ", second]))
            else:
                row.append(small("no number", "warning"))
        rows.append(row)
    label = peak_name(plan.case for plan in plans.values()).capitalize()
    peaks = (_dose(other.plan.case.peak_gy, other.peak_gy) for other in others.values())
    rows.append([label, f"{reference.case.peak_gy:.1f}", *peaks])
    return _table(["D98 / D95 (Gy)", *plans], rows, 1.3)
