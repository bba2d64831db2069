"""How risks and names are written, the same in every report and page."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from bridge import __version__
from bridge.reasons import Reason, Remedies, in_sentence

# A result as `Result.to_dict(curves=True)` gives it and result.json holds it, or a part of one.
Entry = Mapping[str, Any]

TITLE = "NTCP report"
COMPARISON_TITLE = "Plan comparison"
SOFTWARE = f"ntcp-bridge {__version__}"
DISCLAIMER = "Decision support for research and local validation. Not a cleared medical device."
NO_ORGANS = (
    "None of the organs that the models need was found. If this is a head-and-neck plan, contour them, or "
    "choose each one's structure."
)
# What a reader of the PDF or the SR can do. Neither knows how it was made, so they name no option.
REPORT_REMEDIES: Remedies = {
    "organ_missing": "Contour it, or choose its structure on the case page.",
    "organ_ambiguous": "Rename all but one, or choose one on the case page.",
    "covariate_unknown": "For one number, enter the values on the case page or in the clinical table.",
    "fractions_unknown": "Send the RT Plan too, or state the number of fractions.",
    "organ_estimated": "For one number, contour it, or correct the draft structure set and send that.",
    "course_undecided": "On the case page, say whether these plans are one course, and how many fractions of "
    "each were delivered.",
    "plan_absent": "If that dose is no part of the course, say so on the case page.",
    "delivered_unknown": "On the case page, state how many fractions of each plan were delivered.",
    "part_of_course": "Use the report of the whole course.",
    "reirradiation": "Judge the risk clinically, from the doses of both courses.",
    "rbe_unstated": "If this dose does include the RBE, a physicist can say so in the clinic's settings.",
}

# Controls and non-characters, which XML, PDF/A and DICOM refuse, and overrides that mirror what follows.
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def one_line(text: str) -> str:
    """The text with a space for each line break, control character and direction override."""
    return _NOT_TEXT.sub(" ", text)


def percent(probability: float) -> str:
    """A probability in whole percent, which is as fine as the models are right; never 0% or 100%."""
    if probability < 0.005:
        return "<1%"
    return ">99%" if probability >= 0.995 else f"{probability:.0%}"


def percent_range(bounds: Sequence[float]) -> str:
    """A range in whole percent, as "23 to 49%"; or "about 2%" where they round alike."""
    low, high = map(percent, bounds)
    if low == high:
        return f"about {low}" if low[0].isdigit() else low
    return f"{low.removesuffix('%')} to {high}"


def person_name(dicom_name: str) -> str:
    """`Family^Given^Middle` as `Family, Given Middle`, with the name in other scripts in brackets."""
    forms = []
    for group in dicom_name.split("="):
        family, *others = (part.strip() for part in group.split("^"))
        forms.append(", ".join(filter(None, [family, " ".join(filter(None, others))])))
    first, *rest = [form for form in forms if form] or [""]
    return f"{first} ({'; '.join(rest)})" if rest else first


def risk_text(model: Entry) -> str:
    """What stands where a model's risk would, from its entry in a result."""
    if model["status"] == "ok":
        return percent(model["ntcp"])
    if model["status"] == "partial":
        return percent_range(model["ntcp_range"])
    return covariate_text(model["status"]).capitalize()


def interval_text(model: Entry) -> str:
    """A model's 95% interval, written so that it cannot be taken for a range; empty where it has none."""
    if not model["ntcp_interval"]:
        return ""
    return "95% CI " + "\N{EN DASH}".join(percent(end).removesuffix("%") for end in model["ntcp_interval"])


def _points_per_gy(lever: Entry) -> str:
    """The fall in risk for each Gy, in percentage points: one figure, or a range."""
    shares = lever["per_gy_range"] if lever["per_gy"] is None else [lever["per_gy"]]
    ends = (f"{100 * share:.1f}" if share >= 0.0005 else "<0.1" for share in shares)
    return " to ".join(dict.fromkeys(ends))


def best_to_spare(model: Entry) -> list[tuple[str, str]]:
    """The label and points per Gy of the best organ and, while one may not count at all, of the next.

    Which parotid counts, for one, may depend on the tumour's unknown side.
    """
    best: list[tuple[str, str]] = []
    for lever in model["levers"]:
        best.append((f"or {in_sentence(lever['label'])}" if best else lever["label"], _points_per_gy(lever)))
        if lever["per_gy"] is not None or lever["per_gy_range"][0] > 0:
            break
    return best


def dose_range(bounds: Sequence[float]) -> str:
    """The bounds of an estimated dose or volume, in whole units, as "41 to 52"."""
    return f"{math.floor(bounds[0] + 1e-6)} to {math.ceil(bounds[1] - 1e-6)}"


def by_whom(organ: Entry) -> str:
    """Who chose an organ's structure or stated its removal, in brackets after a space; or nothing."""
    return f" ({origin_text(organ['origin'])})" if organ["origin"] else ""


def date_text(dicom_date: str) -> str:
    """YYYYMMDD as YYYY-MM-DD."""
    return f"{dicom_date[:4]}-{dicom_date[4:6]}-{dicom_date[6:]}"


def reasons_of(part: Entry) -> list[Reason]:
    """The reasons of a model or an organ, from its part of an entry."""
    return [Reason.from_dict(reason) for reason in part["reasons"]]


def origin_text(origin: str) -> str:
    """Where a covariate's value came from, as a report says it."""
    return "command" if origin.startswith("--") else origin


def source_name(citation: str) -> str:
    """The start of a citation, as "Smith et al. 2023"."""
    return re.split("[,:;]", citation)[0]


def short_source(citation: str) -> str:
    """The shortest name of a citation: its acronym, or its first author and year, as "Smith 2023"."""
    name = source_name(citation)
    acronym = re.search(r"\(([A-Z]{2,})\)$", name)
    return acronym[1] if acronym else name.replace(" et al.", "")


def covariate_text(value: str | float) -> str:
    """A covariate's value as people read it."""
    return value.replace("_", " ") if isinstance(value, str) else f"{round(value, 4):g}"
