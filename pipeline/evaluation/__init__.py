"""Quantitative comparison of upsampling methods on a directory of scenes."""

from .comparison import compare
from .table import save_table

__all__ = ["compare", "save_table"]
