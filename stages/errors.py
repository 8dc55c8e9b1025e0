"""Exceptions and warnings. Each message is one sentence that names the cause and the fix."""

import importlib
from typing import Any


class InfrasharpError(Exception):
    """Base class of the errors that the caller can correct.

    It is raised directly when an optional dependency is not installed.

    See Also
    --------
    InputError, RegistrationError, ConvergenceError

    Examples
    --------
    >>> import infrasharp
    >>> try:
    ...     infrasharp.open_scene("missing.tif")
    ... except infrasharp.InfrasharpError as error:
    ...     print(type(error).__name__)
    InputError
    """


class InputError(InfrasharpError, ValueError):
    """An image, file or option is invalid. It is also a `ValueError`.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> try:
    ...     infrasharp.upsample(np.eye(8), np.eye(32), method="unknown")
    ... except infrasharp.InputError as error:
    ...     print("unknown" in str(error))
    True
    """


class ConvergenceError(InfrasharpError, RuntimeError):
    """The solver did not reach `tolerance` within `max_iterations`. It is also a `RuntimeError`.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> from infrasharp import stages
    >>> rng = np.random.default_rng(0)
    >>> scene = infrasharp.open_scene(rng.random((8, 8)), rng.random((32, 32)))
    >>> scene = stages.build_graph(stages.extract_features(scene))
    >>> try:
    ...     stages.solve(scene, tolerance=1e-9, max_iterations=1)
    ... except infrasharp.ConvergenceError as error:
    ...     print("raise max_iterations" in str(error))
    True
    """


class RegistrationError(InfrasharpError, RuntimeError):
    """The guide cannot be registered to the infrared image and `strict` is true.

    It is also a `RuntimeError`.

    See Also
    --------
    RegistrationWarning : Issued instead when `strict` is false.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> rng = np.random.default_rng(0)
    >>> infrared, unrelated_guide = rng.random((32, 32)), rng.random((64, 64))
    >>> try:
    ...     infrasharp.upsample(infrared, unrelated_guide, strict=True)
    ... except infrasharp.RegistrationError:
    ...     print("registration failed")
    registration failed
    """


class RegistrationWarning(UserWarning):
    """The guide cannot be registered to the infrared image, so upsampling is unguided.

    The result has ``attrs["registration"] == "failed"``.

    See Also
    --------
    RegistrationError : Raised instead when `strict` is true.

    Examples
    --------
    >>> import warnings
    >>> import numpy as np
    >>> import infrasharp
    >>> rng = np.random.default_rng(0)
    >>> infrared, unrelated_guide = rng.random((32, 32)), rng.random((64, 64))
    >>> with warnings.catch_warnings(action="ignore", category=infrasharp.RegistrationWarning):
    ...     result = infrasharp.upsample(infrared, unrelated_guide)
    >>> result.attrs["registration"]
    'failed'
    """


def import_extra(module: str, extra: str) -> Any:
    """Import an optional `module`; if it is missing, raise an error that names its `extra`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InfrasharpError(
            f"the optional dependency {error.name} is not installed; "
            f'run `pip install ".[{extra}]"` in the checkout'
        ) from error
