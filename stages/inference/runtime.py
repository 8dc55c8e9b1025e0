"""The import of onnxruntime, whose official builds upload usage events unless this is disabled."""

import os
from types import ModuleType

_TELEMETRY_VARIABLE = "ORT_DISABLE_TELEMETRY"

# Set on import, so that it also precedes an import of onnxruntime by a library such as torch.
os.environ.setdefault(_TELEMETRY_VARIABLE, "1")


def import_onnxruntime() -> ModuleType:
    """Return onnxruntime, with telemetry disabled unless ORT_DISABLE_TELEMETRY is 0."""
    import onnxruntime  # slow to import, and only the learned methods need it

    # The variable has no effect if the application has already initialised onnxruntime.
    if os.environ.get(_TELEMETRY_VARIABLE) != "0":
        onnxruntime.disable_telemetry_events()
    return onnxruntime
