import numpy as np
import pytest
from PIL import Image
from skimage import data


@pytest.fixture(scope="session")
def image_directory(tmp_path_factory):
    """Five photos and one aligned pair."""
    directory = tmp_path_factory.mktemp("images")
    for index in range(5):
        photo = data.coffee()[: 200 + index, 80 * index :][:, :200]
        Image.fromarray(photo).save(directory / f"{index}.png")
    Image.fromarray(data.chelsea()[..., 1]).save(directory / "cat_guide.png")
    np.save(directory / "cat_ir.npy", 280 + data.chelsea()[..., 0] / 10)
    return directory


@pytest.fixture(scope="session")
def stereo_directory(tmp_path_factory):
    """One rectified stereo scene."""
    directory = tmp_path_factory.mktemp("stereo")
    left, right, disparity = (image[:400:2, ::2] for image in data.stereo_motorcycle())
    stored_disparity = (32 * np.nan_to_num(disparity, posinf=0)).astype(np.uint16)
    for role, image in (("left", left), ("right", right), ("disparity", stored_disparity)):
        Image.fromarray(image).save(directory / f"bike_{role}.png")
    return directory
