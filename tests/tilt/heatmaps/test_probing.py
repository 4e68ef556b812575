import numpy as np
import pytest

from tilt_keras.core.errors import TiltError
from tilt_keras.models.architecture import Architecture
from tilt_keras.models.attention import SpatialSelfAttention
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt.heatmaps.probing import module_maps, probe


@pytest.mark.parametrize(("pool_size", "keys", "found"), [(1, 9, [(7, 2), (0, 3)]), (4, 3, [(2, 0), (0, 1)])])
def test_a_query_lights_up_the_key_that_it_matches(pool_size, keys, found):
    layer = SpatialSelfAttention(pool_size=pool_size)
    layer.build((None, 9, 9, 8))
    layer.query_kernel.assign(np.eye(8))
    layer.key_kernel.assign(np.eye(8, k=-1))
    layer.alpha.assign(0.25)
    features = np.zeros((2, 9, 9, 8), np.float32)
    features[0, 1, 6, 0] = features[0, 7, 2, 1] = features[1, 8, 0, 0] = features[1, 0, 3, 1] = 20
    blank = (0.5, 0.5)
    maps = module_maps(layer, features, [[(6.5 / 9, 1.5 / 9), blank], [(0.5 / 9, 8.5 / 9), blank]])
    assert (maps.alpha, maps.side, maps.weights.shape) == (0.25, 9, (2, 2, keys, keys))
    assert [maps.weights[0, turn][key] for turn, key in enumerate(found)] == pytest.approx([1, 1], abs=1e-3)
    np.testing.assert_allclose(maps.heat[1], 1, atol=1e-5)


def test_a_model_without_attention_is_refused(cameraman):
    with pytest.raises(TiltError, match="no attention"):
        probe(TiltWeights({}, Architecture(attention=None), 64, False, {}), cameraman, [(0.5, 0.5)], [0])
