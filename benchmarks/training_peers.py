"""CPU time of one training pass, all parties, at 2048 bits: ours beside FATE's coordinated one.

    python -m benchmarks.training_peers [--install] [--rows 5000] [--rounds 3]

Our figure is all of training, with the keys' tables and the guest's first fit, over its passes.
FATE's is its first pass alone, and includes the time that its parties spend polling for messages.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.peers import Peer, alternate, interpreter, run_script
from vfl.bench.timing import require_right, this_machine
from vfl.bench.training import run_job, two_party_table

# FATE needs PyTorch only for plain tensors; install a CPU build first to save gigabytes.
FATE = Peer("pyfate", installs=("torch==2.13.0", "pyfate==2.2.0 pandas==2.1.4"))
COLUMNS = 23


def our_pass(table):
    job = run_job(table)
    require_right(job.accuracy.distance < 0.001, "Encrypted training")
    return job.pass_seconds, job.phases["training"].wall_seconds / job.passes


def fate_pass(python, table):
    guest, host = table.parts
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.npz")
        np.savez(path, guest=guest, host=host, labels=table.labels)
        result = run_script(python, Path(__file__).with_name("fate_pass.py"), path)
    columns = np.column_stack([guest, np.ones(len(guest)), host])
    step = (table.labels - 0.5) @ columns / len(columns)
    np.testing.assert_allclose(np.concatenate(result["weights"]), step, atol=1e-4)
    return result["cpu"], result["wall"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--install", action="store_true", help="install FATE if it is absent")
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    table = two_party_table(options.rows, COLUMNS)
    contenders = {"vfl-toolkit": lambda: our_pass(table)}
    if python := interpreter(FATE, install=options.install):
        contenders["pyfate 2.2.0"] = lambda: fate_pass(python, table)
    run_job(two_party_table(500, 2))  # compiles or loads the kernels
    results = alternate(contenders, options.rounds)

    print(f"{this_machine().describe()}\n")
    print(f"| One pass, {options.rows:,} x {COLUMNS} | CPU | Range | Wall | CPU over ours |")
    print("|---|---|---|---|---|")
    ours = statistics.median(cpu for cpu, _ in results["vfl-toolkit"])
    for name, rounds in results.items():
        cpus, walls = zip(*rounds, strict=True)
        cpu, wall = statistics.median(cpus), statistics.median(walls)
        print(
            f"| {name} | {cpu:.2f} s | {min(cpus):.2f} to {max(cpus):.2f} s | {wall:.2f} s "
            f"| {cpu / ours:.1f} |"
        )


if __name__ == "__main__":
    main()
