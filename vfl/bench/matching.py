"""Private set intersection, beside intersecting two Python sets."""

import time

from msgspec import Struct

import psi
from vfl.bench.timing import cpu_timed, require_right


class Intersection(Struct):
    """Both parties' CPU seconds and bytes, for two sets of `ids` that have half in common."""

    protocol: str
    ids: int
    seconds: float
    phase_seconds: dict[str, float]
    bytes: int
    plain_seconds: float
    plain_bytes: int  # one party's IDs, a line each


def measure_intersection(protocol: str, count: int) -> Intersection:
    everyone = [str(10**10 + 7 * number) for number in range(count + count // 2)]
    ours, theirs = everyone[:count], everyone[-count:]
    expected, plain_seconds = cpu_timed(lambda: set(ours).intersection(theirs))

    clock = [time.process_time()]
    server, client = psi.Server(theirs, protocol=protocol), psi.Client(ours, protocol=protocol)
    messages = [server.setup()]
    for step in (client.request, server.respond):
        clock.append(time.process_time())
        messages.append(step(messages[-1]))
    clock.append(time.process_time())
    shared = client.finish(messages[-1])
    clock.append(time.process_time())

    require_right(set(shared) == expected, f"PSI ({protocol})")
    phases = ("setup", "request", "respond", "finish")
    return Intersection(
        protocol,
        count,
        clock[-1] - clock[0],
        {phase: clock[at + 1] - clock[at] for at, phase in enumerate(phases)},
        sum(map(len, messages)),
        plain_seconds,
        len("\n".join(theirs)),
    )
