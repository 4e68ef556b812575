import io

import numpy as np
import pytest
from PIL import Image

from tilt_keras.tilt.attention_maps import AttentionMaps, ModuleMaps
from tilt_keras.tilt.heatmaps import draw_figure, heat_scale, save_figure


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
