"""Reads a video's frames with their own timestamps, notices a cut or damaged file, and writes a drawn copy."""

import stat
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from tilt_keras.core.errors import TiltError

# Only files that hold their own frames. A playlist under a video's name could name other files, or a server.
CONTAINERS = "asf,avi,dv,flv,matroska,mov,mpeg,mpegts,mxf,ogg,h264,hevc,m4v,mpegvideo"
UNKNOWN_FORMAT = "not a video in a known format, or cut short before its index"
# A whole file's stated length can exceed its packets' by rounding, and by the last frame's duration.
LENGTH_SLACK_S = 0.25
# Frames of some AVI and MPEG files carry one another's timestamps, but not from this far away.
LARGEST_STEP_BACK_S = 1
USUAL_RATE = 25
# AVCHD cameras put four bytes before each packet, and broadcasts put 16 after it.
TRANSPORT_PACKET_BYTES = (188, 192, 204)
TICKS_PER_S = 90_000
SHORTEST_FRAME_S = 0.001
# FFmpeg's numbers for the colour matrix and range that it converts to. Players would guess another for HD.
BT_601, LIMITED_RANGE = 6, 1


class VideoError(TiltError):
    """One video cannot be read, or not all of it. The message leaves naming the file to the caller."""


@dataclass(frozen=True)
class Frame:
    """Its pixels are converted only when asked for.

    Attributes:
        time_s: Since the video's first frame.
        rate: The video's usual frames a second.
        size: The first frame's width and height as a player stretches and turns it, which all frames are given.
        turns: Counter-clockwise quarter turns from the stored frame.
    """

    decoded: av.VideoFrame
    time_s: float
    rate: Fraction
    size: tuple[int, int]
    turns: int

    def image(self) -> Image.Image:
        return Image.fromarray(self.pixels(self.size, "rgb24"))

    def pixels(self, size: tuple[int, int], pixel_format: str) -> np.ndarray:
        width, height = size[::-1] if self.turns % 2 else size
        stored = self.decoded.to_ndarray(width=width, height=height, format=pixel_format, interpolation="AREA")
        return np.ascontiguousarray(np.rot90(stored, self.turns))


def read_frames(file: Path) -> Generator[Frame, None, None]:
    """Every frame, with rising times. A damaged video gives what it has, and then raises `VideoError`."""
    with _open(file) as container:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise VideoError("it has no pictures in a known codec")
        stream.codec_context.thread_type = "AUTO"
        rate = Fraction(float(stream.guessed_rate or USUAL_RATE)).limit_denominator(1001)
        yield from _Reading(file, container, stream, rate, float(stream.time_base or 0)).frames()


def _open(file: Path) -> InputContainer:
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            raise VideoError("not a regular file")
        file.open("rb").close()
    except OSError as error:
        raise VideoError(error.strerror) from error
    try:
        # FFmpeg takes no absolute path for a URL.
        return av.open(file.absolute(), container_options={"format_whitelist": CONTAINERS}, metadata_errors="ignore")
    except av.FFmpegError as error:
        raise VideoError(UNKNOWN_FORMAT) from error


