"""`tilt-keras train` as a function."""

from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import keras
from absl import logging

from tilt_keras.core.errors import TiltError, UsageError
from tilt_keras.tilt.data.photo_set import PhotoSet, load_photo_set
from tilt_keras.tilt.presets import PRESETS
from tilt_keras.tilt.task import TiltTask
from tilt_keras.training.devices import Cluster, building_for, training_cluster
from tilt_keras.training.loop import run_loop
from tilt_keras.training.runs import RUNS, RunFolder, check_same_request, run_for
from tilt_keras.training.settings import Request, Settings
from tilt_keras.training.starting_point import StartingPoint


def train(request: Request, folder: Path | None = None, cluster: Cluster | None = None) -> RunFolder:
    """Starts a run, or resumes the unfinished one with this request.

    With no `folder`, that is looked for under runs/, and a new run gets the next free name there. With several
    workers, the chief's request counts, and the others only say where their copy of the photos is.
    """
    cluster = cluster or training_cluster()
    with ExitStack() as claims:
        opened = cluster.from_chief(lambda: _open_run(request, folder, claims))
        run, settings = RunFolder(Path(opened["path"])), Settings.from_record(opened["settings"])
        weights, leans = settings.request.source_weights, settings.request.measure_leans
        photos = cluster.together(lambda: load_photo_set(request.data, weights, opened["held_out"], leans))
        _check_same_photos(photos, cluster)
        cluster.from_chief(lambda: _record_start(run, settings, photos))
        logging.info("Training the %s preset on %s, in %s.", settings.request.preset, cluster.description, run.path)
        keras.utils.set_random_seed(settings.request.seed)
        with building_for(cluster):
            task = TiltTask(_with_even_shares(settings, cluster), photos)
        run_loop(task, run, settings.request.budget, cluster)
    return run


def _open_run(request: Request, folder: Path | None, claims: ExitStack) -> dict[str, Any]:
    run = RunFolder(folder) if folder else _find_run(request)
    claims.enter_context(run.claimed())
    # A run that never reached a checkpoint holds nothing to keep.
    settings = stored_settings(run, request) if run.has_checkpoint else _new_settings(request)
    held_out = run.read_held_out() if run.has_checkpoint else []
    return {"path": str(run.path), "settings": asdict(settings), "held_out": held_out}


def _record_start(run: RunFolder, settings: Settings, photos: PhotoSet) -> None:
    if not run.has_checkpoint:
        run.write_settings(asdict(settings))
        run.write_held_out(photos.held_out, photos.digests)


def _with_even_shares(settings: Settings, cluster: Cluster) -> Settings:
    batch_size = cluster.shareable(settings.recipe.batch_size)
    if batch_size != settings.recipe.batch_size:
        logging.info("The batch grows to %d, so that the devices get equal shares.", batch_size)
    return replace(settings, recipe=replace(settings.recipe, batch_size=batch_size))


def _check_same_photos(photos: PhotoSet, cluster: Cluster) -> None:
    summary = [len(photos.train), sorted(photos.held_out)]
    if cluster.total([cluster.from_chief(lambda: summary) != summary])[0]:
        raise TiltError("The workers have different photos. Give each the same ones with --data.")


def _find_run(request: Request) -> RunFolder:
    return run_for(RUNS, "run", request.preset, lambda stored: Request.from_record(stored) == request)


def stored_settings(run: RunFolder, request: Request) -> Settings:
    """The settings of a run that began with this request. One that began with another is refused."""
    settings = Settings.from_record(run.read_settings())
    check_same_request(run, settings.request, request)
    return settings


def _new_settings(request: Request) -> Settings:
    if request.preset not in PRESETS:
        raise UsageError(f"There is no preset {request.preset}. Choose from {', '.join(PRESETS)}.")
    recipe = PRESETS[request.preset]
    start = StartingPoint.named(request.init, recipe.architecture.backbone)
    if start.tilt:
        if (preset := start.tilt.trained_from["preset"]) != request.preset:
            raise TiltError(f"--init {request.init} has the network of --preset {preset}, not {request.preset}.")
        # The best weights of a run that was stopped early are from before it reached its full size.
        size = request.size or max(start.tilt.size, recipe.phases[-1].size)
        recipe = recipe.for_fine_tuning(start.tilt.size, size)
        recipe = replace(recipe, architecture=start.tilt.architecture)
    else:
        recipe = recipe.at_size(request.size or recipe.phases[-1].size)
        recipe = replace(recipe, frozen=recipe.frozen if start.arrays else ())
    if request.interval is not None and recipe.loss == "multi_label":
        recipe = replace(recipe, width_deg=request.interval)
    recipe = replace(
        recipe,
        batch_size=request.batch_size or recipe.batch_size,
        learning_rate=request.learning_rate or recipe.learning_rate,
    )
    return Settings(request, recipe, start.description)
