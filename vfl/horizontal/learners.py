"""The models that a store can train: the built-in linear ones, or the user's own."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import eigvalsh
from scipy.special import logsumexp

from protocols.errors import InputError, ProtocolError
from protocols.fedavg import MAX_PARAMETERS
from vfl.horizontal.pool import Pool
from vfl.horizontal.rounds import Learner, RowLearner
from vfl.whole_model import respond

Train = Callable[[list[np.ndarray]], Sequence[np.ndarray]]
Shapes = list[tuple[str, list[int]]]

_CURVATURE = {"binary": 0.25, "multiclass": 0.5, "linear": 1.0}  # the loss's largest
_REACH = 4.0  # full steps that the epochs of one round add up to
_MAX_SUBSTEPS = 20
_RISE = 3e-3  # of the objective above its best: more than the ripples of momentum


class Linear(RowLearner):
    """Logistic, softmax or ridge regression, with scikit-learn's objective.

    An epoch is one step on all local rows. Each store also corrects its gradient by how far its
    past updates strayed from the average (as in SCAFFOLD, Karimireddy et al., 2020), so stores with
    unlike customers still arrive at the pooled model. That takes no extra message. Where stores are
    so unlike that this overshoots, the epochs are halved.
    """

    convex = True

    def __init__(
        self, pool: Pool, matrix: np.ndarray, targets: np.ndarray, total: float, inputs: int
    ) -> None:
        plan = self.plan = pool.plan
        self.samples, self.total = len(matrix), total
        self._design = np.column_stack([matrix, np.ones(len(matrix))])
        self._targets = targets
        self.shape = (self._design.shape[1], targets.shape[1])
        rows = total * max(1, self.samples) if pool.private and plan.level == "store" else total
        self._penalty = np.full((self.shape[0], 1), 1 / (plan.C * rows))
        self._penalty[-1] = 0
        self._correction = np.zeros(self.shape)
        self._stores: list[int] = []
        self._epochs, self._best = plan.epochs, math.inf

        gram = self._design.T @ self._design / max(1, self.samples)
        if pool.private:
            # A prepared row's squared length is about its number of inputs, which is public.
            pooled = np.eye(len(gram)) * (inputs + 1) / 1.5
        else:
            upper, pooled = np.triu_indices(len(gram)), np.empty_like(gram)
            pooled[upper] = pooled.T[upper] = pool.average(gram[upper], self.samples)
        # Steps are taken against a bound on the pooled curvature, so that correlated columns
        # converge as fast as any. The floor covers the rounding of a long average.
        ridge = np.diag(self._penalty[:, 0] + 1e-7)
        bound, own = (_CURVATURE[plan.task] * part + ridge for part in (pooled, gram))
        excess = eigvalsh(own, bound)[-1]
        # One such step nearly solves the problem, and many would only lead the stores apart.
        self._reach = 1.0 if pool.private else min(1.0, _REACH / plan.epochs)
        # A store whose rows are more extreme covers the same ground in shorter steps.
        shortening = max(1, math.ceil(excess * self._reach / 1.5))
        self._substeps = min(shortening, _MAX_SUBSTEPS)
        self._step = self._reach / shortening
        self.curvature, self._inverse = bound, np.linalg.inv(bound)
        if not pool.private or plan.level == "record":
            self.momentum, self.clip = 0.9, math.sqrt(inputs + 1)
        self._lengths = np.linalg.norm(self._design, axis=1)

    def train(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        weights = weights.reshape(self.shape).copy()
        loss = self._loss(weights)
        for _ in range(self._epochs * self._substeps):
            gradient = self._design.T @ self._residuals(weights) / max(1, self.samples)
            gradient += self._penalty * weights
            weights -= self._step * (self._inverse @ gradient + self._correction)
        return weights.ravel(), loss

    def review(self, own: np.ndarray, average: np.ndarray, loss: float, stores: list[int]) -> bool:
        # Corrections must cancel over the stores, so they start again when one drops out.
        if stores != self._stores:
            self._correction[:], self._stores, self._best = 0, stores, math.inf
        self._correction += (own - average).reshape(self.shape) / (self._reach * self._epochs)
        overshot, self._best = loss > self._best * (1 + _RISE), min(loss, self._best)
        if overshot:
            self._epochs, self._best = max(1, self._epochs // 2), loss
        return overshot

    def clipped_step(self, weights: np.ndarray, clip: float) -> tuple[np.ndarray, np.ndarray]:
        residuals = self._residuals(weights.reshape(self.shape))
        norms = np.linalg.norm(residuals, axis=1) * self._lengths
        residuals *= (clip / np.maximum(norms, clip))[:, None]
        return -(self._design.T @ residuals).ravel(), norms

    def descend(self, weights: np.ndarray, mean_step: np.ndarray) -> np.ndarray:
        step = mean_step.reshape(self.shape) - self._penalty * weights.reshape(self.shape)
        return (self._inverse @ step).ravel()

    def _residuals(self, weights: np.ndarray) -> np.ndarray:
        return respond(self.plan.task, self._design @ weights) - self._targets

    def _loss(self, weights: np.ndarray) -> float:
        scores = self._design @ weights
        if self.plan.task == "linear":
            losses = (scores - self._targets) ** 2 / 2
        else:
            binary = self.plan.task == "binary"
            normaliser = np.logaddexp(0, scores[:, 0]) if binary else logsumexp(scores, axis=1)
            losses = normaliser - (scores * self._targets).sum(axis=1)
        return float(losses.sum() / max(1, self.samples) + np.sum(self._penalty * weights**2) / 2)


class Own(Learner):
    """Any model that is a list of arrays, with the user's function to train it."""

    def __init__(self, train: Train, shapes: Shapes, samples: int) -> None:
        self._train, self._shapes, self.samples = train, shapes, samples

    def train(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        result = self._train(unflatten(weights, self._shapes))
        wanted = [tuple(shape) for _, shape in self._shapes]
        got = [np.shape(array) for array in result] if isinstance(result, list | tuple) else None
        if got != wanted:
            raise InputError(
                f"The training function must return a list of arrays of the shapes {wanted}, "
                f"as it was given. It returned {got or type(result).__name__}."
            )
        return flatten(result), 0.0


def describe(arrays: Sequence[np.ndarray]) -> Shapes:
    """The type and shape of each of a model's starting arrays, which must be finite numbers."""
    arrays = [np.asarray(array) for array in arrays]
    if not all(array.dtype.kind in "fiu" and np.isfinite(array).all() for array in arrays):
        raise InputError("The starting weights must be arrays of finite real numbers or integers.")
    if not 0 < sum(array.size for array in arrays) <= MAX_PARAMETERS:
        raise InputError(f"A model must have from 1 to {MAX_PARAMETERS:,} weights.")
    return [(array.dtype.name, list(array.shape)) for array in arrays]


def flatten(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.ravel(array) for array in arrays], dtype=np.float64)


def unflatten(weights: np.ndarray, shapes: Shapes) -> list[np.ndarray]:
    """New arrays of the model's own types. Integers are rounded to the nearest."""
    arrays, start = [], 0
    for name, shape in shapes:
        dtype = np.sctypeDict.get(name)
        if dtype is None or np.dtype(dtype).kind not in "fiu":
            raise ProtocolError("The coordinator's model has an array that does not hold numbers.")
        part = weights[start : start + math.prod(shape)]
        start += len(part)
        if issubclass(dtype, np.integer):
            part = np.rint(part).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        arrays.append(part.astype(dtype).reshape(shape))
    return arrays
