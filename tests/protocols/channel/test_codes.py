import pytest

from protocols.channel.address import parse_address
from protocols.channel.codes import new_code, secret_of
from protocols.errors import InputError

CODE = "0ts2xes-hpyn7y8-qb7jw0n-7yxq1yd"
DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"


def test_codes_use_all_128_bits():
    values = [int.from_bytes(secret_of(new_code())) for _ in range(200)]
    assert len(set(values)) == 200
    assert all({value >> bit & 1 for value in values} == {0, 1} for bit in range(128))


@pytest.mark.parametrize(
    "typed",
    [
        CODE.upper(),
        f' "{CODE}"\r\n',
        CODE.replace("-", ""),
        CODE.replace("-", " – "),
        CODE.replace("0", "O").replace("1", "l"),
    ],
)
def test_a_code_reads_the_same_however_it_is_typed(typed):
    assert secret_of(typed) == secret_of(CODE)


def test_every_wrong_lost_or_swapped_digit_is_caught():
    code = CODE.replace("-", "")
    places = range(len(code))
    typos = {code[:i] + digit + code[i + 1 :] for i in places for digit in [*DIGITS, "", "u", "é"]}
    typos |= {code[:i] + code[i + 1] + code[i] + code[i + 2 :] for i in places[:-1]}
    for typo in typos - {code} | {"", "password"}:
        with pytest.raises(InputError, match="mistyped"):
            secret_of(typo)


@pytest.mark.parametrize(
    ("text", "address"),
    [
        (9000, "127.0.0.1:9000"),
        (" :9000 ", "127.0.0.1:9000"),
        ("Shop.Example:1", "shop.example:1"),
        ("[::1]:9000", "[::1]:9000"),
    ],
)
def test_addresses(text, address):
    assert str(parse_address(text)) == address


@pytest.mark.parametrize(
    "text", ["", "host", "host:", "host:70000", "-1", "::1:9000", "http://a:1", "u@a:1", "a..b:1"]
)
def test_bad_addresses(text):
    with pytest.raises(InputError, match="HOST:PORT"):
        parse_address(text)
