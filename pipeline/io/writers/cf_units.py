"""Recognition of the units that CF allows, among those that infrared images commonly have."""

import re

_NAMES = (
    "1|%|percent|counts?|microns?|met(?:er|re)s?|degrees?(?:_north|_east)?|kelvin|celsius|"
    "deg_?[cf]|degrees?_(?:c|f|celsius)|(?:nano|micro)met(?:er|re)s?"
)
# pyproj states a length unit such as the foot as a multiple of the metre.
_MULTIPLIER = r"(?:\d+\.\d+ )?"
_SYMBOLS = "(?:[nuµmck]?(?:K|W|J|m|s|sr|Hz|V)|°[CF])"
_FACTOR = rf"(?:{_SYMBOLS}(?:\^?-?\d|[²³])?|(?i:{_NAMES}))"
_PRODUCT = rf"{_FACTOR}(?:[ .*/]{_FACTOR})*"
_UNITS_PATTERN = re.compile(rf"{_MULTIPLIER}{_PRODUCT}(?:/\({_PRODUCT}\))?")


def is_cf_units(units: str) -> bool:
    """Return whether `units` is known to be valid in UDUNITS; rare valid ones give False."""
    return _UNITS_PATTERN.fullmatch(units) is not None
