"""Everything that one run of the checks found."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from importlib.metadata import version
from itertools import chain
from typing import Any

from bridge import __version__
from bridge.commissioning.check import Check, Section
from bridge.commissioning.estimates import EstimateTrials
from bridge.commissioning.models import worked_values
from bridge.commissioning.own_case import OwnCase
from bridge.errors import InputProblem
from bridge.ntcp.model import Model

_LIBRARIES = ("numpy", "scipy", "pydicom", "pynetdicom", "pydantic", "orjson", "typst")


def versions() -> dict[str, str]:
    """The versions of this software, of Python, of the system and of the main libraries."""
    system = {"ntcp-bridge": __version__, "Python": platform.python_version(), "System": platform.platform()}
    return system | {name: version(name) for name in _LIBRARIES}


@dataclass(frozen=True)
class Record:
    """What one run of the checks found."""

    phantoms: Sequence[Section]
    models: Sequence[Section]
    own_cases: Sequence[OwnCase]
    # The models that the clinic reports, and its own among them.
    reported_models: Sequence[Model]
    site_models: Sequence[Model]
    # Input that could not be compared. It fails the record, since a check that was asked for did not run.
    problems: Sequence[InputProblem]
    estimates: EstimateTrials = field(default_factory=EstimateTrials)
    node: Sequence[Section] = ()
    created: datetime = field(default_factory=lambda: datetime.now().astimezone())

    @property
    def sections(self) -> list[Section]:
        """The checks that need no case of the clinic's own."""
        return [*self.phantoms, *self.models, *self.node]

    @property
    def unchecked_models(self) -> list[Model]:
        """The reported models whose files have no worked values."""
        return [model for model in self.reported_models if not worked_values(model)]

    @property
    def compared_models(self) -> list[str]:
        """The models whose NTCP was compared on a case of the clinic's own."""
        return list(dict.fromkeys(model_id for own in self.own_cases for model_id in own.compared_models))

    @property
    def scope(self) -> list[str]:
        """A sentence that counts the compared models and names the rest; none if no model was compared."""
        if not (compared := self.compared_models):
            return []
        text = (
            f"NTCP was compared on the clinic's own cases for {len(compared)} of {len(self.reported_models)}"
        )
        others = ", ".join(model.id for model in self.reported_models if model.id not in compared)
        return [f"{text} models, but not for {others}." if others else f"{text} models."]

    def _step_to_compare_more(self) -> str:
        """Empty if some NTCP was compared, and no other lacks only the planning system's DVHs."""
        compared = self.compared_models
        lacking = (
            names for own in self.own_cases for key, names in own.lacking_dvhs.items() if key not in compared
        )
        if listed := ", ".join(dict.fromkeys(chain.from_iterable(lacking))):
            return f"Export the planning system's DVHs of {listed} too."
        if compared:
            return ""
        if self.own_cases:
            return (
                "No model gave a risk on both sets of DVHs: add a head-and-neck case with its organs drawn."
            )
        if self.estimates.tried and not self.problems:
            return "The RT Dose holds no DVHs. Give the planning system's with --dvh."
        return "Run it again with an export, and the planning system's DVHs for it."

    @property
    def gaps(self) -> list[str]:
        """What the record does not show though it could, and how to add it."""
        gaps = []
        if step := self._step_to_compare_more():
            extent = "Not every" if self.compared_models else "No"
            gaps.append(f"{extent} NTCP was compared on a case of the clinic's own. {step}")
        if listed := ", ".join(f"{model.id} ({model.checksum[:16]})" for model in self.unchecked_models):
            gaps.append(f"These models are not checked: {listed}. Add worked values to their files.")
        return gaps

    @property
    def parts(self) -> list[tuple[str, list[Check]]]:
        """Each part's title and checks, in the order of the PDF."""
        sections = [(section.title, section.checks) for section in self.sections]
        return sections + [(f"Own case {own.case.plan_label}".strip(), own.checks) for own in self.own_cases]

    @property
    def failures(self) -> list[InputProblem]:
        """The input that could not be compared, then every failed check."""
        failed = [(title, check) for title, checks in self.parts for check in checks if not check.passed]
        return [*self.problems, *(InputProblem(title, check.shortfall) for title, check in failed)]

    @property
    def verdict(self) -> str:
        """PASSED, PASSED IN PART where there are `gaps`, or FAILED, with the count of checks."""
        checks = [check for _, checks in self.parts for check in checks]
        count = f"{sum(check.passed for check in checks)} of {len(checks)} checks are within tolerance"
        refused = ", but some input could not be compared" if self.problems else ""
        word = "FAILED" if self.failures else "PASSED IN PART" if self.gaps else "PASSED"
        return f"{word}: {count}{refused}."

    def to_dict(self) -> dict[str, Any]:
        """The record as the JSON of `commission` holds it."""
        return {
            "passed": not self.failures,
            "own_ntcp_compared": bool(self.compared_models),
            "compared_models": self.compared_models,
            "unchecked_models": [model.id for model in self.unchecked_models],
            "created": self.created.isoformat(timespec="seconds"),
            "versions": versions(),
            "sections": [section.to_dict() for section in self.sections],
            "site_models": {model.id: model.checksum for model in self.site_models},
            "cases": [own.to_dict() for own in self.own_cases],
            "estimates": self.estimates.to_dict(),
        }
