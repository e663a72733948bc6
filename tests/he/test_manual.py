import re
from pathlib import Path

import numpy as np
import pytest

import he


def test_the_first_example_prints_what_it_says(capsys):
    manual = (Path(__file__).parents[2] / "docs" / "he.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    exec(example, {})
    assert capsys.readouterr().out.strip() == example.rpartition("#")[2].strip()


@pytest.mark.parametrize(
    ("dtype", "options", "slots"),
    [(np.int64, {}, 21), (float, {}, 7), (float, {"bound": 1, "precision": 20}, 37)],
)
def test_the_stated_numbers_of_slots(public, dtype, options, slots):
    def ciphertexts(count):
        return len(public.encrypt(np.zeros(count, dtype), packed=True, **options).to_bytes()) // 512

    assert (ciphertexts(slots), ciphertexts(slots + 1)) == (1, 2)


def test_the_stated_number_of_multiplications(private, public):
    c = public.encrypt(2.0**127)
    for _ in range(6):
        c *= 0.99
    received = he.EncryptedArray.from_bytes(public, c.to_bytes())
    assert private.decrypt(received) == pytest.approx(2.0**127 * 0.99**6)
