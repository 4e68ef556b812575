"""Measure how far photos are tilted."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from absl import logging

from tilt_keras.core.arguments import add_estimator_flags, add_paths, print_line, with_progress
from tilt_keras.core.errors import TiltError
from tilt_keras.photos.finding import PhotoFinder, can_read_raw


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    add_estimator_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from tilt_keras.core.workers import map_in_order

    finder = PhotoFinder(every_raw=can_read_raw())
    files = [file for path in arguments.paths for file in finder.find(path)]
    if finder.skipped:
        logging.info(finder.skipped_summary())
    if not files:
        raise TiltError("Found no photos.")
    make_job = partial(_make_job, arguments.model, arguments.fast, arguments.any_angle)
    failed = False
    for record in with_progress(map_in_order(make_job, files, arguments.workers), len(files)):
        failed |= "error" in record
        sentence = record.get("error") or f"tilt {record['tilt_deg']:+.2f}°, confidence {record['confidence']:.2f}"
        print_line(record, sentence, arguments.json)
    return int(failed)


def _make_job(model: Path | None, fast: bool, any_angle: bool) -> Callable[[Path], dict[str, Any]]:
    from tilt_keras import PhotoError, TiltEstimator
    from tilt_keras.photos.reading import in_turn_if_heavy

    estimator = TiltEstimator(model, fast=fast, any_angle=any_angle)

    def measure(file: Path) -> dict[str, Any]:
        try:
            with in_turn_if_heavy(file):
                estimate = estimator.predict(file)
        except PhotoError as error:
            return {"file": str(file), "error": str(error)}
        return {"file": str(file), "tilt_deg": estimate.tilt_deg, "confidence": estimate.confidence}

    return measure
