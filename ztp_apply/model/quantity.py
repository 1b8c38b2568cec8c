"""Resource quantities, which the server rewrites: 1000m comes back as 1."""

import math
import re
from fractions import Fraction

_FACTORS = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{prefix}i": Fraction(1024) ** power for power, prefix in enumerate("KMGTPE", 1)},
}
_QUANTITY = re.compile(
    r"([-+]?(?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30}))(?:[eE]([-+]?[0-9]{1,2})|(\w{0,2}))"
)


def same_quantity(declared: object, live: object) -> bool:
    one, other = parse_quantity(declared), parse_quantity(live)
    if one is None or other is None:
        return False
    return other in (one, Fraction(math.ceil(one * 1000), 1000))  # resource lists round up to 1m


def parse_quantity(value: object) -> Fraction | None:
    found = _QUANTITY.fullmatch(str(value).strip())
    if not found:
        return None
    factor = Fraction(10) ** int(found[2]) if found[2] else _FACTORS.get(found[3])
    return None if factor is None else Fraction(found[1]) * factor
