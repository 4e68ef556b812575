"""Evidence of the tilt from straight things: the scene's verticals, and its horizon.

Each layer first `measure`s one photo in fixed ops, along the axes of the network's rough answer. Its `call` then takes
a batch of measurements to log-likelihoods of the tilts `rough + OFFSETS_DEG`, with a few fitted weights.
"""

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tilt_keras.models.int8 import Tensor
from tilt_keras.tilt.photo_model.frame import CELL, SIDE, Frame, bell, centres, filter_columns, in_cells, turned

STEP_DEG, REACH_DEG = 0.25, 7.0
OFFSETS_DEG = np.arange(-REACH_DEG, REACH_DEG + STEP_DEG, STEP_DEG, dtype=np.float32)
HIDDEN_UNITS = 12

TAPS = np.arange(-3, 4)
SMOOTH = bell(TAPS, 1.0)
SLOPE = SMOOTH * TAPS

# Dividing by the gradient plus this makes an edge count by its contrast, and not by the square of it.
FAINT_GRADIENT = 3.0
# In cells, along the vertical.
WINDOW_SIGMA, WINDOW_STRIDE = 2.0, 4
EDGES = 320
LARGEST_LEAN_DEG = 35.0
# In inverse half-diagonals. 1 is a wide lens pitched by about 50°. They crowd around 0, as cameras' pitches do.
INVERSE_DISTANCES = (np.sinh(np.linspace(-1.6, 1.6, 31)) / np.sinh(1.6)).astype(np.float32)
# A search among those, with wider errors, gives the middle of these finer steps.
NEARBY_DISTANCES = (0.22 * np.sinh(np.linspace(-2, 2, 23)) / np.sinh(2)).astype(np.float32)
SEARCH_ERROR_DEG, SEARCH_SIGMA_DEG = 1.0, 3.0

# Where an edge is sampled to trace it, in pixels across and along.
ACROSS, ALONG = np.arange(-6, 7, dtype=np.float32), np.linspace(-32, 32, 17, dtype=np.float32)

ROWS, COLUMNS, STRIPS = 288, 128, 32
ROWS_PER_WIDTH = 256


