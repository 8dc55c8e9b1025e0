"""Migration of stored model metadata to the current format."""

from typing import Any

# By kind: the last format in which these architecture settings were implicit, and their values.
_IMPLICIT_SHAPES: dict[str, tuple[int, dict[str, Any]]] = {
    "graph": (1, {"features": 4, "curves": False}),
    "subpixel": (2, {"width": 48, "blocks": 5, "half_blocks": 0, "uncertainty": False}),
}


def migrate_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """Add the keys that older model or checkpoint `metadata` lacks; "format" is unchanged."""
    last_format, implicit_shape = _IMPLICIT_SHAPES.get(metadata["kind"], (0, {}))
    if metadata["format"] > last_format:
        return metadata
    return metadata | {"shape": implicit_shape | metadata.get("shape", {})}
