"""What the scripts need of a planning system. Each system has one small adapter to this."""

from abc import ABC, abstractmethod
from contextlib import contextmanager
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence

# Less of a structure than this inside the dose grid, and its DVH is not to be trusted.
WHOLE = 0.99
NO_TARGET_OBJECTIVE = "The plan has no objective that raises a target's dose. Optimise it as usual first."


class ScriptError(Exception):
    """Something that the planner can mend. The message gives the cause and the remedy."""


@contextmanager
def failing_as(what: str, clean_up: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Turns a planning system's own exception, whose class is not documented, into a message."""
    try:
        yield
    except Exception as error:
        clean_up()
        cause = str(error).strip().partition("\n")[0]
        raise ScriptError(f"{what}: {cause}") from error


class Curve(NamedTuple):
    """A cumulative DVH of the course, from 1 down to 0. `coverage` is the share inside the dose grid."""

    dose_gy: List[float]
    fraction: List[float]
    volume_cc: float
    coverage: float = 1.0

    def dose_at(self, percent: float) -> float:
        """The dose that this much of the volume reaches; for 0, the maximum."""
        # Just under the share, since systems round 100% down.
        wanted = percent / 100 * self.fraction[0] * (1 - 1e-6)
        n = next((n for n, fraction in enumerate(self.fraction) if fraction <= wanted), None)
        if not n:
            return self.dose_gy[-1 if n is None else 0]
        share = (self.fraction[n - 1] - wanted) / (self.fraction[n - 1] - self.fraction[n])
        return self.dose_gy[n - 1] + share * (self.dose_gy[n] - self.dose_gy[n - 1])


class Objective(NamedTuple):
    """A stock objective, on course dose.

    kind: "max_eud" (`parameter` is the exponent a; 1 is the mean), "min_dvh" (`parameter` is the percent of
    the volume) or "max_dose". `weight` is per Gy² and relative to the plan's strongest target objective.
    """

    kind: str
    roi: str
    dose_gy: float
    weight: float
    parameter: float = 0.0

    def __str__(self) -> str:
        wording = {
            "max_eud": "mean at most" if self.parameter == 1 else f"gEUD (a = {self.parameter:.3g}) at most",
            "min_dvh": f"D{self.parameter:g} at least",
            "max_dose": "maximum at most",
        }
        return f"{self.roi}: {wording[self.kind]} {self.dose_gy:.2f} Gy"


class Roles(NamedTuple):
    """The structures that matter: those to score, the targets, the serial organs and the body outline."""

    organs: Sequence[str]
    targets: Sequence[str]
    serial: Sequence[str]
    outline: Optional[str]


class Plan(ABC):
    """A plan with a dose. Nothing here changes it, saves it or approves it."""

    label: str

    @abstractmethod
    def curve(self, roi: str) -> Optional[Curve]:
        """None if the system has no DVH for the structure."""

    @abstractmethod
    def optimised_copy(self, objectives: Sequence[Objective]) -> "Plan":
        """A new plan, optimised on the planner's objectives and these, which replace any added earlier."""

    @abstractmethod
    def discard(self) -> None:
        """Give up a plan that `optimised_copy` made."""


class Facts(NamedTuple):
    """What the node is told beside the DVHs. `phases` counts the beam sets that the dose sums."""

    patient_id: str
    sex: str
    birth_date: Any
    fractions: int
    is_ion: bool
    phases: int = 1


class VendorPlan(Plan):
    """A plan in a system that asks a node for its NTCP."""

    @abstractmethod
    def facts(self) -> Facts:
        """Raises ScriptError if the plan has no usable dose."""

    @abstractmethod
    def roi_types(self) -> Dict[str, str]:
        """Each contoured structure's DICOM type in capitals, such as PTV or EXTERNAL."""

    @abstractmethod
    def handover(self) -> str:
        """For the loop's result: how the planner takes it over."""
