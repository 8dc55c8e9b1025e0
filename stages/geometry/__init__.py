"""Camera models and two-camera rigs."""
