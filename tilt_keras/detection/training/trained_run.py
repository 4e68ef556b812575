"""A detector's run as export and eval see it: its best weights, and the images that it was validated on."""

from dataclasses import dataclass
from pathlib import Path

from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels.annotations import LabelledSet
from tilt_keras.detection.labels.datasets import NAMES
from tilt_keras.detection.network.weights import DetectorWeights
from tilt_keras.detection.training.settings import Settings
from tilt_keras.detection.training.train import DETECTOR_RUNS, KIND, data_of
from tilt_keras.training.runs import RunFolder, trained_run


@dataclass(frozen=True)
class TrainedRun:
    folder: RunFolder
    settings: Settings
    weights: DetectorWeights

    @classmethod
    def open(cls, path: Path | None) -> "TrainedRun":
        """The run in a folder, or for None the one under runs/detector/ that was trained last."""
        folder = trained_run(path, DETECTOR_RUNS, KIND)
        return cls(folder, Settings.from_record(folder.read_settings()), DetectorWeights.load(folder.weights_file))

    def validation(self) -> LabelledSet:
        request = self.settings.request
        for source in (request.data, request.validation):
            if source and source not in NAMES and not Path(source).exists():
                raise TiltError(f"The run's data is no longer in {source}. Name the labelled images to use.")
        return data_of(request, self.folder.read_held_out()).validation