@dataclass
class _Reading:
    """One pass through a file. `end_s` is the latest time in any of its streams, on the file's own clock."""

    file: Path
    container: InputContainer
    stream: av.VideoStream
    rate: Fraction
    tick_s: float
    time_s: float = 0.0
    longest_frame_s: float = 0.0
    end_s: float = 0.0
    damage_s: float | None = None
    ends_in_a_packet: bool = False

    def frames(self) -> Iterator[Frame]:
        first, start_s = None, 0.0
        for decoded in self._decoded():
            # AVI stores no times of showing, and frames come out of the decoder in the order of the other times.
            stamp = decoded.dts if self.container.format.name == "avi" else decoded.pts
            stated_s = None if stamp is None else stamp * self.tick_s
            if first is None:
                first, start_s = self._first_frame(decoded), stated_s or 0.0
                yield first
                continue
            time_s = self.time_s + 1 / self.rate if stated_s is None else stated_s - start_s
            if time_s < self.time_s - LARGEST_STEP_BACK_S:
                raise VideoError(f"its timestamps stop or jump back at {self.time_s:.1f} s")
            self.longest_frame_s = max(self.longest_frame_s, time_s - self.time_s)
            self.time_s = max(time_s, self.time_s + SHORTEST_FRAME_S)
            yield Frame(decoded, self.time_s, self.rate, first.size, first.turns)
        if first is None:
            raise VideoError("no frame of it decodes")
        if self._is_cut_short():
            raise VideoError(f"cut short at {self.time_s:.1f} s")
        if self.damage_s is not None:
            raise VideoError(f"damaged at {self.damage_s:.1f} s")

    def _first_frame(self, decoded: av.VideoFrame) -> Frame:
        size = max(1, round(decoded.width * float(self.stream.sample_aspect_ratio or 1))), decoded.height
        turns = round(decoded.rotation / 90) % 4
        return Frame(decoded, 0.0, self.rate, size[::-1] if turns % 2 else size, turns)

    def _decoded(self) -> Iterator[av.VideoFrame]:
        try:
            for packet in self.container.demux():
                if packet.size and (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    self.end_s = max(self.end_s, float((stamp + (packet.duration or 0)) * packet.time_base))
                    self.ends_in_a_packet = packet.is_corrupt
                if packet.size and packet.stream_index == self.stream.index:
                    yield from self._decode(packet)
        except av.FFmpegError:
            self._note_damage()
        yield from self._decode(None)

    def _decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            frames = self.stream.decode(packet)
        except av.FFmpegError:
            self._note_damage()
            return []
        if any(frame.is_corrupt for frame in frames):
            self._note_damage()
        return frames

    def _note_damage(self) -> None:
        self.damage_s = self.time_s if self.damage_s is None else self.damage_s

    def _is_cut_short(self) -> bool:
        """To FFmpeg, such a file simply ends. Sound may run on after the pictures, so all streams count."""
        kind, stated_s = self.container.format.name, (self.container.duration or 0) / av.time_base
        if kind == "avi":  # FFmpeg shortens the duration to fit the file, and leaves the number of frames
            stated_s = self.stream.frames * self.tick_s
        return (
            self.ends_in_a_packet
            or self.end_s + self.longest_frame_s + LENGTH_SLACK_S < stated_s
            or (kind == "asf" and not stated_s)  # FFmpeg drops the duration of a file that lacks its stated size
            or (kind == "mpegts" and all(self.file.stat().st_size % size for size in TRANSPORT_PACKET_BYTES))
        )


class VideoWriter:
    """H.264 in MP4, which every player and browser shows. Frames keep their times. It has no sound or metadata."""

    def __init__(self, file: Path) -> None:
        self._stack = ExitStack()
        self._container = self._stack.enter_context(av.open(file.absolute(), "w", format="mp4"))
        self._stream: av.VideoStream | None = None

    def add(self, image: Image.Image, time_s: float, rate: Fraction) -> None:
        if self._stream is None:
            self._stream = self._container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "21"})
            codec = self._stream.codec_context
            codec.width, codec.height = (side + side % 2 for side in image.size)
            codec.pix_fmt, codec.time_base = "yuv420p", Fraction(1, TICKS_PER_S)
            codec.colorspace, codec.color_range = BT_601, LIMITED_RANGE
            self._stack.callback(self._encode, None)
        codec = self._stream.codec_context
        picture = av.VideoFrame.from_image(image).reformat(codec.width, codec.height, codec.pix_fmt)
        picture.pts, picture.time_base = round(time_s * TICKS_PER_S), codec.time_base
        self._encode(picture)

    def close(self) -> None:
        self._stack.close()

    def _encode(self, picture: av.VideoFrame | None) -> None:
        assert self._stream
        self._container.mux(self._stream.encode(picture))
