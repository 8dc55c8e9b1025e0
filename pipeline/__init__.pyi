from . import reports, stages
from .batching.runner import batch
from .calibration import calibrate, estimate_rig, import_rig
from .evaluation import compare
from .io import read
from .io.saving import save, save_preview
from .stages.errors import (
    ConvergenceError,
    InfrasharpError,
    InputError,
    RegistrationError,
    RegistrationWarning,
)
from .stages.geometry.camera import Camera
from .stages.geometry.rig import Rig
from .synthesis import simulate
from .workflow.chain import register, upsample
from .workflow.methods import METHODS
from .workflow.opening import open_scene

__all__ = [
    "METHODS",
    "Camera",
    "ConvergenceError",
    "InfrasharpError",
    "InputError",
    "RegistrationError",
    "RegistrationWarning",
    "Rig",
    "batch",
    "calibrate",
    "compare",
    "estimate_rig",
    "import_rig",
    "open_scene",
    "read",
    "register",
    "reports",
    "save",
    "save_preview",
    "simulate",
    "stages",
    "upsample",
]
