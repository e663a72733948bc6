"""The options of every command that matches IDs."""

from enum import StrEnum
from typing import Annotated

import typer

_PANEL = "Matching"


class PsiProtocol(StrEnum):
    ECDH = "ecdh"
    RSA = "rsa"


Ids = Annotated[
    list[str],
    typer.Option(
        "--id", metavar="COL", help="The ID column. Repeat it for a key of several columns."
    ),
]
Protocol = Annotated[
    PsiProtocol,
    typer.Option(
        "--protocol",
        case_sensitive=False,
        help="Elliptic curves, or RSA blind signatures. All sides give the same.",
        rich_help_panel=_PANEL,
    ),
]
IgnoreCase = Annotated[
    bool,
    typer.Option(
        "--ignore-case",
        help="Match IDs whatever their case. All sides give it.",
        rich_help_panel=_PANEL,
    ),
]
MinOverlap = Annotated[
    int,
    typer.Option(
        "--min-overlap",
        metavar="N",
        min=0,
        help="Stop if fewer IDs than this are shared.",
        rich_help_panel=_PANEL,
    ),
]
MaxPartnerIds = Annotated[
    int | None,
    typer.Option(
        "--max-partner-ids",
        metavar="N",
        min=0,
        help="Refuse a partner that brings more IDs than this.",
        rich_help_panel=_PANEL,
    ),
]
