"""Telemetry and network access. The telemetry tests use a stub of onnxruntime."""

import os
import pickle
import subprocess
import sys

import pytest

from infrasharp.workflow.methods import resolve_method

VARIABLE = "ORT_DISABLE_TELEMETRY"
STUB_MODULE = f"""
import os
print("imported with", os.environ.get("{VARIABLE}"))
def disable_telemetry_events():
    print("disabled")
class SessionOptions:
    def __init__(self):
        raise SystemExit
"""
RUN_NETWORK = "import numpy, infrasharp; infrasharp.upsample(numpy.eye(16), scale=2)"
RUN_DEFAULT_METHODS = """
import sys
def reject_network_access(event, arguments):
    if event.startswith("socket.") and event != "socket.gethostname":
        print(event)
        raise RuntimeError(event)
sys.addaudithook(reject_network_access)
import infrasharp
from skimage import data
photo = data.astronaut()[:128, 160:320]
infrared = photo[..., 0].reshape(32, 4, 40, 4).mean(axis=(1, 3))
infrasharp.save(infrasharp.upsample(infrared, photo[..., 1:]), "guided.tif")
infrasharp.save(infrasharp.upsample(infrared, scale=2), "unguided.tif")
"""


def run_python(script, directory, environment):
    """Return the output lines of `script`; modules in `directory` take precedence."""
    command = [sys.executable, "-c", script]
    process = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, check=True
    )
    return process.stdout.splitlines()


@pytest.fixture
def run_with_stub(tmp_path):
    (tmp_path / "onnxruntime.py").write_text(STUB_MODULE)
    # PYTHONSAFEPATH would exclude the stub's directory from `sys.path`.
    removed = (VARIABLE, "PYTHONSAFEPATH")
    environment = {name: value for name, value in os.environ.items() if name not in removed}
    return lambda script, **variables: run_python(script, tmp_path, environment | variables)


def test_telemetry_is_disabled_before_import(run_with_stub):
    assert run_with_stub(RUN_NETWORK) == ["imported with 1", "disabled"]


def test_telemetry_is_disabled_after_earlier_import(run_with_stub):
    assert run_with_stub(f"import onnxruntime; {RUN_NETWORK}") == ["imported with None", "disabled"]


def test_telemetry_setting_of_user_is_respected(run_with_stub):
    assert run_with_stub(RUN_NETWORK, **{VARIABLE: "0"}) == ["imported with 0"]


def test_telemetry_is_disabled_in_worker_that_unpickles_method(run_with_stub, tmp_path):
    (tmp_path / "method.pickle").write_bytes(pickle.dumps(resolve_method("graph")))
    script = "import pickle; pickle.load(open('method.pickle', 'rb')).outputs"
    assert run_with_stub(script) == ["imported with 1", "disabled"]


def test_default_methods_open_no_socket(tmp_path):
    assert run_python(RUN_DEFAULT_METHODS, tmp_path, os.environ | {VARIABLE: "1"}) == []
