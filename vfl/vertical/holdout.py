"""What the partners' data is worth: the joint model beside the guest's own, on held-out rows."""

import numpy as np
from msgspec.structs import replace
from sklearn import metrics

from protocols.training.conversation import Target
from protocols.training.families import FAMILIES, fit_alone
from vfl.tables import Table
from vfl.vertical.half import Half
from vfl.vertical.record import Holdout


def own_model(half: Half, prepared: np.ndarray, targets: list[Target]) -> Half:
    """The model that the guest could have had with no partner, and so with no privacy noise."""
    columns = np.column_stack([prepared, np.ones(len(prepared))])
    penalised = np.append(np.ones(prepared.shape[1]), 0)
    fits = [
        fit_alone(
            FAMILIES[half.task],
            columns,
            (target.labels * target.row_weights) @ columns,
            target.row_weights,
            target.penalty * penalised,
        )[0].tolist()
        for target in targets
    ]
    coefficients, intercepts = [fit[:-1] for fit in fits], [fit[-1] for fit in fits]
    return replace(half, epsilon=None, coefficients=coefficients, intercepts=intercepts)


def evaluate(
    half: Half,
    own: Half,
    table: Table,
    rows: np.ndarray,
    labels: np.ndarray,
    hosts_scores: np.ndarray,
) -> Holdout:
    together = half.predictions(half.scores(table) + hosts_scores)
    alone = own.predictions(own.scores(table))
    figures = {
        "together": _measure(half.task, labels, together),
        "alone": _measure(half.task, labels, alone),
    }
    return Holdout(labels, together, alone, figures, rows)


def _measure(task: str, labels: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """A figure that these rows cannot give, such as AUC with one class, is left out."""
    varied = labels.min() < labels.max()
    if task in ("binary", "multiclass"):
        figures = {"log_loss": metrics.log_loss(labels, predicted, labels=range(len(predicted.T)))}
        if task == "multiclass":
            figures["accuracy"] = np.mean(predicted.argmax(axis=1) == labels)
        elif varied:
            false, true, _ = metrics.roc_curve(labels, predicted[:, 1])
            figures = {"auc": metrics.auc(false, true), "ks": np.abs(true - false).max(), **figures}
    else:
        figures = {"rmse": metrics.root_mean_squared_error(labels, predicted)}
        if task == "poisson":
            figures["deviance"] = metrics.mean_poisson_deviance(labels, predicted.clip(1e-300))
        elif varied:
            figures["r2"] = metrics.r2_score(labels, predicted)
    return {name: float(value) for name, value in figures.items()}
