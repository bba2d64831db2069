"""Knows by name the organs whose maximum dose must not rise."""

import re
from typing import Set

CORD, BRAINSTEM = "spinal cord", "brainstem"
# Each organ's words, which count anywhere in a name, and its abbreviations.
_NAMES = {
    CORD: (
        "cord(?!s$)|spinal|myel|medull(?!a.?obl)|m[eé]dula|moelle|midollo|r(ü|ue?)ckenmark|ruggenmerg|ryggm",
        "sc|(sp.?)?canal",
    ),
    BRAINSTEM: ("brain.?stem|b.?stem|h[ie]r(n|sen)stam|tron[ck]|medulla.?obl", "bs|stem"),
    "optic structure": ("chiasm|optic|optik|opt.?n(erv|rv|$|[ _])", "([lr]t?.?)?on(.?[lr]t?)?"),
}
# An abbreviation counts only alone, or with a margin: LN_SC and SC_L are supraclavicular nodes.
_MARGIN = r"([\W\d_]|prv|exp|mm|cm)*"


def serial_organs(name: str) -> Set[str]:
    """The organs that a structure's name suggests."""
    name = name.casefold()
    return {
        organ
        for organ, (words, abbreviations) in _NAMES.items()
        if (re.search(words, name) and "vocal" not in name)
        or re.fullmatch(f"{_MARGIN}({abbreviations}){_MARGIN}", name)
    }
