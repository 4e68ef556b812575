"""A run as export and eval see it: its best weights, and the photos that it learned from."""

from dataclasses import dataclass
from pathlib import Path

from tilt_keras.core.cache import file_digest
from tilt_keras.core.errors import TiltError
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt.data import public_sets
from tilt_keras.tilt.data.photo_set import PhotoSet, load_photo_set
from tilt_keras.training.runs import RUNS, RunFolder, trained_run
from tilt_keras.training.settings import Settings


@dataclass(frozen=True)
class TrainedRun:
    folder: RunFolder
    settings: Settings
    weights: TiltWeights

    @classmethod
    def open(cls, path: Path | None) -> "TrainedRun":
        """The run in a folder, or for None the one under runs/ that was trained last."""
        folder = trained_run(path, RUNS, "run")
        return cls(folder, Settings.from_record(folder.read_settings()), TiltWeights.load(folder.weights_file))

    def photos(self, moved_to: Path | str | None = None) -> PhotoSet:
        request = self.settings.request
        if not moved_to and request.data and request.data not in public_sets.NAMES and not Path(request.data).is_dir():
            raise TiltError(f"The run's photos are no longer in {request.data}. Name the folder that has them now.")
        return load_photo_set(moved_to or request.data, request.source_weights, self.folder.read_held_out())

    def learned_from(self, folder: Path) -> bool:
        """Whether this is the run's own photo folder, or that folder moved: it has most of its validation photos."""
        names, digests = self.folder.read_held_out(), self.folder.read_held_out_digests()
        if 2 * sum((folder / name).is_file() for name in names) <= len(names):
            return False
        if self.settings.request.data and folder.resolve() == Path(self.settings.request.data).resolve():
            return True
        # Cameras and data sets use the same names again and again.
        same = ((folder / name).is_file() and file_digest(folder / name) == digest for name, digest in digests.items())
        return not digests or any(same)
