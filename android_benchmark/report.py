"""Saves results in a new folder: the page, the chart, the JSON and the raw logs."""

import json
from contextlib import suppress
from itertools import count
from pathlib import Path

from android_benchmark.chart import svg_chart
from android_benchmark.page import html_page
from android_benchmark.records import log_name, report_record
from android_benchmark.results import Results
from tilt_keras.core.files import replacing


def save_report(results: Results, parent: Path, max_ms: float | None = None) -> Path:
    """Returns the page's path. An earlier report is never touched."""
    folder = _new_folder(parent, f"{results.finished:%Y-%m-%d-%H%M%S}-{results.target.kind}")
    for row in results.rows:
        for number, trial in enumerate(row.series.trials, start=1):
            _write(folder / log_name(row, number), trial.log)
    _write(folder / "results.json", json.dumps(report_record(results, max_ms), indent=2) + "\n")
    _write(folder / "chart.svg", svg_chart(results))
    _write(folder / "report.html", html_page(results, max_ms))
    return folder / "report.html"


def _new_folder(parent: Path, name: str) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    attempts = count(2)
    folder = parent / name
    while True:
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
        folder = parent / f"{name}-{next(attempts)}"


def _write(file: Path, text: str) -> None:
    with replacing(file) as partial:
        partial.write_bytes(text.encode(errors="backslashreplace"))
