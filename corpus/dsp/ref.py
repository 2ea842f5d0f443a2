"""NumPy references. Each takes args and params by name, and returns the expected outputs."""

import numpy as np


def fft(samples):
    return {"spectrum": np.fft.fft(samples.astype(complex))}
