"""Sound, as 16-bit WAV."""

from __future__ import annotations

import io
import wave
from typing import Any

import numpy as np
from tensorboardX.proto.summary_pb2 import Summary

from ..tfevents import encoding
from ..tfevents.contents import Kind
from . import ranges
from .base import MAX_MEDIA_BYTES, Note, Value, on_host, shape_error


class Audio(Value):
    """A mono or stereo clip.

    Args:
        data: An array or Variable of shape (T,), (C, T) or (T, C) with C 1 or 2, or a function
            that returns one. Floats span -1..1 and integers are 16-bit; the rest is clipped.
        sample_rate: Samples a second.
        value_range: The values of full scale, where they are others.

    Example::

        chainer_tb.report({"speech": chainer_tb.Audio(wave, sample_rate=16000)})
    """

    _kind = Kind.AUDIO

    def __init__(
        self, data: Any, sample_rate: int = 44100, *, value_range: tuple[float, float] | None = None
    ) -> None:
        self._value_range = value_range
        self._data = data
        self._sample_rate = sample_rate

    def _encode(self, tag: str, note: Note) -> bytes:
        if not self._sample_rate >= 1:
            raise ValueError(f"sample_rate must be at least 1, not {self._sample_rate!r}")
        data = on_host(self._data, most=MAX_MEDIA_BYTES // 2)
        if data.ndim not in (1, 2) or not data.size or (data.ndim == 2 and min(data.shape) > 2):
            raise shape_error("data", data.shape, "(T,), (C, T) or (T, C), with C 1 or 2")
        frames = data.reshape(len(data), -1).astype(np.float32)
        if data.ndim == 2 and len(frames) <= frames.shape[1]:
            frames = frames.T
        is_float = data.dtype.kind == "f"
        low, high = ranges.checked(self._value_range, (-1, 1) if is_float else (-32768, 32767))
        ranges.note_clipping([frames], (low, high), note)
        if (low, high) != (-32768, 32767):
            centred = np.nan_to_num((frames - (low + high) / 2) * (2 / (high - low)))
            frames = np.clip(centred, -1, 1) * 32767
        frames = np.rint(np.nan_to_num(frames))
        buffer = io.BytesIO()
        with wave.open(buffer, "wb") as file:
            file.setnchannels(frames.shape[1])
            file.setsampwidth(2)
            file.setframerate(self._sample_rate)
            file.writeframes(np.clip(frames, -32768, 32767).astype(np.int16).tobytes())
        audio = Summary.Audio(
            sample_rate=self._sample_rate,
            num_channels=frames.shape[1],
            length_frames=len(frames),
            encoded_audio_string=buffer.getvalue(),
            content_type="audio/wav",
        )
        return encoding.summary_body(Summary.Value(tag=tag, audio=audio))
