"""`vfl psi` beside other PSI libraries, on generated files of which half the IDs are shared.

    python benchmarks/psi_peers.py --install                    # 2^20 a side, against spu
    python benchmarks/psi_peers.py --install --ids 65536 --run vfl spu-ecdh openmined fate
    python benchmarks/psi_peers.py --ids 65536 --run vfl-rsa signatures
    python benchmarks/psi_peers.py --ids 1000000 10000000 --run vfl --rounds 1

CPU time is summed over both parties. Ours is that of the two whole processes, with TLS and the
kernels cached, and both write their rows. A peer's leaves out its start-up and imports. spu runs
file to file without TLS; openmined and fate run in one process on lists. `signatures` is two bare
RSA-2048 signatures an ID. Bytes are counted by a relay on 127.0.0.1.
"""

import argparse
import contextlib
import functools
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from peers import Peer, alternate, interpreter
from relay import Relay

from he import backend
from protocols.channel.codes import new_code

PARTIES = Path(__file__).with_name("psi_peer_parties.py")
SPU = Peer("spu", ("spu==0.9.5",))
PEERS = {
    "spu-ecdh": SPU,
    "spu-rr22": SPU,
    "openmined": Peer("openmined-psi", ("openmined-psi==2.0.6",)),
    "fate": Peer("fate-utils", ("fate-utils==0.1.0", "numpy<2")),
}
OURS = ("vfl", "vfl-rsa", "signatures")
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def write_files(folder, count):
    """Two files of 11-digit phone numbers, each in an order of its own."""
    random = np.random.default_rng(count)
    numbers = 13_000_000_000 + 97 * random.permutation(2 * count - count // 2)
    for name, part in (("a", numbers[:count]), ("b", numbers[-count:])):
        with open(folder / f"{name}.csv", "w") as file:
            file.write("id\n")
            for piece in np.array_split(random.permutation(part), 100):
                file.writelines(f"{number}\n" for number in piece.tolist())


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def run_processes(folder, commands):
    """Run commands at once, and measure them. Each prints a summary as a line of JSON."""
    environment = {**os.environ, "VFL_HOME": str(folder / "home")}
    started, running, usages = time.perf_counter(), {}, []
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(open(folder / "log", "w"))
        for number, command in enumerate(commands):
            out = stack.enter_context(open(folder / f"{number}.out", "w"))
            arguments = list(map(str, command))
            process = subprocess.Popen(
                arguments, cwd=folder, env=environment, stdout=out, stderr=log
            )
            stack.callback(process.kill)
            running[process.pid] = process
        while running:
            pid, status, usage = os.wait4(-1, 0)
            running.pop(pid).returncode = status
            if status:
                sys.exit(f"A party failed:\n{(folder / 'log').read_text()[-2000:]}")
            usages.append(usage)
    outputs = [(folder / f"{number}.out").read_text() for number in range(len(commands))]
    # spu logs to standard output too.
    summaries = [json.loads(re.findall(r'^\{".*', output, re.M)[-1]) for output in outputs]
    return {
        "shared": {summary["shared"] for summary in summaries},
        "cpu": sum(u.ru_utime + u.ru_stime for u in usages)
        - sum(summary.get("start_up", 0) for summary in summaries),
        "wall": time.perf_counter() - started,
        "memory": max(usage.ru_maxrss for usage in usages) * RSS_UNIT,
    }


def run_vfl(folder, protocol):
    address = free_address()
    common = ["--id", "id", "--protocol", protocol, "--code", new_code(), "--json"]
    with Relay(address) as relay:
        roles = [("a", "--listen", address), ("b", "--connect", relay.address)]
        commands = [
            [sys.executable, "-m", "vfl", "psi", f"{name}.csv", "--out", f"{name}-out.csv", *link]
            for name, *link in roles
        ]
        result = run_processes(folder, [command + common for command in commands])
        return result | {"bytes": relay.bytes_passed}


def run_spu(folder, python, name):
    addresses = [free_address(), free_address()]
    with Relay(addresses[0]) as to_first, Relay(addresses[1]) as to_second:
        commands = [
            [python, PARTIES, name, "a.csv", 0, addresses[0], to_second.address],
            [python, PARTIES, name, "b.csv", 1, to_first.address, addresses[1]],
        ]
        result = run_processes(folder, commands)
        return result | {"bytes": to_first.bytes_passed + to_second.bytes_passed}


def run_signatures(count):
    key, sample = rsa.generate_private_key(65537, 2048), min(2 * count, 10_000)
    scheme = padding.PKCS1v15(), hashes.SHA256()
    started = time.process_time()
    for number in range(sample):
        key.sign(b"%d" % number, *scheme)
    return {"shared": {count // 2}, "cpu": (time.process_time() - started) * 2 * count / sample}


def contender(name, folder, count, install):
    if name == "signatures":
        return functools.partial(run_signatures, count)
    if name in OURS:
        protocol, enough_to_compile = ("rsa", 1000) if name == "vfl-rsa" else ("ecdh", 12_000)
        with tempfile.TemporaryDirectory() as warm_up:
            write_files(Path(warm_up), enough_to_compile)
            run_vfl(Path(warm_up), protocol)
        return functools.partial(run_vfl, folder, protocol)
    python = interpreter(PEERS[name], install=install)
    if python is None:
        return None
    if PEERS[name] is SPU:
        return functools.partial(run_spu, folder, python.absolute(), name)
    command = [python.absolute(), PARTIES, name, "a.csv", "b.csv"]
    return functools.partial(run_processes, folder, [command])


def report(count, results):
    print(f"\n{count:,} IDs a side; median of the rounds; back end: {backend.name()}\n")
    print("| | CPU s | µs an ID | times the first | wall s | MB sent | peak MB |")
    print("|---|---|---|---|---|---|---|")
    first = None
    for name, runs in results.items():
        if any(run["shared"] != {count // 2} for run in runs):
            sys.exit(f"{name} did not find the {count // 2:,} shared IDs.")
        median = {
            key: statistics.median(run[key] for run in runs) for key in runs[0] if key != "shared"
        }
        cpu = median["cpu"]
        first = first or cpu
        cells = [name, f"{cpu:.2f}", f"{cpu / count * 1e6:.1f}", f"{cpu / first:.2f}"]
        for key, unit in (("wall", 1), ("bytes", 1e6), ("memory", 1e6)):
            cells.append(f"{median[key] / unit:.1f}" if key in median else "")
        print(f"| {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--ids", type=int, nargs="+", default=[2**20], help="IDs a side")
    parser.add_argument(
        "--run", nargs="+", choices=[*OURS, *PEERS], default=["vfl", "spu-ecdh", "spu-rr22"]
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--install", action="store_true", help="install the peers if need be")
    options = parser.parse_args()
    for count in options.ids:
        with tempfile.TemporaryDirectory() as directory:
            folder = Path(directory)
            write_files(folder, count)
            made = {name: contender(name, folder, count, options.install) for name in options.run}
            report(count, alternate({name: f for name, f in made.items() if f}, options.rounds))


if __name__ == "__main__":
    main()
