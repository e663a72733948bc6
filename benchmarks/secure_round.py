"""CPU time of one secure round, all parties together, beside Flower's SecAgg+.

    python -m benchmarks.secure_round [--install]

Both average the same float32 vectors, with every pair of stores sharing a mask and a majority as
the threshold. Each runs in one process, once over TLS on loopback and once with no transport. Our
set-up is counted and Flower's is not. Flower's own workflow and client mod talk directly by gRPC,
without the SuperLink and the process for each message that a deployment of it adds.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import vfl
from benchmarks import peers
from vfl.link import run_locally

FLOWER = peers.Peer("flower", ("flwr==1.42.0",))
FLOWER_SCRIPT = Path(__file__).with_name("secure_round_flower.py")
ROUNDS = 5  # in each run


def run_on_loopback(parties):
    def connect(party):
        with vfl.connect(hub.address, code=hub.code) as link:
            return party(link)

    with ThreadPoolExecutor(len(parties)) as threads:
        with vfl.listen("127.0.0.1:0", partners=len(parties) - 1) as hub:
            others = threads.map(connect, parties[1:])
            first = parties[0](hub)
        return [first, *others]


def ours(vectors, counts, transport):
    job = vfl.FedAvg(rounds=ROUNDS, per_round=len(counts))
    parties = [partial(job.coordinate, weights=[np.zeros_like(vectors[0])])]
    parties += [
        partial(job.join_with, train=lambda _, vector=vector: [vector], data=count)
        for vector, count in zip(vectors, counts, strict=True)
    ]
    start = time.process_time()
    (average,) = (run_on_loopback if transport == "loopback" else run_locally)(parties)[0].weights
    seconds = (time.process_time() - start) / ROUNDS
    error = np.abs(average - np.average(vectors, axis=0, weights=counts)).max()
    return {"seconds": seconds, "error": float(error)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--install", action="store_true", help="make Flower's environment")
    parser.add_argument("--stores", type=int, default=10)
    parser.add_argument("--parameters", type=int, default=10**6)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((options.stores, options.parameters), np.float32)
    counts = rng.integers(100, 1000, options.stores)  # Flower's default limit is 1,000
    os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder, "inputs.npz")
        np.savez(inputs, vectors=vectors, counts=counts)
        python, contenders = peers.interpreter(FLOWER, install=options.install), {}
        for transport in ("loopback", "memory"):
            contenders[f"vfl-toolkit, {transport}"] = partial(ours, vectors, counts, transport)
            if python:
                contenders[f"Flower, {transport}"] = partial(
                    peers.run_script, python, FLOWER_SCRIPT, inputs, ROUNDS, transport
                )
        results = peers.alternate(contenders, options.repeats)

    for name, runs in results.items():
        figures = {
            "CPU seconds a round": round(statistics.median(run["seconds"] for run in runs), 3),
            "largest error": max(run["error"] for run in runs),
        }
        print(name, json.dumps(figures))


if __name__ == "__main__":
    main()
