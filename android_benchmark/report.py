"""Results as a table, as JSON, and as a folder with a page, a chart and the raw logs."""

import json
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from html import escape
from pathlib import Path
from typing import Any

from android_benchmark.results import Comparison, Figures, Results, Row
from tilt_keras.core.files import numbered_names, write_whole
from tilt_keras.core.formats import stamp

COLUMNS = ("Model", "Ran on", "Median", "p95", "Spread", "vs first", "Start-up", "Memory", "Nodes", "Rounds")
LEGEND = (
    "Times in ms, memory in MB. Spread: fastest to slowest round. vs first: ratio to the first model (95% interval)."
)

ROUND_COLUMNS = ("Model", "Ran on", "Round", "Time (ms)", "°C before, after", "State", "Raw log")
PAGE_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: white; max-width: 72em; margin: 2em auto;
  padding: 0 1em; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .25em 1.1em .25em 0; border-bottom: 1px solid #ddd; }
td:first-child { overflow-wrap: anywhere; min-width: 12em; }
th, td:nth-child(5), td:nth-child(6) { white-space: nowrap; }
.failure { color: #b00020; }
"""

CHART_WIDTH, BARS_LEFT, BARS_WIDTH, ROW_HEIGHT, LINE_HEIGHT = 960, 430, 420, 26, 18
NAME_CHARACTERS, TITLE_CHARACTERS = 28, 115
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#d55e00")
CHART_KEY = "Bar: median. Whisker: p95. Dot: one round, hollow if throttled or busy. Shorter is faster."


def text_table(results: Results) -> str:
    lines = [list(COLUMNS), *map(cells, results.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    return "\n".join([str(results.target), "", *table, "", LEGEND, *results.notes])


def row_records(results: Results, max_ms: float | None = None) -> list[dict[str, Any]]:
    """Each names its target, so that a line copied alone cannot pass a computer's time for a phone's."""
    shared = {"target": asdict(results.target), "notes": results.notes}
    return [stamp("benchmark") | _row_record(row, max_ms) | shared for row in results.rows]


def save_report(results: Results, parent: Path, max_ms: float | None = None) -> Path:
    """Returns the page's path. An earlier report is never touched."""
    texts = {_log_name(row, number): trial.log for row in results.rows for number, trial in enumerate(row.trials, 1)}
    texts["results.json"] = json.dumps(_report_record(results, max_ms), indent=2) + "\n"
    texts["chart.svg"] = _svg_chart(results)
    texts["report.html"] = _html_page(results, max_ms)
    parent.mkdir(parents=True, exist_ok=True)
    for folder in numbered_names(parent / f"{results.finished:%Y-%m-%d-%H%M%S}-{results.target.kind}"):
        with suppress(FileExistsError):
            folder.mkdir()
            break
    for name, text in texts.items():
        write_whole(folder / name, text.encode(errors="backslashreplace"))
    return folder / "report.html"


def cells(row: Row) -> list[str]:
    if (figures := row.figures) is None:
        return [row.model.name, row.label, "failed", *[""] * (len(COLUMNS) - 3)]
    return [
        row.model.name,
        row.label,
        _headline(figures),
        _three_digits(figures.p95_ms),
        "-".join(map(_three_digits, figures.spread_ms)),
        _ratio(figures.versus) if figures.versus else "",
        _three_digits(figures.startup_ms),
        "-" if figures.memory_mb is None else f"{figures.memory_mb:.0f}",
        ", ".join(f"{name} {_percent(share)}" for name, share in figures.delegates.items()) or "no delegate",
        _rounds_used(row, figures),
    ]


def _headline(figures: Figures) -> str:
    mean = " (mean)" if figures.median_ms is None else ""
    return _three_digits(figures.typical_ms) + mean + ("*" if figures.used_disturbed_rounds else "")


def _three_digits(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.{max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0}f}"


def _ratio(comparison: Comparison) -> str:
    ratio = comparison.ratio
    interval = "one round" if ratio.low is None else f"{_three_digits(ratio.low)}-{_three_digits(ratio.high)}"
    return f"{_three_digits(ratio.value)}x ({interval})"


def _percent(share: float | None) -> str:
    # Rounded down, so that 100% means every node.
    return "in part" if share is None else f"{math.floor(share * 100 + 1e-9)}%"


def _rounds_used(row: Row, figures: Figures) -> str:
    if not (disturbed := figures.rounds_disturbed):
        return str(len(row.trials))
    return f"{len(figures.rounds_used)} of {len(row.trials)}, {len(disturbed)} {row.trials[disturbed[0] - 1].disturbed}"


def _report_record(results: Results, max_ms: float | None) -> dict[str, Any]:
    return stamp("benchmark") | {
        "finished": results.finished.isoformat(timespec="seconds"),
        "target": asdict(results.target),
        "plan": asdict(results.plan),
        "notes": results.notes,
        "rows": [_row_record(row, max_ms) | {"trials": _trial_records(row)} for row in results.rows],
    }


def _row_record(row: Row, max_ms: float | None) -> dict[str, Any]:
    record = {
        "file": str(row.model.path),
        "name": row.model.name,
        "size_bytes": row.model.size_bytes,
        "sha256": row.model.sha256,
        "asked_for": row.setting.chip,
        "threads": row.setting.threads,
    }
    if row.figures is None:
        return record | {"error": row.error}
    limit = {} if max_ms is None else {"max_ms": max_ms, "over_limit": row.figures.typical_ms > max_ms}
    return record | asdict(row.figures) | limit


def _trial_records(row: Row) -> list[dict[str, Any]]:
    return [
        {"round": number} | asdict(trial) | {"log": _log_name(row, number)}
        for number, trial in enumerate(row.trials, start=1)
    ]


def _log_name(row: Row, round_number: int) -> str:
    asked = f"cpu{row.setting.threads}" if row.setting.chip == "CPU" else row.setting.chip.lower()
    return f"logs/model{row.model.number}-asked-{asked}-round{round_number}.txt"


def _html_page(results: Results, max_ms: float | None) -> str:
    """It needs no network and runs no script."""
    plan = results.plan
    models = dict.fromkeys(row.model for row in results.rows)
    method = (
        f"{results.finished:%Y-%m-%d %H:%M %z}. {plan.rounds} interleaved round(s) of at least {plan.runs} run(s), "
        f"each after {plan.warmup_s:g} s of warm-up."
    )
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        *(f'<meta name="{key}" content="{value}">' for key, value in stamp("benchmark").items()),
        f"<title>{escape(str(results.target))}</title>\n<style>{PAGE_STYLE}</style>",
        f"<h1>Model latency</h1>\n<p>{escape(method)}</p>",
        *(f'<p class="failure">{escape(line)}</p>' for line in results.failures(max_ms)),
        _svg_chart(results),
        _html_table(COLUMNS, (map(escape, cells(row)) for row in results.rows)),
        *(f"<p>{escape(line)}</p>" for line in (LEGEND, *results.notes)),
        "<h2>Models</h2>",
        _html_table(
            ("Model", "Bytes", "SHA-256"),
            ((escape(model.name), f"{model.size_bytes:,}", model.sha256) for model in models),
        ),
        '<h2>Rounds</h2>\n<p>Every figure is in <a href="results.json">results.json</a>.</p>',
        _html_table(ROUND_COLUMNS, _round_cells(results)),
        "</html>\n",
    ]
    return "\n".join(parts)


