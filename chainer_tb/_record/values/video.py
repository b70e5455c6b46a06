"""Short clips, as animated GIFs."""

from __future__ import annotations

from typing import Any

from ..tfevents.contents import Kind
from . import pixels, ranges
from .base import Note, Value, check_size, on_host


class Video(Value):
    """A clip, or a batch of clips side by side. It plays in the Images dashboard.

    Args:
        data: An array or Variable of shape (T, C, H, W), (T, H, W) or (N, T, C, H, W), or a
            function that returns one. Floats span 0..1 and uint8 spans 0..255.
        fps: Frames a second. A GIF plays 50 at most.
        layout: Another order of axes, such as ``"THWC"``.
        value_range: The values to show as black and white. The rest is clipped.
        bgr: The channels are in BGR order.

    Example::

        chainer_tb.report({"rollout": chainer_tb.Video(frames, fps=10)})
    """

    _kind = Kind.PICTURE

    def __init__(
        self,
        data: Any,
        *,
        fps: float = 4,
        layout: str | None = None,
        value_range: tuple[float, float] | None = None,
        bgr: bool = False,
    ) -> None:
        self._data = data
        self._fps = fps
        self._layout = layout
        self._value_range = value_range
        self._bgr = bgr

    def _encode(self, tag: str, note: Note) -> bytes:
        if not self._fps > 0:
            raise ValueError(f"fps must be above 0, not {self._fps!r}")
        data = on_host(self._data, most=4 * pixels.MAX_VALUES)
        clips, _ = pixels.arrange(data, self._layout, ["THW", "TCHW", "NTCHW"], "TNHWC")
        check_size("the video", clips.size / clips.shape[-1], pixels.MAX_VALUES, "pixels")
        value_range = ranges.checked(self._value_range, pixels.usual_range(data))
        ranges.note_clipping([clips], value_range, note)
        moments = (pixels.to_bytes(moment[..., :3], value_range) for moment in clips)
        sheets = (pixels.grid(pixels.from_bgr(each) if self._bgr else each) for each in moments)
        first, *rest = map(pixels.to_pillow, sheets)
        # Browsers slow a frame of under 20 ms down to 100 ms.
        duration = max(20, round(1000 / self._fps))
        gif = pixels.save(
            first, "GIF", save_all=True, append_images=rest, duration=duration, loop=0
        )
        return pixels.image_body(tag, gif)
