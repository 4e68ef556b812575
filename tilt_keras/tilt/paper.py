"""The paper's comparison of models, as one job that resumes: it trains every row, scores and times them alike, and
sets the figures beside the paper's claims."""

import math
import platform
import timeit
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import keras
import numpy as np
from absl import logging
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from matplotlib.figure import Figure

from tilt_keras import angles
from tilt_keras.core.errors import TiltError
from tilt_keras.core.files import replacing, write_json, write_whole
from tilt_keras.core.formats import stamp
from tilt_keras.core.native_logs import hidden_native_logs
from tilt_keras.models.tilt_network import KerasNetwork
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt.data.photo_set import load_photo_set
from tilt_keras.tilt.evaluation.cases import TurnedSet
from tilt_keras.tilt.export import convert
from tilt_keras.tilt.task import TiltRequest, TiltTask
from tilt_keras.training.devices import training_cluster
from tilt_keras.training.runs import Budget, RunFolder, runs_in
from tilt_keras.training.train import stored_settings, train

BATCH_SIZE = 16
PAPER_SIZE = 224

RESAMPLES = 2000
INTERVAL_ENDS = (0.025, 0.975)

TIMING_TURNS, RUNS_PER_TURN = 6, 10
STATISTICS = ("/mean", "/variance", "/bounds")

TABLE, RESULTS, CURVES = "table.md", "results.json", "curves.png"

CLAIMS = {
    "paper": "+6.4 to +10.5 points of accuracy, and a lower error",
    "paper-regression": "A lower error",
    "default": "None",
}
CLAIMED_SAVING_MS = 4
# With a mean error above this, a model still mistakes up for down or sideways too often to be compared on precision.
UNTRAINED_ERROR_DEG = 30.0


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

    def request(self, row: Row, seed: int) -> TiltRequest:
        shared = {name: getattr(self, name) for name in ("data", "source_weights", "batch_size", "interval", "size")}
        return TiltRequest(preset=row.preset, budget=Budget(steps=self.steps), seed=seed, **shared)


def run_name(preset: str, seed: int) -> str:
    return f"{preset}-seed-{seed}"


@dataclass(frozen=True)
class Interval:
    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Interval":
        """From [photos, turns]. The bootstrap draws whole photos, since one photo's turns fail together."""
        by_photo, rng = values.mean(axis=1), np.random.default_rng(0)
        means = [rng.choice(by_photo, len(by_photo)).mean() for _ in range(RESAMPLES)]
        return cls(float(by_photo.mean()), *np.quantile(means, INTERVAL_ENDS).tolist())

    def text(self, form: str) -> str:
        return f"{self.mean:{form}} ({self.low:{form}} to {self.high:{form}})"


@dataclass(frozen=True)
class Score:
    """One run, or its lead over another. `accuracy` is the percentage within I."""

    accuracy: Interval
    error_deg: Interval


@dataclass(frozen=True)
class Cost:
    parameters: int
    multiply_adds: int
    latency_ms: float


@dataclass(frozen=True)
class Findings:
    """`scores` and `gains` have a list by seed for each preset. A gain is over the row's baseline, photo by photo."""

    plan: Plan
    photos: int
    turns: int
    scores: dict[str, list[Score]]
    gains: dict[str, list[Score]]
    costs: dict[str, Cost]
    timed_on: str

    @classmethod
    def of(
        cls, plan: Plan, errors: Mapping[str, list[np.ndarray]], costs: dict[str, Cost], timed_on: str
    ) -> "Findings":
        """`errors` has, for each preset and seed, the angle errors [photos, turns] on the same pictures."""

        def figures(preset: str) -> np.ndarray:
            return np.array([(100.0 * (seed <= plan.interval), seed) for seed in errors[preset]])

        def scores(seeds: np.ndarray) -> list[Score]:
            return [Score(*map(Interval.of, seed)) for seed in seeds]

        def gain(row: Row) -> list[Score]:
            return scores(figures(row.preset) - figures(row.baseline))

        photos, turns = errors[ROWS[0].preset][0].shape
        by_preset = {row.preset: scores(figures(row.preset)) for row in ROWS}
        gains = {row.preset: gain(row) for row in ROWS if row.baseline}
        return cls(plan, photos, turns, by_preset, gains, costs, timed_on)


