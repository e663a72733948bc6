"""Addresses as people write them."""

from typing import NamedTuple
from urllib.parse import urlsplit

from protocols.errors import InputError

LOOPBACK = "127.0.0.1"


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(address: str | int) -> Address:
    """`HOST:PORT`, `[IPV6]:PORT`, or a bare port, which means this machine only."""
    text = str(address).strip()
    location = text if ":" in text else f":{text}"
    try:
        parts = urlsplit(f"//{location}")
        host = (parts.hostname or LOOPBACK).encode("idna").decode()
        plain = parts.netloc == location and parts.username is None and host.isprintable()
        if plain and parts.port is not None:
            return Address(host, parts.port)
    except ValueError:
        pass
    raise InputError(
        f"{text!r} is not an address. Write HOST:PORT, such as 192.0.2.7:9000, "
        "with a port up to 65535."
    )
