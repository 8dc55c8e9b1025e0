"""The command line.

Every command imports its numerical dependencies when it runs, so `--help` does not load NumPy.
"""

from .application import main

__all__ = ["main"]
