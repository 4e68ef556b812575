"""From a stretched photo and a network to the tilt and the decision."""

import json
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from tilt_keras import angles
from tilt_keras.export.conversion import convert_function
from tilt_keras.models.int8 import Tensor
from tilt_keras.photos.reading import Photo
from tilt_keras.tilt.decision import advise
from tilt_keras.tilt.estimator import log_prior, stretched
from tilt_keras.tilt.photo_model.frame import SIDE, Frame, centres, turned
from tilt_keras.tilt.photo_model.layouts import LayoutDetector, wraps_around
from tilt_keras.tilt.photo_model.votes import HIDDEN_UNITS, OFFSETS_DEG, STEP_DEG, HorizonVotes, VerticalVotes
from tilt_keras.tilt.splicing import LOOK, PRIOR_WEIGHT, VIEW

FITTED = Path(__file__).with_name("fitted.json")
FINE_BINS = round(360 / STEP_DEG)

# The views after the first: how far each is turned past level, which end of the photo it shows, whether it is mirrored,
# and its side as a share of the photo's short one. They miss level, so that a wrong first answer does not confirm
# itself. More views were no more accurate.
END_VIEWS = ((-4.0, -1, 1, 1.0), (4.0, 1, -1, 1.0), (7.0, -1, -1, 0.75), (-7.0, 1, 1, 0.75))
VIEWS = 1 + len(END_VIEWS)
# The views see much the same pixels, so together they are worth little more than one.
VIEW_WEIGHT = 1.3 / VIEWS
# Within the peak, their errors are more alike still.
PEAK_WEIGHT = 0.85
# End views look at the two ends of a 3:2 photo, and no farther out in a wider one.
LONGEST_SHAPE = 1.5

# Layouts are rarer in a library than among the pictures that their detector was fitted on.
LAYOUT_LOGIT = 1.0

# The logits that fitting starts from, for the network, the verticals and the horizon.
FIRST_BELIEFS = np.asarray([4, 0, -1], np.float32)

Network = Callable[[Tensor], Tensor]
Tensors = Mapping[str, Tensor]


class PhotoModel(keras.Model):
    """The network says which way is up, to a degree or so. Verticals and the horizon sharpen that peak, and leave the
    rest alone: lines cannot tell up from down."""

    def __init__(self) -> None:
        super().__init__(name="photo")
        self.verticals, self.horizon, self.layout = VerticalVotes(), HorizonVotes(), LayoutDetector()
        self.hidden = keras.layers.Dense(HIDDEN_UNITS, "tanh", name="hidden")
        self.trust = keras.layers.Dense(2 * len(FIRST_BELIEFS), kernel_initializer="zeros", name="trust")

    def build(self, shapes: object) -> None:
        """The layers build themselves at the first call."""

    @classmethod
    def fitted(cls) -> "PhotoModel":
        model = cls.blank()
        arrays = json.loads(FITTED.read_bytes())
        for weight in model.weights:
            weight.assign(np.reshape(arrays[weight.path], weight.shape))
        return model

    @classmethod
    def blank(cls) -> "PhotoModel":
        frame = Frame(ops.zeros((1, SIDE, SIDE, 3)), ops.ones(1))
        measured = _batched(measure(frame, lambda _: ops.ones((1, angles.BINS)), 32, ops.ones(1)))
        (model := cls())(measured)
        model.layout(measured["profiles"])
        return model

    def call(self, measured: Tensors) -> Tensor:
        """For a batch of `measure`'s results: how the peak's probability is shared among the offsets.

        Any cue may be wrong: a leaning post, a shore, a roof. So the whole picture sets the chance that each is to be
        believed, and how sharply, and one that is not counts for nothing.
        """
        upright, edge_traits = self.verticals(measured["edges"])
        level, row_traits = self.horizon(measured["lines"], measured["rows"])
        curves = ops.stack([measured["peak"], upright, level], axis=1)  # [batch, cues, tilts]
        highest, shapes = ops.max(curves, axis=2), ops.log_softmax(curves)
        heights = ops.log(1 + highest - ops.mean(curves, axis=2)) - 1
        widths = -ops.sum(ops.exp(shapes) * shapes, axis=2) - 3
        sureness = ops.log(measured["sureness"] + 0.02) + 0.5
        traits = ops.concatenate([sureness, heights, widths, edge_traits, row_traits], axis=1)
        sharpness, belief = (part[..., None] for part in tf.split(self.trust(self.hidden(traits)), 2, axis=1))
        belief = ops.sigmoid(belief + FIRST_BELIEFS[None, :, None])
        likelihoods = 1 - belief + belief * len(OFFSETS_DEG) * ops.softmax(4 * ops.sigmoid(sharpness - 1) * shapes)
        return ops.softmax(ops.sum(ops.log(likelihoods + 1e-4), axis=1))

    def answer(self, frame: Frame, network: Network, size: int, prior_weight: Tensor) -> dict[str, Tensor]:
        """The file's outputs. `network` takes one view of [1, size, size, 3] pixels to [1, 360] probabilities."""
        measured = measure(frame, network, size, prior_weight)
        batch = _batched(measured)
        peak, layout = self(batch), self.layout(batch["profiles"])
        outside, reach = measured["around"][len(OFFSETS_DEG) :], len(OFFSETS_DEG) // 2
        around = ops.concatenate([peak[0] * (1 - ops.sum(outside)), outside])
        distribution = _entries(around, np.arange(FINE_BINS) + reach, -measured["rough_deg"] / STEP_DEG)
        advice = advise(distribution, layout[0] > LAYOUT_LOGIT, wraps_around(frame), ops)
        return {
            name: ops.cast(value, "float32")[None] for name, value in (advice | {"probabilities": distribution}).items()
        }


