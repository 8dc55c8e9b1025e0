"""The stages. Each takes a Dataset and returns a new one, so they chain with `Dataset.pipe`."""

from .dataset.contract import VARIABLES, Flag
from .numerics.sensor import Sensor
from .preprocessing.stage import repair
from .registration.alignment.stage import align
from .registration.dense import estimate_flow
from .registration.guide_warp import warp_guide
from .registration.rectification import rectify
from .registration.sensor_fit import fit_sensor
from .registration.stereo.disparity import estimate_disparity
from .registration.stereo.occlusions import reconstruct_occlusions
from .registration.stereo.warping import warp
from .upsampling.baselines.diffusion import diffuse
from .upsampling.baselines.filters import global_smoother, guided_filter
from .upsampling.baselines.kernels import deformable_kernels
from .upsampling.blend import blend_unguided
from .upsampling.features import extract_features
from .upsampling.graph import adjacency_matrix, build_graph, laplacian_matrix, sensor_matrix, solve
from .upsampling.interpolation import bicubic, linear
from .upsampling.unguided import enlarge

__all__ = [
    "VARIABLES",
    "Flag",
    "Sensor",
    "adjacency_matrix",
    "align",
    "bicubic",
    "blend_unguided",
    "build_graph",
    "deformable_kernels",
    "diffuse",
    "enlarge",
    "estimate_disparity",
    "estimate_flow",
    "extract_features",
    "fit_sensor",
    "global_smoother",
    "guided_filter",
    "laplacian_matrix",
    "linear",
    "reconstruct_occlusions",
    "rectify",
    "repair",
    "sensor_matrix",
    "solve",
    "warp",
    "warp_guide",
]
