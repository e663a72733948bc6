"""Matplotlib figures as SVG pictures whose labels stay plain text."""

import base64
import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, NullFormatter

from vfl.report.units import figure

_INK, _RULE = "#4b5563", "#d5d9df"
# The colours differ in lightness as well as hue, for colour-blind readers and for print.
_COLOURS = ["#1d5fb4", "#e08a1e", "#1b8a6b", "#b5367d", "#6b7280", "#62b0e8"]
_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, so every script has a font
    "svg.hashsalt": "vfl",
    "text.parse_math": False,
    "font.size": 9.5,
    "text.color": _INK,
    "axes.labelcolor": _INK,
    "axes.edgecolor": _RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=_COLOURS),
    "grid.color": "#eceef1",
    "xtick.color": _RULE,
    "ytick.color": _RULE,
    "xtick.labelcolor": _INK,
    "ytick.labelcolor": _INK,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 4,
}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Matplotlib's settings are global, and parties of a local run write their reports from threads.
_LOCK = threading.RLock()


@contextmanager
def new_axes() -> Iterator[Axes]:
    """Axes in the reports' style, whatever the user's own Matplotlib settings are."""
    with _LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure(figsize=(4.0, 3.1), layout="tight").add_subplot()


def data_address(axes: Axes) -> str:
    """The finished plot as a `data:` address. Call it inside `new_axes`."""
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log" and axis.isDefault_majfmt:  # which would write TeX
            axis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))
            axis.set_minor_formatter(NullFormatter())
    drawing = io.StringIO()
    axes.figure.canvas.print_figure(drawing, format="svg", metadata={"Date": None})
    svg = _NOT_XML.sub("\ufffd", drawing.getvalue())
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode(errors="replace")).decode()


def _tick(value: float) -> str:
    return figure(value) if value >= 1 else f"{value:g}"
