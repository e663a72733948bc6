import os
import subprocess
import sys

import numpy as np
import pytest

from he import backend

if not backend.has_ifma():
    pytest.skip("this CPU has no AVX-512 IFMA", allow_module_level=True)

from he import simd


@simd.jit
def every_operation(words, out):
    a, b, c = simd.load(words, 0), simd.load(words, 8), simd.load(words, 16)
    total = a
    total += simd.splat(5)
    results = (
        a + b, a - b, a & b, a | b, a ^ b, a << 3, a >> 7, total,
        simd.shift_signed(a, 7), simd.madd_low(c, a, b), simd.madd_high(c, a, b),
    )  # fmt: skip
    for index in range(len(results)):
        simd.store(out, 8 * index, results[index])


def test_every_operation_equals_python_integers():
    words = np.random.default_rng(0).integers(0, 2**64, (3, 8), dtype=np.uint64)
    out = np.zeros((11, 8), np.uint64)
    every_operation(words, out)
    for (a, b, c), lane in zip(words.T.tolist(), out.T.tolist(), strict=True):
        high, low = divmod((a % 2**52) * (b % 2**52), 2**52)
        signed = a - (a >> 63 << 64)
        expected = [a + b, a - b, a & b, a | b, a ^ b, a << 3, a >> 7, a + 5, signed >> 7]
        assert lane == [value % 2**64 for value in [*expected, c + low, c + high]]


KERNEL = """
import numpy as np
from he import simd
from step import STEP

@simd.jit
def add(words):
    simd.store(words, 0, simd.load(words, 0) + simd.splat(STEP))

words = np.zeros(8, np.uint64)
add(words)
print(words[7], "cached" if add.stats.cache_hits else "compiled")
"""


def test_the_cache_survives_races_and_damage_and_notices_changes(tmp_path):
    def start():
        command = [sys.executable, "-B", tmp_path / "kernel.py"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)

    def output(process):
        return process.communicate()[0].strip()

    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    (tmp_path / "kernel.py").write_text(KERNEL)
    (tmp_path / "step.py").write_text("from he import simd\nSTEP = 1")
    assert [output(process)[0] for process in [start(), start()]] == ["1", "1"]
    assert output(start()) == "1 cached"
    for path in tmp_path.glob("cache/*/*.nbc"):
        path.write_bytes(path.read_bytes()[:100])
    assert output(start()) == "1 compiled"
    (old,) = (path.read_bytes() for path in tmp_path.glob("cache/*/*.nbc"))
    (tmp_path / "step.py").write_text("from he import simd\nSTEP = 2")
    assert output(start()) == "2 compiled"
    for path in tmp_path.glob("cache/*/*.nbc"):
        path.write_bytes(old)  # as if the index had been written, and then the disk was full
    assert output(start()) == "2 compiled"
