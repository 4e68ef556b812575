"""Pascal VOC's XML files, one per image."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from tilt_keras.core.errors import TiltError
from tilt_keras.detection.labels.files import LabelError, flag, number, portable, read_bytes
from tilt_keras.detection.labels.stated import StatedBox, StatedImage


def read_xml(file: Path) -> StatedImage:
    """The image's `file` is only the name that the XML states."""
    root, lines = _parse(file)
    element = root
    try:
        if root.tag != "annotation":
            raise LabelError(f"a Pascal VOC file starts with <annotation>, not <{root.tag}>")
        boxes = []
        for element in root.findall("object"):
            boxes.append(_box(element))
        element = next(root.iterfind("size"), root)
        width, height = (number(_text(element, side) or 0, f"<{side}>") for side in ("width", "height"))
    except LabelError as error:
        raise TiltError(f"{file}, line {lines[element]}: {error}.") from None
    name = portable(_text(root, "filename") or "").name
    return StatedImage(Path(name), boxes, (width, height) if min(width, height) > 0 else None)


def _parse(file: Path) -> tuple[Element, dict[Element, int]]:
    """The root, and each element's line, which ElementTree's own parser does not keep."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    lines: dict[Element, int] = {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        lines[builder.start(tag.lower(), attributes)] = parser.CurrentLineNumber

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(read_bytes(file), True)
    except expat.ExpatError as error:
        raise TiltError(
            f"{file}, line {error.lineno}: not valid UTF-8 XML ({expat.ErrorString(error.code)})."
        ) from None
    except (ValueError, LookupError) as error:
        raise TiltError(f"{file}, line 1: {error}. Save the file as UTF-8.") from None
    return builder.close(), lines


def _text(element: Element, path: str) -> str | None:
    return (element.findtext(path) or "").strip() or None


def _box(element: Element) -> StatedBox:
    """Only the object's own children count: a <part> inside it has a <name> and a <bndbox> too."""
    if not (name := _text(element, "name")):
        raise LabelError("the object has no <name>")
    if (count := len(element.findall("bndbox"))) != 1:
        raise LabelError(f"the object needs one <bndbox>, and has {count}")
    left, top, right, bottom = (
        number(_text(element, f"bndbox/{edge}"), f"the object's <{edge}>") for edge in ("xmin", "ymin", "xmax", "ymax")
    )
    # VOC counts pixels from 1, and includes the last.
    corners = (left - 1, top - 1, right, bottom)
    if right < corners[0] or bottom < corners[1]:
        raise LabelError(f"the object ends at ({right:g}, {bottom:g}), before its start at ({left:g}, {top:g})")
    return StatedBox(corners, name, is_difficult=flag(_text(element, "difficult"), "<difficult>"))
