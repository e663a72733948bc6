"""The privacy self-check: published leaks, tried on generated data and on recorded messages.

Everything runs in this process, over in-memory channels. It reads no user data and opens no socket.
"""

from typing import ClassVar

import msgspec

from protocols.progress import SILENT, Progress
from vfl.audit import horizontal, vertical
from vfl.audit.findings import Finding
from vfl.audit.horizontal import Tradeoff


class Audit(msgspec.Struct):
    FORMAT: ClassVar[str] = "vfl-audit"
    VERSION: ClassVar[int] = 1

    vertical: list[Finding]
    horizontal: list[Finding]
    tradeoff: list[Tradeoff]  # the last has no differential privacy

    @property
    def leaks(self) -> list[Finding]:
        """The checks that succeeded against this toolkit."""
        return [finding for finding in self.vertical + self.horizontal if not finding.holds]


def run_audit(progress: Progress = SILENT) -> Audit:
    return Audit(vertical.check(progress), *horizontal.check(progress))
