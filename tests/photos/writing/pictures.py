"""Small pictures and metadata to turn, and an independent idea of what should come out."""

import io
import struct

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps
from PIL.ExifTags import IFD, Base

from tilt_keras.photos.geometry import levelling

pillow_heif.register_heif_opener()

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
MAKER_NOTE = b"Maker\0" + bytes(range(60))
GOOGLE = "http://ns.google.com/photos/1.0"


def scene(width=96, height=64):
    """Smooth, with a different wave in each channel, so that any flip, turn or channel swap shows."""
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(x / 9 + y / 23), np.cos(y / 7 - x / 31), np.sin((x + 2 * y) / 17 + 1)]
    return Image.fromarray((128 + 90 * np.dstack(waves)).astype(np.uint8))


def deep_scene(channels, bits=16):
    """Ramps, which interpolation reproduces, in steps far finer than 8 bits can hold."""
    y, x = np.mgrid[:64, :96]
    ramps = [20_000 + 9_000 * channel + (37 - 11 * channel) * x + 23 * y for channel in range(channels)]
    return np.dstack(ramps).astype(np.uint16) >> (16 - bits)


def encoded(image, format_name, **options):
    buffer = io.BytesIO()
    image.save(buffer, format_name, **options)
    return buffer.getvalue()


def opened(content):
    return Image.open(io.BytesIO(content))


def shown(content):
    return ImageOps.exif_transpose(opened(content))


def turned_by_pillow(image, turn_deg):
    width, height = levelling(*image.size, turn_deg).size
    cos, sin = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
    shift_x = (image.width - cos * width + sin * height) / 2
    shift_y = (image.height - sin * width - cos * height) / 2
    inverse = (cos, -sin, shift_x, sin, cos, shift_y)
    return image.transform((width, height), Image.Transform.AFFINE, inverse, Image.Resampling.BICUBIC)


def difference(first, second):
    assert np.shape(first) == np.shape(second)
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def exif(orientation=1, size=(96, 64), endian=">"):
    tags = Image.Exif()
    tags.endian = endian
    tags[Base.Make] = "Maker"
    if orientation:
        tags[Base.Orientation] = orientation
    tags[IFD.Exif] = {Base.ExifImageWidth: size[0], Base.ExifImageHeight: size[1], Base.MakerNote: MAKER_NOTE}
    tags[IFD.GPSInfo] = {1: "N"}
    return tags.tobytes()


def with_thumbnail(block, thumbnail):
    data = bytearray(block[6:])
    data += bytes(len(data) % 2)
    struct.pack_into(">I", data, 10 + 12 * int.from_bytes(data[8:10]), len(data))
    directory = struct.pack(">H HHII HHII I", 2, 0x201, 4, 1, len(data) + 30, 0x202, 4, 1, len(thumbnail), 0)
    return block[:6] + data + directory + thumbnail


def xmp(attributes="", elements=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" xmlns:exif="http://ns.adobe.com/exif/1.0/" '
        f'xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4" {attributes}>{elements}'
        "</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def segment(marker, payload):
    return bytes((0xFF, marker)) + (len(payload) + 2).to_bytes(2) + payload
