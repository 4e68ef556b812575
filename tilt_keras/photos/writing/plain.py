"""BMP, PPM and GIF, which hold little besides pixels."""

import re

import cv2
import numpy as np

from tilt_keras.photos.warping import warp_array, warp_image
from tilt_keras.photos.writing.job import Job, saved

BMP_COLOUR_SPACE = slice(70, 74)
BMP_V4_HEADER_SIZE = 108
BMP_DENSITY = slice(38, 46)
SPACE = rb"(?:\s|#[^\r\n]*)+"
PPM_HEADER = re.compile(rb"P(?P<kind>[2356])%b\d+%b\d+%b(?P<white>\d+)\s" % (SPACE, SPACE, SPACE))


def turn_bmp(job: Job) -> bytes:
    turn = job.decoded_levelling()
    turned = warp_image(job.image, turn)
    has_colour_space = int.from_bytes(job.content[14:18], "little") >= BMP_V4_HEADER_SIZE
    if has_colour_space and job.content[BMP_COLOUR_SPACE][::-1] in (b"MBED", b"LINK"):
        job.left_behind.append("ICC profile")
    dpi = job.image.info.get("dpi", (0, 0))[:: -1 if turn.swaps_axes else 1]
    content = saved(turned, "BMP", dpi=dpi)
    if turned.mode != "RGBA":
        return content
    # Pillow's header does not declare the alpha channel, so that readers ignore it.
    with_alpha = bytearray(cv2.imencode(".bmp", cv2.cvtColor(np.asarray(turned), cv2.COLOR_RGBA2BGRA))[1])
    with_alpha[BMP_DENSITY] = content[BMP_DENSITY]
    return bytes(with_alpha)


def turn_ppm(job: Job) -> bytes:
    """Pillow would cut colour to 8 bits. The samples are plain numbers, so they are read directly."""
    header = PPM_HEADER.match(job.content)
    if header is None:
        return saved(warp_image(job.image, job.decoded_levelling()), "PPM")
    white, is_colour = int(header["white"]), header["kind"] in b"36"
    shape = (job.image.height, job.image.width, 3 if is_colour else 1)
    dtype, count = np.dtype(">u2" if white > 255 else "u1"), shape[0] * shape[1] * shape[2]
    if header["kind"] in b"56":
        samples = np.frombuffer(job.content, dtype, count, header.end())
        if job.content[header.end() + samples.nbytes :].strip():
            job.left_behind.append("further pages")
    else:
        samples = np.fromstring(re.sub(rb"#.*", b"", job.content[header.end() :]), np.uint16, sep=" ")[:count]
    turn = job.stored_levelling(job.image.size)
    pixels = warp_array(samples.reshape(shape), turn).clip(0, white).astype(dtype, copy=False)
    comments = b"".join(comment + b"\n" for comment in re.findall(rb"#[^\r\n]*", header[0]))
    return b"P%d\n%b%d %d\n%d\n" % (6 if is_colour else 5, comments, *turn.size, white) + pixels.tobytes()


def turn_gif(job: Job) -> bytes:
    turned = warp_image(job.image, job.decoded_levelling())
    if getattr(job.image, "is_animated", False):
        job.left_behind.append("animation")
    if b"XMP DataXMP" in job.content:
        job.left_behind.append("XMP")
    if b"ICCRGBG1012" in job.content:
        job.left_behind.append("ICC profile")
    if turned.mode in ("RGBA", "LA"):
        # A GIF's pixel is either transparent or opaque.
        turned = turned.convert("RGBA")
        turned.putalpha(turned.getchannel("A").point(lambda alpha: 255 * (alpha >= 128)))
    return saved(turned, "GIF")
