"""The rows' training curves on shared axes, as in the paper's Figure 5."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from tilt_keras.paper.plan import ROWS, Row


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
