"""Guided upsampling of low-resolution SWIR and thermal images, in their physical units."""

import lazy_loader

# Names are imported on first access, so that `infrasharp --help` does not import NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
