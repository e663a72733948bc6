"""Split training of a generalised linear model, with no arbiter and no row's value in the clear.

The guest holds the labels and some columns; each host holds other columns of the same rows. All are
assumed to follow the protocol. docs/protocol.md gives the mathematics, docs/security.md the limits.

Once:
    guest <-> first host   KEY        a Paillier public key; the guest's goes to every host
For each model (one, or one a class):
    guest -> hosts         START      the penalty, and the mean curvature of the guest's own fit
Each pass:
    hosts -> guest -> hosts  RANGE    a coarse bound on each party's scores
    hosts -> guest         SHARES     with several hosts: scores under uniform masks
    both ways at once      the three messages of `gradient`
    hosts -> guest         PRODUCTS   inner products of steps and gradients
    guest -> hosts         STEP       coefficients of the next step, and the loss
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from math import sqrt
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

import he
from protocols.channel import Channel, together
from protocols.errors import ProtocolError
from protocols.hosts import Seat
from protocols.messages import Content, Message
from protocols.progress import SILENT, Progress
from protocols.training.bases import Basis
from protocols.training.design import Design
from protocols.training.families import POISSON, Family, fit_alone
from protocols.training.gradient import Exchange, offer_tables, open_sums, read_gradient
from protocols.training.grids import RANGES, Grids, choose_grids, score_range
from protocols.training.search import Pilot, Search, Step, tolerance

KEY = Message("public key", Content.KEY, "A Paillier public key, fresh for this run")
START = Message("start", Content.AGGREGATE, "The penalty, and the guest's mean curvature")
RANGE = Message("score range", Content.AGGREGATE, "A coarse bound on each party's scores")
SHARES = Message("masked scores", Content.MASKED, "A host's scores under uniform masks")
PRODUCTS = Message("inner products", Content.AGGREGATE, "Inner products of steps and gradients")
STEP = Message("step", Content.AGGREGATE, "The coefficients of the next step, and the loss")

MAX_ROW_WEIGHT = 2**16
GRADIENT_NOISE = 0.01
USUAL_PASSES = 12


class Start(Struct):
    penalty: Annotated[float, Meta(gt=0)]
    curvature: Annotated[float, Meta(ge=0)]


class State(Struct):
    """All that a party needs to go on after a pass."""

    passes: int = 0
    finished: list[list[float]] = []  # each model's coefficients, then its intercept
    losses: list[list[float]] = []
    search: Search | None = None
    pilot: Pilot | None = None


@dataclass(frozen=True)
class Plan:
    """What every party knows."""

    family: Family
    models: int
    columns: list[int]  # each party's count, the guest's first
    weighted: bool
    key_bits: int


@dataclass(frozen=True)
class Target:
    """What the guest alone knows of one model."""

    labels: np.ndarray  # 0 or 1; or of mean 0 and deviation 1; or counts of mean 1
    row_weights: np.ndarray  # from 1 to MAX_ROW_WEIGHT
    penalty: float
    noise: list[np.ndarray] | None = None  # for label privacy, on each party's label sums


@dataclass
class Trainer:
    """What both roles do alike."""

    seat: Seat
    plan: Plan
    design: Design
    key: he.PrivateKey | None  # only the guest and the first host encrypt
    state: State
    save: Callable[[State], None]
    progress: Progress = SILENT
    # For the audit: called each pass with this party's weights and the sums that it opened.
    watch: Callable[[np.ndarray, np.ndarray], None] = lambda weights, sums: None
    _done: float = field(default=0, init=False)

    @property
    def rows(self) -> int:
        return len(self.design.columns)

    def exchange(self, basis: Basis, readers: list[int]) -> Exchange:
        return Exchange(
            basis,
            self.rows,
            max(readers) + 1,
            self.design.bits,
            label_bound=self.rows if self.plan.family is POISSON else 1,
            weight_bound=MAX_ROW_WEIGHT if self.plan.weighted else 1,
            key_bits=self.plan.key_bits,
        )

    def exchanges(self, grids: Grids) -> tuple[Exchange, Exchange]:
        """For the guest's gradient, and for the hosts'."""
        guest, *hosts = self.plan.columns
        return self.exchange(grids.guest_reads, [guest]), self.exchange(grids.hosts_read, hosts)

    async def receive_key(self, channel: Channel) -> he.PublicKey:
        try:
            public = he.PublicKey.from_bytes(await channel.receive(KEY))
        except he.HeError as error:
            raise ProtocolError(f"The partner's public key is unusable: {error}") from None
        if public.bits != self.plan.key_bits:
            raise ProtocolError("The partner's key is not of the agreed size.")
        return public

    def advance(self, part: float) -> None:
        self._done += part / (2 if self.key else 1)
        self.progress.update(self._done, detail=f"pass {self.state.passes + 1}")

    async def record(self, step: Step, search: Search, pilot: Pilot | None) -> None:
        """Store the outcome of a pass, and revise the estimate of the passes left."""
        old = self.state
        model = len(old.finished)
        curve = [*(old.losses[model] if old.search else []), step.loss]
        self.state = State(
            old.passes + 1, old.finished, [*old.losses[:model], curve], search, pilot
        )
        # At least two more, so that the bar does not fill during a pass that may not be the last.
        total = max(len(curve) + 2, min(len(curve) / max(step.progress, 0.01), len(curve) + 12))
        if step.action == "finish":
            finished = [*old.finished, self.design.coefficients(search.trial).tolist()]
            self.state = replace(self.state, finished=finished, search=None, pilot=None)
            total = len(curve)
        await asyncio.to_thread(self.save, self.state)
        self._done = self.state.passes
        self.progress.update(
            self._done, self._done - len(curve) + total * (self.plan.models - model)
        )

    def begin(self) -> None:
        self._done = self.state.passes
        self.progress.start("Training", max(self._done + 2, USUAL_PASSES * self.plan.models))


async def train_as_guest(trainer: Trainer, key: he.PrivateKey, targets: list[Target]) -> State:
    hosts, design, family = trainer.seat.channels, trainer.design, trainer.plan.family
    await together(*(host.send(KEY, key.public.to_bytes()) for host in hosts))
    host_key = await trainer.receive_key(hosts[0])
    trainer.begin()

    for target in targets[len(trainer.state.finished) :]:
        noise = target.noise or [np.zeros(count + 1) for count in trainer.plan.columns]
        weighted = np.rint(design.integers * target.row_weights[:, None]).astype(np.int64)
        label_sums = (target.labels @ weighted + noise[0]) / 2**design.bits
        # Noise could leave an unpenalised intercept with no best value.
        penalties = design.penalties(target.penalty, target.penalty if target.noise else 0)
        alone, loss = await asyncio.to_thread(
            fit_alone, family, design.columns, label_sums, target.row_weights, penalties
        )
        curvatures = target.row_weights * family.curvature(design.columns @ alone)
        inverse_hessian = await asyncio.to_thread(design.inverse_hessian, curvatures, penalties)
        start = Start(target.penalty, float(curvatures.mean()))
        await together(*(host.send_record(START, start) for host in hosts))

        loss += float(target.row_weights @ family.offset(target.labels))
        search = trainer.state.search or Search(alone.tolist())
        pilot = trainer.state.pilot or Pilot(loss, tolerance(trainer.rows))
        while True:
            scores = design.scores(search.trial)
            ranges = [score_range(family, scores)]
            ranges += [(await _receive_ranges(host, 1))[0] for host in hosts]
            await together(*(host.send_array(RANGE, np.array(ranges, "<i8")) for host in hosts))
            grids = choose_grids(family, ranges)
            own, theirs = trainer.exchanges(grids)
            shares = grids.shares(scores, 0)
            if len(hosts) > 1:
                for host in hosts:
                    shares += await host.receive_array(SHARES, "<i8", trainer.rows)

            deviation = _gradient_noise(target.penalty)
            sums, *_ = await together(
                read_gradient(hosts[0], host_key, own, shares, weighted, trainer.advance),
                offer_tables(
                    hosts, key, theirs, shares, target.labels, target.row_weights, trainer.advance
                ),
                *(
                    open_sums(host, key, theirs, deviation, -part)
                    for host, part in zip(hosts, noise[1:], strict=True)
                ),
            )
            trainer.watch(design.expand @ search.trial, sums)
            gradient = sums - label_sums + penalties * search.trial

            products = search.products(gradient, inverse_hessian, deviation)
            for host in hosts:
                part = await host.receive_array(PRODUCTS, "<f8", products.size)
                products += part.reshape(products.shape)
            step, pilot = pilot.decide(products)
            step.loss = max(0, pilot.loss) / float(target.row_weights.sum())
            await together(*(host.send_record(STEP, step) for host in hosts))
            search = search.after(step, gradient, inverse_hessian)
            await trainer.record(step, search, pilot)
            if step.action == "finish":
                break
    return trainer.state


async def train_as_host(trainer: Trainer) -> State:
    seat, design, key, family = trainer.seat, trainer.design, trainer.key, trainer.plan.family
    (guest,) = seat.channels
    if key:
        await guest.send(KEY, key.public.to_bytes())
    guest_key = await trainer.receive_key(guest)
    no_labels, ones = np.zeros(trainer.rows), np.ones(trainer.rows)
    no_offsets = np.zeros(trainer.plan.columns[0] + 1)
    trainer.begin()

    for _ in range(len(trainer.state.finished), trainer.plan.models):
        start = await guest.receive_record(START, Start)
        penalties, deviation = design.penalties(start.penalty, 0), _gradient_noise(start.penalty)
        inverse_hessian = await asyncio.to_thread(
            design.inverse_hessian, start.curvature * ones, penalties
        )

        search = trainer.state.search or Search([0.0] * len(penalties))
        while True:
            scores = design.scores(search.trial)
            await guest.send_array(RANGE, np.array([score_range(family, scores)], "<i8"))
            ranges = await _receive_ranges(guest, seat.parties)
            grids = choose_grids(family, ranges)
            theirs, own = trainer.exchanges(grids)
            shares = grids.shares(scores, seat.party)
            if seat.parties > 2:
                # The guest ends with the whole score plus `common`, and every host with -`common`.
                mask, common = seat.masks(trainer.rows)
                await guest.send_array(SHARES, shares + mask + (common if key else 0))
                shares = -common

            work = [read_gradient(guest, guest_key, own, shares, design.integers, trainer.advance)]
            offers = [
                offer_tables([guest], key, theirs, shares, no_labels, ones, trainer.advance),
                open_sums(guest, key, theirs, deviation, no_offsets),
            ] if key else []  # fmt: skip
            sums, *_ = await together(*work, *offers)
            trainer.watch(design.expand @ search.trial, sums)
            gradient = sums @ design.expand + penalties * search.trial

            await guest.send_array(PRODUCTS, search.products(gradient, inverse_hessian, deviation))
            step = await guest.receive_record(STEP, Step)
            search = search.after(step, gradient, inverse_hessian)
            await trainer.record(step, search, None)
            if step.action == "finish":
                break
    return trainer.state


def _gradient_noise(penalty: float) -> float:
    """It hides the low bits of a sum, yet moves no weight by over 0.01 standard errors."""
    return GRADIENT_NOISE * min(1, sqrt(penalty))


async def _receive_ranges(channel: Channel, count: int) -> list[int]:
    ranges = (await channel.receive_array(RANGE, "<i8", count)).tolist()
    if not set(ranges) <= set(RANGES):
        raise ProtocolError("The partner announced a range of scores that the protocol lacks.")
    return ranges
