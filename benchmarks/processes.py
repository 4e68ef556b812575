"""The time and memory of whole commands, and the 12 MP photos to give them. Needs Linux or macOS."""

import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tilt_keras.core.cache import cache_folder

TWELVE_MEGAPIXELS = (4000, 3000)


class Cost(NamedTuple):
    """`cpu_seconds` is of all processes together, and `megabytes` the peak of the largest."""

    seconds: float
    cpu_seconds: float
    megabytes: float


def run_python(*arguments: object) -> Cost:
    """With compiled modules kept, as after `pip install`, whatever this shell says. So time no first run."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache_folder("bytecode"))}
    started = time.perf_counter()
    call = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=environment) as process:
        assert process.stderr
        messages = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{' '.join(call)} failed:\n{messages}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes)


def print_costs(names: Sequence[str], rounds: Sequence[Mapping[str, Cost]]) -> None:
    """Medians over the rounds, each also as a multiple of the first name's."""
    costs = [Cost(*map(statistics.median, zip(*(one[name] for one in rounds), strict=True))) for name in names]
    for name, cost in zip(names, costs, strict=True):
        clock = f"{cost.seconds:7.2f} s{cost.seconds / costs[0].seconds:6.2f} ×"
        cpu = f"{cost.cpu_seconds:7.2f} s{cost.cpu_seconds / costs[0].cpu_seconds:6.2f} ×"
        print(f"{name:28}{clock}   CPU{cpu}{cost.megabytes:6.0f} MB", flush=True)


def tilted_photo(suffix: str = ".jpg") -> Path:
    """A 12 MP JPEG or HEIC of a real scene tilted by 5°, with the sensor noise that makes it several megabytes."""
    if not (file := cache_folder("benchmark-photos-v1") / f"tilted{suffix}").exists():
        # In another process, because the peak memory that a child reports starts at its parent's.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(_save_tilted_photo, file).result()
    return file


def _save_tilted_photo(file: Path) -> None:
    import numpy as np
    import pillow_heif
    import skimage.data
    from PIL import Image, ImageOps

    from tilt_keras.core.files import replacing
    from tilt_keras.photos.turning import turn_image

    large = ImageOps.fit(turn_image(Image.fromarray(skimage.data.stereo_motorcycle()[0]), 5), TWELVE_MEGAPIXELS)
    grain = np.random.default_rng(0).integers(0, 14, (*TWELVE_MEGAPIXELS[::-1], 1), np.uint8)
    photo = Image.fromarray(np.minimum(np.asarray(large), 242) + grain)
    with replacing(file) as partial:
        if file.suffix == ".jpg":
            photo.save(partial, "JPEG", quality=92)
        else:  # in tiles and with a thumbnail, as an iPhone writes it
            layout = {"tile_size": 512, "thumbnails": [320], "enc_params": {"preset": "ultrafast"}}
            pillow_heif.from_pillow(photo).save(partial, quality=50, **layout)
