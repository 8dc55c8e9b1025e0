"""`compare`: run and score every method on every scene of a directory."""

import pickle
import tempfile
from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import xarray as xr
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from infrasharp.io.directories import group_scene_files, list_images
from infrasharp.io.saving import save
from infrasharp.reports.comparison import METRICS
from infrasharp.stages._utils.storage import PathLike, escape_surrogates, write_atomically
from infrasharp.stages.dataset.attributes import REGISTRATION
from infrasharp.stages.dataset.input_files import record_input_files
from infrasharp.stages.errors import InfrasharpError, InputError
from infrasharp.stages.geometry.rig import Rig
from infrasharp.workflow.methods import METHODS, resolve_method

from .cases import Case, CaseOptions, build_case
from .crops import CROP_SIDE_PIXELS, extract_crop, select_crop_window
from .trial import TrialResult, is_output_directory, run_trial

COMPARISON_FORMAT = 1
_DEFAULT_GUIDED_METHODS = ("bicubic", "subpixel", "fdkn", "gunet", "linear", "graph")
_DEFAULT_UNGUIDED_METHODS = ("bicubic", "srcnn", "vdsr", "skipnet", "subpixel")


def compare(
    folder: PathLike,
    methods: Sequence[PathLike] | None = None,
    *,
    scale: float | None = None,
    rig: Rig | PathLike | None = None,
    align: bool = True,
    grey: bool = False,
    peak: float | None = None,
    inputs: PathLike | None = None,
    progress: bool = True,
) -> xr.Dataset:
    """Score upsampling methods on a directory of scenes.

    Each scene is registered once, untimed, and all methods receive that same input. A failure of
    one scene or method is recorded in the result and does not stop the others.

    Parameters
    ----------
    folder : str or os.PathLike
        A directory of pairs named ``NAME_ir.*`` and ``NAME_guide.*``, optionally with
        ``NAME_truth.*``; stereo scenes named ``NAME_left.*``, ``NAME_right.*`` and
        ``NAME_disparity.*``; or single images.
    methods : sequence of str or os.PathLike, optional
        Names from `METHODS`, ONNX files, or directories of precomputed outputs named ``NAME.*``.
        The default is a selection of the bundled methods, all unguided if no scene has a guide.
    scale : float, optional
        The factor by which a ground truth is downsampled to make the input. The default is 8 for
        pairs of equal size and stereo scenes over 1000 pixels wide, and 4 for single images and
        other stereo scenes.
    rig : Rig, str or os.PathLike, optional
        As for `upsample`.
    align : bool, default True
        As for `upsample`.
    grey : bool, default False
        Average the channels of each guide.
    peak : float, optional
        The full-scale value for PSNR and SSIM, such as 255. The default is the range of each
        ground truth.
    inputs : str or os.PathLike, optional
        A directory to write each scene's registered input to, for use by other programs.
    progress : bool, default True
        Show a progress bar.

    Returns
    -------
    xarray.Dataset
        Methods lie along `upsampler`, because ``method`` is a keyword of xarray's ``sel``.

        - `psnr` (dB), `ssim`, `consistency` (RMS residual, in % of the peak), `seconds` and
          `megabytes`, of shape (scene, upsampler). They are NaN after a failure.
        - `problem`, of shape (scene, upsampler): the error message, or an empty string.
        - `basis`, of shape (scene,): what each scene was scored against.
        - `crop`, of shape (scene, upsampler, 96, 96), and `truth_crop` and `guide_crop`, of shape
          (scene, 96, 96): the most detailed region of each scene.

    Raises
    ------
    InputError
        If `folder` contains no usable scene, a method is unknown, `peak` is not positive, or
        `inputs` is the directory of the scenes.

    See Also
    --------
    infrasharp.reports.averages : The mean metrics of each method.
    infrasharp.reports.comparison_report : An HTML report of the result.

    References
    ----------
    Wang, Bovik, Sheikh and Simoncelli, "Image quality assessment: from error visibility to
    structural similarity", IEEE Transactions on Image Processing 13(4), 2004.

    Examples
    --------
    >>> import numpy as np
    >>> import infrasharp
    >>> np.save("ramp.npy", np.add.outer(np.arange(64.0), np.arange(64.0)))
    >>> comparison = infrasharp.compare(".", ["bicubic"], scale=2, progress=False)
    >>> comparison["psnr"].sel(scene="ramp", upsampler="bicubic").item() > 40
    True
    """
    scenes = group_scene_files(Path(folder))
    if methods is None:
        is_unguided = all("single" in files for files in scenes.values())
        methods = _DEFAULT_UNGUIDED_METHODS if is_unguided else _DEFAULT_GUIDED_METHODS
    methods_by_label = _label_methods(methods)
    if peak is not None and not peak > 0:
        raise InputError(f"peak is {peak}; give the data's positive full scale, such as 255")
    options = CaseOptions(scale, rig, align, grey)
    results = _ResultTable(list(scenes), list(methods_by_label))

    step_count = len(scenes) * (len(methods_by_label) + 1)
    with (
        tempfile.TemporaryDirectory() as case_directory,
        tqdm(desc="comparing", total=step_count, disable=not progress) as progress_bar,
    ):
        case_paths = {}
        for index, (scene_name, files) in enumerate(scenes.items()):
            try:
                case = build_case(files, options)
            except InfrasharpError as error:
                results.record_scene_failure(scene_name, error)
                progress_bar.update(len(methods_by_label))
            else:
                case_paths[scene_name] = Path(case_directory) / str(index)
                with write_atomically(case_paths[scene_name]) as temporary_path:
                    temporary_path.write_bytes(pickle.dumps(case))
                results.record_case(scene_name, case)
                if inputs is not None:
                    _write_inputs(case.scene, Path(inputs), scene_name, files)
            progress_bar.update()
        if not case_paths:
            raise InputError(f"no scene in {folder} can be used: {results.problems[0, 0]}")

        for label, method in methods_by_label.items():
            with closing(_run_trials(method, case_paths, peak)) as trials:
                for scene_name, outcome in trials:
                    results.record_trial(scene_name, label, outcome)
                    progress_bar.update()

    comparison = results.to_dataset().assign_attrs(
        comparison_format=COMPARISON_FORMAT,
        folder=escape_surrogates(Path(folder).resolve().name),
        peak=peak or "each truth's range",
    )
    input_files = [path for files in scenes.values() for path in files.values()]
    for method in filter(is_output_directory, methods_by_label.values()):
        input_files += list_images(Path(method))
    return record_input_files(comparison, [path.resolve() for path in input_files])


