"""Fitting and validating NTCP models on a clinic's own cohort."""

from typing import TYPE_CHECKING

from bridge.lazy import lazy_getattr

if TYPE_CHECKING:
    from bridge.modelling.design import Design, Gland, dvh_design, feature_design
    from bridge.modelling.forest import ForestClassifier
    from bridge.modelling.lkb import LkbClassifier
    from bridge.modelling.logistic import LogisticClassifier
    from bridge.modelling.network import NetworkClassifier
    from bridge.modelling.plr import PlrClassifier
    from bridge.modelling.spline import SplineClassifier
    from bridge.modelling.table import Cohort, Outcome

# Imported on first use, so that a command or worker that fits nothing does not load scikit-learn.
_MODULES = {
    "Cohort": "table",
    "Design": "design",
    "ForestClassifier": "forest",
    "Gland": "design",
    "LkbClassifier": "lkb",
    "LogisticClassifier": "logistic",
    "NetworkClassifier": "network",
    "Outcome": "table",
    "PlrClassifier": "plr",
    "SplineClassifier": "spline",
    "dvh_design": "design",
    "feature_design": "design",
}

__all__ = [
    "Cohort",
    "Design",
    "ForestClassifier",
    "Gland",
    "LkbClassifier",
    "LogisticClassifier",
    "NetworkClassifier",
    "Outcome",
    "PlrClassifier",
    "SplineClassifier",
    "dvh_design",
    "feature_design",
]

__getattr__ = lazy_getattr(__name__, _MODULES)


def __dir__() -> list[str]:
    return __all__
