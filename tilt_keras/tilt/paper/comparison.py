"""`tilt-keras paper` as a function: trains every row, scores and times them alike, and writes the report."""

import json
import math
import platform
import timeit
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import keras
import numpy as np
from absl import logging
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from tilt_keras import angles
from tilt_keras.core.errors import TiltError
from tilt_keras.core.files import replacing
from tilt_keras.core.formats import stamp
from tilt_keras.core.native_logs import hidden_native_logs
from tilt_keras.models.tilt_network import KerasNetwork
from tilt_keras.models.weights import TiltWeights
from tilt_keras.tilt.data.photo_set import load_photo_set
from tilt_keras.tilt.evaluation.cases import TurnedSet
from tilt_keras.tilt.export import convert
from tilt_keras.tilt.paper.findings import PAPER_SIZE, ROWS, Cost, Findings, Plan, run_name
from tilt_keras.tilt.paper.report import markdown, plot_comparison
from tilt_keras.tilt.task import TiltTask
from tilt_keras.training.devices import training_cluster
from tilt_keras.training.runs import RunFolder, runs_in
from tilt_keras.training.train import stored_settings, train

TURNS, RUNS_PER_TURN = 6, 10
STATISTICS = ("/mean", "/variance", "/bounds")


TABLE, RESULTS, CURVES = "table.md", "results.json", "curves.png"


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
    results = stamp("paper results") | asdict(findings)
    for name, text in ((RESULTS, json.dumps(results, indent=2) + "\n"), (TABLE, table)):
        with replacing(folder / name) as partial:
            partial.write_text(text, encoding="utf-8")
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
    turns = [[timeit.repeat(one.invoke, repeat=RUNS_PER_TURN, number=1) for one in interpreters] for _ in range(TURNS)]
    return (1000 * np.median(turns, axis=(0, 2))).tolist()
