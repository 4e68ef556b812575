import argparse

import pytest

from tilt_keras.core import shipped
from tilt_keras.core.errors import TiltError
from tilt_keras.tilt import heatmaps
from tilt_keras.tilt.commands import attention


@pytest.fixture
def call(tmp_path, monkeypatch, motorcycle):
    """In this process, to spare a start of TensorFlow."""
    monkeypatch.chdir(tmp_path)
    motorcycle.save("photo.jpg")
    attention.add_arguments(parser := argparse.ArgumentParser(exit_on_error=False))
    return lambda line: attention.run(parser.parse_args(line.split()))


def test_the_shipped_model_is_drawn_without_overwriting_the_photo(call, tmp_path, monkeypatch, capsys):
    drawn, draw = [], heatmaps.draw_figure
    monkeypatch.setattr(heatmaps, "draw_figure", lambda maps, *names: drawn.append(maps) or draw(maps, *names))
    photo = (tmp_path / "photo.jpg").read_bytes()
    assert call("photo.jpg -o photo.jpg --angles -30,150 --query 0.5,0.3") == 0
    assert capsys.readouterr().out == "Heatmaps: photo-2.jpg\n"
    assert (tmp_path / "photo.jpg").read_bytes() == photo != (tmp_path / "photo-2.jpg").read_bytes()
    (maps,) = drawn
    assert maps.tilts_deg == pytest.approx([-30, 150], abs=10)
    assert [module.side / maps.modules[-1].side for module in maps.modules] == [8, 4, 2, 1]
    for module in maps.modules:
        assert module.weights.sum(axis=(2, 3)).ravel() == pytest.approx([1, 1], abs=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("missing.jpg -o a.png", "missing.jpg: No such file"),
        ("photo.jpg -o a.gif", "must end in"),
        ("photo.jpg -o a.png --query 0.05,0.5", "outside the disc"),
        ("photo.jpg -o a.png --query 0.5", "not X,Y"),
        ("photo.jpg -o a.png --query -0.1,0.5", "from 0 to 1"),
        ("photo.jpg -o a.png" + " --query 0.5,0.5" * 7, "at most 6"),
        ("photo.jpg -o a.png --angles 0,nan", "not a number"),
        ("photo.jpg -o a.png --angles 1,2,3,4,5,6,7,8,9", "at most 8"),
        ("photo.jpg -o a.png --run nowhere", "does not exist"),
        ("photo.jpg -o a.png --run .", "has no weights.npz"),
        ("photo.jpg -o a.png --run photo.jpg", "--run takes"),
    ],
)
def test_bad_input_is_refused_before_tensorflow_starts(call, monkeypatch, line, message):
    monkeypatch.delattr(attention, "need_train_extra")
    with pytest.raises((TiltError, argparse.ArgumentError), match=message):
        call(line)


def test_an_install_without_the_weights_says_what_to_name(call, monkeypatch):
    monkeypatch.setattr(shipped, "FOLDERS", ())
    with pytest.raises(TiltError, match=r"Name exports/default/weights\.npz"):
        call("photo.jpg -o a.png")


def test_the_command_takes_negative_angles_and_fails_in_one_line(command):
    result = command("attention", "missing.jpg", "-o", "a.png", "--angles", "-30,-.5", status=1)
    assert result.stderr == "tilt-keras: missing.jpg: No such file or directory\n"
