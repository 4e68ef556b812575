"""DNG files of any picture, which LibRaw, darktable and RawTherapee all open."""

import io

import numpy as np
import tifffile
from PIL import Image

from tilt_keras.photos.geometry import oriented

XYZ_TO_SRGB = (3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.2040, 1.0570)
WHITE = 16383
D65 = 21
# Orientations 6 and 8 undo each other, and every other undoes itself.
UNDOING = {6: 8, 8: 6}


def write_dng(file, picture, orientation=1, preview=None, taken="2024:05:01 12:00:00", xmp=b""):
    """A Bayer mosaic of a PIL image, which a developer shows as `picture` once it has applied the EXIF `orientation`.

    `preview` is another PIL image, as it is to be shown, or True for the same. By default there is only a thumbnail.
    """

    def stored(image):
        return np.ascontiguousarray(oriented(np.asarray(image.convert("RGB")), UNDOING.get(orientation, orientation)))

    levels = np.arange(256) / 255
    linear = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    colours = np.round(WHITE * linear).astype(np.uint16)[stored(picture)]
    mosaic = colours[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = colours[::2, ::2, 0], colours[1::2, 1::2, 2]
    if preview is None:
        (preview := picture.copy()).thumbnail((96, 96))
    small = stored(picture if preview is True else preview)
    Image.fromarray(small).save(jpeg := io.BytesIO(), "JPEG", quality=92, subsampling="4:2:0")
    camera = [
        (271, "s", 0, "Drawn"),  # Make
        (272, "s", 0, "Camera"),  # Model
        (274, "H", 1, orientation),
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50707, "B", 4, (1, 1, 0, 0)),  # DNGBackwardVersion
        (50708, "s", 0, "Drawn Camera"),  # UniqueCameraModel
        (50721, "2i", 9, [part for value in XYZ_TO_SRGB for part in (round(value * 10_000), 10_000)]),  # ColorMatrix1
        (50728, "2I", 3, (1, 1) * 3),  # AsShotNeutral
        (50778, "H", 1, D65),  # CalibrationIlluminant1
        *[(700, "B", len(xmp), xmp)] * bool(xmp),
    ]
    sensor = [
        (33421, "H", 2, (2, 2)),  # CFARepeatPatternDim
        (33422, "B", 4, (0, 1, 1, 2)),  # CFAPattern
        (50714, "H", 1, 0),  # BlackLevel
        (50717, "H", 1, WHITE),  # WhiteLevel
    ]
    with tifffile.TiffWriter(file) as dng:
        layout = {"shape": small.shape, "dtype": np.uint8, "rowsperstrip": len(small), "subfiletype": 1, "subifds": 1}
        coding = {"compression": "jpeg", "photometric": "ycbcr", "subsampling": (2, 2)}
        dng.write(iter([jpeg.getvalue()]), **layout, **coding, datetime=taken, extratags=camera, metadata=None)
        dng.write(mosaic, photometric="cfa", subfiletype=0, extratags=sensor, metadata=None)
    return file
