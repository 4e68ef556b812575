"""Finds a font that can write a class's name."""

from functools import cache, lru_cache

from PIL import ImageFont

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
