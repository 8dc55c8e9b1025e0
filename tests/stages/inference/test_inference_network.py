"""Model loading, metadata and tiled inference."""

import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from infrasharp import InputError
from infrasharp.stages.inference.migrations import migrate_metadata
from infrasharp.stages.inference.network import (
    BUNDLED_MODELS,
    EXTERNAL_KIND,
    MODEL_FORMAT,
    load_network,
)

DYNAMIC_SHAPE = (1, 1, "row", "column")


def write_resize_model(path, factor, input_shape=DYNAMIC_SHAPE, metadata=None):
    """Write an ONNX model that repeats each pixel by `factor`, a number or (rows, columns)."""
    graph = helper.make_graph(
        [helper.make_node("Resize", ["image", "", "scales"], ["output"], mode="nearest")],
        "resize",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, input_shape)],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, None)],
        [helper.make_tensor("scales", TensorProto.FLOAT, [4], [1, 1, *np.broadcast_to(factor, 2)])],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    if metadata is not None:
        helper.set_model_props(model, {"infrasharp": json.dumps(metadata)})
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("kind", BUNDLED_MODELS)
def test_bundled_model_is_named_after_its_kind(kind):
    assert load_network(BUNDLED_MODELS[kind]).kind == kind


def test_load_network_rejects_other_kind():
    with pytest.raises(InputError, match="is a srcnn model; give a graph or gunet model"):
        load_network(BUNDLED_MODELS["srcnn"], "graph", "gunet")


def test_load_network_rejects_invalid_file(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_text("not a model")
    with pytest.raises(InputError, match="infrasharp export"):
        load_network(path)


def test_load_network_rejects_newer_format(tmp_path):
    metadata = {"format": MODEL_FORMAT + 1, "kind": "srcnn"}
    with pytest.raises(InputError, match="newer infrasharp"):
        load_network(write_resize_model(tmp_path / "model.onnx", 1, metadata=metadata))


@pytest.mark.parametrize("missing_key", ["kind", "format", "stride"])
def test_missing_metadata_key_is_named(tmp_path, missing_key):
    metadata = {"format": MODEL_FORMAT, "kind": "srcnn", "stride": 1}
    del metadata[missing_key]
    path = write_resize_model(tmp_path / "model.onnx", 1, metadata=metadata)
    with pytest.raises(InputError, match=f"model.onnx has no '{missing_key}'"):
        load_network(path).run_tiled({"image": np.ones((1, 8, 8), np.float32)})


@pytest.mark.parametrize("factors", [(2, 1), (2, 3), (0.5, 0.5)])
def test_external_model_must_enlarge_both_axes_equally(tmp_path, factors):
    with pytest.raises(InputError, match="image-to-image"):
        load_network(write_resize_model(tmp_path / "model.onnx", factors))


def test_load_network_caches_until_file_changes(tmp_path):
    path = write_resize_model(tmp_path / "model.onnx", 2)
    assert load_network(path) is load_network(path)
    write_resize_model(path, 3, input_shape=(1, 1, 32, 32))
    assert load_network(path).metadata["factor"] == 3


@pytest.mark.parametrize("input_shape", [DYNAMIC_SHAPE, (1, 1, 32, 32)])
def test_tiled_external_model_matches_whole_image(tmp_path, input_shape):
    path = write_resize_model(tmp_path / "model.onnx", 2, input_shape)
    image = np.random.default_rng(0).random((1, 301, 77), np.float32)
    actual = load_network(path, EXTERNAL_KIND).run_tiled({"image": image})
    np.testing.assert_array_equal(actual, image.repeat(2, axis=1).repeat(2, axis=2))


def test_migration_completes_format_1_graph_shape():
    metadata = {"format": 1, "kind": "graph", "shape": {"blocks": 1}}
    assert migrate_metadata(metadata)["shape"] == {"blocks": 1, "features": 4, "curves": False}


@pytest.mark.parametrize(("model_format", "kind"), [(1, "matcher"), (MODEL_FORMAT, "graph")])
def test_migration_preserves_other_metadata(model_format, kind):
    metadata = {"format": model_format, "kind": kind, "shape": {}}
    assert migrate_metadata(metadata) == metadata
