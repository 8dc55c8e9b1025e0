"""The trainable models, by kind."""

from typing import Any

from infrasharp.stages.errors import InputError

from .base import Model
from .baselines import DiffusionModel, FDKNModel, GUNetModel
from .graph import GraphModel
from .matcher import MatcherModel
from .unguided import InterpolatedInputModel, SubpixelModel

MODEL_CLASSES: dict[str, type[Model]] = {
    "graph": GraphModel,
    "matcher": MatcherModel,
    "gunet": GUNetModel,
    "fdkn": FDKNModel,
    "gad": DiffusionModel,
    "subpixel": SubpixelModel,
    "skipnet": InterpolatedInputModel,
    "vdsr": InterpolatedInputModel,
    "srcnn": InterpolatedInputModel,
}


def build_model(metadata: dict[str, Any]) -> Model:
    """Build a model from its `kind` and its optional `preset`, `shape` and `graph` settings."""
    kind, preset = metadata["kind"], metadata.get("preset")
    if kind not in MODEL_CLASSES:
        raise InputError(f"kind={kind!r} is unknown; choose one of {', '.join(MODEL_CLASSES)}")
    if preset and (preset != "paper" or kind not in ("gunet", "skipnet")):
        raise InputError(
            f"preset={preset!r} is not defined for kind={kind!r}; the only preset is 'paper', "
            "for gunet and skipnet"
        )
    try:
        return MODEL_CLASSES[kind](metadata)
    except TypeError as error:
        raise InputError(f"a {kind} model has no such setting ({error}); remove it") from error
