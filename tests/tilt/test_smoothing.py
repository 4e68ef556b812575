import numpy as np
import pytest

from tilt_keras import TiltError, TiltSmoother, angles


def smoothed(tilts, confidence=0.8, rate=30):
    smoother, confidences = TiltSmoother(), np.broadcast_to(confidence, len(tilts))
    frames = zip(angles.wrap(tilts), confidences, np.arange(len(tilts)) / rate, strict=True)
    return np.array([smoother.update(*frame) for frame in frames])


@pytest.mark.parametrize("rate", [10, 30])
def test_jitter_shrinks_fourfold_and_a_turning_camera_is_followed_closely(rate):
    jittery = 3 + np.random.default_rng(0).normal(0, 0.35, 300)
    assert np.median(np.abs(np.diff(smoothed(jittery, rate=rate)))) < np.median(np.abs(np.diff(jittery))) / 4
    turning = np.arange(10 * rate) * 45 / rate
    assert angles.angle_error(smoothed(turning, rate=rate), turning)[rate // 2 :].max() < 0.5


@pytest.mark.parametrize("seed", range(5))
def test_turning_or_mirroring_every_frame_does_the_same_to_the_answers(seed):
    rng = np.random.default_rng(seed)
    tilts = np.cumsum(rng.normal(0, rng.choice([0.5, 60], 200, p=[0.9, 0.1])))
    for turn in (180, *rng.uniform(-180, 180, 3)):
        answers = smoothed(turn - tilts)
        assert angles.angle_error(answers, turn - smoothed(tilts)).max() < 1e-6
        assert ((answers > -180) & (answers <= 180)).all()


def test_misread_frames_are_ignored_and_a_lasting_change_is_taken():
    answers = smoothed([2] * 10 + [-178, -178, 2, 92, -88, 92] + [2] * 10 + [92] * 10)
    assert answers[:27] == pytest.approx(2)
    assert answers[-2:] == pytest.approx(92)


@pytest.mark.parametrize("tilt_deg", [5, 90])
def test_frames_without_confidence_move_nothing(tilt_deg):
    assert smoothed([1] + [tilt_deg] * 50, [1] + [0] * 50) == pytest.approx(1)


@pytest.mark.parametrize("frame", [(np.nan, 1, 2), (0, 60, 2), (0, 1, 0), (0, 1, np.inf)])
def test_a_frame_that_makes_no_sense_is_refused_and_changes_nothing(frame):
    (smoother := TiltSmoother()).update(4, 1, 1)
    with pytest.raises(TiltError, match="A frame needs"):
        smoother.update(*frame)
    assert smoother.update(4, 1, 1) == 4
