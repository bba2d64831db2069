"""The names of dose metrics: TG-263's for the course, and Dean 2018's for one fraction."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from bridge.dose.dvh import Floats
from bridge.errors import InputError

LEVELS_CGY = tuple(range(20, 261, 20))
MOMENTS = ("001", "010", "100", "011", "101", "110", "111", "002", "020", "200", "003", "030", "300")
PER_FRACTION_NAMES = (
    *(f"{letter}{level}" for letter in "VLC" for level in LEVELS_CGY),
    *(f"eta{powers}" for powers in MOMENTS),
)
SUMMARY_NAMES = ("Volume[cc]", "Mean[Gy]", "Min[Gy]", "Max[Gy]")

Kind = Literal[
    "volume",
    "mean",
    "min",
    "max",
    "dose_at",
    "volume_at",
    "geud",
    "fraction_volume",
    "length",
    "circumference",
    "moment",
    "weighted_volume",
]
LEVEL_KINDS = ("fraction_volume", "length", "circumference")
_LEVEL = r"(?P<level>\d+)(?:cgy/fx(?:\[%\])?)?"
_NUMBER = r"\d+(?:\.\d+)?"
# Kind: (how it may be typed, how it is written).
_FORMS: dict[Kind, tuple[str, str]] = {
    "volume": (r"volume\[cc\]", "Volume[cc]"),
    "mean": (r"mean\[gy\]", "Mean[Gy]"),
    "min": (r"min\[gy\]", "Min[Gy]"),
    "max": (r"max\[gy\]", "Max[Gy]"),
    "dose_at": (rf"d(?P<level>{_NUMBER})(?P<unit>%|cc)\[gy\]", "D{level}{unit}[Gy]"),
    "volume_at": (rf"v(?P<level>{_NUMBER})gy\[(?P<unit>%|cc)\]", "V{level}Gy[{unit}]"),
    "geud": (rf"geud\(n=(?P<n>{_NUMBER})(?:,ab=(?P<ab>{_NUMBER}))?\)\[gy\]", "gEUD(n={n}{ab})[Gy]"),
    "fraction_volume": (f"v{_LEVEL}", "V{level}"),
    "length": (f"l{_LEVEL}", "L{level}"),
    "circumference": (f"c{_LEVEL}", "C{level}"),
    "moment": (rf"eta(?P<powers>{'|'.join(MOMENTS)})", "eta{powers}"),
    "weighted_volume": (r"wv\((?P<weighting>[a-z][a-z0-9_]*)\)\[%\]", "wV({weighting})[%]"),
}


def _plain(number: float) -> str:
    return np.format_float_positional(number, trim="-")


@dataclass(frozen=True)
class Metric:
    """A dose metric, such as D95%[Gy] or V140, as its name defines it.

    `level` is in the unit that the name gives it, and in cGy per fraction for V140, L140 and C140.
    wV(NAME)[%] is a weighted mean of V1, V2, V3 ... Its `weights` come from the model file that names them.
    """

    kind: Kind
    level: float = 0.0
    unit: str = ""
    n: float = 1.0
    alpha_beta_gy: float | None = None
    powers: str = ""
    weighting: str = ""
    weights: tuple[float, ...] = field(default=(), repr=False, hash=False)

    @staticmethod
    @lru_cache(maxsize=4096)
    def parse(name: str) -> Metric:
        """Read a metric's name, in any letter case. InputError lists the forms that a name may take.

        >>> Metric.parse("d0.03cc[gy]").name
        'D0.03cc[Gy]'
        >>> Metric.parse("V60cGy/fx[%]").name
        'V60'
        """
        for kind, (pattern, _) in _FORMS.items():
            if match := re.fullmatch(pattern, "".join(name.lower().split())):
                part = match.groupdict()
                metric = Metric(
                    kind,
                    float(part.get("level", 0)),
                    part.get("unit", ""),
                    float(part.get("n", 1)),
                    float(part["ab"]) if part.get("ab") else None,
                    part.get("powers", ""),
                    part.get("weighting", ""),
                )
                metric._check(name)
                return metric
        raise InputError(
            f"{name!r} is not a dose metric. Write it like {', '.join(SUMMARY_NAMES)}, D95%[Gy], "
            "D0.03cc[Gy], V20Gy[%], V20Gy[cc] or gEUD(n=0.5)[Gy]; or, per fraction, V140cGy/fx[%] (V140 for "
            "short), L140, C140, eta001."
        )

    def _check(self, name: str) -> None:
        if self.kind == "dose_at" and self.unit == "%" and self.level > 100:
            raise InputError(f"{name} asks for more than 100% of the volume.")
        if self.n == 0 or self.alpha_beta_gy == 0:
            raise InputError(f"In {name}, n and ab must be above 0.")
        if self.kind in LEVEL_KINDS and self.level not in LEVELS_CGY:
            raise InputError(
                f"{name} is not one of the levels 20, 40 ... 260 cGy per fraction. "
                f"For a course dose, write V{self.level:g}Gy[%]."
            )

    @cached_property
    def name(self) -> str:
        """The metric's name in its standard spelling."""
        ab = "" if self.alpha_beta_gy is None else f",ab={_plain(self.alpha_beta_gy)}"
        return _FORMS[self.kind][1].format(
            level=_plain(self.level),
            unit=self.unit,
            n=_plain(self.n),
            ab=ab,
            powers=self.powers,
            weighting=self.weighting,
        )

    @property
    def name_with_unit(self) -> str:
        """The name, with the unit of a level that is in cGy per fraction."""
        return f"{self.name}cGy/fx[%]" if self.kind in LEVEL_KINDS else self.name

    @property
    def follows_dose(self) -> bool:
        """False for an organ's volume, and the part of it that gets 0 Gy or more: no plan changes them."""
        return self.kind != "volume" and not (self.kind == "volume_at" and self.level == 0)

    @cached_property
    def level_weights(self) -> tuple[Floats, Floats]:
        """The levels of a weighted volume in Gy per fraction, and their weights, which add up to 100."""
        if not self.weights:
            raise InputError(f"{self.name} has no weights here. Only a model file can give them.")
        weights = np.array(self.weights)
        return np.arange(1, weights.size + 1) / 100, 100 * weights / weights.sum()

    @property
    def per_fraction(self) -> bool:
        """Whether it depends on the dose of one fraction."""
        spatial = self.kind in (*LEVEL_KINDS, "moment", "weighted_volume")
        return spatial or self.alpha_beta_gy is not None


