"""One party's side of a joint prediction."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from protocols import guards
from protocols.alignment import Matching, align, id_set
from protocols.channel import Channel, greet, together
from protocols.prediction import Origin, join_halves, receive_scores, send_scores
from vfl.link import Link
from vfl.tables import Table, training_rows
from vfl.vertical.half import Half
from vfl.vertical.inputs import id_array


@dataclass(frozen=True)
class Scores:
    shared: int
    whole: np.ndarray | None  # the guest's: rows by models, NaN where a partner lacks the row


def score_jointly(
    half: Half,
    table: Table,
    ids: Any,
    link: Link,
    matching: Matching,
    allow: Collection[str],
    repeats: str,
) -> Scores:
    """The guest may have several rows for an ID, and each gets its own score."""
    guards.check_scores(half.one_column, allow)
    ids, own = id_array(ids), half.scores(table)
    if not half.guest:
        sources = half.preparation.sources
        used = {table.find(name) for name in sources} if table.source.named else set(table.names)
        rows = training_rows(table.drop(set(table.names) - used), ids, half.ignore_case, repeats)
        ids, own = ids[rows], own[rows]
    distinct = id_set(ids, half.ignore_case)
    matching = replace(matching, ignore_case=half.ignore_case)
    for notice in table.notices:
        link.progress.notice(notice)

    async def converse(channels: list[Channel]) -> Scores:
        await together(*(greet(channel, "predict", {}) for channel in channels))
        seat = await join_halves(channels, Origin(half.run_id, half.party, half.parties))
        found = await align(
            channels, distinct, hub=half.guest, settings=matching, progress=link.progress
        )
        for channel in channels:
            channel.phase = "prediction"
        await seat.agree_masks()
        if not half.guest:
            await send_scores(seat, own[found.rows])
            return Scores(len(found.rows), None)
        # The extra last line is where rows with a blank ID point.
        theirs = np.full((len(distinct) + 1, own.shape[1]), np.nan)
        theirs[distinct.ranks[found.rows]] = await receive_scores(
            seat, len(found.rows), own.shape[1]
        )
        return Scores(len(found.rows), own + theirs[distinct.ranks])

    return link.run(converse, restart=True)