def _round_cells(results: Results) -> Iterator[list[str]]:
    for row in results.rows:
        for number, trial in enumerate(row.trials, start=1):
            temperatures = [heat.body_c for heat in (trial.heat_before, trial.heat_after) if heat and heat.body_c]
            yield [
                escape(row.model.name),
                escape(row.label),
                str(number),
                _three_digits(trial.timing.typical_ms if trial.timing and row.figures else None),
                ", ".join(f"{celsius:.1f}" for celsius in temperatures) or "-",
                "failed" if trial.error else trial.disturbed or "",
                f'<a href="{_log_name(row, number)}">log</a>',
            ]


def _html_table(columns: Sequence[str], rows_of_html: Iterable[Iterable[str]]) -> str:
    head = "".join(f"<th>{column}</th>" for column in columns)
    body = "\n".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows_of_html)
    return f'<div class="table"><table>\n<tr>{head}</tr>\n{body}\n</table></div>'


def _svg_chart(results: Results) -> str:
    longest_ms = max((_reach_ms(row, row.figures) for row in results.rows if row.figures), default=0)
    pixels_per_ms = BARS_WIDTH / (longest_ms or 1)
    shapes, y = [], 6
    # The target is part of the picture, because a chart gets pasted into slides without its page.
    for line in textwrap.wrap(str(results.target), TITLE_CHARACTERS):
        y += LINE_HEIGHT
        shapes.append(_svg_text(12, y, line, 'font-weight="bold"'))
    for row in results.rows:
        y += ROW_HEIGHT + (10 if row.model.number == 1 else 0)
        name = row.model.name
        shapes.append(_svg_text(12, y, name if len(name) <= NAME_CHARACTERS else "…" + name[1 - NAME_CHARACTERS :]))
        shapes.append(_svg_text(BARS_LEFT - 10, y, row.label, 'text-anchor="end"'))
        shapes += _bar(row, row.figures, y, pixels_per_ms) if row.figures else [_svg_text(BARS_LEFT, y, "failed")]
    y += ROW_HEIGHT + 10
    shapes.append(_svg_text(12, y, CHART_KEY, 'fill="#555"'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {CHART_WIDTH} {y + LINE_HEIGHT}" role="img" '
        'aria-label="Time per run" font-family="sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )


def _bar(row: Row, figures: Figures, y: int, pixels_per_ms: float) -> list[str]:
    def x(ms: float) -> float:
        return round(BARS_LEFT + ms * pixels_per_ms, 1)

    colour = COLOURS[(row.model.number - 1) % len(COLOURS)]
    shapes = [f'<path d="M{BARS_LEFT} {y}H{x(figures.typical_ms)}" stroke="{colour}" stroke-width="18"/>']
    if figures.p95_ms is not None:
        shapes.append(f'<path d="M{x(figures.typical_ms)} {y}H{x(figures.p95_ms)}m0 -5v10" stroke="#222"/>')
    for trial in row.trials:
        if trial.timing:
            fill = "white" if trial.disturbed else "#222"
            shapes.append(f'<circle cx="{x(trial.timing.typical_ms)}" cy="{y}" r="2.5" fill="{fill}" stroke="#222"/>')
    return [*shapes, _svg_text(x(_reach_ms(row, figures)) + 10, y, f"{_headline(figures)} ms")]


def _reach_ms(row: Row, figures: Figures) -> float:
    return max(figures.p95_ms or 0, *(trial.timing.typical_ms for trial in row.trials if trial.timing))


def _svg_text(x: float, middle_y: int, words: str, attributes: str = "") -> str:
    return f'<text x="{x:g}" y="{middle_y + 4}" {attributes}>{escape(words)}</text>'
