"""Metrics shared by the tests."""

import numpy as np


def compute_psnr(result, truth, where=True):
    return -10 * np.log10(np.mean((np.asarray(result) - truth) ** 2, where=where))
