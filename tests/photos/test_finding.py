from tilt_keras.photos.finding import PhotoFinder


def test_a_folder_yields_its_photos_and_counts_the_rest(tmp_path):
    names = "a.JPG sub/deep/b.heic .hidden.jpg .git/c.jpg x.photoslibrary/d.jpg @eaDir/e.jpg v.MOV a.NEF a.xmp n.txt"
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    finder = PhotoFinder()
    assert list(finder.find(tmp_path)) == [tmp_path / "a.JPG", tmp_path / "sub/deep/b.heic"]
    kinds = {"hidden item": 2, "library folder": 2, "linked folder": 1, "video": 1, "RAW twin": 1, "sidecar": 1}
    assert finder.skipped == kinds | {"other file": 1}


def test_a_named_path_is_yielded_whatever_it_is(tmp_path):
    assert list(PhotoFinder().find(tmp_path / "missing.txt")) == [tmp_path / "missing.txt"]


def test_a_raw_file_and_its_twins_are_one_photo_unless_every_file_is_wanted(tmp_path):
    names = "PXL.RAW-01.COVER.jpg PXL.RAW-02.ORIGINAL.dng a.CR2 a.dng b.1.NEF b.2.jpg c.ARW c.jpg".split()
    for name in names:
        (tmp_path / name).touch()
    found = [file.name for file in PhotoFinder().find(tmp_path)]
    assert found == ["PXL.RAW-01.COVER.jpg", "a.CR2", "b.1.NEF", "b.2.jpg", "c.jpg"]
    assert [file.name for file in PhotoFinder(every_raw=True).find(tmp_path)] == names
