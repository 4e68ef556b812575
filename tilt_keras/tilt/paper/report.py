"""A comparison's findings as Markdown beside the paper's claims, and its curves as in the paper's Figure 5."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from matplotlib.figure import Figure

from tilt_keras.tilt.paper.findings import PAPER_SIZE, ROWS, Findings, Row, Score, shared_sign

CLAIMS = {
    "paper": "+6.4 to +10.5 points of accuracy, and a lower error",
    "paper-regression": "A lower error",
    "default": "None",
}
CLAIMED_SAVING_MS = 4
# With a mean error above this, a model still mistakes up for down or sideways too often to be compared on precision.
UNTRAINED_ERROR_DEG = 30.0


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
