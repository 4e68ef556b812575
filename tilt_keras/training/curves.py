"""The plot of a run's metrics."""

import math
from pathlib import Path

from matplotlib.figure import Figure

# A panel's title, and what the names of its metrics contain.
PANELS = {
    "Loss": "loss",
    "Share of validation samples": "within",
    "Error, degrees": "_deg",
    "Attention α": "alpha",
    "Average precision": "AP",
}


def plot_curves(rows: list[dict[str, float]], file: Path) -> None:
    panels = {title: names for title, part in PANELS.items() if (names := [n for n in rows[-1] if part in n])}
    thousands = [row["samples"] / 1000 for row in rows]
    figure = Figure(figsize=(4 * len(panels), 3.6), layout="constrained")
    for axes, (title, names) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for name in names:
            axes.plot(thousands, [row.get(name, math.nan) for row in rows], ".-", label=name)
        axes.set(title=title, xlabel="thousand samples")
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    figure.savefig(file, dpi=100)
