"""Draws detections on their image, with class names in a font that can write them."""

import colorsys
import io
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tilt_keras.detection.detections import Detections, areas_of, centres_of
from tilt_keras.detection.detector import UNSHRUNK
from tilt_keras.photos.reading import Photo, read_photo

SMALLEST_LONG_SIDE = 320
SMALLEST_TEXT = 12
SURROUNDINGS = 3
TEXT_SHARE = 1 / 60
# Steps of the golden ratio keep any number of hues apart.
HUE_STEP = 0.618034
# From pink, the first four classes miss the green of coastal water.
FIRST_HUE = 0.9
LONGEST_JPEG_SIDE = 65_500

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Pillow's own font has little beyond ASCII. These come with Linux, macOS or Windows, and Pillow finds them by name.
SYSTEM_FONTS = (
    "DejaVuSans.ttf",
    "NotoSansCJK-Regular.ttc",
    "Arial Unicode.ttf",
    "arial.ttf",
    "msyh.ttc",
    "malgun.ttf",
)
NO_CHARACTER = "\U0010ffff"
TRIAL_SIZE = 16


def class_colour(index: int) -> tuple[int, int, int]:
    """Light enough for black text."""
    red, green, blue = colorsys.hls_to_rgb((FIRST_HUE + index * HUE_STEP) % 1, 0.7, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw_detections(
    photo: Photo, found: Detections, class_names: Sequence[str], notes: Sequence[str] = ()
) -> Image.Image:
    """An upright RGB copy without metadata. A thumbnail is enlarged, to make room for the text.

    `notes` are ASCII, and go before the names.
    """
    image = read_photo(photo, UNSHRUNK)
    zoom = -(-SMALLEST_LONG_SIDE // max(image.size))
    if zoom > 1:
        image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(image)
    text_size = max(SMALLEST_TEXT, round(min(max(image.size), 3 * min(image.size)) * TEXT_SHARE))
    if len(found):
        # In a mosaic, text that suits the image would bury the animals.
        text_size = min(text_size, max(SMALLEST_TEXT, round(np.median(areas_of(found.boxes)) ** 0.5 * zoom / 3)))
    line, rim = round(text_size / 7), round(text_size / 20)
    # Lines go under all text, and the surest detection's text lies on top.
    boxes, notes = (found.boxes * zoom).round().tolist(), notes or [""] * len(found)
    marks = list(zip(boxes, found.classes.tolist(), found.scores, notes, strict=True))[::-1]
    for (left, top, right, bottom), index, *_ in marks:
        right, bottom = max(left, right - 1), max(top, bottom - 1)
        # The dark rim shows a box on a ground of its own colour.
        pen.rectangle((left - rim, top - rim, right + rim, bottom + rim), outline="black", width=rim)
        pen.rectangle((left, top, right, bottom), outline=class_colour(index), width=line)
    for (left, top, _, bottom), index, score, note in marks:
        name, font = lettering(class_names[index], f"class {index}", text_size)
        text = f"{note} {name} {score:.2f}".lstrip()
        width, height = pen.textlength(text, font) + 2 * line, text_size + 2 * line
        x = max(0, min(left, image.width - width))
        y = top - height if top >= height else bottom if bottom + height <= image.height else top
        pen.rectangle((x, y, x + width, y + height - 1), fill=class_colour(index))
        pen.text((x + line, y + height / 2), text, fill="black", font=font, anchor="lm")
    return image


def cut_out(image: Image.Image, box: np.ndarray) -> tuple[Image.Image, np.ndarray]:
    """A small square picture of a box with its surroundings, and the box in that picture."""
    side = min(max(SURROUNDINGS * (box[2:] - box[:2]).max(), 1), max(image.size))
    # It stays within the image where it can, and is centred on the image where it cannot.
    room = np.subtract(image.size, side)
    corner = np.where(room < 0, room / 2, (centres_of(box) - side / 2).clip(0, room.clip(0)))
    picture = image.crop((*corner, *(corner + side))).resize((SMALLEST_LONG_SIDE,) * 2, Image.Resampling.BICUBIC)
    return picture, (box - np.tile(corner, 2)) * SMALLEST_LONG_SIDE / side


def encoded(image: Image.Image, suffix: str) -> tuple[str, bytes]:
    """A drawn copy's suffix and content. A PNG stays one. Anything else becomes a JPEG, which every viewer shows."""
    content = io.BytesIO()
    if suffix.lower() == ".png" or max(image.size) > LONGEST_JPEG_SIDE:
        image.save(content, "PNG", compress_level=3)
        suffixes = [".png"]
    else:
        # Halving the colour resolution would smear thin lines and small text.
        image.save(content, "JPEG", quality=90, subsampling=0)
        suffixes = [".jpg", ".jpeg"]
    return suffix if suffix.lower() in suffixes else suffixes[0], content.getvalue()


@lru_cache(maxsize=256)
def lettering(name: str, substitute: str, size: int) -> tuple[str, Font]:
    """The name and a font that has all its characters, or else the ASCII `substitute`."""
    name = " ".join(name.split())
    for file in (None, *SYSTEM_FONTS):
        font = _trial_font(file)
        if font and all(_shape(font, character) != _shape(font, NO_CHARACTER) for character in name.replace(" ", "")):
            return name, ImageFont.truetype(file, size) if file else ImageFont.load_default(size)
    return substitute, ImageFont.load_default(size)


@cache
def _trial_font(file: str | None) -> Font | None:
    try:
        return ImageFont.truetype(file, TRIAL_SIZE) if file else ImageFont.load_default(TRIAL_SIZE)
    except OSError:
        return None


def _shape(font: Font, character: str) -> bytes:
    return bytes(font.getmask(character))
