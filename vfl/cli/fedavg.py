"""`vfl fedavg`: the coordinator, or one store, of federated averaging."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from protocols.errors import InputError
from vfl import storage
from vfl.cli import common
from vfl.cli.guards import Repeats

if TYPE_CHECKING:
    from vfl.horizontal import Outcome
    from vfl.horizontal.tabular import Rows


def _run(about: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, metavar=metavar, help=about, rich_help_panel="Training (any party)")


def _private(about: str, metavar: str | None = None) -> Any:
    return Option(
        metavar=metavar, help=about, rich_help_panel="Privacy (the smallest budget rules)"
    )


@dataclass
class RunOptions:
    task: Annotated[
        Literal["binary", "multiclass", "linear"] | None, _run("What the label is; binary.")
    ] = None
    positive: Annotated[
        str | None, _run("The class whose probability is the score.", metavar="CLASS")
    ] = None
    classes: Annotated[
        str | None, _run("The label's classes, if they are public.", metavar="A,B,...")
    ] = None
    C: Annotated[float | None, _run("The inverse strength of the penalty; 1.", "--C")] = None
    rounds: Annotated[int | None, _run("How often to average; 50.")] = None
    epochs: Annotated[int | None, _run("Local passes in each round; 10.")] = None
    per_round: Annotated[int | None, _run("Stores drawn for each round; all, up to 32.")] = None
    threshold: Annotated[int | None, _run("The fewest stores in a sum; a majority.")] = None
    aggregate: Annotated[
        Literal["masks", "paillier", "plain"] | None,
        _run("How updates are hidden; masks. All parties must give plain, which hides nothing."),
    ] = None
    keep: Annotated[
        float | None, _run("Send only this share of the weights a round.", metavar="FRACTION")
    ] = None
    epsilon: Annotated[float | None, _private("Make the run differentially private.", "E")] = None
    delta: Annotated[float | None, _private("The delta of --epsilon; 1e-6.")] = None
    level: Annotated[
        Literal["record", "store"] | None, _private("Hide each record (the default) or each store.")
    ] = None
    clip: Annotated[float | None, _private("The L2 norm to clip to.", "NORM")] = None
    clip_quantile: Annotated[
        float | None, _private("Move the clip towards this quantile of the norms.", "Q")
    ] = None
    noise_decay: Annotated[
        float | None, _private("The last round's noise over the first's; 1.", "RATIO")
    ] = None


def command(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the model and the report.")],
    link: common.LinkOptions,
    reading: common.Reading,
    options: RunOptions,
    file: Annotated[
        Path | None, Argument(help="A store's table. The coordinator has none.")
    ] = None,
    label: Annotated[str | None, Option(metavar="COL", help="A store's column to predict.")] = None,
    ids: Annotated[
        list[str] | None, Option("--id", metavar="COL", help="A store's ID column: no feature.")
    ] = None,
    clients: Annotated[
        int | None, Option(metavar="N", help="How many stores the coordinator waits for.")
    ] = None,
    repeats: Repeats = "error",
    overwrite: common.Overwrite = False,
    json: common.Json = False,
) -> None:
    """Train one model among stores that hold the same columns about different customers."""
    from protocols.fedavg import check
    from vfl.horizontal import FedAvg
    from vfl.horizontal.report import write_results

    job = FedAvg(**asdict(options))
    if link.listen is not None:
        if file or label or ids or clients is None:
            raise InputError(
                "The coordinator holds no table: give it --listen, --clients N and --out. Each "
                "store, this machine's too, runs: vfl fedavg FILE --label COL --connect ..."
            )
        check(job.settings, clients)
        storage.claim_output(out, overwrite)
    elif not (file and label) or clients is not None:
        raise InputError(
            "A store gives FILE, --label COL and --connect. "
            "The coordinator gives --listen and --clients N."
        )

    partner = ["fedavg", "THEIR_FILE", "--label", "THEIR_LABEL", "--out", "THEIR_DIR"]
    partner += ["--aggregate", "plain"] * (options.aggregate == "plain")
    with common.open_link(link, partner, clients or 1) as opened:
        if file and label:
            storage.claim_output(out, overwrite)
            outcome = job.join_rows(opened, _read(file, label, ids or [], reading, repeats))
        else:
            outcome = job.coordinate(opened)
        write_results(out, outcome, [channel.log for channel in opened.channels])
        _summarise(outcome, out, common.costs(opened), json)


def _read(file: Path, label: str, ids: list[str], reading: common.Reading, repeats: str) -> "Rows":
    from vfl.horizontal.tabular import Rows
    from vfl.tables import check_columns, training_rows

    table = reading.read(file, ids or [label])
    label, ids = table.find(label), [table.find(name) for name in ids]
    if label in ids:
        raise InputError("--label and --id name the same column. Check both.")
    if not ids and table.drop(label).has("id"):
        ids = [table.drop(label).find("id")]
        common.PROGRESS.notice(f"Took the column {ids[0]!r} as --id, so it is no feature.")
    rest = table.drop(ids)
    check_columns(rest.drop(label))
    if ids:
        rest = rest.take(training_rows(rest, table.ids(ids), repeats=repeats))
    for notice in table.notices:
        common.PROGRESS.notice(notice)
    return Rows(rest.drop(label), rest, label, ids)


def _summarise(outcome: "Outcome", out: Path, costs: dict[str, Any], json: bool) -> None:
    plan, accountant = outcome.plan, outcome.accountant
    summary = {
        "shared": None,
        "stores": plan.stores,
        "stores_at_end": outcome.history.attendance[-1],
        "threshold": plan.threshold,
        "rounds": plan.rounds,
        "passes": plan.rounds,
        "settled": outcome.history.settled,
        "aggregate": plan.aggregate,
        "run_id": plan.run_id,
        "epsilon": accountant.epsilon() if accountant else plan.epsilon,
        "summed_epsilon": accountant and accountant.summed_epsilon(),
        "delta": None if plan.epsilon is None else plan.delta,
        "level": None if plan.epsilon is None else plan.level,
        "out": out,
    }
    lines = [
        f"Averaged {plan.rounds} rounds among {plan.stores} stores in {costs['seconds']:.1f} s."
    ]
    if accountant:
        lines.append(
            f"Spent epsilon {summary['epsilon']:.3g} at delta {plan.delta:g}. "
            f"Plain summed composition would say {summary['summed_epsilon']:.3g}."
        )
    if outcome.model:
        lines.append(f"The whole model is in {out}, with {out / 'report.html'}.")
    else:
        lines.append(f"Only the stores have the model. The report is {out / 'report.html'}.")
    common.summarise(json, summary | costs, lines)
