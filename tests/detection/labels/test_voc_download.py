import sys

import pytest

from tests.detection.labels.writers import Sample, file_names, rows, voc_text, write, write_image
from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels.datasets import open_split, open_splits

BOXES = [("dog", 47, 239, 195, 371), ("person", 0, 0, 353, 499)]


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("TILT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def unpacked_archives(tmp_path, monkeypatch):
    """Stands in for the download alone: the real builder reads these files."""
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    for year in ("2007", "2012"):
        folder = tmp_path / f"VOCdevkit/VOC{year}"
        for split in ("train", "val", "test"):
            item = Sample(f"{year}_{split}.jpg", (353, 499), BOXES)
            image = write_image(folder / "JPEGImages" / item.name, item.size)
            text = voc_text(item).replace("<difficult>", "<pose>Left</pose><truncated>0</truncated><difficult>")
            write(folder / f"Annotations/{image.stem}.xml", text.replace("<difficult>0", "<difficult>1", 1))
            write(folder / f"ImageSets/Main/{split}.txt", image.stem)
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(gcs_utils, "exists", lambda path: pytest.fail(f"Asked for {path}"))
    monkeypatch.setattr(
        tfds.download.DownloadManager, "download_and_extract", lambda _, urls: dict.fromkeys(urls, tmp_path)
    )


def test_voc_has_the_papers_splits_and_vocs_own_boxes_and_is_kept(unpacked_archives, monkeypatch):
    splits = open_splits("voc")
    assert file_names(splits.train) == ["2007_train.jpg", "2007_val.jpg", "2012_train.jpg", "2012_val.jpg"]
    assert file_names(splits.validation) == ["2007_test.jpg"]
    assert rows(splits.validation) == BOXES
    assert splits.validation.images[0].difficult.tolist() == [True, False]
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    assert file_names(open_splits("voc2007").train) == ["2007_train.jpg", "2007_val.jpg"]


def test_without_tfds_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(TiltError, match="pip install"):
        open_split("voc")
