"""An evaluation's summary, for a terminal."""

from collections.abc import Mapping
from typing import Any

from tilt_keras.evaluation import leak_probe

ROWS = ("model", "resaved", "always_0")


def as_text(summary: Mapping[str, Any]) -> str:
    method = "one pass" if summary["fast"] else "all views and geometry"
    titles = (
        name.removesuffix("_deg").replace("_", " ") + "°" * name.startswith("within") for name in summary["model"]
    )
    lines = [
        f"{summary['pictures']} pictures, {method}, {'any angle' if summary['any_angle'] else 'default prior'}",
        " " * 8 + "".join(f"{title:>12}" for title in titles),
    ]
    for row in ROWS:
        cells = (f"{value:.2f}°" if name.endswith("_deg") else f"{value:.1%}" for name, value in summary[row].items())
        lines.append(f"{row.replace('_', ' '):8}" + "".join(f"{cell:>12}" for cell in cells))
    change = 100 * (summary["resaved"]["within_10"] - summary["model"]["within_10"])
    lines += [
        f"Leak probe: {change:+.1f} points within 10° when {leak_probe.DESCRIPTION}",
        f"Calibration error: {summary['calibration_error']:.3f}. Reliability plot: {summary['confidence_plot']}",
        f"Worst cases: {summary['sheet']}",
    ]
    return "\n".join(lines)
