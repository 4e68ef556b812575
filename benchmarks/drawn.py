"""What photo libraries hold and photo data sets lack: screenshots, captions, collages, pages, open horizons."""

import io
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

Rng = np.random.Generator
Photos = Callable[[], Image.Image]
Box = tuple[int, int, int, int]

LETTERS = list("eeeetttaaooiinnsshhrrddllcumwfgypbvk")
SCREENS = ((720, 1560), (750, 1334), (1280, 800), (1366, 768), (820, 1180))


def screenshot(photos: Photos, rng: Rng) -> Image.Image:
    """A feed, a viewer or a chat: bars, text and one or more photos."""
    width, height = SCREENS[rng.integers(len(SCREENS))]
    paper, ink = _paper_and_ink(rng)
    screen = Image.new("RGB", (width, height), paper)
    top = round(height * rng.uniform(0.03, 0.1))
    if rng.random() < 0.7:
        screen.paste(_colour(rng), (0, 0, width, top))
    _write(screen, (20, 8, width // 2, top), top // 3, ink, rng)
    left = int(rng.choice([0, 0, width * rng.uniform(0.02, 0.25)]))
    right = width - int(rng.choice([left, left * rng.uniform(1, 2)]))
    while top < height:
        bottom = top + round(height * rng.uniform(0.02, 0.2))
        _write(screen, (left + 16, top + 8, right - 16, bottom), int(rng.integers(14, 34)), ink, rng)
        top = bottom + round((right - left) * rng.uniform(0.5, 1.2))
        _paste(screen, photos(), (left, bottom, right, top), radius=rng.choice([0, 0, 24]))
    return screen


def captioned(photos: Photos, rng: Rng) -> Image.Image:
    """A photo with a band of text, in a mat, or with large letters across it."""
    photo = photos()
    (width, height), (paper, ink), kind = photo.size, _paper_and_ink(rng), rng.random()
    if kind < 0.25:
        for top in rng.choice([0.03, 0.8], rng.integers(1, 3), replace=False):
            box = (width // 16, round(top * height), width - width // 16, round((top + 0.19) * height))
            _write(photo, box, round(height * rng.uniform(0.07, 0.12)), "white", rng, outlined=True)
        return photo
    side = round(width * rng.uniform(0.03, 0.12)) * (kind > 0.7)
    above, below = rng.permutation([side, side + round(height * rng.uniform(0.08, 0.35))]).tolist()
    picture = ImageOps.expand(photo, (side, above, side, below), paper)
    top, bottom = (0, above) if above > below else (above + height, picture.height)
    _write(picture, (12, top + 6, picture.width - 12, bottom), (bottom - top) // int(rng.integers(2, 5)), ink, rng)
    return picture


def collage(photos: Photos, rng: Rng) -> Image.Image:
    """Two to nine photos, with or without gutters."""
    width, height = rng.integers(600, 1200, 2).tolist()
    sheet, gutter = Image.new("RGB", (width, height), _paper_and_ink(rng)[0]), int(rng.choice([0, 0, 2, 5, 12]))
    rows = rng.integers(1, 4)
    for row in range(rows):
        columns = rng.integers(1 + (rows == 1), 4)
        for column in range(columns):
            corners = np.array([column / columns, row / rows, (column + 1) / columns, (row + 1) / rows])
            box = corners * (width, height, width, height) + gutter * np.array([1, 1, -1, -1])
            _paste(sheet, photos(), box.astype(int).tolist())
    return sheet


def page(rng: Rng) -> Image.Image:
    """One or two columns of text, with room around them to turn and crop."""
    sheet = Image.new("RGB", (1000, 1350), tuple(rng.integers(-6, 1, 3) + rng.choice([255, 255, 235, 200])))
    columns, size, margin = (int(rng.integers(*span)) for span in ((1, 3), (12, 28), (110, 200)))
    width, top = (1000 - 2 * margin) // columns, margin
    for _ in range(rng.integers(2, 12)):
        bottom = min(top + int(rng.integers(60, 320)), 1350 - margin)
        for left in range(margin, margin + columns * width, width):
            _write(sheet, (left, top, left + width - size, bottom), size, (int(rng.integers(70)),) * 3, rng)
        top = bottom + size
    return sheet


def sea(rng: Rng) -> Image.Image:
    """Sky over water, and nothing else."""
    width, height = ((800, 600), (900, 600), (600, 800), (960, 540))[rng.integers(4)]
    depth = np.arange(height)[:, None, None] / height - rng.uniform(0.25, 0.75)
    sky = rng.uniform((120, 140, 160), (240, 220, 255)) + depth * rng.uniform(0, 120, 3)
    water = sky[depth[:, 0, 0] < 0][-1] * rng.uniform(0.3, 0.85) * rng.uniform((0.6, 0.9, 0.9), 1) - 40 * depth
    waves = Image.fromarray(rng.standard_normal((height // 3, width // 20), np.float32)).resize((width, height))
    pixels = np.where(depth < 0, sky, water + np.asarray(waves)[..., None] * rng.uniform(0, 10))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).filter(ImageFilter.GaussianBlur(rng.uniform(0, 2)))


def plain(photos: Photos, rng: Rng) -> Image.Image:
    """Flat country from a hill or the air: a photo laid out as the ground, which fades into haze under low hills."""
    width, height = ((640, 480), (560, 560), (720, 480), (480, 640))[rng.integers(4)]
    rows, columns = np.mgrid[:height, :width].astype(np.float32)
    below = rows - height * rng.uniform(0.2, 0.7)
    distance = width / np.maximum(np.abs(below), 1.5)  # in heights of the camera

    def laid_out(scale: float) -> np.ndarray:
        place = distance * ((columns - width / 2) / width + 1j) * scale * np.exp(1j * rng.uniform(0, 7))
        x, y = (np.asarray(part.clip(-9999, 9999), np.float32) for part in (place.real, place.imag))
        texture = np.asarray(ImageOps.contain(photos(), (384, 384)), np.float32)
        return cv2.GaussianBlur(cv2.remap(texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT), (0, 0), 0.8)

    def skyline(highest: float, steps: int) -> np.ndarray:
        return highest * np.interp(np.linspace(0, steps, width), np.arange(steps + 1), rng.random(steps + 1) ** 2)

    haze = rng.uniform(130, 245) + rng.uniform((-15, -5, 0), (10, 5, 15))
    clear = np.exp(-distance / rng.uniform(15, 150))[..., None]
    ground = rng.uniform((30, 45, 20), (130, 140, 80)) + rng.uniform(0.2, 0.5) * (laid_out(rng.uniform(30, 150)) - 110)
    far = haze * rng.uniform(0.45, 0.85)
    clouds = rng.uniform(0, 0.5) * (laid_out(rng.uniform(5, 30)).mean(axis=2, keepdims=True) - 110)
    sky = haze + clear * clouds + below[..., None] / height * rng.uniform((60, 30, -20), (200, 120, 40))
    hills = skyline(rng.uniform(0, 0.06) * width, int(rng.integers(2, 9)))
    sky = np.where((below > -hills)[..., None], far + rng.uniform(0.2, 0.9) * (haze - far), sky)
    is_ground = below > -skyline(rng.uniform(0, 5), 40)
    pixels = np.where(is_ground[..., None], far + clear * (ground - far), sky)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.5)))


def as_saved(picture: Image.Image, rng: Rng) -> Image.Image:
    """Dimmed or shrunk now and then, and mostly saved as a JPEG."""
    if rng.random() < 0.15:
        picture = ImageEnhance.Brightness(picture).enhance(rng.uniform(0.35, 1))
    if rng.random() < 0.3:
        picture = ImageOps.scale(picture, rng.uniform(0.55, 1))
    if rng.random() < 0.8:
        picture.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(60, 96)))
        picture = Image.open(file)
    return picture


def _colour(rng: Rng) -> tuple[int, ...]:
    return tuple(rng.integers(0, 256, 3).tolist())


def _paper_and_ink(rng: Rng) -> tuple[tuple[int, ...], str]:
    paper = _colour(rng) if rng.random() < 0.2 else (int(rng.choice([255, 255, 242, 30, 0])),) * 3
    return paper, "black" if sum(paper) > 380 else "white"


def _paste(sheet: Image.Image, photo: Image.Image, box: Box, radius: int = 0) -> None:
    size = (box[2] - box[0], box[3] - box[1])
    ImageDraw.Draw(mask := Image.new("L", size)).rounded_rectangle((0, 0, *size), radius, 255)
    sheet.paste(ImageOps.fit(photo, size, Image.Resampling.BILINEAR), box[:2], mask)


def _write(
    sheet: Image.Image, box: Box, size: int, ink: str | tuple[int, ...], rng: Rng, outlined: bool = False
) -> None:
    """Fills the box with lines of made-up words."""
    size = max(8, size)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(size)
    for top in range(box[1], box[3] - size, round(size * rng.uniform(1.15, 1.7))):
        count = round((box[2] - box[0]) / size * (1.6 if outlined else 2.1) * rng.uniform(0.75, 1))
        line = "".join(rng.choice([*LETTERS, *" " * 7], count))
        text, outline = (line.upper(), size // 12 + 1) if outlined else (line, 0)
        draw.text((box[0], top), text, ink, font, stroke_width=outline, stroke_fill="black")


LAYOUTS = (screenshot, captioned, collage)
