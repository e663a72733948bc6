import random

import gmpy2
import pytest

from he import modular

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("bits", [20, 1024, 4200])
def test_operations_equal_python(bits):
    rng = random.Random(bits)
    modulus = 2**bits + 1
    values = [-2, modulus + 2, *(2 ** rng.randrange(2 * bits) for _ in range(200))]
    exponent = rng.getrandbits(90)
    assert modular.power(values, exponent, modulus) == [
        gmpy2.powmod(v, exponent, modulus) for v in values
    ]
    assert modular.multiply(values, modular.invert(values, modulus), modulus) == [1] * len(values)
    assert modular.power([], 3, modulus) == modular.invert([], modulus) == []


def test_bad_arguments_are_refused():
    with pytest.raises(ZeroDivisionError):
        modular.invert([2, 3], 15)
    with pytest.raises(ValueError, match="odd"):
        modular.power([2], 3, 16)
    with pytest.raises(ValueError, match="positive"):
        modular.power([2], 0, 15)
    with pytest.raises(ValueError, match="length"):
        modular.multiply([2], [2, 3], 15)
