"""What to time, and how often."""

from dataclasses import dataclass

from tilt_keras.core.errors import UsageError

DEFAULT_THREADS = (1, 2, 4)


@dataclass(frozen=True)
class Setting:
    """One way to run a model. With `gpu`, the threads run whatever the GPU leaves."""

    threads: int
    gpu: bool = False

    def __str__(self) -> str:
        return "GPU" if self.gpu else f"CPU, {self.threads} thread{'s' * (self.threads > 1)}"


@dataclass(frozen=True)
class Plan:
    """`threads` of None is 1, 2 and 4, as far as there are cores. An empty tuple leaves the CPU out."""

    threads: tuple[int, ...] | None = None
    rounds: int = 5
    runs: int = 50
    warmup_s: float = 0.5
    timeout_s: float = 400

    def __post_init__(self) -> None:
        if min(self.rounds, self.runs, *(self.threads or ())) < 1:
            raise UsageError("Rounds, runs and threads must each be at least 1.")

    def settings(self, cores: int | None, gpu: bool) -> list[Setting]:
        threads = self.threads
        if threads is None:
            threads = tuple(count for count in DEFAULT_THREADS if cores is None or count <= cores)
        settings = [Setting(count) for count in dict.fromkeys(threads)]
        if gpu:
            settings.append(Setting(1, gpu=True))
        if not settings:
            raise UsageError("With neither the CPU nor the GPU there is nothing to time.")
        return settings
