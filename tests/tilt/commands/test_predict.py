import json

import pytest

from tests.stand_ins import sky


def test_predict_prints_a_line_per_photo_and_goes_on_after_a_bad_one(command, stand_in, tmp_path):
    (tilted := tmp_path / "photos").mkdir()
    for tilt in (-8, -4, 5, 9):
        sky(tilt).save(tilted / f"{tilt}.jpg", quality=92)
    (tilted / "0-bad.jpg").write_text("not a photo")
    (tilted / "clip.mp4").touch()
    result = command(
        "predict", "photos", "missing.jpg", "--json", "--workers", 2, "--fast", "--model", stand_in, status=1
    )
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert [record.get("tilt_deg") for record in records] == pytest.approx([-4, -8, None, 5, 9, None], abs=1)
    assert set(records[0]) == {"file", "tilt_deg", "confidence"}
    assert records[-1] == {"file": "missing.jpg", "error": "No such file or directory"}
    assert result.stderr == "Skipped: 1 video.\n"
