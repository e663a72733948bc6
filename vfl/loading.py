"""Opening a stored model of either kind."""

from vfl import storage
from vfl.vertical.estimators import VerticalModel, from_half
from vfl.vertical.half import Half
from vfl.whole_model import WholeModel


def load(directory: storage.PathLike) -> VerticalModel | WholeModel:
    """A party's half of a vertical model, or a whole model from FedAvg or transfer."""
    if storage.model_format(directory) == WholeModel.FORMAT:
        return WholeModel.load(directory)
    return from_half(Half.load(directory))