class VerticalVotes(keras.layers.Layer):
    """The scene's verticals all point at one vanishing point, and its direction is the tilt.

    They converge when the camera looks up or down, so their mean lean misleads. Each piece of an edge votes for the
    tilt together with the point's inverse distance, and the distance is then summed out.
    """

    def __init__(self, name: str = "verticals") -> None:
        super().__init__(name=name)
        self.hidden = keras.layers.Dense(HIDDEN_UNITS, "tanh", name="hidden")
        self.judge = keras.layers.Dense(3, kernel_initializer="zeros", name="judge")
        self.constants = self.add_weight(name="constants", shape=(2,), initializer="zeros")

    @staticmethod
    def measure(frame: Frame, rough_deg: Tensor) -> Tensor:
        """[EDGES, 10] for the straightest upright pieces of edge: x, y and whether there is one; the lean, coherence
        and contrast of its gradients; and what `_trace` finds."""
        columns = ops.transpose(frame.grey)
        across = filter_columns(ops.transpose(filter_columns(columns, SLOPE)), SMOOTH) / frame.width
        down = filter_columns(ops.transpose(filter_columns(columns, SMOOTH)), SLOPE) / frame.height
        scale = 1 / (ops.sqrt(across * across + down * down) + FAINT_GRADIENT)
        products = (across * scale * across, across * scale * down, down * scale * down)
        structure = ops.stack([in_cells(product) * frame.scene for product in products], axis=-1)

        cells = SIDE // CELL
        width, height = frame.extent(rough_deg)
        x, y = centres(cells) * width, centres(cells) * height
        middles = np.arange((WINDOW_STRIDE - 1) / 2, cells, WINDOW_STRIDE)
        window = bell(np.arange(cells) - middles[:, None], WINDOW_SIGMA)
        levelled = frame.read(structure, CELL, *turned(x[:, None], y[None], rough_deg))
        xx, xy, yy = ops.unstack(ops.matmul(levelled, window.T))  # each [x, y]
        # The direction at twice its angle, where an edge's two sides agree, from the scene's vertical.
        upright, leaning = turned(xx - yy, -2 * xy, 2 * rough_deg)
        length = ops.sqrt(upright * upright + leaning * leaning) + 1e-6
        coherence = length / (xx + yy + 0.02)

        # An edge is as wide as two or three cells, and only the strongest of them votes.
        beside = ops.pad(length, ((1, 1), (0, 0)))
        is_ridge = length >= ops.maximum(beside[2:], beside[:-2])
        is_upright = upright > length * np.cos(np.radians(2 * LARGEST_LEAN_DEG))
        merit = ops.cast(is_ridge & is_upright, "float32") * coherence * length / (length + 0.1)
        merit, chosen = tf.math.top_k(ops.reshape(merit, (-1,)), EDGES)
        places = ops.meshgrid(x, centres(len(window)) * height, indexing="ij")
        x, y, upright, leaning, coherence, contrast = (
            tf.gather(ops.reshape(part, (-1, 1)), chosen) for part in (*places, upright, leaning, coherence, xx + yy)
        )
        lean_deg = tf.atan2(leaning, upright) * (90 / np.pi)
        reach, is_edge = ops.sqrt(frame.width**2 + frame.height**2) / 2, ops.clip(4 * merit[:, None] - 1, 0, 1)
        traced = _trace(frame, rough_deg, x, y, lean_deg)
        return ops.concatenate([x / reach, y / reach, is_edge, lean_deg, coherence, contrast, *traced], axis=1)

    def call(self, edges: Tensor) -> tuple[Tensor, Tensor]:
        """The votes, and [batch, 3] traits of the picture: how much edge it has, how precise, and the pitch."""
        x, y, is_edge, by_gradients, coherence, contrast, traced, standard_error, length, stray = ops.unstack(
            edges, axis=-1
        )
        scales = (1.003 - coherence, contrast / 10 + 0.005, standard_error + 0.1, 8 * stray + 0.2, length + 0.1)
        traits = [*map(ops.log, scales), ops.log(ops.abs(traced - by_gradients) + 0.2), ops.abs(traced) / 10, y]
        trust, error, share = ops.unstack(self.judge(self.hidden(ops.stack(traits, axis=-1))), axis=-1)
        weight = is_edge * ops.sigmoid(trust - 1)
        error_deg = 0.15 + ops.sigmoid(error) * (0.6 + 2 * standard_error + 8 * stray * stray)
        lean = by_gradients + (traced - by_gradients) * 1.5 * ops.sigmoid(share + 0.7)

        # A line that passes `aside` to the right of the centre meets a vanishing point at inverse distance k if the
        # tilt is its lean minus asin(k · aside).
        aside = turned(x, y, -lean)[0]
        # Pieces of one line are not independent, and a whole building may lean. So votes grow slower than their number.
        crowding, pitch = ops.unstack(self.constants)
        total = ops.sum(weight, axis=1, keepdims=True)
        worth = weight * ops.rsqrt(1 + total * ops.exp(crowding - 3))

        def votes(offsets_deg: np.ndarray, distances: Tensor, variance: Tensor) -> Tensor:
            sines = ops.clip(distances[..., None] * aside[:, None], -0.99, 0.99)  # [batch, distances, edges]
            implied = lean[:, None] - tf.atan2(sines, ops.sqrt(1 - sines * sines)) * (180 / np.pi)
            misses = offsets_deg[None, :, None, None] - implied[:, None]  # [batch, tilts, distances, edges]
            support = (worth * variance)[:, None, None] / (ops.square(misses) + variance[:, None, None])
            return ops.sum(support, axis=-1) - ops.exp(pitch) * ops.abs(distances)[:, None]

        variance, steps = ops.square(error_deg), OFFSETS_DEG[::4]
        search = votes(steps, INVERSE_DISTANCES[None], variance + SEARCH_ERROR_DEG**2)
        search = ops.max(search - 0.5 * np.square(steps / SEARCH_SIGMA_DEG)[None, :, None], axis=1)
        best = tf.gather(INVERSE_DISTANCES, tf.math.top_k(search, 1).indices)
        precision = ops.sum(weight / error_deg, axis=1, keepdims=True)
        traits = ops.concatenate([ops.log(1 + total) - 3, ops.log(1 + precision) - 3, 2 * ops.abs(best)], axis=1)
        return ops.logsumexp(votes(OFFSETS_DEG, best + NEARBY_DISTANCES[None], variance), axis=-1), traits


