"""What is compared, and on what budget."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tilt_keras.training.loop import Budget
from tilt_keras.training.settings import Request

BATCH_SIZE = 16
PAPER_SIZE = 224


@dataclass(frozen=True)
class Row:
    """A row with a `baseline` is that preset with attention added. The pairs that `repeat` run on every seed."""

    preset: str
    title: str
    baseline: str = ""
    repeat: bool = False


ROWS = (
    Row("mobilenet", "MobileNetV3", repeat=True),
    Row("paper", "SA-MobileNet", baseline="mobilenet", repeat=True),
    Row("resnet50", "ResNet-50"),
    Row("mobilenet-regression", "MobileNetV3, regression"),
    Row("paper-regression", "SA-MobileNet, regression", baseline="mobilenet-regression"),
    Row("default-no-attention", "Our default, no attention", repeat=True),
    Row("default", "Our default", baseline="default-no-attention", repeat=True),
)


@dataclass(frozen=True)
class Plan:
    """Every row sees the same `samples`, in the same order and the same batches."""

    data: str | None
    samples: int
    size: int
    interval: float
    seeds: int
    pictures: int
    source_weights: Mapping[str, float]
    batch_size: int = BATCH_SIZE

    @property
    def steps(self) -> int:
        return -(-self.samples // self.batch_size)

    def runs(self) -> list[tuple[Row, int]]:
        """Each row and seed. The first seed's come first, so that a table is whole as early as can be."""
        return [(row, seed) for seed in range(self.seeds) for row in ROWS if seed == 0 or row.repeat]

    def request(self, row: Row, seed: int) -> Request:
        shared = Request(self.data, row.preset, Budget(steps=self.steps), "imagenet", seed, self.source_weights)
        return replace(shared, batch_size=self.batch_size, interval=self.interval, size=self.size)


def run_name(preset: str, seed: int) -> str:
    return f"{preset}-seed-{seed}"
