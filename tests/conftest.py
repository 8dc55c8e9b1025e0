import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from skimage import data

import infrasharp
from infrasharp.stages.numerics.sensor import downsample_area

# Tests run in parallel processes, where OpenMP threads that spin for a busy core stall torch.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def photo():
    """(truth, grey guide), 256x320: two bands of one picture."""
    rgb = data.astronaut()[:256, 80:400].astype(np.float32) / 255
    return rgb[..., 0], rgb[..., 1:].mean(axis=2)


@pytest.fixture(scope="session")
def pair(photo):
    """(infrared, guide) at x8."""
    return downsample_area(photo[0], (32, 40)), photo[1]


@pytest.fixture(scope="session")
def simulation():
    sizes = {"guide_size": (480, 360), "infrared_size": (128, 96), "scale": 4}
    return infrasharp.simulate(3, **sizes, disparities=(2, 14), surfaces=6)


@pytest.fixture(scope="session")
def shared():
    if "INFRASHARP_SHARED" not in os.environ:
        pytest.skip("INFRASHARP_SHARED does not name the folder of real data")
    return Path(os.environ["INFRASHARP_SHARED"])
