"""A HEIC or AVIF file as boxes (ISO 14496-12) that hold items with properties and references (ISO 23008-12).

It is read and written without decoding.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

REBUILT = (b"pitm", b"iinf", b"iloc", b"iref", b"iprp", b"idat")


class Box(NamedTuple):
    name: bytes
    body: bytes

    def __bytes__(self) -> bytes:
        return (len(self.body) + 8).to_bytes(4) + self.name + self.body


class Property(NamedTuple):
    box: Box
    is_essential: bool = False


class Reference(NamedTuple):
    kind: bytes
    source: int
    targets: list[int]


@dataclass
class Item:
    kind: bytes
    description: bytes  # its name, and for some kinds a content type
    flags: int = 0
    data: bytes = b""
    is_inline: bool = False  # stored in the meta box, as a grid's few bytes are
    properties: list[Property] = field(default_factory=list)

    def bodies(self, name: bytes) -> list[bytes]:
        return [box.body for box, _ in self.properties if box.name == name]


@dataclass
class Container:
    brands: bytes = b""
    primary: int = 0
    items: dict[int, Item] = field(default_factory=dict)
    references: list[Reference] = field(default_factory=list)
    other_meta: list[Box] = field(default_factory=list)
    extras: list[tuple[int, bytes]] = field(default_factory=list)  # other top-level boxes, with their positions

    def targets(self, source: int, kind: bytes) -> list[int]:
        return [one for link in self.references if link[:2] == (kind, source) for one in link.targets]

    def sources(self, target: int, *kinds: bytes) -> list[int]:
        return [link.source for link in self.references if link.kind in kinds and target in link.targets]

    def with_tiles(self) -> list[Item]:
        """The primary item, then the items that it is put together from."""
        numbers = [self.primary, *self.targets(self.primary, b"dimg")]
        return [self.items[number] for number in numbers if number in self.items]


def parse_container(content: bytes) -> Container:
    container, end = Container(), 0
    for name, start, body, end in _box_spans(content):
        if name == b"ftyp":
            container.brands = content[body:end]
        elif name == b"meta":
            _parse_meta(container, _parse_boxes(content[body + 4 : end]), content)
        elif name not in (b"mdat", b"free", b"skip"):
            container.extras.append((start, content[start:end]))
    if content[end:].strip(b"\0") and content[end + 4 : end + 8] != b"mdat":
        container.extras.append((end, content[end:]))
    return container


def container_file(container: Container) -> bytes:
    """All but the extras."""
    start = bytes(Box(b"ftyp", container.brands))
    data_position = len(start) + len(_meta(container, 0)) + 8
    data = b"".join(item.data for item in container.items.values() if not item.is_inline)
    return start + _meta(container, data_position) + bytes(Box(b"mdat", data))


class _Reader:
    """Big-endian numbers, one after another."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def number(self, size: int) -> int:
        self.position += size
        if self.position > len(self.data):
            raise ValueError("a box ends too early")
        return int.from_bytes(self.data[self.position - size : self.position])


def _box_spans(data: bytes) -> Iterator[tuple[bytes, int, int, int]]:
    """Each box's name, start, start of body, and end. Stops at bytes that are no box."""
    start = 0
    while start + 8 <= len(data):
        size, body = int.from_bytes(data[start : start + 4]), start + 8
        if size == 1:
            size, body = int.from_bytes(data[body : body + 8]), body + 8
        end = start + size if size else len(data)
        if not body <= end <= len(data):
            return
        yield data[start + 4 : start + 8], start, body, end
        start = end


def _parse_boxes(data: bytes) -> list[Box]:
    return [Box(name, data[body:end]) for name, _, body, end in _box_spans(data)]


def _full_box(name: bytes, version: int, body: bytes, flags: int = 0) -> bytes:
    return bytes(Box(name, bytes([version]) + flags.to_bytes(3) + body))


