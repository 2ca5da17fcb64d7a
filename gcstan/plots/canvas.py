"""What every figure shares: its style, the layout of its panels, and saving."""

import io
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import matplotlib.rcsetup
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gcstan.errors import DataError, ModelError
from gcstan.output import FIGURES, Readers, write
from gcstan.plots.layout import FittingLayout

# Where the user wants a plot: on one set of axes, on one for each panel, or in a new figure.
type Target = Axes | Iterable[Axes] | None

BLUE, RED, INK, GREY, PALE = "#2166ac", "#b2182b", "#222222", "#8c8c8c", "#d9d9d9"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
SERIES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")

# `literal` escapes for these two.
_TEXT: dict[Any, Any] = {"text.parse_math": True, "text.usetex": False}
_STYLE: dict[Any, Any] = _TEXT | {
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
}
# Inches: a panel's width, what its labels take of either side's length, and what it can spare for names.
_PANEL_WIDTH, _MARGINS, _ROOM_FOR_NAMES = 4.4, 0.7, 1.3
_LONGEST_NAME, _LONGEST_KEY, _KEYS_A_COLUMN = 60, 24, 15
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


class Plot(Figure):
    """A figure that pyplot does not know of: it needs no display or closing, and a notebook shows it once."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", dpi=110)


class Panel(NamedTuple):
    """One set of axes. A wide one has a row to itself; ``height`` is in inches.

    An extra one is left out when the user gives just one set of axes.
    """

    draw: Callable[[Axes], object]
    height: float = 3.1
    wide: bool = False
    extra: bool = False


def assemble(
    panels: Sequence[Panel], ax: Target = None, *, columns: int = 2, width: float = _PANEL_WIDTH
) -> Figure:
    """The narrow panels in rows of ``columns``, each ``width`` inches wide, and then the wide ones.

    With ``ax``, they are drawn there instead.
    """
    if ax is not None:
        return _draw_on(ax, panels)
    narrow = [panel for panel in panels if not panel.wide]
    rows = [narrow[start : start + columns] for start in range(0, len(narrow), columns)]
    rows += [[panel] for panel in panels if panel.wide]
    heights = [max(panel.height for panel in row) for row in rows]
    columns = columns if len(narrow) < len(panels) else min(columns, len(narrow))
    size = (max(columns * width, 5.4), sum(heights))
    names = np.zeros(columns)
    with matplotlib.rc_context(_STYLE):
        figure = Plot(figsize=size, dpi=150, layout=FittingLayout())
        grid = figure.add_gridspec(len(rows), columns, height_ratios=heights, hspace=0.06, wspace=0.05)
        for place, row in enumerate(rows):
            for column, panel in enumerate(row):
                axes = figure.add_subplot(grid[place, :] if panel.wide else grid[place, column])
                axes.tick_params(labelsize=8, width=0.6, length=3)
                if heights[place] > 1.25 * panel.height:
                    # Beside a tall map or list, a panel keeps its shape.
                    axes.set(box_aspect=(panel.height - _MARGINS) / (width - _MARGINS), anchor="N")
                panel.draw(axes)
                names[column] = max(names[column], _width_of_names(axes))
        # Long names get room of their own, and do not take the panels'.
        figure.set_figwidth(size[0] + np.maximum(names - _ROOM_FOR_NAMES, 0).sum())
    return figure


def _width_of_names(axes: Axes) -> float:
    widest = max((label.get_window_extent().width for label in axes.get_yticklabels()), default=0)
    return float(widest / axes.figure.dpi)


def _draw_on(ax: Target, panels: Sequence[Panel]) -> Figure:
    targets = list(np.ravel(np.array(ax, dtype=object)))
    if not targets or not all(isinstance(axes, Axes) for axes in targets):
        raise ModelError(f"ax= takes Matplotlib's Axes, or one for each panel, and not {type(ax).__name__}.")
    chosen = [panel for panel in panels if not panel.extra] if len(targets) == 1 else panels
    if len(chosen) != len(targets):
        raise ModelError(
            f"This plot has {len(panels)} panel{'s' * (len(panels) > 1)}, and ax= has {len(targets)}. "
            "Give one for each, or plot one term."
        )
    with matplotlib.rc_context(_TEXT):
        for panel, axes in zip(chosen, targets, strict=True):
            panel.draw(axes)
    return targets[0].get_figure(root=True)  # type: ignore[no-any-return]


def literal(name: object, longest: int = _LONGEST_NAME) -> str:
    """A name as Matplotlib must be given it to print it unchanged. A very long one loses its middle."""
    text = _CONTROL.sub(" ", str(name))
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    return text.replace("$", r"\$")


def spelt(value: object) -> str:
    """A number or a date, briefly."""
    return f"{value:.6g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def series(count: int, *, ordered: bool = False) -> list[Any]:
    """A colour for each of some curves. Those that stand for numbers run from dark to light."""
    if count == 1:
        return [BLUE]
    if count <= len(SERIES) and (count == 2 or not ordered):
        return list(SERIES[:count])
    return list(
        map(tuple, matplotlib.colormaps["viridis" if ordered else "turbo"](np.linspace(0.03, 0.9, count)))
    )


def with_note(title: str, table: pd.DataFrame) -> str:
    """A title, over what the table's corner says of its numbers."""
    return f"{title}\n{literal(table.columns.name, 2 * _LONGEST_NAME)}" if table.columns.name else title


def legend_beside(
    axes: Axes, handles: Sequence[Any], names: Iterable[object], title: str | None = None
) -> None:
    """To the right of the axes, where it hides nothing."""
    labels = [literal(name, _LONGEST_KEY) for name in names]
    place: Any = {
        "loc": "upper left",
        "bbox_to_anchor": (1, 1),
        "ncols": 1 + (len(labels) - 1) // _KEYS_A_COLUMN,
    }
    axes.legend(handles, labels, title=title, alignment="left", frameon=False, handlelength=1.4, **place)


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
