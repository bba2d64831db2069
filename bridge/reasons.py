"""Why there is no number, as values. Each interface adds its own remedy, in its own words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal[
    # The subject is an organ's key.
    "organ_missing",
    "organ_ambiguous",
    "organ_unusable",
    "organ_empty",
    "organ_removed",
    "organ_estimated",
    # The subject is a covariate's key.
    "covariate_unknown",
    "covariate_unmodelled",
    # The subject is the covariate or metric that is out of range, or "fractions".
    "unlike_cohort",
    # The subject is the name of the argument that would settle it.
    "choice_needed",
    # These have no subject.
    "fractions_unknown",
    "rbe_unstated",
    "dose_doubtful",
    "several_phases",
    "plan_unlinked",
    "plan_absent",
    "course_undecided",
    "delivered_unknown",
    "part_of_course",
    "reirradiation",
    "new_anatomy",
    "other",
]
# What an interface tells its users to do about each kind. "{subject}" stands for the subject.
Remedies = Mapping[Kind, str]


@dataclass(frozen=True)
class Reason:
    """One cause of a missing or uncertain number.

    `text` states the fact in plain words, and names no option or key. `subject` is the key of the organ or
    covariate that it is about, and `label` is that subject as people write it. `offered` holds the names
    of structures that the user might mean.
    """

    kind: Kind
    text: str
    subject: str = ""
    label: str = ""
    offered: tuple[str, ...] = ()

    @classmethod
    def unknown(cls, key: str, label: str) -> Reason:
        """That a covariate is unknown."""
        return cls("covariate_unknown", f"{label} is unknown.", key, label)

    def to_dict(self) -> dict[str, Any]:
        """The reason as a result's JSON holds it."""
        return vars(self) | {"offered": list(self.offered)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Reason:
        """The reverse of `to_dict`."""
        return cls(**{**stored, "offered": tuple(stored["offered"])})


def in_sentence(label: str) -> str:
    """A label as it stands inside a sentence: "Left parotid" gives "left parotid", and "HPV" stays."""
    return label[:1].lower() + label[1:] if label[1:2].islower() else label


def quoted(names: Iterable[str]) -> str:
    """Names in quotes, joined by "and"."""
    return " and ".join(map(repr, names))


def explain(reasons: Iterable[Reason], remedies: Remedies | None = None) -> str:
    """Reasons as sentences, each followed by the interface's remedy. Unknown covariates share one.

    >>> missing = Reason("organ_missing", "No larynx was found.", "larynx", "Larynx")
    >>> explain([missing], {"organ_missing": "Choose it with --organ {subject}=NAME."})
    'No larynx was found. Choose it with --organ larynx=NAME.'
    """
    distinct = list(dict.fromkeys(reasons))
    unknown = [reason for reason in distinct if reason.kind == "covariate_unknown"]
    told = [reason for reason in distinct if reason.kind != "covariate_unknown"]
    if unknown:
        labels = ", ".join(in_sentence(reason.label) for reason in unknown)
        told.append(Reason("covariate_unknown", f"Unknown: {labels}.", ", ".join(r.subject for r in unknown)))
    sentences = []
    for reason in told:
        sentences += [reason.text, (remedies or {}).get(reason.kind, "").replace("{subject}", reason.subject)]
    # A remedy that several reasons share stands once, after the last of them.
    return " ".join(reversed(dict.fromkeys(filter(None, reversed(sentences)))))


def reasons_entry(reasons: Iterable[Reason], remedies: Remedies | None = None) -> dict[str, Any]:
    """The two keys of a JSON entry: "reason", in words and with the remedies, and "reasons", as values."""
    reasons = list(reasons)
    return {"reason": explain(reasons, remedies) or None, "reasons": [reason.to_dict() for reason in reasons]}
