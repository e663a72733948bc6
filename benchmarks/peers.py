"""Run other libraries beside ours, each in a virtual environment of its own.

A benchmark script declares its peers, calls `interpreter` for each, and passes one function for
each contender to `alternate`. Environments live in `benchmarks/.peers/` and are made only on
request, since some are large.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HOME = Path(__file__).parent / ".peers"


@dataclass(frozen=True)
class Peer:
    name: str
    # The arguments of one `pip install` after another.
    installs: tuple[str, ...]
    # A program on the PATH, for a peer that needs another Python than ours.
    python: str = sys.executable


def interpreter(peer: Peer, *, install: bool = False) -> Path | None:
    """The peer's Python, installed first if `install`. None, with a word, if it is absent."""
    environment = HOME / peer.name
    python, finished = environment / "bin" / "python", environment / "installed"
    if finished.exists() and finished.read_text() == repr(peer.installs):
        return python
    if not install:
        return _skip(peer, "not installed; pass --install")
    if shutil.which(peer.python) is None:
        return _skip(peer, f"it needs {peer.python} on the PATH")

    print(f"Installing {peer.name}", file=sys.stderr)
    commands = [[peer.python, "-m", "venv", "--clear", environment]]
    commands += [[python, "-m", "pip", "install", "-q", *step.split()] for step in peer.installs]
    for command in commands:
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            return _skip(peer, f"its installation failed:\n{done.stderr.strip()}")
    finished.write_text(repr(peer.installs))
    return python


def run_script(python: Path | str, script: Path | str, *arguments: object) -> Any:
    """Run a script to its end, and return the JSON on the last line that it prints."""
    command = [str(part) for part in (python, script, *arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def alternate(contenders: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, list[Any]]:
    """Each contender's results, run in turns so that a drift in the machine's speed hits all."""
    results: dict[str, list[Any]] = {name: [] for name in contenders}
    for number in range(1, rounds + 1):
        for name, run in contenders.items():
            print(f"Round {number} of {rounds}: {name}", file=sys.stderr)
            results[name].append(run())
    return results


def _skip(peer: Peer, reason: str) -> None:
    print(f"Skipping {peer.name}: {reason}", file=sys.stderr)
