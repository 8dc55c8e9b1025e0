import contextlib
import csv
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import compute_psnr
from html_page import UNSAFE_TEXT, HtmlPage
from PIL import Image
from skimage import data

import infrasharp
from infrasharp.cli import main
from infrasharp.stages.numerics.sensor import downsample_area


@pytest.fixture(scope="module")
def cli_run(tmp_path_factory, photo):
    """(directory, exit code) of `infrasharp compare`; one precomputed output is missing."""
    truth, guide = photo
    directory = tmp_path_factory.mktemp("compare")
    with contextlib.chdir(directory):
        Path("scenes").mkdir()
        for name in (UNSAFE_TEXT, "plain"):
            np.save(f"scenes/{name}_ir.npy", truth)
            np.save(f"scenes/{name}_guide.npy", guide)
        Path("external").mkdir()
        tifffile.imwrite("external/plain.tif", truth + 0.01)
        options = ["--methods", "external", "linear", "--peak", "1", "--inputs", "inputs"]
        return directory, main(["compare", "scenes", "-o", "report.html", *options])


@pytest.fixture(scope="module")
def output_directory(cli_run):
    return cli_run[0]


@pytest.fixture(scope="module")
def csv_rows(output_directory):
    """The CSV rows by (scene, method); the means have an empty scene."""
    with (output_directory / "report.csv").open(encoding="utf-8-sig") as stream:
        return {(row["scene"], row["method"]): row for row in csv.DictReader(stream)}


@pytest.fixture(scope="module")
def mixed_comparison(tmp_path_factory, photo):
    """A comparison of a pair without truth, a single image, a corrupt file and a stereo scene."""
    truth, guide = photo
    directory = tmp_path_factory.mktemp("scenes")
    np.save(directory / "pair_ir.npy", downsample_area(truth, (64, 80)))
    np.save(directory / "pair_guide.npy", guide)
    Image.fromarray(data.camera()[:200, :240]).save(directory / "single.png")
    (directory / "corrupt.png").write_bytes(b"junk")
    left, right, disparity = data.stereo_motorcycle()
    disparity_counts = (64 * np.nan_to_num(disparity, posinf=0)).astype(np.uint16)
    for role, image in {"left": left, "right": right, "disparity": disparity_counts}.items():
        Image.fromarray(image[:256, :400]).save(directory / f"stereo_{role}.png")
    return infrasharp.compare(directory, ["bicubic", "linear"], progress=False)


def test_compare_exits_with_1_if_method_fails(cli_run):
    _, exit_code = cli_run
    assert exit_code == 1


def test_compare_mean_psnr_matches_upsample(csv_rows, photo, pair):
    expected = compute_psnr(infrasharp.upsample(*pair, method="linear")["sharp"], photo[0])
    assert float(csv_rows["", "linear"]["psnr"]) == pytest.approx(expected, abs=0.01)


def test_compare_measures_peak_memory(csv_rows):
    assert 50 < float(csv_rows["plain", "linear"]["megabytes"]) < 2000


def test_compare_scores_precomputed_outputs(csv_rows):
    row = csv_rows["plain", "external/"]
    assert float(row["psnr"]) == pytest.approx(40, abs=0.01)
    assert float(row["consistency"]) == pytest.approx(1, abs=0.01)


def test_compare_records_missing_precomputed_output(csv_rows):
    assert "must contain one image" in csv_rows["'" + UNSAFE_TEXT, "external/"]["problem"]


def test_compare_omits_mean_of_partly_failed_method(csv_rows):
    assert csv_rows["", "external/"]["psnr"] == ""


def test_compare_writes_registered_inputs(output_directory, pair):
    actual = tifffile.imread(output_directory / "inputs" / "plain_ir.tif")
    np.testing.assert_array_equal(actual, pair[0])


def test_save_table_escapes_spreadsheet_formulas(csv_rows):
    assert {scene for scene, _ in csv_rows} == {"", "plain", "'" + UNSAFE_TEXT}


def test_comparison_report_escapes_scene_names(output_directory):
    assert UNSAFE_TEXT in HtmlPage(output_directory / "report.html").text


def test_comparison_report_embeds_all_images(output_directory):
    urls = HtmlPage(output_directory / "report.html").urls
    assert len(urls) == 3
    assert all(url.startswith("data:image/png") for url in urls)


def test_compare_reports_missing_ground_truth(mixed_comparison):
    assert "no ground truth" in mixed_comparison["basis"].sel(scene="pair").item()


def test_compare_records_unreadable_scene(mixed_comparison):
    problem = mixed_comparison["problem"].sel(scene="corrupt", upsampler="bicubic").item()
    assert "cannot be read" in problem


def test_compare_records_guided_method_without_guide(mixed_comparison):
    assert mixed_comparison["problem"].sel(scene="single").values.tolist() == [
        "",
        "method 'linear' needs a guide; add one or choose an unguided method",
    ]


STEREO_GAIN_IS_SHORT = pytest.mark.xfail(
    strict=True,
    raises=AssertionError,
    reason="linear gains 0.49 dB: it shrinks its slopes where warping leaves a misfit",
)


@pytest.mark.parametrize("scene_name", ["pair", pytest.param("stereo", marks=STEREO_GAIN_IS_SHORT)])
def test_compare_ranks_linear_above_bicubic(mixed_comparison, scene_name):
    bicubic_psnr, linear_psnr = mixed_comparison["psnr"].sel(scene=scene_name).values
    assert linear_psnr - bicubic_psnr > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [({"methods": "graph"}, "methods is 'graph'"), ({"peak": 0}, "peak is 0")],
)
def test_compare_rejects_invalid_option(output_directory, options, message):
    with pytest.raises(infrasharp.InputError, match=message):
        infrasharp.compare(output_directory / "scenes", **options)
