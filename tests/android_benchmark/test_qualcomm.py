import shutil

import pytest

from android_benchmark.qualcomm import find_libraries
from tilt_keras.core.errors import TiltError


def test_the_sdk_and_a_flat_folder_give_the_same_libraries(qualcomm_sdk, tmp_path):
    from_sdk = find_libraries(qualcomm_sdk)
    assert len(from_sdk) == 7
    assert qualcomm_sdk / "lib/aarch64-android/libQnnSystem.so" in from_sdk
    (flat := tmp_path / "flat").mkdir()
    (flat / "notes.txt").touch()
    for file in from_sdk:
        shutil.copy(file, flat)
    assert {file.name for file in find_libraries(flat)} == {file.name for file in from_sdk}


def test_every_missing_library_is_named(qualcomm_sdk):
    shutil.rmtree(qualcomm_sdk / "lib/hexagon-v75")
    (qualcomm_sdk / "libLiteRtDispatch_Qualcomm.so").unlink()
    with pytest.raises(TiltError, match=r"lacks libLiteRtDispatch_Qualcomm.so, libQnnHtpV\?\?Skel.so\. "):
        find_libraries(qualcomm_sdk)


def test_a_library_for_a_computer_is_refused(qualcomm_sdk):
    shutil.copy(qualcomm_sdk / "lib/x86_64-linux-clang/libQnnHtp.so", qualcomm_sdk)
    with pytest.raises(TiltError, match=r"libQnnHtp\.so is not an arm64-v8a library"):
        find_libraries(qualcomm_sdk)


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(TiltError, match="no folder"):
        find_libraries(tmp_path / "absent")
