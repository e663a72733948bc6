"""Reports: single HTML files that open offline."""

from vfl.report.page import Arrow, Page
from vfl.report.units import byte_size, duration, figure

__all__ = ["Arrow", "Page", "byte_size", "duration", "figure"]