class HorizonVotes(keras.layers.Layer):
    """Sums the picture's vertical steps along lines of every height and slope.

    Steps that line up reinforce each other, so the squares of the sums peak at their slope. That finds one long line,
    as at sea, and many faint ones, as in haze or on a page. The strongest line alone is often a ridge, and errs more.
    """

    def __init__(self, name: str = "horizon") -> None:
        super().__init__(name=name)
        self.hidden = keras.layers.Dense(HIDDEN_UNITS, "tanh", name="hidden")
        self.judge = keras.layers.Dense(8, kernel_initializer="zeros", name="judge")

    @staticmethod
    def measure(frame: Frame, rough_deg: Tensor) -> tuple[Tensor, Tensor]:
        """[ROWS, tilts, 4]: each line's mean step in blue, on a fine and a coarse scale, in blue against red, and of
        either sign. And [ROWS, 4] of its row: the share in view, how much bluer it is above, and the texture
        above and below."""
        width, _ = frame.extent(rough_deg)
        across, down = centres(COLUMNS) * width, centres(ROWS) * (ROWS / ROWS_PER_WIDTH) * width
        red, green, blue = ops.unstack(frame.colours(*turned(across[None], down[:, None], rough_deg)))
        strips = turned(centres(STRIPS)[None] * width, down[:, None], rough_deg)
        is_filtered_whole = np.pad(np.ones(ROWS - 2 * TAPS[-1], np.float32), TAPS[-1])[:, None]
        inside = ops.relu(2 * frame.read(frame.scene[..., None], CELL, *strips)[0] - 1) * is_filtered_whole

        def in_strips(plane: Tensor) -> Tensor:
            return ops.mean(ops.reshape(plane, (ROWS, STRIPS, -1)), axis=-1)

        # Sky is lighter than land in the blue channel above all.
        step, hue, light = (in_strips(filter_columns(plane, -SLOPE)) for plane in (blue, blue - red, green))
        edges = ops.abs(light) / (ops.abs(light) + 3)
        steps = [step / (ops.abs(step) + 1.5), step / (ops.abs(step) + 12), hue / (ops.abs(hue) + 2), edges]
        rises = np.tan(np.radians(OFFSETS_DEG)) * centres(STRIPS)[:, None] * ROWS_PER_WIDTH  # [strips, tilts]
        reach = int(rises.max()) + 2
        shear = bell(np.arange(-reach, reach + 1) + rises[..., None], 0.6).transpose(2, 0, 1)[:, None] / STRIPS
        lines = ops.conv((ops.stack(steps) * inside[None])[:, :, None], shear, padding="same")

        seen, *looks = (ops.mean(part * inside, axis=1) for part in (1.0, in_strips(blue) / 128, 4 * edges))
        totals = tf.cumsum(ops.stack([seen, *looks]), axis=1)
        above, below = (part[1:] / (part[:1] + 2) for part in (totals, totals[:, -1:] - totals))
        context = ops.stack([seen, above[0] - below[0], above[1] - 1, below[1] - 1], axis=-1)
        return ops.transpose(lines[:, :, 0], (1, 2, 0)), context

    def call(self, lines: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """The votes, and [batch, 12] traits of the rows that count most."""
        context = ops.concatenate([context, 3 * ops.mean(lines, axis=2), 3 * ops.max(lines, axis=2)], axis=-1)
        weights = 20 * ops.sigmoid(self.judge(self.hidden(context)))  # [batch, rows, kinds of step]
        steps = ops.concatenate([ops.relu(lines), ops.relu(-lines)], axis=-1)
        energy = ops.sum(ops.square(steps) * weights[:, :, None], axis=-1)  # [batch, rows, tilts]
        shares = ops.square(ops.max(energy, axis=2, keepdims=True)) + 1e-6
        traits = ops.sum(shares * context, axis=1) / ops.sum(shares, axis=1)
        return 60 * ops.log(ops.sum(energy, axis=1) + 1), traits


def _trace(frame: Frame, rough_deg: Tensor, x: Tensor, y: Tensor, lean_deg: Tensor) -> list[Tensor]:
    """Follows each of the [edges, 1] pieces up and down, and fits a line: its lean, that lean's standard error, its
    length as a share of `ALONG`, and how far the edge strays from it.

    A gradient's direction is thrown off by whatever meets the edge. Where the edge lies is not.
    """
    pixel = ops.sqrt(frame.width * frame.height) / SIDE
    along, across = (grid.reshape(1, -1) * pixel for grid in np.meshgrid(ALONG, ACROSS, indexing="ij"))
    centre, step = turned(x, y, rough_deg), turned(across, along, lean_deg + rough_deg)
    strips = frame.read(frame.grey[..., None], 1, centre[0] + step[0], centre[1] + step[1])
    strips = ops.reshape(strips, (-1, len(ALONG), len(ACROSS)))
    offsets = ACROSS[:, None] - ACROSS[2:-2]
    smooth = bell(offsets.T, 0.9).T
    slope = smooth * (offsets - (smooth * offsets).sum(axis=0))
    curve = smooth * (np.square(offsets) - (smooth * np.square(offsets)).sum(axis=0)) / 0.81
    slopes = ops.matmul(strips, slope)  # [edges, along, across]

    # Each slice is the middle ones' profile, times a gain and shifted sideways: gain · (profile - shift · bend).
    middle = ops.matmul(bell(ALONG, 10)[None, None], strips)
    profile, bend = ops.matmul(middle, slope), ops.matmul(middle, curve)

    def dot(first: Tensor, second: Tensor) -> Tensor:
        return ops.sum(first * second, axis=-1)

    pp, pb, bb = dot(profile, profile) + 1e-3, dot(profile, bend), dot(bend, bend) + 1e-3
    sp, sb, ss = dot(slopes, profile), dot(slopes, bend), dot(slopes, slopes)
    determinant = 1.0001 * pp * bb - pb * pb  # above 0, whatever the rounding
    gain, moved = (sp * bb - sb * pb) / determinant, (sp * pb - sb * pp) / determinant
    shift = ops.clip(moved / ops.maximum(gain, 0.05), -2, 2)
    unexplained = ops.relu(ss - gain * sp + moved * sb) + 0.02 * ss + 0.5
    weights = ops.square(ops.relu(gain)) * bb / unexplained  # [edges, along], the inverse variance of each shift

    fitted = weights
    for _ in range(2):
        total = ops.sum(fitted, axis=1, keepdims=True) + 1e-3
        places, shifts = (part - ops.sum(fitted * part, axis=1, keepdims=True) / total for part in (ALONG[None], shift))
        spread = ops.sum(fitted * places * places, axis=1, keepdims=True) + 1
        drift = ops.sum(fitted * places * shifts, axis=1, keepdims=True) / spread
        misses = ops.square(shifts - drift * places)
        stray = ops.sum(fitted * misses, axis=1, keepdims=True) / total
        fitted = weights / (1 + misses / 0.04)
    length = ops.mean(weights / (weights + 2), axis=1, keepdims=True)
    return [lean_deg + drift * (180 / np.pi), ops.rsqrt(spread) * (180 / np.pi), length, ops.sqrt(stray)]