def compare(plan: Plan, folder: Path) -> str | None:
    """Returns the table, or None on a worker that is not the chief. Runs that have finished are not repeated."""
    cluster = training_cluster()
    plan = replace(plan, batch_size=cluster.shareable(plan.batch_size))
    runs = {(row, seed): RunFolder(folder / run_name(row.preset, seed)) for row, seed in plan.runs()}
    cluster.from_chief(lambda: _check_folder(plan, folder))
    for number, ((row, seed), run) in enumerate(runs.items(), 1):
        if not cluster.from_chief(lambda run=run: run.finished):  # type: ignore[misc]
            logging.info("Run %d of %d: %s, seed %d.", number, len(runs), row.title, seed)
            train(TiltTask, plan.request(row, seed), run.path)
            keras.backend.clear_session()
    if not cluster.is_chief:
        return None

    turned = _validation_pictures(plan, list(runs.values()))
    errors: dict[str, list[np.ndarray]] = {row.preset: [] for row in ROWS}
    for (row, _), run in runs.items():
        logging.info("Scoring %s.", run.path.name)
        errors[row.preset].append(_errors(TiltWeights.load(run.weights_file), turned))
    findings = Findings.of(plan, errors, *_costs({row.preset: runs[row, 0] for row in ROWS}))
    table = markdown(findings)
    write_json(folder / RESULTS, stamp("paper results") | asdict(findings))
    write_whole(folder / TABLE, table.encode())
    with replacing(folder / CURVES) as partial:
        plot_comparison({key: run.read_metrics() for key, run in runs.items()}, plan.interval, partial)
    return table


def _check_folder(plan: Plan, folder: Path) -> None:
    """Refuses to mix budgets in one table, or to write over someone's files."""
    requests = {run_name(row.preset, seed): plan.request(row, seed) for row, seed in plan.runs()}
    ours = [run for run in runs_in(folder) if run.path.name in requests]
    for run in ours:
        if run.finished or run.has_checkpoint:
            stored_settings(TiltTask, run, requests[run.path.name])
    if not ours and any(path.name not in requests for path in folder.glob("[!.]*")):
        raise TiltError(f"{folder} holds other files. Name a new or empty folder for the comparison.")


def _validation_pictures(plan: Plan, runs: list[RunFolder]) -> TurnedSet:
    held_out = set.intersection(*(set(run.read_held_out()) for run in runs))
    photos = load_photo_set(plan.data, plan.source_weights, held_out)
    return TurnedSet.of(photos.validation, plan.pictures, turns=1)


def _errors(weights: TiltWeights, turned: TurnedSet) -> np.ndarray:
    network = KerasNetwork(weights.network(), weights.size)
    answers = np.concatenate([angles.decode(network(batch))[0] for batch in turned.batches(weights.size)])
    return angles.angle_error(answers.reshape(turned.tilts.shape), turned.tilts)


def _costs(runs: dict[str, RunFolder]) -> tuple[dict[str, Cost], str]:
    files, counts = [], []
    for preset, run in runs.items():
        weights, file = TiltWeights.load(run.weights_file), run.path / f"{preset}-{PAPER_SIZE}-for-timing.tflite"
        if not file.exists():
            logging.info("Converting %s.", run.path.name)
            with hidden_native_logs(), replacing(file) as partial:
                partial.write_bytes(convert(replace(weights, size=PAPER_SIZE).network(batch=1), "float32", 1.0))
        files.append(file)
        counts.append((parameters(weights), multiply_adds(file.read_bytes())))
    latencies, timed_on = _latencies_ms(files), f"This computer, not a phone: {platform.system()}, {platform.machine()}"
    return {preset: Cost(*count, ms) for preset, count, ms in zip(runs, counts, latencies, strict=True)}, timed_on


def parameters(weights: TiltWeights) -> int:
    return sum(array.size for name, array in weights.arrays.items() if not name.endswith(STATISTICS))


def multiply_adds(content: bytes) -> int:
    """Those of the file's convolutions, dense layers and matrix products, for one picture."""
    graph = schema.ModelT.InitFromPackedBuf(content).subgraphs[0]
    total = 0
    for operator in graph.operators:
        shapes = [graph.tensors[index].shape for index in operator.inputs[:2]]
        match operator.builtinOptions:
            case schema.Conv2DOptionsT() | schema.FullyConnectedOptionsT():
                per_output = math.prod(shapes[1][1:].tolist())
            case schema.DepthwiseConv2DOptionsT():
                per_output = math.prod(shapes[1][:-1].tolist())
            case schema.BatchMatMulOptionsT(adjX=transposed):
                per_output = int(shapes[0][-2 if transposed else -1])
            case _:
                continue
        total += per_output * math.prod(graph.tensors[operator.outputs[0]].shape.tolist())
    return total


def _latencies_ms(files: Sequence[Path]) -> list[float]:
    """Each file's median time on one thread. They take turns, so that a change in the machine's speed falls on all."""
    with hidden_native_logs():
        interpreters = [Interpreter(str(file), num_threads=1) for file in files]
        for interpreter in interpreters:
            interpreter.allocate_tensors()
    timers = [timeit.Timer(interpreter.invoke) for interpreter in interpreters]
    turns = [[timer.repeat(RUNS_PER_TURN, number=1) for timer in timers] for _ in range(TIMING_TURNS)]
    return (1000 * np.median(turns, axis=(0, 2))).tolist()


