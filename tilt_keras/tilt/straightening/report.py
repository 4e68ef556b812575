"""A paged HTML view of photos before and after, least certain first. Each page is one file that stands alone."""

import base64
import html
import io
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import quote

from PIL import Image

from tilt_keras.core.files import numbered_names
from tilt_keras.core.formats import stamp
from tilt_keras.core.outputs import alone_in, write_new
from tilt_keras.core.workers import map_in_order
from tilt_keras.photos.reading import PhotoError, in_turn_if_heavy, read_photo
from tilt_keras.photos.turning import turn_image
from tilt_keras.tilt.straightening.job import Options, Outcome

PER_PAGE = 48
THUMBNAIL = 420
NEARBY_PAGES = 3
STYLE = """
:root { color-scheme: light dark; font: 15px/1.4 system-ui, sans-serif }
body { margin: 1.5rem }
main { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(min(30rem, 100%), 1fr)) }
article { border: 1px solid #8885; border-left: 5px solid #8885; border-radius: 6px; padding: .7rem }
.turned { border-left-color: #e08a00 } .failed { border-left-color: #d33 }
h2 { font-size: 1rem; margin: 0; overflow-wrap: anywhere } article p { margin: .2rem 0 .5rem }
.pair { display: grid; grid-template-columns: 1fr 1fr; gap: .5rem }
figure { margin: 0; position: relative; text-align: center } figcaption { opacity: .7 }
img { width: 100%; height: 14rem; object-fit: contain; display: block }
body:has(#grid:checked) figure::before { content: ""; position: absolute; inset: 0 0 auto; height: 14rem;
  background: linear-gradient(#0ff8 1px, #0000 0) 0 0 / 2rem 2rem,
    linear-gradient(90deg, #0ff8 1px, #0000 0) 0 0 / 2rem 2rem }
nav { margin: 1rem 0 } nav * { padding: .2rem .5rem }
"""


def write_report(wanted: Path, outcomes: Sequence[Outcome], options: Options, workers: int | None) -> Path:
    """Returns the first page, which has a number added if `wanted` is taken."""
    shown = [outcome for outcome in outcomes if outcome.turned_deg or outcome.error or not options.changed_only]
    shown.sort(key=lambda outcome: (not outcome.error, outcome.confidence))
    count = max(1, -(-len(shown) // PER_PAGE))
    first_turned = next((index // PER_PAGE for index, outcome in enumerate(shown) if outcome.turned_deg), 0)
    candidates = (_page_files(first, count) for first in numbered_names(wanted))
    with alone_in(wanted.parent), closing(map_in_order(partial(_card_maker, options), shown, workers)) as cards:
        pages = next(files for files in candidates if not any(map(os.path.lexists, files)))
        counts = summary(outcomes, options.dry_run)
        counts += f" The turned ones begin on page {_link(pages[first_turned], first_turned + 1)}." * bool(first_turned)
        for index, page in enumerate(pages):
            text = _page(counts, _navigation(pages, index), itertools.islice(cards, PER_PAGE))
            photos = [Path(outcome.file) for outcome in shown[index * PER_PAGE : (index + 1) * PER_PAGE]]
            write_new(page, text.encode(errors="replace"), photos)
    return pages[0]


def summary(outcomes: Sequence[Outcome], dry_run: bool) -> str:
    failed = sum(bool(outcome.error) for outcome in outcomes)
    turned = sum(bool(outcome.turned_deg) for outcome in outcomes)
    counts = f"{turned} {'to turn' if dry_run else 'turned'}, {len(outcomes) - turned - failed} left alone"
    return counts + f", {failed} failed" * bool(failed) + (". No photo was written." if dry_run else ".")


def _page_files(first: Path, count: int) -> list[Path]:
    return [first, *(first.with_stem(f"{first.stem}.page{number}") for number in range(2, count + 1))]


def _page(counts: str, navigation: str, cards: Iterator[str]) -> str:
    version = stamp("straighten report")
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="generator" content="{version["format"]} {version["format_version"]}">
<title>Before and after</title><style>{STYLE}</style>
<h1>Before and after</h1>
<p>{counts} The least certain come first. <label><input type="checkbox" id="grid"> Show a grid</label></p>
{navigation}<main>{"".join(cards)}</main>{navigation}</html>
"""


def _link(page: Path, label: object) -> str:
    return f'<a href="{quote(os.fsencode(page.name))}">{label}</a>'


def _navigation(pages: Sequence[Path], current: int) -> str:
    def link(index: int, label: object) -> str:
        return f"<b>{label}</b>" if index == current else _link(pages[index], label)

    nearby = range(max(0, current - NEARBY_PAGES), min(len(pages), current + NEARBY_PAGES + 1))
    links = [link(index, index + 1) for index in sorted({0, *nearby, len(pages) - 1})]
    links += [link(current + 1, "Next")] if current + 1 < len(pages) else []
    return f"<nav>Page {' '.join(links)}</nav>" if len(pages) > 1 else ""


def _card_maker(options: Options) -> Callable[[Outcome], str]:
    return partial(_card, options)


def _card(options: Options, outcome: Outcome) -> str:
    kind = "failed" if outcome.error else "turned" if outcome.turned_deg else "alone"
    text = f"<h2>{html.escape(outcome.file)}</h2><p>{html.escape(outcome.sentence(options.dry_run))}</p>"
    try:
        figures = "" if outcome.error else _figures(outcome, options.keep_frame)
    except PhotoError as error:
        figures = f"No preview: {html.escape(str(error))}"
    return f'<article class="{kind}">{text}<div class="pair">{figures}</div></article>\n'


def _figures(outcome: Outcome, keep_frame: bool) -> str:
    with in_turn_if_heavy(Path(outcome.file)):
        before = read_photo(outcome.file, THUMBNAIL)
    if not outcome.turned_deg:
        return _figure(before, "unchanged")
    return _figure(before, "before") + _figure(turn_image(before, outcome.turned_deg, keep_frame), "after")


def _figure(picture: Image.Image, caption: str) -> str:
    small, jpeg = picture.copy(), io.BytesIO()
    small.thumbnail((THUMBNAIL, THUMBNAIL))
    small.save(jpeg, "JPEG", quality=80)
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
    return f'<figure><img src="{source}" alt="{caption}"><figcaption>{caption}</figcaption></figure>'
