"""Numbers as people read them."""

import math


def figure(value: float) -> str:
    """Three significant digits, but never fewer than the whole part has."""
    if not math.isfinite(value):
        return "–"
    if abs(value) >= 99.95 or value == int(value):
        return f"{value + 0:,.0f}"
    return f"{value:#.3g}"


def byte_size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{figure(count)} {unit}"
        count /= 1000
    return f"{figure(count)} TB"


def duration(seconds: float) -> str:
    for unit, size, start in (
        ("h", 3600, 7200),
        ("min", 60, 120),
        ("s", 1, 1),
        ("ms", 1e-3, 1e-3),
    ):
        if seconds >= start:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds * 1e6)} µs"
