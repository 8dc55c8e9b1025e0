"""Synthetic data with known ground truth, for tests and training."""

from .boards import simulate_boards
from .simulator import Simulation, simulate

__all__ = ["Simulation", "simulate", "simulate_boards"]
