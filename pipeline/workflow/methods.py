"""The table of upsampling methods: each is a sequence of stages that follows registration."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import xarray as xr

from infrasharp import stages
from infrasharp.stages._utils.digests import compute_file_digest
from infrasharp.stages._utils.storage import PathLike
from infrasharp.stages.dataset.contract import METHOD_OUTPUTS, list_variables_from
from infrasharp.stages.dataset.stacks import map_over_frames
from infrasharp.stages.errors import InputError
from infrasharp.stages.inference.network import (
    BUNDLED_MODELS,
    EXTERNAL_KIND,
    check_device,
    load_network,
)
from infrasharp.stages.numerics.normalise import Normalisation
from infrasharp.stages.upsampling.unguided import UNGUIDED_KINDS


class SceneStatistics(NamedTuple):
    """The statistics of a whole frame, which its tiles share so that they agree at the seams."""

    normalisation: Normalisation
    detail_signed_std: float


class MethodSpec(NamedTuple):
    """The definition of a method.

    Attributes
    ----------
    stages
        The stages, in order. The first one receives the model and the scene statistics.
    model
        The bundled ONNX model, if there is one.
    needs_guide
        Whether the method reads the guide's values.
    tileable
        Whether tiles computed independently match the result for the whole image.
    statistics_keyword
        The keyword through which the first stage receives its scene statistic, if it uses one.
    """

    stages: tuple[Callable[..., xr.Dataset], ...]
    model: Path | None = None
    needs_guide: bool = True
    tileable: bool = False
    statistics_keyword: Literal["normalisation", "spread"] | None = None


_GRAPH_STAGES = (stages.extract_features, stages.build_graph, stages.solve)

METHOD_SPECS = {
    "graph": MethodSpec(
        _GRAPH_STAGES, BUNDLED_MODELS["graph"], tileable=True, statistics_keyword="normalisation"
    ),
    "linear": MethodSpec((stages.linear,), tileable=True, statistics_keyword="normalisation"),
    "bicubic": MethodSpec((stages.bicubic,), needs_guide=False, tileable=True),
    "gad-unlearned": MethodSpec((stages.diffuse,)),
    "guided-filter": MethodSpec((stages.guided_filter,)),
    "global-smoother": MethodSpec((stages.global_smoother,)),
    "gunet": MethodSpec(
        _GRAPH_STAGES, BUNDLED_MODELS["gunet"], tileable=True, statistics_keyword="normalisation"
    ),
    "gad": MethodSpec((stages.extract_features, stages.diffuse), BUNDLED_MODELS["gad"]),
    "fdkn": MethodSpec((stages.deformable_kernels,), BUNDLED_MODELS["fdkn"]),
    **{
        kind: MethodSpec(
            (stages.enlarge,),
            BUNDLED_MODELS[kind],
            needs_guide=False,
            tileable=True,
            statistics_keyword="spread",
        )
        for kind in UNGUIDED_KINDS
    },
    EXTERNAL_KIND: MethodSpec((stages.enlarge,), needs_guide=False),
}
#: The names that the `method` parameter of `upsample` accepts.
METHODS = tuple(kind for kind in METHOD_SPECS if kind != EXTERNAL_KIND)
DEFAULT_GUIDED_METHOD = "graph"
DEFAULT_UNGUIDED_METHOD = "subpixel"

_MODEL_KINDS = (*(kind for kind, spec in METHOD_SPECS.items() if spec.model), EXTERNAL_KIND)
_INTERMEDIATES = set(list_variables_from("extract_features", "build_graph")) - set(METHOD_OUTPUTS)


@dataclass(frozen=True)
class Method:
    """A method bound to a model and a device; call it on a registered scene.

    A bundled model is identified by `model_sha256` and not by a path, because a dask worker may
    have it installed elsewhere.
    """

    kind: str
    custom_model: Path | None
    model_sha256: str | None
    device: str = "cpu"

    @property
    def model(self) -> Path | None:
        """The path of the model in this process, if the method has one."""
        return self.custom_model or self.spec.model

    @property
    def spec(self) -> MethodSpec:
        """The definition of this kind of method."""
        return METHOD_SPECS[self.kind]

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        """The variables that the method adds on the output grid."""
        if self.model and load_network(self.model, device=self.device).has_uncertainty:
            return METHOD_OUTPUTS
        return ("sharp", "flags")

    def __call__(
        self, scene: xr.Dataset, keep: bool = False, statistics: SceneStatistics | None = None
    ) -> xr.Dataset:
        """Run all stages on one frame at a time, so only one frame's intermediates are in memory.

        If `scene` is a tile, `statistics` are those of the whole frame.
        """
        if self.model is not None and compute_file_digest(self.model) != self.model_sha256:
            raise InputError(
                f"{self.model} differs from the model with which this computation started; "
                "install the same infrasharp version and model on every worker"
            )
        first_stage, *later_stages = self.spec.stages
        first_stage_options = self._build_first_stage_options(statistics)

        @map_over_frames(outputs=(*METHOD_OUTPUTS, *_INTERMEDIATES))
        def run_stages(frame: xr.Dataset) -> xr.Dataset:
            frame = first_stage(frame, **first_stage_options)
            for stage in later_stages:
                frame = stage(frame)
            if self.spec.needs_guide:
                frame = stages.blend_unguided(frame, device=self.device)
            return frame if keep else frame.drop_vars(_INTERMEDIATES, errors="ignore")

        return run_stages(scene)

    def _build_first_stage_options(self, statistics: SceneStatistics | None) -> dict[str, Any]:
        """Return the keyword arguments of the first stage."""
        options: dict[str, Any] = {}
        if self.model is not None:
            options |= {"model": self.model, "device": self.device}
        if statistics is not None:
            match self.spec.statistics_keyword:
                case "normalisation":
                    options["normalisation"] = statistics.normalisation
                case "spread":
                    options["spread"] = statistics.detail_signed_std
        return options


def resolve_method(method: PathLike, device: str = "cpu") -> Method:
    """Return the method for a name in `METHODS` or an ONNX path; raise InputError otherwise."""
    check_device(device)
    name = str(method)
    if name in METHODS:
        model = METHOD_SPECS[name].model
        return Method(name, None, None if model is None else compute_file_digest(model), device)
    if Path(name).suffix.lower() != ".onnx":
        raise InputError(
            f"there is no method {name!r}; choose {', '.join(METHODS)} or an .onnx model"
        )
    network = load_network(method, *_MODEL_KINDS, device=device)
    return Method(network.kind, Path(name).resolve(), network.sha256, device)