def _parse_meta(container: Container, boxes: list[Box], content: bytes) -> None:
    container.other_meta = [box for box in boxes if box.name not in REBUILT]
    bodies = dict(boxes)
    container.primary = int.from_bytes(bodies.get(b"pitm", b"")[4:])
    listing = bodies.get(b"iinf", bytes(6))
    for _, body in _parse_boxes(listing[8 if listing[0] else 6 :]):
        reader = _Reader(body)
        version, flags = reader.number(1), reader.number(3)
        number, _protection = reader.number(4 if version > 2 else 2), reader.number(2)
        container.items[number] = Item(reader.number(4).to_bytes(4), body[reader.position :], flags)
    links = bodies.get(b"iref", bytes(4))
    for kind, body in _parse_boxes(links[4:]):
        reader, size = _Reader(body), 4 if links[0] else 2
        source = reader.number(size)
        container.references.append(Reference(kind, source, [reader.number(size) for _ in range(reader.number(2))]))
    if b"iloc" in bodies:
        _parse_locations(container, _Reader(bodies[b"iloc"]), (content, bodies.get(b"idat", b"")))
    property_boxes = _parse_boxes(bodies.get(b"iprp", b""))
    shared = _parse_boxes(dict(property_boxes).get(b"ipco", b""))
    for name, body in property_boxes:
        if name == b"ipma":
            _parse_associations(container, _Reader(body), shared)


def _parse_locations(container: Container, reader: _Reader, stores: tuple[bytes, bytes]) -> None:
    version, _flags = reader.number(1), reader.number(3)
    offset_size, length_size = divmod(reader.number(1), 16)
    base_size, index_size = divmod(reader.number(1), 16)
    number_size = 4 if version == 2 else 2
    for _ in range(reader.number(number_size)):
        item = container.items[reader.number(number_size)]
        method = reader.number(2) & 15 if version else 0
        _file, base, store = reader.number(2), reader.number(base_size), stores[method]
        item.is_inline = method == 1
        for _ in range(reader.number(2)):
            reader.number(index_size if version else 0)
            start, length = base + reader.number(offset_size), reader.number(length_size)
            if start + length > len(store):
                raise ValueError("an item lies past the end of the file")
            item.data += store[start : start + length if length else None]


def _parse_associations(container: Container, reader: _Reader, shared: list[Box]) -> None:
    version, flags = reader.number(1), reader.number(3)
    size = 2 if flags & 1 else 1
    for _ in range(reader.number(4)):
        item = container.items[reader.number(4 if version else 2)]
        for _ in range(reader.number(1)):
            is_essential, index = divmod(reader.number(size), 1 << 8 * size - 1)
            if index:
                item.properties.append(Property(shared[index - 1], bool(is_essential)))


def _meta(container: Container, data_position: int) -> bytes:
    items = container.items
    count = len(items).to_bytes(2)
    descriptions = b"".join(
        _full_box(b"infe", 2, struct.pack(">H2x", number) + item.kind + item.description, item.flags)
        for number, item in items.items()
    )
    links = b"".join(
        bytes(Box(kind, struct.pack(f">HH{len(targets)}H", source, len(targets), *targets)))
        for kind, source, targets in container.references
    )
    locations, positions = [], [data_position, 0]
    for number, item in items.items():
        if item.data:
            locations.append(
                struct.pack(">HH2xHII", number, item.is_inline, 1, positions[item.is_inline], len(item.data))
            )
            positions[item.is_inline] += len(item.data)
    inline = b"".join(item.data for item in items.values() if item.is_inline)
    parts = [
        *(bytes(box) for box in container.other_meta if box.name != b"grpl"),
        _full_box(b"pitm", 0, container.primary.to_bytes(2)),
        _full_box(b"iinf", 0, count + descriptions),
        _full_box(b"iref", 0, links) if links else b"",
        _properties(items),
        bytes(Box(b"idat", inline)) if inline else b"",
        _full_box(b"iloc", 1, b"\x44\0" + len(locations).to_bytes(2) + b"".join(locations)),
        *(bytes(box) for box in container.other_meta if box.name == b"grpl"),
    ]
    return _full_box(b"meta", 0, b"".join(parts))


def _properties(items: dict[int, Item]) -> bytes:
    shared = list(dict.fromkeys(box for item in items.values() for box, _ in item.properties))
    size = 2 if len(shared) > 127 else 1
    rows = [
        struct.pack(">HB", number, len(item.properties))
        + b"".join((flag << 8 * size - 1 | shared.index(box) + 1).to_bytes(size) for box, flag in item.properties)
        for number, item in sorted(items.items())
        if item.properties
    ]
    associations = _full_box(b"ipma", 0, len(rows).to_bytes(4) + b"".join(rows), flags=size - 1)
    return bytes(Box(b"iprp", bytes(Box(b"ipco", b"".join(map(bytes, shared)))) + associations))
