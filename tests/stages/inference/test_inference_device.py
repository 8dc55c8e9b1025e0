"""Selection of the execution provider, with a mock of onnxruntime's CUDA build."""

import onnxruntime
import pytest

from infrasharp import InputError, upsample
from infrasharp.stages.inference import network

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"

pytestmark = pytest.mark.parametrize("method", ["graph", "subpixel", "fdkn"])


def mock_cuda_build(monkeypatch, *, has_driver):
    """Return a list that records the provider of each run; without a driver it is the CPU's."""
    used_providers = []

    class MockSession(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers):
            super().__init__(path, options, providers[-1:])
            self.active_providers = providers if has_driver else providers[-1:]

        def get_providers(self):
            return self.active_providers

        def run(self, output_names, inputs):
            used_providers.append(self.active_providers[0])
            return super().run(output_names, inputs)

    available_providers = [CUDA_PROVIDER, CPU_PROVIDER]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: available_providers)
    monkeypatch.setattr(onnxruntime, "InferenceSession", MockSession)
    monkeypatch.setattr(network, "_load_cached_network", network._load_cached_network.__wrapped__)
    return used_providers


def test_cuda_is_rejected_by_cpu_build(pair, method, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CPU_PROVIDER])
    with pytest.raises(InputError, match="onnxruntime-gpu"):
        upsample(*pair, method=method, device="cuda")


def test_cuda_is_rejected_without_driver(pair, method, monkeypatch):
    used_providers = mock_cuda_build(monkeypatch, has_driver=False)
    with pytest.raises(InputError, match="driver"):
        upsample(*pair, method=method, device="cuda")
    assert used_providers == []


def test_cuda_is_used_for_every_run(pair, method, monkeypatch):
    used_providers = mock_cuda_build(monkeypatch, has_driver=True)
    upsample(*pair, method=method, device="cuda")
    assert set(used_providers) == {CUDA_PROVIDER}