class _ResultTable:
    """The arrays of a comparison, with one row per scene and one column per method."""

    def __init__(self, scene_names: list[str], labels: list[str]) -> None:
        self.rows = {name: row for row, name in enumerate(scene_names)}
        self.columns = {label: column for column, label in enumerate(labels)}
        shape = (len(scene_names), len(labels))
        crop_shape = (CROP_SIDE_PIXELS, CROP_SIDE_PIXELS)
        self.metrics = {name: np.full(shape, np.nan) for name in METRICS}
        self.problems = np.full(shape, "", object)
        self.bases = np.full(len(scene_names), "", object)
        self.crops = np.full((*shape, *crop_shape), np.nan, np.float32)
        self.truth_crops = np.full((len(scene_names), *crop_shape), np.nan, np.float32)
        self.guide_crops = np.full_like(self.truth_crops, np.nan)

    def record_case(self, scene_name: str, case: Case) -> None:
        """Record what the scene is scored against, and the crops of its truth and guide."""
        row = self.rows[scene_name]
        self.bases[row] = case.basis
        if REGISTRATION.get(case.scene) == "failed":
            self.bases[row] += "; registration failed, so no method used the guide"
        window = select_crop_window(case.truth)
        self.truth_crops[row] = extract_crop(case.truth, window)
        if "guide" in case.scene:
            self.guide_crops[row] = extract_crop(case.scene["guide"].values.mean(axis=2), window)

    def record_scene_failure(self, scene_name: str, error: InfrasharpError) -> None:
        """Record `error` as the problem of every method on the scene."""
        self.problems[self.rows[scene_name]] = str(error)

    def record_trial(self, scene_name: str, label: str, outcome: TrialResult | Exception) -> None:
        """Record one method's metrics and crop, or its exception."""
        index = (self.rows[scene_name], self.columns[label])
        if isinstance(outcome, InfrasharpError):
            self.problems[index] = str(outcome)
        elif isinstance(outcome, Exception):
            self.problems[index] = repr(outcome)
        else:
            self.crops[index] = outcome.crop
            for name, value in outcome.metrics.items():
                self.metrics[name][index] = value

    def to_dataset(self) -> xr.Dataset:
        """Return the arrays as labelled variables."""
        dims, crop_dims = ("scene", "upsampler"), ("crop_y", "crop_x")
        metrics = {
            name: (dims, self.metrics[name], {"units": metric.units})
            for name, metric in METRICS.items()
        }
        return xr.Dataset(
            {
                **metrics,
                "problem": (dims, _escape_texts(self.problems)),
                "basis": ("scene", self.bases.astype(str)),
                "crop": ((*dims, *crop_dims), self.crops),
                "guide_crop": (("scene", *crop_dims), self.guide_crops),
                "truth_crop": (("scene", *crop_dims), self.truth_crops),
            },
            coords={
                "scene": _escape_texts(list(self.rows)),
                "upsampler": _escape_texts(list(self.columns)),
            },
        )


