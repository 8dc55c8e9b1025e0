"""Decorators that extend a single-frame stage to stacks with `time` and `band` dimensions."""

from collections.abc import Callable, Collection, Iterator
from functools import wraps
from typing import Any, cast

import numpy as np
import xarray as xr

from .attributes import SOLVER_ITERATIONS
from .contract import STACK_DIMS, VARIABLES, assign_variables


def get_stack_sizes(scene: xr.Dataset) -> dict[str, int]:
    """Return the size of each stack dimension of `scene`; empty for a single frame."""
    return {dim: scene.sizes[dim] for dim in STACK_DIMS if dim in scene.dims}


def map_over_frames[Stage: Callable[..., xr.Dataset]](
    *, outputs: Collection[str]
) -> Callable[[Stage], Stage]:
    """Run the stage on each frame, and stack the variables named in `outputs`.

    A frame with no valid pixel gets each variable's `fill_value`. The attributes are those of the
    last frame with the most solver iterations.
    """

    def decorate_stage(stage: Stage) -> Stage:
        @wraps(stage)
        def run_stage(scene: xr.Dataset, **options: Any) -> xr.Dataset:
            sizes = get_stack_sizes(scene)
            if not sizes:
                return stage(scene, **options)
            stacks: dict[str, xr.Variable] = {}
            attrs: dict[str, Any] = {}
            max_iterations = 0
            for index, frame in _iterate_valid_frames(scene):
                result = stage(frame, **options)
                for name, variable in _select_outputs(result, outputs).items():
                    if name not in stacks:
                        stacks[name] = _allocate_stack(name, variable, sizes)
                    stacks[name].values[index] = variable.values
                iterations = SOLVER_ITERATIONS.get(result, 0)
                if iterations >= max_iterations:
                    max_iterations, attrs = iterations, result.attrs
            return assign_variables(_drop_stale_contents(scene, result), stacks, **attrs)

        return cast(Stage, run_stage)

    return decorate_stage


def share_across_frames[Stage: Callable[..., xr.Dataset]](
    *, outputs: Collection[str]
) -> Callable[[Stage], Stage]:
    """Run the stage once on the reduced stack; its `outputs` and attributes apply to all frames."""

    def decorate_stage(stage: Stage) -> Stage:
        @wraps(stage)
        def run_stage(scene: xr.Dataset, **options: Any) -> xr.Dataset:
            if not get_stack_sizes(scene):
                return stage(scene, **options)
            result = stage(_reduce_stack(scene), **options)
            variables = _select_outputs(result, outputs)
            return assign_variables(_drop_stale_contents(scene, result), variables, **result.attrs)

        return cast(Stage, run_stage)

    return decorate_stage


def _iterate_valid_frames(scene: xr.Dataset) -> Iterator[tuple[tuple[int, ...], xr.Dataset]]:
    """Yield the index and Dataset of each frame that has a finite infrared value.

    If there is none, yield the last frame, so that the stage raises its own error.
    """
    sizes = get_stack_sizes(scene)
    has_valid_frame = False
    for index in np.ndindex(*sizes.values()):
        frame = scene.isel(dict(zip(sizes, index, strict=True)), drop=True)
        if np.isfinite(frame.variables["infrared"].values).any():
            has_valid_frame = True
            yield index, frame
    if not has_valid_frame:
        yield index, frame


def _select_outputs(result: xr.Dataset, outputs: Collection[str]) -> dict[str, xr.Variable]:
    """Return those of the variables named in `outputs` that `result` contains."""
    return {name: result.variables[name] for name in outputs if name in result}


def _allocate_stack(name: str, frame: xr.Variable, sizes: dict[str, int]) -> xr.Variable:
    """Allocate a stack of variables like `frame`, initialised to the declared `fill_value`."""
    values = np.full((*sizes.values(), *frame.shape), VARIABLES[name].fill_value, frame.dtype)
    return xr.Variable((*sizes, *frame.dims), values)


def _drop_stale_contents(scene: xr.Dataset, result: xr.Dataset) -> xr.Dataset:
    """Drop the attributes of `scene`, and the variables that the stage dropped from `result`."""
    return scene.drop_vars(set(scene.data_vars) - set(result.data_vars)).drop_attrs(deep=False)


def _reduce_stack(scene: xr.Dataset) -> xr.Dataset:
    """Reduce a stack to one frame, using each variable's `stack_reduction`."""
    sizes = get_stack_sizes(scene)
    frame = scene.isel(dict.fromkeys(sizes, 0), drop=True)
    for name, declaration in VARIABLES.items():
        if name not in scene.data_vars or declaration.stack_reduction == "first":
            continue
        stack = scene.variables[name]
        if set(stack.dims).isdisjoint(sizes):
            continue
        planes = stack.values.reshape(-1, *stack.shape[-2:])
        is_maximum = declaration.stack_reduction == "max"
        reduced = planes.max(axis=0) if is_maximum else _blend_planes(planes)
        # This drops `units`, so a blend of temperatures is not converted to radiance.
        frame[name] = (stack.dims[-2:], reduced)
    return frame


def _blend_planes(planes: np.ndarray) -> np.ndarray:
    """Average the standardised planes, negating any that anticorrelates with the running sum."""
    total = np.zeros(planes.shape[1:], np.float32)
    count = np.zeros(planes.shape[1:], np.float32)
    for plane in planes:
        valid = np.isfinite(plane)
        if valid.any():
            values = plane[valid].astype(float)
            values = (values - values.mean()) / (values.std() or 1)
            total[valid] += values if values @ total[valid] >= 0 else -values
            count += valid
    return total / np.where(count > 0, count, np.float32("nan"))