def eqd2_gy(dose_gy: Floats, fractions: int, alpha_beta_gy: float) -> Floats:
    """The dose in 2 Gy fractions that has the effect of a course dose in so many fractions."""
    return dose_gy * (dose_gy / fractions + alpha_beta_gy) / (2 + alpha_beta_gy)


def weighted_volume(dose_gy: Floats, shares: Floats, metric: Metric, fractions: int) -> tuple[float, Floats]:
    """A weighted volume of voxels whose `shares` add up to 1, in percent, and its gradient per Gy.

    It is the organ's mean of one rising function of dose: the sum of the weights of the levels that a voxel
    reaches. Each level's step is spread over the 1 cGy around it, which gives the function a slope.
    """
    rises = np.r_[0, metric.level_weights[1], 0]
    position = (dose_gy * (100 / fractions) + 0.5).clip(0, rises.size - 1)
    level = position.astype(np.intp)
    rise = rises[level]
    reached = (rises.cumsum() - rises)[level] + rise * (position - level)
    return float(shares @ reached), shares * rise * (100 / fractions)


def geud(
    dose_gy: Floats,
    weights: Floats,
    n: float,
    alpha_beta_gy: float | None = None,
    fractions: int | None = None,
) -> tuple[float, Floats]:
    """Generalised EUD of course doses, and its gradient. With an alpha/beta, it is taken on EQD2."""
    dose_gy = np.maximum(dose_gy, 0)
    share = weights / weights.sum()
    slope: Floats | float = 1.0
    if alpha_beta_gy is not None:
        if not fractions:
            raise InputError("EQD2 needs the number of fractions.", kind="fractions_unknown")
        slope = (2 * dose_gy / fractions + alpha_beta_gy) / (2 + alpha_beta_gy)
        dose_gy = eqd2_gy(dose_gy, fractions, alpha_beta_gy)
    if n == 1:
        return float(share @ dose_gy), share * slope
    peak_gy = float(dose_gy.max())
    if peak_gy == 0:
        return 0.0, share * slope
    # Relative to the peak, so that a small n does not overflow; off zero, so that n > 1 has a slope.
    relative = np.maximum(dose_gy / peak_gy, 1e-12)
    powered = relative ** (1 / n)
    total = float(share @ powered)
    return peak_gy * total**n, total ** (n - 1) * share * powered / relative * slope
