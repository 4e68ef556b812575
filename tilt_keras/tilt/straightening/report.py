"""The review: a page that opens from disk, where a person decides each turn and saves the table for `--angles`."""

import base64
import hashlib
import io
import itertools
import json
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import quote

from tilt_keras.angles import CONFIDENCE_RADIUS_DEG
from tilt_keras.core.cache import file_key
from tilt_keras.core.formats import stamp
from tilt_keras.core.outputs import alone_in, write_new
from tilt_keras.core.workers import map_in_order, progress_bar
from tilt_keras.photos.reading import PhotoError, in_turn_if_heavy, read_photo
from tilt_keras.tilt.decision import Reason
from tilt_keras.tilt.straightening.angles_file import COLUMNS, photo_id, row_of
from tilt_keras.tilt.straightening.edits import CROPPED
from tilt_keras.tilt.straightening.job import Options, Outcome

SHORT_SIDE, LONGEST_SIDE, QUALITY = 900, 2400, 70
CLOSE_CALL = 0.2
UNSEEN_DEG, GLARING_DEG = 0.5, 6.0
# Photos that are left alone for these reasons are no close calls, however clear their tilt.
SETTLED = (str(Reason.A_360_DEGREE_PANORAMA), CROPPED)


def write_report(wanted: Path, outcomes: Sequence[Outcome], options: Options, workers: int | None) -> Path:
    """Returns the page, which has a number added if `wanted` is taken. The pages of one name share their previews."""
    measured = [outcome for outcome in outcomes if not outcome.error]
    folder, photos = wanted.with_name(f"{wanted.stem}_files"), []
    with alone_in(folder), closing(map_in_order(partial(_previewer, folder), measured, workers)) as previews:
        for outcome, (photo, script) in zip(progress_bar("Making previews", measured), previews, strict=True):
            if script:
                write_new(folder / f"{photo['preview']}.js", script, [Path(outcome.file)])
            photos.append(photo)
    order, close_calls = closest_first(measured)
    rows = json.dumps([photo["row"] for photo in photos])
    data = {
        "id": hashlib.sha256(rows.encode()).hexdigest()[:12],
        "folderName": folder.name,
        "folderUrl": quote(os.fsencode(folder.name)),
        "keepFrame": options.keep_frame,
        "columns": COLUMNS,
        "photos": photos,
        "order": order,
        "closeCalls": close_calls,
        "failures": [f"{outcome.file}: {outcome.error}" for outcome in outcomes if outcome.error],
    }
    page = Template(_asset("review.html")).substitute(
        generator=" ".join(map(str, stamp("straighten report").values())),
        style=_asset("review.css"),
        script=_asset("review.js"),
        # Without a <, no name can end the element that holds it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    return write_new(wanted, page.encode(), (Path(outcome.file) for outcome in outcomes))


def closest_first(outcomes: Sequence[Outcome]) -> tuple[list[int], int]:
    """The outcomes' indices in the order to review them, and how many of the first are close calls.

    Those alternate between turned and left alone, so that neither kind buries the other.
    """
    doubts = list(map(_doubt, outcomes))
    ranked = sorted(range(len(outcomes)), key=lambda index: -doubts[index])
    close = [index for index in ranked if doubts[index] >= CLOSE_CALL]
    turned = [index for index in close if outcomes[index].turned_deg]
    left = [index for index in close if not outcomes[index].turned_deg]
    mixed = [index for pair in itertools.zip_longest(turned, left) for index in pair if index is not None]
    return mixed + ranked[len(close) :], len(close)


def summary(outcomes: Sequence[Outcome], dry_run: bool) -> str:
    failed = sum(bool(outcome.error) for outcome in outcomes)
    turned = sum(bool(outcome.turned_deg) for outcome in outcomes)
    counts = f"{turned} {'to turn' if dry_run else 'turned'}, {len(outcomes) - turned - failed} left alone"
    return counts + f", {failed} failed" * bool(failed) + (". No photo was written." if dry_run else ".")


def _doubt(outcome: Outcome) -> float:
    """From 0 to 1, how much the decision needs a person's look."""
    if outcome.reason.startswith(SETTLED):
        return 0.0
    # The confidence says "within 2°", so a smaller tilt may be none, however sure the answer is.
    size = abs(outcome.turned_deg or outcome.tilt_deg)
    visibility = min(max((size - UNSEEN_DEG) / (CONFIDENCE_RADIUS_DEG - UNSEEN_DEG), 0.0), 1.0)
    if not outcome.turned_deg:
        return visibility * outcome.confidence
    # A wrong turn does more harm the larger it is.
    return 1 - visibility * outcome.confidence ** max(min(size, GLARING_DEG) / CONFIDENCE_RADIUS_DEG, 1)


def _previewer(folder: Path) -> Callable[[Outcome], tuple[dict[str, Any], bytes | None]]:
    return partial(_preview, folder)


def _preview(folder: Path, outcome: Outcome) -> tuple[dict[str, Any], bytes | None]:
    """What the page knows of a photo, and its picture unless the folder has that already.

    The picture is wrapped in a script, which a page on disk may load, and which no photo library imports as a photo.
    """
    file = Path(outcome.file)
    name = file_key(file, photo_id(file))
    photo = {"row": row_of(outcome), "preview": name}
    if os.path.lexists(folder / f"{name}.js"):
        return photo, None
    try:
        with in_turn_if_heavy(file):
            picture = read_photo(file, SHORT_SIDE)
    except PhotoError as error:
        return {"row": photo["row"], "trouble": str(error)}, None
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=QUALITY, optimize=True)
    return photo, b'document.currentScript.picture = "data:image/jpeg;base64,%s";\n' % base64.b64encode(jpeg.getvalue())


def _asset(name: str) -> str:
    return (resources.files(__package__) / "page" / name).read_text("utf-8")
