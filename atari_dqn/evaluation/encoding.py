"""Streams pictures into an H.264 MP4 or a GIF, in constant memory."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from PIL import Image

from atari_dqn.runs.files import replacing

FORMATS = (".mp4", ".gif")
FASTEST_GIF = 25  # pictures a second. Of Atari's 60 that keeps every third, so sprites that flicker still show.
BT601 = 6  # FFmpeg's number for the colour matrix that OpenCV uses


def is_gif(path: Path) -> bool:
    return path.suffix.lower() == ".gif"


@contextmanager
def video_file(path: Path, rate: float) -> Iterator[Callable[[Callable[[], np.ndarray]], None]]:
    """Gives a function to call once per frame. It takes a way to draw the RGB picture, as a GIF needs only some."""
    gif = is_gif(path)
    stride = math.ceil(rate / FASTEST_GIF) if gif else 1
    options = {} if gif else {"movflags": "faststart"}  # lets a browser start before the download ends
    with replacing(path) as temporary, av.open(f"file:{temporary}", "w", options=options) as container:
        stream: Any = container.add_stream("gif" if gif else "libx264", Fraction(rate / stride).limit_denominator(1001))
        codec, numbers = stream.codec_context, count()
        codec.pix_fmt = "pal8" if gif else "yuv420p"
        if not gif:
            codec.options, codec.colorspace = {"preset": "superfast", "crf": "20"}, BT601

        def add(draw: Callable[[], np.ndarray]) -> None:
            number, skipped = divmod(next(numbers), stride)
            if not skipped:
                frame = _with_palette(draw()) if gif else _as_yuv(draw())
                if not number:
                    codec.width, codec.height = frame.width, frame.height
                frame.pts = number
                container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode())


def _as_yuv(picture: np.ndarray) -> av.VideoFrame:
    height, width = picture.shape[:2]
    even = cv2.copyMakeBorder(picture, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
    return av.VideoFrame.from_ndarray(np.asarray(cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420), np.uint8), "yuv420p")


def _with_palette(picture: np.ndarray) -> av.VideoFrame:
    """Exact up to 256 colours, which covers any Atari screen."""
    image = Image.fromarray(picture).quantize(256, Image.Quantize.MAXCOVERAGE)
    colours = np.reshape(image.getpalette() or [], (-1, 3))
    argb = np.full((256, 4), 255, np.uint8)
    argb[: len(colours), 1:] = colours
    return av.VideoFrame.from_ndarray((np.asarray(image), argb), "pal8")
