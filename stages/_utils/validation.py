"""Checks of numeric arguments, which raise an InputError that names the parameter."""

import math
from numbers import Real
from typing import Any

from infrasharp.stages.errors import InputError


def require_positive(name: str, value: object) -> float:
    """Return `value` as a float; raise InputError unless it is a positive finite number."""
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} is {value}; give a positive finite number")
    return float(value)


def require_count(name: str, value: object, minimum: int = 1) -> int:
    """Return `value` as an int; raise InputError unless it is an integer of at least `minimum`."""
    if not (isinstance(value, Real) and float(value).is_integer() and float(value) >= minimum):
        raise InputError(f"{name} is {value}; give an integer of at least {minimum}")
    return int(float(value))


def require_finite_pair(name: str, values: Any) -> tuple[float, float]:
    """Return `values` as two floats; raise InputError unless it has exactly two finite numbers."""
    message = f"{name} is {values}; give two finite numbers"
    try:
        first, second = map(float, values)
    except (TypeError, ValueError) as error:
        raise InputError(message) from error
    if not (math.isfinite(first) and math.isfinite(second)):
        raise InputError(message)
    return first, second


def require_size(name: str, values: Any) -> tuple[int, int]:
    """Return `values` as two ints; raise InputError unless it has exactly two positive integers."""
    first, second = require_finite_pair(name, values)
    if not (first.is_integer() and second.is_integer() and min(first, second) > 0):
        raise InputError(f"{name} is {values}; give two positive integers")
    return int(first), int(second)
