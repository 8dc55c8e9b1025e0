from pathlib import Path

import numpy as np
import pytest

import infrasharp


@pytest.fixture
def run_batch(tmp_path, monkeypatch):
    """A quick `batch` to `out`, beside two input directories that have the same file name."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("monday", "tuesday")):
        Path(name).mkdir()
        counts = np.random.default_rng(seed).integers(1000, 2000, (32, 40), np.uint16)
        np.save(f"{name}/a.npy", counts)

    def run_with_defaults(infrared="monday", guide=None, **options):
        defaults = {"output": "out", "scale": 2, "method": "bicubic", "progress": False}
        return infrasharp.batch(infrared, guide, **defaults | options)

    return run_with_defaults


@pytest.fixture
def read_output_files():
    """A function that returns the contents of the outputs and records in `out`."""
    return lambda: {
        path: path.read_bytes()
        for pattern in ("[!.]*", ".infrasharp/*.json")
        for path in Path("out").glob(pattern)
    }
