"""The options of every command that matches IDs."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated

import typer


class PsiProtocol(StrEnum):
    ECDH = "ecdh"
    RSA = "rsa"


_ID = typer.Option(
    "--id", metavar="COL", help="The ID column. Repeat it for a key of several columns."
)
Ids = Annotated[list[str], _ID]
OptionalIds = Annotated[list[str] | None, _ID]
Protocol = Annotated[
    PsiProtocol,
    typer.Option(
        "--protocol",
        case_sensitive=False,
        help="Elliptic curves, or RSA blind signatures. All sides give the same.",
    ),
]
IgnoreCase = Annotated[
    bool,
    typer.Option(
        "--ignore-case",
        help="Match IDs whatever their case. All sides give it.",
    ),
]
MinOverlap = Annotated[
    int,
    typer.Option(
        "--min-overlap",
        metavar="N",
        min=0,
        help="Stop if fewer IDs than this are shared.",
    ),
]
MaxPartnerIds = Annotated[
    int | None,
    typer.Option(
        "--max-partner-ids",
        metavar="N",
        min=0,
        help="Refuse a partner that brings more IDs than this.",
    ),
]


def id_flags(columns: Iterable[str]) -> list[str]:
    """The words that name these ID columns in a command."""
    return [word for column in columns for word in ("--id", column)]
