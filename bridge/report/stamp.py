"""What sets one issue of a report apart from another."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Predecessor:
    """The structured report that a new one replaces, and why."""

    study_uid: str
    series_uid: str
    sr_uid: str
    reason: str


@dataclass(frozen=True)
class Stamp:
    """The UIDs are empty where the input was not DICOM, and so has no study to put objects in."""

    created: datetime
    predecessor: Predecessor | None = None
    study_uid: str = ""
    sr_series_uid: str = ""
    sr_uid: str = ""
    pdf_uid: str = ""
