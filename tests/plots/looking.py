"""Read a figure as a user would see it."""

import io
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.legend import Legend
from matplotlib.text import Text


def svg_texts(svg):
    """Text that Matplotlib set as mathematics is split into elements, and so does not appear whole."""
    return [node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def texts(figure):
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(buffer, format="svg", dpi=30)
    return svg_texts(buffer.getvalue())


def colours_at(figure, points):
    """The red, green and blue that are painted at these places of the first axes."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1, :, :3].astype(int)
    across, up = figure.axes[0].transData.transform(points).astype(int).T
    return pixels[up, across]


def square(x, y, side=1.0):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


def features(rings_by_id, column="region"):
    return {
        "type": "FeatureCollection",
        "features": [
            {
                "type": "Feature",
                "properties": {column: name},
                "geometry": {"type": "Polygon", "coordinates": rings},
            }
            for name, rings in rings_by_id.items()
        ],
    }


def strip(ids, column="region"):
    """Unit squares in a row, too far north to be longitudes and latitudes, and listed backwards."""
    return features({name: [square(x, 1000)] for x, name in reversed(list(enumerate(ids)))}, column)


def misplaced(figure):
    """The titles, labels and legends that run off the figure or into each other."""
    FigureCanvasAgg(figure).draw()
    found = []
    for axes in (inner for outer in figure.axes for inner in (outer, *outer.child_axes)):
        found += [own for own in axes.get_children() if isinstance(own, Text | Legend)]
        for axis in (axes.xaxis, axes.yaxis) if axes.axison else ():
            low, high = sorted(axis.get_view_interval())
            ticks = [
                tick
                for tick in axis.get_major_ticks(len(axis.get_majorticklocs()))
                if low <= tick.get_loc() <= high
            ]
            found += [axis.label, *(label for tick in ticks for label in (tick.label1, tick.label2))]
    found = [own for own in found if own.get_visible() and (isinstance(own, Legend) or own.get_text())]
    boxes = {own: own.get_window_extent().padded(-1) for own in found}
    clipped = [
        own for own, box in boxes.items() if not all(figure.bbox.contains(*end) for end in box.get_points())
    ]
    # The boxes of slanted labels overlap where their letters do not.
    upright = [own for own in found if isinstance(own, Legend) or own.get_rotation() % 90 == 0]
    return clipped + [pair for pair in combinations(upright, 2) if boxes[pair[0]].overlaps(boxes[pair[1]])]
