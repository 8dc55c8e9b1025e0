"""Training and export: the only code that needs torch (the extra `train`)."""

from infrasharp.stages.errors import import_extra

for _module in ("torch", "onnx", "onnxscript"):
    import_extra(_module, "train")

from .exporting import export  # noqa: E402
from .loop import train  # noqa: E402

__all__ = ["export", "train"]
