"""The libraries that let `benchmark_model` reach a Snapdragon's NPU. Users bring them, under their own licence."""

from fnmatch import filter as matching
from pathlib import Path

from android_benchmark.benchmark_model import OFFICIAL_ABI, elf_abi
from tilt_keras.core.errors import TiltError

# A stub on the CPU talks to a skel on the NPU. There is a pair for each generation, and the phone picks its own.
STUB, SKEL = "libQnnHtpV??Stub.so", "libQnnHtpV??Skel.so"
NEEDED = (
    *("libLiteRtDispatch_Qualcomm.so", "libLiteRtCompilerPlugin_Qualcomm.so"),
    *("libQnnSystem.so", "libQnnHtp.so", "libQnnHtpPrepare.so", STUB, SKEL),
)
# Some builds of the others link to these.
OPTIONAL = ("libQnnIr.so", "libQnnSaver.so", "libLiteRt.so")
FLAGS = ("--use_npu", "--dispatch_library_path", "--compiler_plugin_library_path")


def find_libraries(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise TiltError(f"There is no folder {folder}. --npu takes the folder that has Qualcomm's libraries.")
    # Where Qualcomm's SDK keeps them, and then the folder itself. The SDK has namesakes for other chips elsewhere.
    names = (*NEEDED, *OPTIONAL)
    patterns = [f"lib/hexagon-v*/unsigned/{SKEL}", *(f"lib/aarch64-android/{name}" for name in names), *names]
    found = {file.name: file for pattern in patterns for file in sorted(folder.glob(pattern)) if file.is_file()}
    if missing := [name for name in NEEDED if not matching(found, name)]:
        raise TiltError(f"{folder} lacks {', '.join(missing)}. docs/android-benchmark.md says where to get them.")
    for name in found.keys() - matching(found, SKEL):
        with found[name].open("rb") as library:
            if elf_abi(library.read(20)) != OFFICIAL_ABI:
                raise TiltError(f"{found[name]} is not an {OFFICIAL_ABI} library. Take the one for Android.")
    return list(found.values())


def on_npu(command: list[str], folder: str) -> list[str]:
    """Given the libraries' folder on the phone. The NPU finds its skel by the second variable."""
    flags = map("{}={}".format, FLAGS, ("true", folder, folder))
    return ["env", f"LD_LIBRARY_PATH={folder}", f"ADSP_LIBRARY_PATH={folder}", *command, *flags]
