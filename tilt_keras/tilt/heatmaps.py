"""The paper's Figure 4: what regions of a photo attend to, with a column for each turn and a row for each module.

Points are shares of a width and a height. Keras is imported late, so that bad queries are refused before it starts.
"""

import io
import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle
from matplotlib.patheffects import withStroke
from PIL import Image

from tilt_keras import angles
from tilt_keras.core.errors import TiltError
from tilt_keras.core.outputs import write_new
from tilt_keras.tilt.estimator import centre_square

if TYPE_CHECKING:
    from tilt_keras.models.attention import SpatialSelfAttention
    from tilt_keras.models.weights import TiltWeights

Point = tuple[float, float]

DEFAULT_REACH = 0.28

# In inches.
PANEL, PITCH, GAP, MARGIN = 1.5, 1.56, 0.3, 0.25
TITLE, HEADING, ROW_LABELS, LEGEND, LEAST_WIDTH = 0.65, 0.75, 1.3, 1.5, 8.0

DPI = 130
MOST_COLUMNS = 12
PICTURE_SIZE = 256
NAME_LENGTH = 48
QUERY_COLOUR = "#f00000"
HEAT_COLOURS, HEAT_OPACITY, LOWEST_HEAT = "viridis", 0.6, 1 / 4
CAPTION = (
    "Red: the query's cell, at its true size. Number: the panel's highest weight. The network sees only the disc.\n"
    "α scales what a module adds to its map. Tilts are counter-clockwise, from one pass of the network."
)


def default_queries(photo_size: tuple[int, int]) -> list[Point]:
    """Above, on and below the middle, and inside the disc however tall the photo is."""
    reach = DEFAULT_REACH * min(photo_size) / photo_size[1]
    return [(0.5, 0.5 - reach), (0.5, 0.5), (0.5, 0.5 + reach)]


def in_square(query: Point, photo_size: tuple[int, int], turn_deg: float = 0.0) -> Point:
    """Where `centre_square` puts this point of the photo."""
    x, y = ((share - 0.5) * side / min(photo_size) for share, side in zip(query, photo_size, strict=True))
    cos, sin = math.cos(math.radians(turn_deg)), math.sin(math.radians(turn_deg))
    return 0.5 + x * cos + y * sin, 0.5 - x * sin + y * cos


def is_seen(query: Point, photo_size: tuple[int, int]) -> bool:
    return math.dist(in_square(query, photo_size), (0.5, 0.5)) <= 0.5


def cell_of(point: Point, side: int) -> tuple[int, int]:
    """The row and column of a `side` × `side` map that hold a point of the square."""
    # Rounding keeps a point on a border between cells from changing sides with the last bit of a sine.
    column, row = (min(int(round(share * side, 9)), side - 1) for share in point)
    return row, column


