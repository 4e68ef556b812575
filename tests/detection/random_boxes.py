import numpy as np


def random_boxes(rng, shape, reach=100, longest=60):
    corners = rng.uniform(0, reach, (*shape, 2))
    return np.concatenate([corners, corners + rng.uniform(1, longest, (*shape, 2))], axis=-1).astype(np.float32)
