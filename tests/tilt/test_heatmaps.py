import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tilt_keras.core.errors import TiltError
from tilt_keras.models.attention import SpatialSelfAttention
from tilt_keras.models.tilt_network import Architecture
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt.estimator import centre_square
from tilt_keras.tilt.heatmaps import (
    AttentionMaps,
    ModuleMaps,
    cell_of,
    default_queries,
    draw_figure,
    heat_scale,
    in_square,
    is_seen,
    key_edges,
    module_maps,
    probe,
    save_figure,
)


def test_a_query_follows_its_content_through_any_turn_of_any_photo():
    random = np.random.default_rng(0)
    checked = 0
    while checked < 40:
        size = tuple(random.integers(90, 260, 2).tolist())
        spot = random.integers(0, size)
        query, turn = tuple((spot + 0.5) / size), random.uniform(-360, 360)
        if np.hypot(*(spot - np.divide(size, 2))) > 0.44 * min(size):
            continue
        photo = Image.new("L", size)
        ImageDraw.Draw(photo).rectangle([*(spot - 2), *(spot + 2)], 255)
        square = centre_square(photo, 64, turn)
        row, column = (np.average(index + 0.5, weights=square) for index in np.indices(square.shape))
        assert in_square(query, size, turn) == pytest.approx((column / 64, row / 64), abs=0.004)
        assert square[cell_of(in_square(query, size, turn), 64)] > 100
        checked += 1


@pytest.mark.parametrize("size", [(400, 300), (300, 400), (100, 2000), (2000, 100), (1, 1)])
def test_the_default_queries_are_in_the_disc(size):
    assert all(is_seen(query, size) for query in default_queries(size))


def test_the_disc_is_as_wide_as_the_short_side():
    seen = [is_seen(query, (400, 200)) for query in [(0.5, 0), (0.74, 0.5), (0.76, 0.5), (0.7, 0.9)]]
    assert seen == [True, True, False, False]


def test_a_point_on_the_rim_has_a_cell():
    assert [cell_of(in_square((0.5, 0), (9, 9), turn), 5) for turn in (0, 90, 180, 270)] == [
        (0, 2),
        (2, 0),
        (4, 2),
        (2, 4),
    ]


def test_outer_keys_are_narrower_where_the_pool_does_not_fit():
    assert key_edges(8, 4) * 8 == pytest.approx([0, 4, 8])
    assert key_edges(9, 4) * 9 == pytest.approx([0, 3, 7, 9])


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
        probe(TiltWeights({}, {}, Architecture(attention=None), 64, False), cameraman, [(0.5, 0.5)], [0])


@pytest.fixture
def maps():
    weights = np.zeros((1, 1, 5, 5))
    weights[0, 0, 0, 3] = 1
    return AttentionMaps(
        Image.new("RGB", (80, 40), "grey"), [(0.5, 0.22)], [90], [88], [ModuleMaps(0.5, 20, 4, weights)]
    )


def test_the_query_is_one_red_cell_and_the_attended_key_is_brightest(maps):
    figure = draw_figure(maps, "photo.jpg", "model")
    stream = io.BytesIO()
    figure.savefig(stream, format="png")
    box = figure.axes[1].get_window_extent()
    image = Image.open(stream).convert("RGB")
    panel = image.crop((box.x0, image.height - box.y1, box.x1, image.height - box.y0))
    red, green, _ = np.asarray(panel).transpose(2, 0, 1)
    cell = np.argwhere((red > 200) & (green < 40)) / panel.width * 20
    assert [*cell.min(axis=0), *cell.max(axis=0)] == pytest.approx([10, 4, 11, 5], abs=0.25)
    assert np.asarray(panel.convert("L").resize((5, 5), Image.Resampling.BOX)).argmax() == 3


def test_the_scale_holds_the_highest_weight_of_any_module(maps):
    uniform = ModuleMaps(0, 7, 1, np.full((1, 1, 7, 7), 1 / 49))
    assert (heat_scale([uniform]).vmax, heat_scale([uniform, *maps.modules]).vmax) == (2, 32)


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_the_figure_is_as_private_as_its_photo(maps, tmp_path, usual_umask, mode):
    (photo := tmp_path / "photo.jpg").touch(mode)
    assert save_figure(draw_figure(maps, "", ""), tmp_path / "figure.png", photo).stat().st_mode & 0o777 == mode


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("suffix", "start"), [(".JPG", b"\xff\xd8"), (".pdf", b"%PDF"), (".svg", b"<?xml")])
def test_any_name_is_drawn_in_any_format(maps, tmp_path, suffix, start):
    figure = draw_figure(maps, "$\\oops{$ 写真\udcff.jpg", "$^$")
    file = save_figure(figure, tmp_path / f"figure{suffix}", tmp_path / "photo.jpg")
    assert file.read_bytes().startswith(start)