def markdown(findings: Findings) -> str:
    plan = findings.plan
    paragraphs = [
        f"Every run trained on {plan.steps * plan.batch_size:,} samples, the same ones for a seed, and ended at "
        f"{plan.size} pixels. "
        f"Scores are on {findings.photos:,} validation photos, {findings.photos * findings.turns:,} pictures in all, "
        f"with 95% intervals. Guessing gets {100 * plan.interval / 180:.1f}% and 90°.",
        _table(
            [
                "Model",
                "Seed",
                f"Within {plan.interval:g}°, %",
                "Mean error, °",
                "Parameters",
                "Multiply-adds",
                "Latency",
            ],
            _model_rows(findings),
        ),
        f"Multiply-adds and latency are the float32 file's at {PAPER_SIZE} pixels, on one thread. {findings.timed_on}.",
        _table(
            ["With attention", "The paper's claim", "Accuracy, points", "Mean error, °", "Finding"],
            (_attention_row(findings, row) for row in ROWS if row.baseline),
        ),
        _speed(findings),
    ]
    return "\n\n".join(paragraphs) + "\n"


def verdict(gains: list[Score], baselines: list[Score]) -> str:
    """What the lead over a baseline, on each seed, allows one to say."""
    if min(score.error_deg.mean for score in baselines) > UNTRAINED_ERROR_DEG:
        return "The budget is too small to tell: the baseline has barely learned"
    accuracy, error = shared_sign([g.accuracy for g in gains]), shared_sign([g.error_deg for g in gains])
    said = [["", "higher accuracy", "lower accuracy"][accuracy], ["", "a higher error", "a lower error"][error]]
    if not any(said):
        return "The budget is too small to tell: chance or the seed can explain the gaps"
    return f"{' and '.join(filter(None, said)).capitalize()}, on {'every seed' if len(gains) > 1 else 'one seed'}"


def shared_sign(differences: list[Interval]) -> int:
    """1 or -1 if every interval lies on that side of 0, and otherwise 0."""
    return all(interval.low > 0 for interval in differences) - all(interval.high < 0 for interval in differences)


def _model_rows(findings: Findings) -> Iterator[list[str]]:
    for row in ROWS:
        cost = findings.costs[row.preset]
        costs = [f"{cost.parameters / 1e6:.2f} M", f"{cost.multiply_adds / 1e6:,.0f} M", f"{cost.latency_ms:.1f} ms"]
        for seed, score in enumerate(findings.scores[row.preset]):
            scores = [str(seed), score.accuracy.text(".1f"), score.error_deg.text(".1f")]
            yield ["", *scores, "", "", ""] if seed else [row.title, *scores, *costs]


def _attention_row(findings: Findings, row: Row) -> list[str]:
    gains = findings.gains[row.preset]
    return [
        row.title,
        CLAIMS[row.preset],
        "; ".join(gain.accuracy.text("+.1f") for gain in gains),
        "; ".join(gain.error_deg.text("+.1f") for gain in gains),
        verdict(gains, findings.scores[row.baseline]),
    ]


def _speed(findings: Findings) -> str:
    ours, plain = findings.costs["paper"].latency_ms, findings.costs["mobilenet"].latency_ms
    return (
        f"The paper claims that SA-MobileNet is {CLAIMED_SAVING_MS} ms faster than MobileNetV3 on a Snapdragon 750. "
        f"On this computer it is {abs(ours - plain):.1f} ms {'faster' if ours < plain else 'slower'}, and takes "
        f"{ours / plain:.2f} × the time."
    )


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def plot_comparison(metrics: Mapping[tuple[Row, int], list[dict[str, float]]], interval: float, file: Path) -> None:
    """`metrics` has the lines of metrics.csv for each row and seed."""
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    panels = {f"val_within_{interval:g}": (f"Within {interval:g}°, %", 100), "val_mean_deg": ("Mean error, degrees", 1)}
    for axes, (name, (title, scale)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for (row, seed), lines in metrics.items():
            samples, values = [line["samples"] / 1000 for line in lines], [scale * line[name] for line in lines]
            label = row.title if seed == 0 else None
            axes.plot(samples, values, ".:" if seed else "o-", color=f"C{ROWS.index(row)}", label=label, markersize=4)
        axes.set(title=title, xlabel="thousand samples")
        axes.set_xlim(left=0)
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", title="Dotted: further seeds")
    figure.savefig(file, dpi=100)