class KerasPhotoModel:
    """Runs the photo model around a Keras network, as `LiteRtPhotoModel` runs an exported one."""

    size = SIDE

    def __init__(self, network: keras.Model, temperature: float = 1.0, any_angle: bool = False) -> None:
        model, prior_weight = PhotoModel.fitted(), np.asarray([not any_angle], np.float32)
        look = tf.function(lambda view: ops.softmax(network(view) / temperature), autograph=False)
        self._answer = tf.function(
            lambda *inputs: model.answer(Frame(*inputs), look, network.input_shape[1], prior_weight), autograph=False
        )

    def __call__(self, pixels: np.ndarray, aspect: np.ndarray) -> dict[str, np.ndarray]:
        return {name: value.numpy() for name, value in self._answer(pixels, aspect).items()}


def measure(frame: Frame, network: Network, size: int, prior_weight: Tensor) -> dict[str, Tensor]:
    """All that needs no fitted weight. `around` is the network's distribution in fine steps, from the peak's start."""
    logits = network_logits(frame, network, size, prior_weight)
    tilt_deg, confidence = angles.decode(ops.softmax(logits), ops)
    rough_deg = ops.round(tilt_deg)
    first = rough_deg + OFFSETS_DEG[0]
    below, above = (_entries(logits, np.arange(angles.BINS) + step, first)[:, None] for step in (0, 1))
    fine = ops.reshape(below + (above - below) * np.arange(0, 1, STEP_DEG, dtype=np.float32), (-1,))
    around = ops.softmax(fine)
    lines, rows = HorizonVotes.measure(frame, rough_deg)
    return {
        "rough_deg": rough_deg,
        "around": around,
        "peak": PEAK_WEIGHT * fine[: len(OFFSETS_DEG)],
        "sureness": ops.stack([confidence, ops.sum(around[: len(OFFSETS_DEG)])]),
        "edges": VerticalVotes.measure(frame, rough_deg),
        "lines": lines,
        "rows": rows,
        "profiles": LayoutDetector.measure(frame),
    }


def network_logits(frame: Frame, network: Network, size: int, prior_weight: Tensor) -> Tensor:
    """[360], from the centre square as it is, and from both ends of the photo turned to about level, whole and close.

    The ends show what the centre leaves out, at the angles that the network has practised most.
    """

    def look(turn_deg: Tensor, end: int, mirror: int, share: float) -> Tensor:
        # The short side is 1. As a tensor, it keeps the converter from storing every place of the first view.
        steps = centres(size) * share * ops.minimum(frame.width, frame.height)
        x, y = turned(mirror * steps[None], steps[:, None], -turn_deg)
        shifts = (
            ops.where(side > 1, end * (ops.minimum(side, LONGEST_SHAPE) - share) / 2, 0.0)
            for side in (frame.width, frame.height)
        )
        view = frame.colours(*(place + shift for place, shift in zip((x, y), shifts, strict=True)))
        seen = angles.log_of(network(ops.transpose(view, (1, 2, 0))[None])[0], ops)
        return _entries(seen, mirror * np.arange(angles.BINS), mirror * turn_deg)

    prior = prior_weight * log_prior().astype(np.float32)
    centre = look(ops.zeros(()), end=0, mirror=1, share=1.0)
    level = -ops.round(angles.decode(ops.softmax(centre + prior), ops)[0])
    ends = sum(look(level + past, end, mirror, share) for past, end, mirror, share in END_VIEWS)
    return VIEW_WEIGHT * (centre + ends) + prior


@cache
def lean_finder() -> Callable[[Photo], float]:
    """The expected tilt of a photo that was meant to be level, by its verticals. It is near 0 without any."""
    verticals = PhotoModel.fitted().verticals
    # Student's t with 2 degrees of freedom and a scale of 1°.
    prior = -1.5 * np.log1p(np.square(OFFSETS_DEG) / 2)

    def lean(pixels: Tensor, aspect: Tensor) -> Tensor:
        votes, _ = verticals(verticals.measure(Frame(pixels, aspect), ops.zeros(()))[None])
        return ops.sum(ops.softmax(votes + prior) * OFFSETS_DEG)

    traced = tf.function(lean, autograph=False).get_concrete_function(**stretched(np.zeros((1, 1)), SIDE))
    return lambda photo: round(float(traced(**stretched(photo, SIDE))), 3)


def convert_around(function: Callable[[Frame, Network, int, Tensor], Tensors], model: keras.Model, size: int) -> bytes:
    """A file that computes the function but for its network, which `with_network` then puts in."""
    shapes = {"pixels": (1, SIDE, SIDE, 3), "aspect": (1,), PRIOR_WEIGHT: (1,)}
    shapes |= {LOOK.format(number): (1, angles.BINS) for number in range(VIEWS)}

    def serve(*tensors: Tensor) -> dict[str, Tensor]:
        inputs = dict(zip(shapes, tensors, strict=True))
        views: dict[str, Tensor] = {}

        def network(view: Tensor) -> Tensor:
            views[VIEW.format(number := len(views))] = view
            return inputs[LOOK.format(number)]

        outputs = function(Frame(inputs["pixels"], inputs["aspect"]), network, size, inputs[PRIOR_WEIGHT])
        return {**outputs, **views}

    return convert_function(model, serve, shapes, "float32")


def _entries(circle: Tensor, indices: np.ndarray, shift: Tensor) -> Tensor:
    return tf.gather(circle, ops.cast((shift + indices.astype(np.float32)) % circle.shape[0], "int32"))


def _batched(measured: Tensors) -> dict[str, Tensor]:
    return {name: value[None] for name, value in measured.items()}