def _escape_texts(texts: ArrayLike) -> np.ndarray:
    """Return an array of strings that can be encoded, even if they contain file names."""
    return np.vectorize(escape_surrogates, otypes=[object])(texts).astype(str)


def _run_trials(
    method: str, case_paths: dict[str, Path], peak: float | None
) -> Generator[tuple[str, TrialResult | Exception]]:
    """Yield each scene's name with the result of `method`, or the exception that it raised.

    A dedicated worker process isolates the method's memory usage and any crash.
    """
    executor = ProcessPoolExecutor(max_workers=1)
    try:
        for scene_name, case_path in case_paths.items():
            try:
                outcome = executor.submit(run_trial, case_path, scene_name, method, peak).result()
            except Exception as error:
                outcome = error
                if isinstance(error, BrokenProcessPool):
                    executor = ProcessPoolExecutor(max_workers=1)
            yield scene_name, outcome
    finally:
        executor.shutdown(kill_workers=True)


def _label_methods(methods: Sequence[PathLike]) -> dict[str, str]:
    """Validate `methods`, and map each one's display label to its name or absolute path."""
    if isinstance(methods, str) or not methods:
        raise InputError(f"methods is {methods!r}; give a list of methods, such as ['graph']")
    methods_by_label = {}
    for method in map(str, methods):
        path = Path(method).resolve()
        if is_output_directory(method):
            label = f"{path.name}/"
        else:
            resolve_method(method)
            label = path.name
        if label in methods_by_label:
            label = method
        methods_by_label[label] = method if method in METHODS else str(path)
    return methods_by_label


def _write_inputs(
    scene: xr.Dataset, directory: Path, scene_name: str, files: dict[str, Path]
) -> None:
    """Write the registered infrared and the guide as TIFF files in `directory`."""
    if directory.resolve() in {path.resolve().parent for path in files.values()}:
        raise InputError(
            f"inputs is {directory}, which contains the scenes; choose another directory"
        )
    directory.mkdir(parents=True, exist_ok=True)
    # Other programs may take every file in the directory for an input, so there are no sidecars.
    scene = scene.drop_vars("flags", errors="ignore")
    save(scene, directory / f"{scene_name}_ir.tif", "registered")
    if "guide" in scene:
        save(scene, directory / f"{scene_name}_guide.tif", "guide")
