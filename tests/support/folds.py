"""Training folds for the tests of models."""

import numpy as np

from gpucp.backend.ragged import Ragged


def joined(device, parts):
    return device.asarray(np.concatenate(parts))


def batch(device, parts):
    return Ragged(device.asarray(np.cumsum([0, *map(len, parts)]), np.int64), joined(device, parts))


def regression(n, columns):
    rng = np.random.default_rng([n, columns])
    X = rng.normal(size=(n, columns))
    return X, X @ rng.normal(size=columns) + rng.normal(size=n)
