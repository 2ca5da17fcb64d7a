"""Matplotlib's constrained layout, with labels made to fit. On its own it lets them clip and collide."""

import re
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

# Wrapping one label takes room from the others, so it is repeated, up to so often.
_ROUNDS = 3
# In points: the least gap between two labels.
_GAP = 3


class FittingLayout(ConstrainedLayoutEngine):
    def execute(self, fig: Figure) -> Any:
        grids = super().execute(fig)
        for _ in range(_ROUNDS):
            if not sum(_fit(axes, fig) for axes in fig.axes):
                break
            grids = super().execute(fig)
        return grids


def _fit(axes: Axes, figure: Figure) -> int:
    """Wrap the title and the axes' labels, and slant ticks' labels that touch. Returns how many changed."""
    box, gap = axes.bbox, _GAP * figure.dpi / 72
    # A title starts at the left of its axes, and may reach as far as the end of its cell of the grid.
    place = axes.get_subplotspec()
    share = 1 if place is None else place.colspan.stop / place.get_geometry()[1]
    right = max(box.x1, share * figure.bbox.x1 - 4 * gap)
    titles = [text for text in axes.get_children() if isinstance(text, Text) and text not in axes.texts]
    changed = sum(_wrap(title, right - box.x0) for title in titles)
    for own in (axes, *axes.child_axes):
        changed += _wrap(own.xaxis.label, min(box.width + 16 * gap, 2 * right - box.x0 - box.x1 + 4 * gap))
        changed += _wrap(own.yaxis.label, box.height + 6 * gap)
    labels = [label for label in axes.get_xticklabels() if label.get_text() and not label.get_rotation()]
    extents = sorted(tuple(label.get_window_extent().intervalx) for label in labels) if axes.axison else []
    if any(left[1] + gap > after[0] for left, after in pairwise(extents)):
        axes.tick_params(axis="x", labelrotation=40, labelrotation_mode="xtick")
        changed += 1
    return changed


def _wrap(text: Text, room: float) -> bool:
    if not (words := text.get_text()):
        return False
    extent = text.get_window_extent()
    length = extent.height if text.get_rotation() else extent.width
    if length <= room:
        return False
    width = max(int(0.95 * max(map(len, words.splitlines())) * room / length), 8)
    # Names of columns and terms hold no spaces, so a line may also end after an underscore or a colon.
    lines = re.findall(rf".{{1,{width}}}(?:$|(?<=[ _:]))|.{{1,{width}}}", words, re.MULTILINE)
    text.set_text("\n".join(line.strip() for line in lines))
    return text.get_text() != words
