"""Figures and HTML pages made from Datasets."""

from .calibration import calibration_figure
from .comparison import averages, comparison_report, crops_figure, quality_against_time
from .figures import before_after
from .registration import edge_overlay
from .scene import diagnostics, scene_report

__all__ = [
    "averages",
    "before_after",
    "calibration_figure",
    "comparison_report",
    "crops_figure",
    "diagnostics",
    "edge_overlay",
    "quality_against_time",
    "scene_report",
]