def key_edges(side: int, pool_size: int) -> np.ndarray:
    """The borders between keys, from 0 to 1. "Same" padding makes the outer keys narrower if the pool does not fit."""
    padding = -side % pool_size
    return (np.arange(0, side + padding + 1, pool_size) - padding // 2).clip(0, side) / side


@dataclass(frozen=True)
class ModuleMaps:
    """One attention module on a `side` × `side` map. `weights` is [query, turn, key row, key column]."""

    alpha: float
    side: int
    pool_size: int
    weights: np.ndarray

    @property
    def heat(self) -> np.ndarray:
        """The weights as multiples of uniform attention, so that modules with more or fewer keys compare."""
        return self.weights * self.weights[0, 0].size


@dataclass(frozen=True)
class AttentionMaps:
    """`tilts_deg` has the network's answer at each turn, and `modules` goes from the largest map to the smallest."""

    photo: Image.Image
    queries: list[Point]
    turns_deg: list[float]
    tilts_deg: list[float]
    modules: list[ModuleMaps]


def probe(weights: "TiltWeights", photo: Image.Image, queries: list[Point], turns_deg: list[float]) -> AttentionMaps:
    """Runs the network on the turned photo, and keeps the queries' rows of each attention matrix."""
    import keras

    from tilt_keras.models.attention import SpatialSelfAttention
    from tilt_keras.models.tilt_network import KerasNetwork

    if weights.architecture.attention is None:
        raise TiltError("This model has no attention modules, so there is nothing to draw. Name another with --run.")
    network = weights.network()
    layers = [layer for layer in network.layers if isinstance(layer, SpatialSelfAttention)]
    squares = np.stack([centre_square(photo, weights.size, turn) for turn in turns_deg])
    points = [[in_square(query, photo.size, turn) for query in queries] for turn in turns_deg]
    inputs = keras.Model(network.input, [layer.input for layer in layers])(squares.astype(np.float32))
    modules = [module_maps(layer, features, points) for layer, features in zip(layers, inputs, strict=True)]
    tilts_deg, _ = angles.decode(KerasNetwork(network, weights.size)(squares))
    return AttentionMaps(photo, queries, turns_deg, tilts_deg.tolist(), modules)


def module_maps(layer: "SpatialSelfAttention", features: np.ndarray, points: list[list[Point]]) -> ModuleMaps:
    side = features.shape[1]
    keys = math.ceil(side / layer.pool_size)
    turns = []
    # One turn at a time, since the paper's largest matrix takes 39 MB.
    for turned, queries in zip(features, points, strict=True):
        matrix = np.asarray(layer.attend(turned[None])[0]).reshape(side, side, keys, keys)
        turns.append(np.stack([matrix[cell_of(query, side)] for query in queries]))
    return ModuleMaps(float(layer.alpha.numpy()), side, layer.pool_size, np.stack(turns, axis=1))


def draw_figure(maps: AttentionMaps, photo_name: str, model_name: str) -> Figure:
    block_width, block_height = len(maps.turns_deg) * PITCH + GAP, HEADING + (1 + len(maps.modules)) * PITCH + GAP
    bands = math.ceil(len(maps.queries) / max(MOST_COLUMNS // len(maps.turns_deg), 1))
    across = math.ceil(len(maps.queries) / bands)
    width, bottom = max(MARGIN + ROW_LABELS + across * block_width, LEAST_WIDTH), TITLE + bands * block_height
    figure = Figure((width, bottom + LEGEND), DPI)
    _text(figure, MARGIN, 0.15, f"Self-attention on {_shortened(photo_name)}", size=13, weight="bold")
    _text(figure, MARGIN, 0.42, _shortened(model_name), color="0.35")
    scale = heat_scale(maps.modules)
    for query in range(len(maps.queries)):
        band, place = divmod(query, across)
        left, top = MARGIN + ROW_LABELS + place * block_width, TITLE + band * block_height
        _block(figure, maps, query, scale, left, top)
        if place == 0:
            _row_labels(figure, maps.modules, top + HEADING)
    _legend(figure, scale, bottom)
    return figure


def save_figure(figure: Figure, wanted: Path, photo: Path) -> Path:
    """In the format that the suffix names. A name that is taken gets a number."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(content := io.BytesIO(), format=wanted.suffix[1:].lower(), dpi=DPI)
    return write_new(wanted, content.getvalue(), [photo])


def heat_scale(modules: list[ModuleMaps]) -> LogNorm:
    """One scale for all panels, up to the power of 2 that holds the highest weight."""
    highest = max(2, *(module.heat.max() for module in modules))
    return LogNorm(LOWEST_HEAT, 2 ** math.ceil(math.log2(highest)))


def _block(figure: Figure, maps: AttentionMaps, query: int, scale: LogNorm, left: float, top: float) -> None:
    x, y = maps.queries[query]
    _text(figure, left, top + 0.1, f"Query {x:.2f}, {y:.2f}", size=11, weight="bold")
    for turn, (turn_deg, tilt_deg) in enumerate(zip(maps.turns_deg, maps.tilts_deg, strict=True)):
        picture = centre_square(maps.photo, PICTURE_SIZE, turn_deg)
        point = in_square((x, y), maps.photo.size, turn_deg)
        original, *panels = (
            _axes(figure, left + turn * PITCH, top + HEADING + row * PITCH, PANEL, PANEL)
            for row in range(1 + len(maps.modules))
        )
        _disc(original, picture)
        original.plot(*point, "o", color=QUERY_COLOUR, markeredgecolor="white", markersize=7, clip_on=False)
        original.set_title(f"turned {turn_deg:zg}°\npredicted tilt {tilt_deg:z.1f}°".replace("-", "−"), size=9, pad=4)
        for axes, module in zip(panels, maps.modules, strict=True):
            _disc(axes, picture.mean(axis=-1))
            _heatmap(axes, module, module.heat[query, turn], point, scale)


def _disc(axes: Axes, picture: np.ndarray) -> None:
    image = axes.imshow(picture, "gray", vmin=0, vmax=255, extent=(0, 1, 1, 0))
    image.set_clip_path(Circle((0.5, 0.5), 0.5, transform=axes.transData))
    axes.set(xlim=(0, 1), ylim=(1, 0))
    axes.set_axis_off()


def _heatmap(axes: Axes, module: ModuleMaps, heat: np.ndarray, point: Point, scale: LogNorm) -> None:
    # Not smoothed, and not cut to the disc: keys are as coarse as this, and the blank corners take weight too.
    edges = key_edges(module.side, module.pool_size)
    axes.add_patch(Rectangle((0, 0), 1, 1, facecolor="0.5", zorder=-1))
    shown = heat.clip(LOWEST_HEAT)
    axes.pcolormesh(edges, edges, shown, cmap=HEAT_COLOURS, norm=scale, alpha=HEAT_OPACITY, rasterized=True)
    row, column = cell_of(point, module.side)
    cell = 1 / module.side
    # A cell of the larger maps is a few pixels wide, and would be lost as an outline.
    style: dict[str, Any] = {"linewidth": 0} if cell < 0.06 else {"linewidth": 1.5, "fill": False}
    halo = withStroke(linewidth=style["linewidth"] + 1.3, foreground="white")
    axes.add_patch(Rectangle((column * cell, row * cell), cell, cell, color=QUERY_COLOUR, path_effects=[halo], **style))
    backing = {"facecolor": "black", "alpha": 0.45, "linewidth": 0, "pad": 1.5}
    axes.text(0.98, 0.98, f"{heat.max():.1f}×", size=8, color="white", ha="right", va="bottom", bbox=backing)


def _row_labels(figure: Figure, modules: list[ModuleMaps], top: float) -> None:
    _text(figure, MARGIN, top + 0.65, "Input", weight="bold")
    for row, module in enumerate(modules, 1):
        keys, y = module.weights.shape[-1], top + row * PITCH + 0.45
        _text(figure, MARGIN, y, f"{module.side} × {module.side} map", weight="bold")
        _text(figure, MARGIN, y + 0.22, f"{keys} × {keys} keys\nα = {module.alpha:.3g}", linespacing=1.5)


def _legend(figure: Figure, scale: LogNorm, top: float) -> None:
    _text(figure, MARGIN, top - 0.1, "Attention weight, as a multiple of uniform attention (one scale for all panels)")
    axes = _axes(figure, MARGIN + 0.2, top + 0.15, 5, 0.16)
    axes.set_facecolor("0.5")
    bar = figure.colorbar(ScalarMappable(scale, HEAT_COLOURS), axes, orientation="horizontal", alpha=HEAT_OPACITY)
    highest = round(math.log2(scale.vmax or 2))
    step = math.ceil(highest / 6)
    ticks = {LOWEST_HEAT: f"≤ {LOWEST_HEAT}×", 1: "uniform"} | {
        2**n: f"{2**n}×" for n in range(step, highest + 1, step)
    }
    bar.set_ticks(list(ticks), labels=list(ticks.values()), size=9)
    bar.minorticks_off()
    _text(figure, MARGIN, top + 0.7, CAPTION, size=9, color="0.35", linespacing=1.5)


def _axes(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    across, down = figure.get_size_inches()
    return figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))


def _text(figure: Figure, left: float, top: float, text: str, **style: Any) -> None:
    across, down = figure.get_size_inches()
    figure.text(left / across, 1 - top / down, text, va="top", parse_math=False, **style)


def _shortened(name: str) -> str:
    """Fonts cannot take the lone surrogates that stand for a name's undecodable bytes."""
    name = "".join(c if c.isprintable() else "\ufffd" for c in name)
    return name if len(name) <= NAME_LENGTH else f"…{name[-NAME_LENGTH:]}"
