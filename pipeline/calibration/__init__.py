"""Rigs from chessboard images, from ordinary scenes or from other tools' calibration files."""

from .chessboard import Calibration, calibrate
from .importers import import_rig
from .scenes import estimate_rig

__all__ = ["Calibration", "calibrate", "estimate_rig", "import_rig"]
