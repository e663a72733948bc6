"""From a party's columns to the numbers that a model is trained on. Labels play no part."""

from vfl.preparation.features import Categorical, Numeric, Preparation
from vfl.preparation.fitting import prepare
from vfl.preparation.leverage import cap_label

__all__ = ["Categorical", "Numeric", "Preparation", "cap_label", "prepare"]
