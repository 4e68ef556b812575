"""Runs a network on a turned photo, and keeps the queries' rows of each attention matrix."""

import math

import keras
import numpy as np
from PIL import Image

from tilt_keras import angles
from tilt_keras.core.errors import TiltError
from tilt_keras.models.attention import SpatialSelfAttention
from tilt_keras.models.keras_network import KerasNetwork
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt.heatmaps.maps import AttentionMaps, ModuleMaps, Point, cell_of, in_square
from tilt_keras.tilt.views import centre_square


def probe(weights: TiltWeights, photo: Image.Image, queries: list[Point], turns_deg: list[float]) -> AttentionMaps:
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


def module_maps(layer: SpatialSelfAttention, features: np.ndarray, points: list[list[Point]]) -> ModuleMaps:
    side = features.shape[1]
    keys = math.ceil(side / layer.pool_size)
    turns = []
    # One turn at a time, since the paper's largest matrix takes 39 MB.
    for turned, queries in zip(features, points, strict=True):
        matrix = np.asarray(layer.attend(turned[None])[0]).reshape(side, side, keys, keys)
        turns.append(np.stack([matrix[cell_of(query, side)] for query in queries]))
    return ModuleMaps(float(layer.alpha.numpy()), side, layer.pool_size, np.stack(turns, axis=1))
