"""Label differential privacy by one noisy statistic.

Labels reach the gradients only as their sums against each party's columns. The guest adds one
Gaussian vector to those sums and uses it in every pass, so the whole run is a function of a single
private release, however many passes it takes.
"""

from math import sqrt

import numpy as np

from protocols import privacy


def clip_rows(prepared: np.ndarray) -> np.ndarray:
    """Shrink each row to the public length `sqrt(columns)`, that of a typical standardised row."""
    bound = sqrt(max(1, prepared.shape[1]))
    return prepared * (bound / np.maximum(bound, np.linalg.norm(prepared, axis=1)))[:, None]


def draw_noise(epsilon: float, delta: float, columns: list[int], column_bits: int) -> list[int]:
    """In quantised units: the guest's columns, each host's, then the intercept."""
    deviation = _deviation(epsilon, delta, columns) * 2**column_bits
    return privacy.integer_noise(deviation, sum(columns) + 1).tolist()


def ridge(epsilon: float, delta: float, columns: list[int]) -> float:
    """A further penalty, so that noise moves no weight by much more than 1."""
    return _deviation(epsilon, delta, columns)


def _deviation(epsilon: float, delta: float, columns: list[int]) -> float:
    """One label moves the sums by at most a whole clipped row, with its intercept."""
    return privacy.gaussian_sigma(epsilon, delta) * sqrt(sum(columns) + 1)


def split_noise(noise: list[int], columns: list[int]) -> list[np.ndarray]:
    """Each party's part. All columns of ones give the same sum, so they share one draw."""
    parts = np.split(np.array(noise[:-1], dtype=np.int64), np.cumsum(columns)[:-1])
    return [np.append(part, noise[-1]) for part in parts]
