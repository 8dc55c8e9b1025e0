"""`batch` on one machine and on a cluster."""

import inspect
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from distributed import Client, LocalCluster
from skimage import data

import infrasharp
from infrasharp.cli import main
from infrasharp.cluster import limit_worker_threads
from infrasharp.stages._utils.threads import get_thread_count

FRAME_COUNT = 8
POLL_INTERVAL_SECONDS = 0.005
ignore_cluster_warnings = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture
def frames(tmp_path, pair, monkeypatch):
    """Change to a directory with infrared frames in `ir` and their guides in `vis`."""
    monkeypatch.chdir(tmp_path)
    Path("ir").mkdir()
    Path("vis").mkdir()
    for index in range(FRAME_COUNT):
        tifffile.imwrite(f"ir/IR_{index:03}.tif", np.roll(pair[0], index, 1))
        np.save(f"vis/vis-{index}.npy", np.roll(pair[1], 8 * index, 1))


def read_outputs(directory):
    """Return the images in `directory` by name, without their sidecars."""
    paths = sorted(Path(directory).glob("*[0-9].tif"))
    return {path.name: tifffile.imread(path) for path in paths}


def has_output():
    return any(Path("out").glob("IR_???.tif"))


def count_written(**options):
    outcome = infrasharp.batch("ir", "vis", output="out", align=False, progress=False, **options)
    return len(outcome.written)


def test_batch_accepts_every_option_of_upsample():
    expected = inspect.signature(infrasharp.upsample).parameters.keys()
    assert expected <= inspect.signature(infrasharp.batch).parameters.keys()


def test_batch_reports_failed_frames_and_continues(frames, capsys):
    Path("ir/IR_001.tif").write_bytes(b"corrupt")
    np.save("vis/vis-2.npy", data.camera()[:256, :320])
    Path("vis/vis-3.npy").unlink()
    Path("out").mkdir()
    Path("out/IR_004.tif").write_bytes(b"existing")
    for summary in ("4 written, 0 skipped", "0 written, 4 skipped"):
        assert main(["batch", "ir", "vis", "-o", "out", "--method", "linear"]) == 1
        stdout, stderr = capsys.readouterr()
        assert f"{summary}, 3 failed, 1 unpaired" in stdout
        for message in (
            "IR_001.tif cannot be read",
            "IR_002.tif: registration failed",
            "IR_003.tif",
            "move it away",
        ):
            assert message in stderr
    assert Path("out/IR_004.tif").read_bytes() == b"existing"
    expected = infrasharp.upsample("ir/IR_005.tif", "vis/vis-5.npy", method="linear")["sharp"]
    np.testing.assert_array_equal(tifffile.imread("out/IR_005.tif"), expected)


def test_batch_preserves_unrecorded_sidecar(frames):
    Path("out").mkdir()
    Path("out/IR_004.img").write_bytes(b"existing")
    assert count_written(method="bicubic", suffix=".hdr") == FRAME_COUNT - 1
    assert Path("out/IR_004.img").read_bytes() == b"existing"


def test_batch_recomputes_after_option_changes(frames):
    assert count_written(method="linear") == FRAME_COUNT
    assert count_written(method="bicubic") == FRAME_COUNT
    assert count_written(method="bicubic") == 0


def test_batch_recomputes_modified_frame(frames, pair):
    assert count_written(method="bicubic") == FRAME_COUNT
    tifffile.imwrite("ir/IR_000.tif", 2 * pair[0].astype(float))
    assert count_written(method="bicubic") == 1


def test_batch_rejects_input_directory_as_output(frames):
    with pytest.raises(infrasharp.InputError, match="contains the inputs"):
        infrasharp.batch("ir", "vis", output="ir")


def test_batch_resumes_after_kill(frames):
    command = [sys.executable, "-m", "infrasharp", "batch", "ir", "vis", "-o", "out"]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    while process.poll() is None and not has_output():
        time.sleep(POLL_INTERVAL_SECONDS)
    process.kill()
    process.wait()
    outcome = infrasharp.batch("ir", "vis", output="out", progress=False, align=True, repair=True)
    assert outcome.skipped
    assert len(outcome.skipped + outcome.written) == FRAME_COUNT
    infrasharp.batch("ir", "vis", output="uninterrupted", progress=False)
    np.testing.assert_equal(read_outputs("out"), read_outputs("uninterrupted"))


def test_batch_writes_one_file_per_time_frame(frames, pair):
    stack = np.stack([pair[0], np.nan * pair[0], 2 * pair[0]])
    tifffile.imwrite("ir.tif", stack, photometric="minisblack")
    outcome = infrasharp.batch(
        "ir.tif", "vis/vis-0.npy", output="out", method="linear", progress=False
    )
    assert list(outcome.failed) == ["ir.tif, frame 1"]
    outputs = read_outputs("out")
    np.testing.assert_allclose(outputs["ir_00002.tif"], 2 * outputs["ir_00000.tif"], atol=1e-4)


@ignore_cluster_warnings
class TestCluster:
    """The tests that share one local cluster."""

    @pytest.fixture(scope="class")
    @staticmethod
    def client():
        options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
        with (
            LocalCluster(n_workers=2, **options) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            yield client

    def test_batch_matches_serial_result_after_worker_loss(self, frames, client):
        worker_pid = next(iter(client.run(os.getpid).values()))

        def kill_worker_after_first_output():
            while not has_output():
                time.sleep(POLL_INTERVAL_SECONDS)
            os.kill(worker_pid, signal.SIGKILL)

        thread = threading.Thread(target=kill_worker_after_first_output, daemon=True)
        thread.start()
        address = client.scheduler.address
        assert main(["batch", "ir", "vis", "-o", "out", "--scheduler", address]) == 0
        thread.join()
        assert main(["batch", "ir", "vis", "-o", "serial"]) == 0
        client.wait_for_workers(2)
        assert worker_pid not in client.run(os.getpid).values()
        assert len(read_outputs("out")) == FRAME_COUNT
        np.testing.assert_equal(read_outputs("out"), read_outputs("serial"))

    def test_tiles_match_whole_image(self, tmp_path, monkeypatch, client):
        monkeypatch.chdir(tmp_path)
        np.save("ir.npy", data.astronaut()[::2, ::2, 0].repeat(3, 1))
        np.save("vis.npy", data.astronaut()[..., 1].repeat(3, 1))
        command = ["upsample", "ir.npy", "vis.npy", "--no-align", "--method", "linear", "-o"]
        assert main([*command, "tiled.tif", "--scheduler", client.scheduler.address]) == 0
        assert main([*command, "whole.tif"]) == 0
        expected = tifffile.imread("whole.tif")
        np.testing.assert_allclose(tifffile.imread("tiled.tif"), expected, atol=0.1)

    def test_task_uses_one_thread(self, client):
        def get_task_thread_count():
            with limit_worker_threads():
                return get_thread_count()

        assert client.submit(get_task_thread_count).result() == 1
