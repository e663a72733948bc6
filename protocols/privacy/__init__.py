"""Differential privacy by the Gaussian mechanism: calibration, accounting and secure noise."""

from protocols.privacy.accountant import (
    DEFAULT_DELTA,
    Accountant,
    check_budget,
    gaussian_epsilon,
    gaussian_sigma,
)
from protocols.privacy.noise import integer_noise, require_sampler

__all__ = [
    "DEFAULT_DELTA",
    "Accountant",
    "check_budget",
    "gaussian_epsilon",
    "gaussian_sigma",
    "integer_noise",
    "require_sampler",
]
