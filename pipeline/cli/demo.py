"""The full pipeline on scikit-image's stereo pair, scored against a known ground truth."""

from pathlib import Path

import numpy as np
from skimage import data

from infrasharp import stages
from infrasharp.io.saving import save
from infrasharp.reports import before_after
from infrasharp.stages._utils.storage import write_atomically
from infrasharp.stages.numerics.sensor import downsample_area
from infrasharp.workflow.chain import upsample
from infrasharp.workflow.opening import open_scene

_GUIDE_WIDTH_PIXELS = 740  # the pair is 741 pixels wide; this is divisible by the scale of 4
_INFRARED_SHAPE = (125, 185)
_PEAK_LEVEL = 255
_ZOOM_WINDOW = np.s_[170:350, 290:556]  # rows and columns of the guide
_FIGURE_DPI = 90


def write_demo(output_directory: Path) -> dict[str, float]:
    """Write demo.png and sharp.tif, and return each method's PSNR in dB over the valid pixels.

    The infrared is the right view's red channel, downsampled by 4. The guide is the mean of the
    left view's green and blue channels, and the ground truth is its red channel.
    """
    left, right, _ = data.stereo_motorcycle()
    truth = left[:, :_GUIDE_WIDTH_PIXELS, 0]
    guide = left[:, :_GUIDE_WIDTH_PIXELS, 1:].mean(axis=2)
    infrared = downsample_area(right[:, :_GUIDE_WIDTH_PIXELS, 0], _INFRARED_SHAPE)
    scene = upsample(infrared, guide, rig="rectified", units="counts")
    results = {
        "unregistered bicubic": stages.bicubic(open_scene(infrared, guide)),
        "bicubic": stages.bicubic(scene),
        "linear": stages.linear(scene),
        "graph": scene,
    }
    valid = np.isfinite(scene["sharp"].values)
    scores = {}
    for name, result in results.items():
        mean_squared_error = np.mean((result["sharp"].values - truth)[valid] ** 2)
        scores[name] = float(10 * np.log10(_PEAK_LEVEL**2 / mean_squared_error))

    output_directory.mkdir(parents=True, exist_ok=True)
    save(scene, output_directory / "sharp.tif")
    title = f"{scores['graph']:.1f} dB, against {scores['bicubic']:.1f} dB for registered bicubic"
    with write_atomically(output_directory / "demo.png") as temporary_path:
        before_after(scene, zoom=_ZOOM_WINDOW, title=title).savefig(temporary_path, dpi=_FIGURE_DPI)
    return scores
