"""`vfl train`: one party's side of vertical training."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from protocols.errors import InputError
from vfl.cli import common, matching
from vfl.cli.guards import Allow, Repeats

if TYPE_CHECKING:
    from vfl.vertical.estimators import VerticalModel


def _model(about: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, metavar=metavar, help=about, rich_help_panel="Model (the guest's rule)")


def _scorecard(about: str, *names: str) -> Any:
    return Option(*names, help=about, rich_help_panel="Scorecard")


@dataclass
class ModelOptions:
    task: Annotated[
        Literal["binary", "multiclass", "linear", "poisson"], _model("What the label is.")
    ] = "binary"
    C: Annotated[float, _model("The inverse strength of the penalty.", "--C")] = 1.0
    key_bits: Annotated[int, _model("The size of Paillier keys: 2048, 3072 or 4096.")] = 2048


@dataclass
class ClassOptions:
    positive: Annotated[
        str | None, _model("The class whose probability is the score.", metavar="CLASS")
    ] = None
    class_weight: Annotated[
        list[str] | None, _model("balanced, or CLASS=WEIGHT (repeatable).", metavar="WEIGHTS")
    ] = None
    epsilon: Annotated[
        float | None, _model("Make the run differentially private in the labels.", metavar="E")
    ] = None
    delta: Annotated[float | None, _model("The delta of --epsilon; 1e-6 if not given.")] = None
    woe: Annotated[
        bool, _scorecard("Train on weights of evidence. All sides give it.", "--woe")
    ] = False
    min_iv: Annotated[
        float | None, _scorecard("Leave out columns with less information value.")
    ] = None


@dataclass
class PointsOptions:
    base_score: Annotated[float, _scorecard("The score at the base odds.")] = 600
    base_odds: Annotated[float, _scorecard("Negatives for each positive at the base score.")] = 50
    pdo: Annotated[float, _scorecard("The points that double the odds.")] = 20


def command(
    file: Annotated[
        Path, Argument(metavar="FILE", help="This party's table: CSV, TSV, xlsx or Parquet.")
    ],
    ids: matching.Ids,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for this party's half and report.")
    ],
    link: common.LinkOptions,
    reading: common.Reading,
    model: ModelOptions,
    classes: ClassOptions,
    points: PointsOptions,
    label: Annotated[
        str | None, Option(metavar="COL", help="What to predict. Only the guest gives it.")
    ] = None,
    holdout: Annotated[
        float | None,
        Option(metavar="FRACTION", help="Keep rows aside to score the model. All sides give it."),
    ] = None,
    allow: Allow = None,
    repeats: Repeats = "error",
    protocol: matching.Protocol = matching.PsiProtocol.ECDH,
    ignore_case: matching.IgnoreCase = False,
    min_overlap: matching.MinOverlap = 0,
    max_partner_ids: matching.MaxPartnerIds = None,
    partners: common.Partners = 1,
    scheduler: common.Scheduler = None,
    overwrite: common.Overwrite = False,
    json: common.Json = False,
) -> None:
    """Train one model with partners who hold other columns about the same customers."""
    partner = ["train", "THEIR_FILE", *(word for name in ids for word in ("--id", name))]
    partner += ["--out", "THEIR_DIR"] + ["--label", "THEIR_LABEL"] * (label is None)
    partner += ["--holdout", str(holdout)] * bool(holdout) + ["--woe"] * classes.woe
    partner += ["--ignore-case"] * ignore_case + ["--protocol", "rsa"] * (protocol == "rsa")
    with common.open_link(link, partner, partners, scheduler) as opened:
        table = reading.read(file, ids)
        from protocols.alignment import Matching

        estimator = _estimator(model, classes, points).set_params(
            holdout=holdout,
            allow=allow or (),
            repeats=repeats,
            matching=Matching(
                protocol.value,
                ignore_case,
                min_overlap=min_overlap,
                max_partner_ids=max_partner_ids,
            ),
        )
        estimator.fit(table, label, id_columns=ids, link=opened, out=out, overwrite=overwrite)
        _summarise(estimator, out, common.costs(opened), json)


def _estimator(
    model: ModelOptions, classes: ClassOptions, points: PointsOptions
) -> "VerticalModel":
    from protocols.agreement import Points
    from vfl.vertical.estimators import REGRESSORS, VerticalLogisticRegression

    given = {
        name: value
        for name, value in asdict(classes).items()
        if value is not None and value is not False
    }
    if model.task in REGRESSORS:
        if given:
            flag = "--" + next(iter(given)).replace("_", "-")
            raise InputError(f"{flag} is for classes, not for --task {model.task}. Leave it out.")
        return REGRESSORS[model.task](model.C, key_bits=model.key_bits)
    if classes.class_weight:
        given["class_weight"] = _class_weight(classes.class_weight)
    return VerticalLogisticRegression(**asdict(model), **given, points=Points(**asdict(points)))


def _class_weight(words: list[str]) -> str | dict[str, float]:
    if words == ["balanced"]:
        return "balanced"
    try:
        return {name: float(weight) for name, weight in (word.rsplit("=", 1) for word in words)}
    except ValueError:
        raise InputError("--class-weight is balanced, or CLASS=WEIGHT, such as yes=10.") from None


def _summarise(estimator: "VerticalModel", out: Path, costs: dict[str, Any], json: bool) -> None:
    from vfl.report.holdout import metric_title

    half, record = estimator.half_, estimator.record_
    if record is None:
        raise TypeError("A model that was just fitted has a record.")
    metrics = record.holdout and record.holdout.metrics
    summary = {
        "shared": record.shared,
        "training_rows": record.training_rows,
        "passes": record.passes,
        "resumed_passes": record.resumed_passes,
        "run_id": half.run_id,
        "epsilon": half.epsilon,
        "holdout": metrics,
        "phase_seconds": record.seconds,
        "out": out,
    }
    lines = [
        f"Trained on {record.training_rows:,} of {record.shared:,} shared rows, in "
        f"{record.passes} passes and {costs['seconds']:.1f} s."
    ]
    if metrics:
        lines.append(
            f"{f'On {record.holdout_rows:,} held-out rows':<28}{'alone':>10}{'together':>10}"
        )
        lines += [
            f"  {metric_title(name):<26}{metrics['alone'][name]:>10.4f}{value:>10.4f}"
            for name, value in metrics["together"].items()
        ]
    lines.append(f"This party's half of the model is in {out}, with {out / 'report.html'}.")
    common.summarise(json, summary | costs, lines)
