"""`straighten --sidecars`: each turn goes into a sidecar for an editor, and no pixels are written."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from os.path import realpath
from pathlib import Path

from tilt_keras.core.files import replacing
from tilt_keras.core.outputs import Ledger, NotWritten, Origin, OutputFolder, Source, alone_in
from tilt_keras.core.workers import map_in_order
from tilt_keras.photos.reading import PhotoError
from tilt_keras.tilt.decision import Decision
from tilt_keras.tilt.straightening.angles_file import photo_id
from tilt_keras.tilt.straightening.companions import Companions
from tilt_keras.tilt.straightening.edits import CROPPED, EDITS, Frame, has_crop
from tilt_keras.tilt.straightening.job import Options, Outcome, PhotoJob

LEDGER = ".tilt-keras-sidecars"
BACKUPS = ".tilt-keras-backups"


def write_sidecars(
    sources: Sequence[Source],
    folder: Path | None,
    options: Options,
    decisions: Mapping[Path, Decision] | None = None,
    workers: int | None = None,
) -> Iterator[Outcome]:
    """One outcome per source, in order. `decisions` overrule the model's, by file."""
    orders = [(source.file, (decisions or {}).get(source.file)) for source in sources]
    with (
        alone_in(folder) if folder and not options.dry_run else nullcontext(),
        closing(map_in_order(partial(PhotoJob, options), orders, workers)) as results,
    ):
        writer = _Writer(folder, options)
        for source, (outcome, _) in zip(sources, results, strict=True):
            try:
                yield outcome if outcome.error else writer.hand_over(source, outcome)
            except (NotWritten, PhotoError) as error:
                yield Outcome(outcome.file, error=str(error))


class _Writer:
    def __init__(self, folder: Path | None, options: Options) -> None:
        self._options, self._companions, self._ledger = options, Companions(), Ledger(LEDGER)
        self._output = folder and OutputFolder(folder, self._ledger)

    def hand_over(self, source: Source, outcome: Outcome) -> Outcome:
        photo, origin = source.file, Origin(source.file, photo_id(source.file))
        if not (sidecars := self._sidecars_of(photo)):
            return _left_alone(outcome, f"{photo.stem}.xmp belongs to {self._companions.owner_of_xmp(photo).name}")
        is_in_place = self._output and realpath((self._output.path / source.name).parent) == realpath(photo.parent)
        theirs = [file for file in sidecars if is_in_place and self._users_version(file, origin)]
        if cropped := self._sidecar_with_crop(origin):
            outcome = _left_alone(outcome, f"{CROPPED} in {cropped.name}")
        # The crop may be ours, which one editor has taken over and another still needs.
        if is_in_place and outcome.reason.startswith(CROPPED):
            return outcome
        if self._output and outcome.turned_deg and not is_in_place:
            self._check_neighbours(self._output.path / source.name, origin)
        if not self._options.update_sidecars:
            if updated := next((file for file in theirs if _backup_of(file).exists()), None):
                return _left_alone(outcome, f"{updated.name} keeps its earlier turn without --update-sidecars")
            if outcome.turned_deg and theirs:
                return _left_alone(outcome, f"{theirs[0].name} is yours, and changes only with --update-sidecars")

        # All are made before any is written, so that a damaged one leaves the photo's others as they were.
        contents = [self._turned(file, origin, outcome.turned_deg) for file in sidecars]
        if not self._output or self._options.dry_run:
            return outcome
        written = []
        for file, content in zip(sidecars, contents, strict=True):
            name = source.name.with_name(file.name)
            if file in theirs:
                with self._output.writing(file, photo):
                    _update(file, content)
            elif content:
                self._output.place(name, self._users_version(file, origin) or photo, content, origin, exact=True)
            else:
                self._output.withdraw(name, origin)
            written += [str(self._output.path / name)] * bool(content)
        return replace(outcome, output=next(iter(written), None), companions=tuple(written[1:]))

    def _sidecars_of(self, photo: Path) -> list[Path]:
        """Where editors look for them, in the spelling that they have if they exist."""
        names = {".pp3": f"{photo.name}.pp3"}
        if self._companions.owner_of_xmp(photo) == photo:
            names[".xmp"] = f"{photo.stem}.xmp"
        wanted = [names[suffix] for suffix in self._options.sidecars if suffix in names]
        return [next(iter(self._companions.named(photo, [name])), photo.with_name(name)) for name in wanted]

    def _sidecar_with_crop(self, origin: Origin) -> Path | None:
        for file in self._companions.of(origin.file):
            if file.suffix.lower() in EDITS and (users := self._users_version(file, origin)) and has_crop(users):
                return file
        return None

    def _check_neighbours(self, place: Path, origin: Origin) -> None:
        """An editor applies a sidecar to the photo beside it, which may be another one, or a copy that is level."""
        if (others := self._companions.namesakes(place)) and origin.digest not in map(photo_id, others):
            raise NotWritten(f"Its sidecar would turn {others[0]}, which is another picture. Choose another folder.")

    def _turned(self, sidecar: Path, origin: Origin, turn_deg: float) -> bytes | None:
        if not turn_deg:
            return None
        try:
            content = base.read_bytes() if (base := self._users_version(sidecar, origin)) else None
            return EDITS[sidecar.suffix.lower()](content).turned(Frame.of(origin.file), turn_deg)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise NotWritten(f"{sidecar.name} cannot be read, so its edits could not be kept: {reason}") from None

    def _users_version(self, sidecar: Path, origin: Origin) -> Path | None:
        """The file that holds the sidecar without our turn. None if the user has no such sidecar."""
        if not os.path.lexists(sidecar) or self._ledger.owns(sidecar, origin):
            return None
        return backup if (backup := _backup_of(sidecar)).exists() else sidecar


def _update(sidecar: Path, content: bytes | None) -> None:
    """Gives the user's own sidecar this content, or with None what it had before our turn."""
    earlier = _backup_of(sidecar)
    if content == sidecar.read_bytes() or not (content or earlier.exists()):
        return
    if not os.access(sidecar, os.W_OK):
        raise NotWritten(f"{sidecar} is read-only.")
    users = (earlier if earlier.exists() else sidecar).read_bytes()
    if content:
        with replacing(_backup_of(sidecar, content), [sidecar]) as backup:
            backup.write_bytes(users)
    with replacing(sidecar.resolve(), [sidecar]) as partial:
        partial.write_bytes(content or users)
        shutil.copymode(sidecar, partial)
    earlier.unlink(missing_ok=True)


def _backup_of(sidecar: Path, content: bytes = b"") -> Path:
    """It is named after what we wrote, so that it no longer counts once anyone has edited the sidecar."""
    with suppress(OSError):
        content = content or sidecar.read_bytes()
    digest = hashlib.sha256(os.fsencode(sidecar.name) + content).hexdigest()[:24]
    return sidecar.parent / BACKUPS / f"{digest}{sidecar.suffix}"


def _left_alone(outcome: Outcome, reason: str) -> Outcome:
    return replace(outcome, turned_deg=0.0, reason=reason)
