"""The guest's holdout: the joint model beside one on the guest's own columns.

Every curve is thinned or grouped, so that a report does not grow with the rows or list them.
"""

from typing import Any

import numpy as np
from sklearn.metrics import auc, roc_curve

from vfl.report.page import Page
from vfl.vertical.record import Holdout

MODELS = {"together": "Together", "alone": "Your columns alone"}
_CURVE_POINTS = 200
_GROUPS = 10
_GUIDE: dict[str, Any] = {"color": "#7d8794", "linewidth": 1, "linestyle": ":"}


def add_holdout(page: Page, holdout: Holdout, classes: list[str]) -> None:
    """`classes` is empty for a numeric label."""
    predictions = {title: getattr(holdout, model) for model, title in MODELS.items()}
    if not classes:
        _errors(page, holdout.labels, predictions)
        _calibration(page, holdout.labels, predictions, "Mean prediction", "Mean label")
    else:
        _classes(page, holdout.labels, predictions, classes)
    together, alone = holdout.metrics["together"], holdout.metrics["alone"]
    page.table(
        ["Measure", *MODELS.values(), "Difference"],
        [
            [metric_title(name), value, alone[name], f"{value - alone[name]:+,.3f}"]
            for name, value in together.items()
        ],
    )


def metric_title(name: str) -> str:
    if name in ("auc", "ks", "rmse", "mae", "r2"):
        return name.upper().replace("2", "²")
    return name.replace("_", " ").capitalize()


def _classes(
    page: Page, labels: np.ndarray, predictions: dict[str, np.ndarray], classes: list[str]
) -> None:
    truth = labels[:, None] == np.arange(len(classes))
    # With more than two classes, each row counts once for each class.
    scored = slice(1, None) if len(classes) == 2 else slice(None)
    hits = truth[:, scored].ravel()
    scores = {title: values[:, scored].ravel() for title, values in predictions.items()}
    if hits.all() or not hits.any():
        page.note("The holdout has rows of one class only, so it has no ROC or KS curve.")
    else:
        _ranking(page, hits, scores)
    _calibration(page, hits, scores, "Predicted probability", "Observed share")
    if len(classes) > 2:
        page.paragraph("The curves pool all classes, each against the rest.")
        page.table(
            ["Class", "Holdout rows", "AUC together", "AUC alone"],
            [
                [name, hit.sum(), *(_auc(hit, values[:, at]) for values in predictions.values())]
                for at, (name, hit) in enumerate(zip(classes, truth.T, strict=True))
            ],
        )


def _ranking(page: Page, hits: np.ndarray, scores: dict[str, np.ndarray]) -> None:
    rates = {title: roc_curve(hits, values)[:2] for title, values in scores.items()}
    caption = "The nearer the top left corner, the better the model ranks rows."
    with page.plot("ROC", "False positive rate", "True positive rate", caption) as axes:
        axes.plot([0, 1], [0, 1], **_GUIDE)
        for title, (false, true) in rates.items():
            axes.plot(*_thinned(false, true), label=f"{title}: {auc(false, true):.3f}")
        axes.legend(loc="lower right")

    caption = "The peak is KS: the widest gap between positives and negatives caught."
    with page.plot("KS", "Share of rows, highest scores first", "Gap", caption) as axes:
        for title, (false, true) in rates.items():
            taken, gap = hits.mean() * true + (1 - hits.mean()) * false, true - false
            axes.plot(*_thinned(taken, gap), label=f"{title}: {gap.max():.3f}")
        axes.legend(loc="lower center")


def _calibration(
    page: Page, labels: np.ndarray, predictions: dict[str, np.ndarray], x: str, y: str
) -> None:
    caption = "Rows in groups of equal size. On the dotted line, predictions come true."
    with page.plot("Calibration", x, y, caption) as axes:
        for title, values in predictions.items():
            predicted, observed = grouped_means(values.ravel(), labels)
            axes.plot(predicted, observed, marker="o", label=title)
        axes.axline((labels.mean(), labels.mean()), slope=1, **_GUIDE)


def _errors(page: Page, labels: np.ndarray, predictions: dict[str, np.ndarray]) -> None:
    shares = np.linspace(0, 0.95, 20)
    caption = "The sooner the curve rises, the smaller the errors."
    with page.plot("Errors", "Absolute error", "Share of rows within it", caption) as axes:
        for title, values in predictions.items():
            axes.plot(np.quantile(np.abs(values.ravel() - labels), shares), shares, label=title)


def grouped_means(predictions: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean prediction and mean label of each tenth of the rows. Ties stay together."""
    edges = np.quantile(predictions, np.linspace(0, 1, _GROUPS + 1)[1:-1])
    _, groups, sizes = np.unique(
        np.searchsorted(edges, predictions), return_inverse=True, return_counts=True
    )
    return np.bincount(groups, predictions) / sizes, np.bincount(groups, labels) / sizes


def _auc(hits: np.ndarray, scores: np.ndarray) -> float | None:
    return auc(*roc_curve(hits, scores)[:2]) if 0 < hits.sum() < len(hits) else None


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept = np.unique(np.linspace(0, len(x) - 1, _CURVE_POINTS).round().astype(int))
    return x[kept], y[kept]
