"""What every figure shares: its style, the layout of its panels, and saving."""

import io
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import matplotlib.rcsetup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gcstan.errors import DataError
from gcstan.output import FIGURES, Readers, write

BLUE, RED, INK, GREY, PALE = "#2166ac", "#b2182b", "#222222", "#8c8c8c", "#d9d9d9"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
SERIES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.labelsize": 9,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=SERIES),
    "date.converter": "concise",
    "legend.fontsize": 8,
    "legend.frameon": False,
    # `literal` escapes for these two.
    "text.parse_math": True,
    "text.usetex": False,
}
# Inches: a panel's width, and what its labels take of either side's length.
_PANEL_WIDTH, _MARGINS = 4.4, 0.7
_LONGEST_NAME = 60
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


class Plot(Figure):
    """A figure that pyplot does not know of: it needs no display or closing, and a notebook shows it once."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", dpi=110)


class Panel(NamedTuple):
    """One set of axes. A wide one has a row to itself; ``height`` is in inches."""

    draw: Callable[[Axes], object]
    height: float = 3.1
    wide: bool = False


def assemble(panels: Sequence[Panel], *, columns: int = 2, width: float = _PANEL_WIDTH) -> Figure:
    """The narrow panels in rows of ``columns``, each ``width`` inches wide, and then the wide ones."""
    narrow = [panel for panel in panels if not panel.wide]
    rows = [narrow[start : start + columns] for start in range(0, len(narrow), columns)]
    rows += [[panel] for panel in panels if panel.wide]
    heights = [max(panel.height for panel in row) for row in rows]
    columns = columns if len(narrow) < len(panels) else min(columns, len(narrow))
    size = (max(columns * width, 5.4), sum(heights))
    with matplotlib.rc_context(_STYLE):
        figure = Plot(figsize=size, dpi=150, layout="constrained")
        grid = figure.add_gridspec(len(rows), columns, height_ratios=heights, hspace=0.06, wspace=0.05)
        for place, row in enumerate(rows):
            for column, panel in enumerate(row):
                axes = figure.add_subplot(grid[place, :] if panel.wide else grid[place, column])
                axes.tick_params(labelsize=8, width=0.6, length=3)
                if heights[place] > 1.25 * panel.height:
                    # Beside a tall map or list, a panel keeps its shape.
                    axes.set(box_aspect=(panel.height - _MARGINS) / (width - _MARGINS), anchor="N")
                panel.draw(axes)
    return figure


def literal(name: object) -> str:
    """A name as Matplotlib must be given it to print it unchanged. A very long one loses its middle."""
    text = _CONTROL.sub(" ", str(name))
    if len(text) > _LONGEST_NAME:
        text = f"{text[: _LONGEST_NAME // 2]}…{text[1 - _LONGEST_NAME // 2 :]}"
    return text.replace("$", r"\$")


def rendered(figure: Figure, form: str, *, dpi: int, **options: Any) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=form, dpi=dpi, **options)
    return buffer.getvalue()


def format_of(path: str | os.PathLike[str]) -> str:
    form = Path(path).suffix.lower().removeprefix(".")
    if form not in FIGURES:
        raise DataError(f"Cannot save a figure as {path}. End its name in .png, .pdf or .svg.")
    return form


def save_figure(figure: Figure, path: str | os.PathLike[str], readers: Readers) -> None:
    """Write it atomically, at print resolution, and with fonts of the kind that journals accept."""
    form = format_of(path)
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        write(path, rendered(figure, form, dpi=300), FIGURES[form], readers)
