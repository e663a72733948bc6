import random

import gmpy2
import numpy as np
import phe
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import he
from he import Ciphertexts

pytestmark = pytest.mark.usefixtures("backend")


def numbers(data, size=512):
    return [int.from_bytes(data[at : at + size], "big") for at in range(0, len(data), size)]


@pytest.fixture
def plain(public):
    rng = random.Random(0)
    return [0, 1, public.n - 1, *(rng.randrange(public.n) for _ in range(8))]


@pytest.mark.parametrize("owner", [False, True])
def test_phe_decrypts_our_ciphertexts(private, public, plain, owner):
    oracle = phe.PaillierPrivateKey(phe.PaillierPublicKey(public.n), private.p, private.q)
    data = (private if owner else public).encrypt_raw(plain).to_bytes()
    assert [oracle.raw_decrypt(number) for number in numbers(data)] == plain


def test_we_decrypt_the_ciphertexts_of_phe(private, public, plain):
    oracle = phe.PaillierPublicKey(public.n)
    data = b"".join(oracle.raw_encrypt(value).to_bytes(512, "big") for value in plain)
    assert private.decrypt_raw(Ciphertexts.from_bytes(public, data)) == plain


@pytest.mark.parametrize(("slots", "width"), [(1, 1), (45, 40), (31, 66), (2, 1023), (93, 22)])
def test_slots_hold_signed_values(private, public, slots, width):
    top = 2 ** min(width, 63) - 1
    values = np.random.default_rng(0).integers(-top, top, (4, slots), endpoint=True)
    values[0], values[1] = top, -top
    expected = [
        sum(v << width * s for s, v in enumerate(row)) % public.n for row in values.tolist()
    ]
    assert private.decrypt_raw(private.encrypt_slots(values, width)) == expected


@pytest.mark.parametrize(
    ("values", "width", "error"),
    [
        ([[256]], 8, he.PlaintextOverflowError),
        ([[-256]], 8, he.PlaintextOverflowError),
        ([[0] * 32], 64, he.PlaintextOverflowError),
        ([[0.5]], 8, he.EncodingError),
        ([1], 8, he.EncodingError),
    ],
)
def test_slots_refuse_what_does_not_fit(public, values, width, error):
    with pytest.raises(error):
        public.encrypt_slots(values, width)


def test_operations_follow_integer_arithmetic(private, public, plain):
    c = private.encrypt_raw(plain)
    result = (c.shifted(70) + c[::-1]).masked(range(-5, 6))
    expected = [
        (a * 2**70 + b + m) % public.n
        for a, b, m in zip(plain, plain[::-1], range(-5, 6), strict=True)
    ]
    assert private.decrypt_raw(result) == expected
    joined = Ciphertexts.concatenate([c[[3, 3, -1]], c[:0], c[np.arange(11) < 2]])
    assert private.decrypt_raw(joined) == [plain[3], plain[3], plain[-1], *plain[:2]]


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, scipy.sparse.coo_matrix])
def test_combine_is_a_matrix_product(private, public, plain, form):
    matrix = np.random.default_rng(1).integers(-500, 500, (5, len(plain)))
    matrix[1] = 0
    matrix[2, :3] = [-(2**63), 2**63 - 1, 0]
    matrix[3] = -np.abs(matrix[3])
    expected = (matrix.astype(object) @ np.array(plain, object)) % public.n
    assert private.decrypt_raw(private.encrypt_raw(plain).combine(form(matrix))) == list(expected)


def test_empty_batches_work_throughout(private, public):
    empty = private.encrypt_slots(np.zeros((0, 3), np.int64), 8)
    empty = Ciphertexts.from_bytes(public, (empty + empty).shifted(3).masked([]).to_bytes())
    assert private.decrypt_raw(empty) == []
    assert private.decrypt_raw(empty.combine(np.zeros((2, 0), np.int64))) == [0, 0]
    assert len(public.encrypt_raw([1]).combine(np.zeros((0, 1), np.int64))) == 0


def test_mismatches_are_refused(public, stranger):
    ours, theirs = public.encrypt_raw([1, 2]), stranger.encrypt_raw([1, 2])
    with pytest.raises(he.InvalidKeyError):
        ours + theirs
    with pytest.raises(he.InvalidKeyError):
        stranger.decrypt_raw(ours)
    with pytest.raises(ValueError, match="2 and 1"):
        ours.masked([1])
    with pytest.raises(ValueError, match="shape"):
        ours.combine([[1, 2, 3]])
    with pytest.raises(he.EncodingError):
        ours.combine([[0.5, 1]])


def test_no_two_encryptions_are_equal(private):
    data = private.encrypt_raw([0] * 150).to_bytes() + private.encrypt_raw([0] * 9).to_bytes()
    assert len(set(numbers(data))) == 159


def test_only_fresh_ciphertexts_leave_unchanged(public):
    fresh = public.encrypt_raw([5])
    for kept in (fresh, fresh[:1], (fresh + fresh).masked([1])):
        assert kept.to_bytes() == kept.to_bytes()
    received = Ciphertexts.from_bytes(public, fresh.to_bytes())
    mixed = Ciphertexts.concatenate([fresh, received])
    for other in (fresh + fresh, fresh.combine([[0]]), fresh[[0]], fresh.times(1), received, mixed):
        assert not set(numbers(other.to_bytes())) & set(numbers(other.to_bytes()))


def test_masks_use_randomness_from_the_whole_group(private, public):
    """Powers of the fixed base all have Jacobi symbol 1, which the key's owner can check."""
    c = private.encrypt_raw([0] * 32)

    def symbols(batch):
        return {gmpy2.jacobi(number, public.n) for number in numbers(batch.to_bytes())}

    assert symbols(c) == {1}
    assert symbols(c.masked([0] * 32)) == {1, -1}


def test_numbers_that_are_not_ciphertexts_are_refused(private, public):
    good = private.encrypt_raw(range(20)).to_bytes()
    for bad in (0, public.n, 5 * private.p, private.q, public.n**2, public.n**2 + 1, 2**4096 - 1):
        with pytest.raises(he.InvalidCiphertextError):
            Ciphertexts.from_bytes(public, good[:5120] + bad.to_bytes(512, "big") + good[5120:])
    edges = (1).to_bytes(512, "big") + (public.n**2 - 1).to_bytes(512, "big")
    assert private.decrypt_raw(Ciphertexts.from_bytes(public, edges)) == [0, 0]


@given(at=st.integers(0, 1024), cut=st.sampled_from([0, 1, 4, 512]), junk=st.binary(max_size=4))
def test_damaged_bytes_are_refused_or_valid(private, public, at, cut, junk):
    data = private.encrypt_raw([1, 2]).to_bytes()
    data = data[:at] + junk + data[at + cut :]
    valid = len(data) % 512 == 0 and all(number < public.n**2 for number in numbers(data))
    if valid:
        assert len(Ciphertexts.from_bytes(public, data)) == len(data) // 512
    else:
        with pytest.raises(he.InvalidCiphertextError):
            Ciphertexts.from_bytes(public, data)
