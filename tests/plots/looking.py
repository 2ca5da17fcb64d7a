"""Read a figure as a user would see it."""

import io
from xml.etree import ElementTree

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg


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
