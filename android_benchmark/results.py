"""What a benchmark found: a row for each model in each setting, compared with the first model's."""

import math
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, Self

import numpy as np

from android_benchmark.benchmark_model import hardware
from android_benchmark.timing import ModelFile, Plan, Setting, Timing, Trial, Trials

HEADINGS = {"phone": "Phone", "emulator": "Emulator, not a phone", "host": "This computer, not a phone"}
FEWEST_CALM_ROUNDS = 2
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Target:
    """What the models were timed on."""

    kind: Literal["phone", "emulator", "host"]
    name: str
    processor: str
    system: str
    abi: str
    runtime: str
    details: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        facts = [self.name, self.processor, self.system, self.abi, self.runtime]
        if pinned := self.details.get("pinned_to"):
            facts.append(f"{self.details['cores']} cores ({' '.join(map(str, pinned))})")
        facts += self.details.get("flags", [])
        return f"{HEADINGS[self.kind]}: {', '.join(filter(None, facts))}"


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. A single round gives none."""

    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Comparison:
    """A ratio above 1, or a difference above 0, means slower than the baseline."""

    baseline: str
    rounds: int
    ratio: Estimate
    difference_ms: Estimate


@dataclass(frozen=True)
class Figures:
    """Each time is the median over the rounds used, apart from `min_ms`. The spread is their fastest and slowest."""

    ran_on: str
    typical_ms: float
    median_ms: float | None
    mean_ms: float
    p95_ms: float | None
    min_ms: float
    spread_ms: tuple[float, float]
    startup_ms: float
    first_run_ms: float | None
    memory_mb: float | None
    delegates: dict[str, float | None]
    rounds_used: list[int]
    rounds_disturbed: list[int]
    versus: Comparison | None

    @property
    def used_disturbed_rounds(self) -> bool:
        return not set(self.rounds_disturbed).isdisjoint(self.rounds_used)


@dataclass(frozen=True)
class Row:
    """One model in one setting, with either figures or an error."""

    model: ModelFile
    setting: Setting
    trials: list[Trial]
    figures: Figures | None = None
    error: str | None = None

    @property
    def fell_back(self) -> bool:
        return self.setting.chip != "CPU" and self.figures is not None and self.setting.chip not in self.figures.ran_on

    @property
    def label(self) -> str:
        """What the figures are of. That is what ran, whatever was asked for."""
        if self.figures is None:
            return str(self.setting)
        ran_on, on_cpu = self.figures.ran_on, Setting(self.setting.threads)
        return ran_on.replace("CPU", str(on_cpu)) + (" (fallback)" if self.fell_back else "")


@dataclass(frozen=True)
class Results:
    """`rows` go setting by setting, with the models in the order given. The first model is the baseline."""

    target: Target
    plan: Plan
    rows: list[Row]
    notes: list[str]
    finished: datetime

    @classmethod
    def of(cls, target: Target, plan: Plan, trials: Trials, notes: Sequence[str] = ()) -> Self:
        rows: list[Row] = []
        for (model, setting), series in trials.items():
            baseline = next((row for row in rows if row.setting == setting), None)
            rows.append(_summarise(Row(model, setting, series), baseline))
        return cls(target, plan, rows, [*notes, *dict.fromkeys(_notes(rows))], datetime.now().astimezone())

    def failures(self, max_ms: float | None = None) -> list[str]:
        """A line for each row that has no time, or a time over the limit."""
        lines = []
        for row in self.rows:
            subject = f"{row.model.name} on {row.label}"
            if row.figures is None:
                lines.append(f"{subject}: {row.error}")
            elif max_ms is not None and row.figures.typical_ms > max_ms:
                lines.append(f"{subject}: {row.figures.typical_ms:.4g} ms is over the limit of {max_ms:g} ms.")
        return lines


def compare(baseline: str, pairs_ms: Sequence[tuple[float, float]]) -> Comparison:
    """Takes the baseline's time and the model's, for each round.

    The unit is the round. Runs inside one process share its clocks, caches and memory layout, and counting them as
    independent would give intervals far too narrow.
    """
    ratio = _mean([math.log(own / base) for base, own in pairs_ms], math.exp)
    return Comparison(baseline, len(pairs_ms), ratio, _mean([own - base for base, own in pairs_ms]))


def student_t(degrees_of_freedom: int) -> float:
    """How many standard errors the interval reaches to each side."""
    # With t = √ν · tan θ, Student's density becomes cos^(ν−1) θ on a finite range, which a plain sum integrates.
    edges = np.linspace(0, np.pi / 2, 20_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (degrees_of_freedom - 1))
    return math.sqrt(degrees_of_freedom) * math.tan(np.interp(CONFIDENCE * mass[-1], mass, edges[1:]))


def _mean(values: Sequence[float], to_unit: Callable[[float], float] = float) -> Estimate:
    mean = statistics.fmean(values)
    if len(values) < 2:
        return Estimate(to_unit(mean), None, None)
    reach = student_t(len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(to_unit(mean), to_unit(mean - reach), to_unit(mean + reach))


def _summarise(row: Row, baseline: Row | None) -> Row:
    if error := row.trials[-1].error:
        return replace(row, error=error)
    ran_on = {hardware(trial.timing.delegates) for trial in row.trials if trial.timing}
    if len(ran_on) > 1:
        mixed = " and on ".join(sorted(ran_on))
        return replace(row, error=f"Its rounds ran on {mixed}, and cannot be pooled. Restart the phone and run again.")
    used = _rounds_to_use(row)
    timings = list(used.values())
    typical = [timing.typical_ms for timing in timings]
    (where,) = ran_on
    figures = Figures(
        ran_on=where,
        typical_ms=statistics.median(typical),
        median_ms=_median(timing.median_ms for timing in timings),
        mean_ms=statistics.median(timing.mean_ms for timing in timings),
        p95_ms=_median(timing.p95_ms for timing in timings),
        min_ms=min(timing.min_ms for timing in timings),
        spread_ms=(min(typical), max(typical)),
        startup_ms=statistics.median(timing.startup_ms for timing in timings),
        first_run_ms=_median(timing.first_run_ms for timing in timings),
        memory_mb=_median(timing.memory_mb for timing in timings),
        delegates=timings[0].delegates,
        rounds_used=list(used),
        rounds_disturbed=[number for number, trial in enumerate(row.trials, start=1) if trial.disturbed],
        versus=_versus(used, where, baseline),
    )
    return replace(row, figures=figures)


def _rounds_to_use(row: Row) -> dict[int, Timing]:
    timings = {number: trial.timing for number, trial in enumerate(row.trials, start=1) if trial.timing}
    calm = {number: timing for number, timing in timings.items() if not row.trials[number - 1].disturbed}
    return calm if len(calm) >= FEWEST_CALM_ROUNDS else timings


def _versus(own: dict[int, Timing], ran_on: str, baseline: Row | None) -> Comparison | None:
    # A fallback against a run on an accelerator would compare the chips, not the models.
    if not (baseline and baseline.figures) or baseline.figures.ran_on.split()[0] != ran_on.split()[0]:
        return None
    base = _rounds_to_use(baseline)
    pairs = [(base[number].typical_ms, own[number].typical_ms) for number in own if number in base]
    # benchmark_model counts whole microseconds, so a trivial model can take 0.
    return compare(baseline.model.name, pairs) if pairs and min(map(min, pairs)) > 0 else None


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def _notes(rows: Sequence[Row]) -> Iterator[str]:
    for row in rows:
        if row.figures is None:
            continue
        if row.fell_back:
            yield f"{row.model.name} asked for the {row.setting.chip} and ran on the {row.figures.ran_on}. See its log."
        if row.figures.median_ms is None:
            yield "This benchmark_model prints no percentiles, so means stand in for medians."
        if row.figures.used_disturbed_rounds:
            yield "Rows marked * had too few undisturbed rounds, so they include the others and are likely too slow."
