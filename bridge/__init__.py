"""Head-and-neck NTCP from radiotherapy plans."""

from typing import TYPE_CHECKING

from bridge.lazy import lazy_getattr

__version__ = "0.1.0"

if TYPE_CHECKING:
    from bridge.case import Case, Patient
    from bridge.decisions.compare import compare
    from bridge.decisions.escalate import escalate
    from bridge.dose.dvh import Dvh
    from bridge.errors import InputError
    from bridge.evaluation.evaluate import evaluate
    from bridge.inputs.loading import load, load_pair
    from bridge.inputs.summing import combine
    from bridge.optimise.cost import NtcpCost
    from bridge.settings import Settings

# Imported on first use, so that a command pays only for the libraries that it needs.
_MODULES = {
    "Case": "case",
    "Dvh": "dose.dvh",
    "InputError": "errors",
    "NtcpCost": "optimise.cost",
    "Patient": "case",
    "Settings": "settings",
    "combine": "inputs.summing",
    "compare": "decisions.compare",
    "escalate": "decisions.escalate",
    "evaluate": "evaluation.evaluate",
    "load": "inputs.loading",
    "load_pair": "inputs.loading",
}

__all__ = [
    "Case",
    "Dvh",
    "InputError",
    "NtcpCost",
    "Patient",
    "Settings",
    "combine",
    "compare",
    "escalate",
    "evaluate",
    "load",
    "load_pair",
]

__getattr__ = lazy_getattr(__name__, _MODULES)


def __dir__() -> list[str]:
    return __all__
