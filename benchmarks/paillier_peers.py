"""Paillier operations at 2048 bits beside other libraries: CPU time on one core, results checked.

    python benchmarks/paillier_peers.py --install       # ipcl-python needs python3.8 on the PATH

Each figure is the median of alternating rounds, each round a new process and key. Our encryption
is timed after 24,000 values, when its tables have grown; the first row shows the cost before that.
It leaves out the one-time compilation of our kernels, except in a first round on a new machine.
The peers' matrix products, and the first row of phe and fate-utils, are scaled up from a sample.
"""

import argparse
import functools
import statistics
import sys
from pathlib import Path

from peers import Peer, alternate, interpreter, run_script

from he import backend

CONTENDERS = Path(__file__).with_name("paillier_contenders.py")
PEERS = (
    Peer("sf-heu", ("sf-heu==0.5.2b0 numpy<2",)),
    Peer("ipcl-python", ("numpy gmpy2 cachetools", "--no-deps ipcl-python==2.0.0"), "python3.8"),
    Peer("fate-utils", ("fate-utils==0.1.0", "numpy<2")),
)
ROWS = {
    "start": "Import, new key, first 2,000 encryptions",
    "encrypt": "Encrypt with the public key",
    "decrypt": "Decrypt an int64",
    "decrypt wide": "Decrypt a plaintext of any size",
    "add": "Add",
    "product": "20 × 2,000 matrix of 24-bit values, times a vector",
}


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def print_table(results, ours):
    print("| Operation |", " | ".join(results), "|")
    print("|---" * (len(results) + 1) + "|")
    for row, title in ROWS.items():
        times = {
            name: statistics.median(run[row] for run in runs) for name, runs in results.items()
        }
        best = min(seconds for name, seconds in times.items() if name not in ours)
        cells = (
            duration(seconds) + (f" ({best / seconds:.1f}×)" if name in ours else "")
            for name, seconds in times.items()
        )
        print(f"| {title} |", " | ".join(cells), "|")
    print("\nIn brackets: the fastest peer's time divided by ours.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--install", action="store_true", help="install the peers that are absent")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    ours = ["vfl ifma", "vfl portable"] if backend.has_ifma() else ["vfl portable"]
    pythons = dict.fromkeys([*ours, "phe"], sys.executable)
    pythons |= {peer.name: interpreter(peer, install=options.install) for peer in PEERS}
    contenders = {
        name: functools.partial(run_script, python, CONTENDERS, name)
        for name, python in pythons.items()
        if python
    }
    print_table(alternate(contenders, options.rounds), ours)


if __name__ == "__main__":
    main()
