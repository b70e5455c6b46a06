"""Text, verbatim or as Markdown."""

from __future__ import annotations

import html
import re
from typing import Any, Iterable

from tensorboardX.proto.summary_pb2 import Summary

from ..._base.masking import mask_known
from ..tfevents import encoding
from ..tfevents.contents import Kind
from .base import MAX_TENSOR_BYTES, Note, Value, check_size, resolve


class Text(Value):
    """Text, shown as it is. Only a value that is known to be a credential is masked.

    Args:
        text: A string, or a function that returns one. Anything else goes through `str`.
        markdown: Renders the text as Markdown instead.

    Example::

        chainer_tb.report({"sample": chainer_tb.Text(lambda: model.generate("<s>"))})
    """

    _kind = Kind.TEXT
    _max_bytes = MAX_TENSOR_BYTES

    def __init__(self, text: Any, *, markdown: bool = False) -> None:
        self._text = text
        self._markdown = markdown

    def _encode(self, tag: str, note: Note) -> bytes:
        text = resolve(self._text)
        text = text if isinstance(text, bytes) else str(text)
        check_size("the text", len(text), MAX_TENSOR_BYTES, "characters")
        text = mask_known(
            text.decode(errors="backslashreplace") if isinstance(text, bytes) else text
        )
        # TensorBoard renders all text as Markdown. A code fence would lose tabs.
        source = text if self._markdown else f"<pre><code>{escape(text)}</code></pre>"
        return encoding.summary_body(text_value(tag, source))


def escape(text: str) -> str:
    """`text` as HTML that comes through Markdown and TensorBoard's sanitiser unchanged."""
    text = html.escape(text.replace("\r\n", "\n"), quote=False)
    # Control characters would be dropped, so they become their Unicode pictures.
    text = re.sub(r"[\x00-\x08\x0b-\x1f]", lambda found: chr(0x2400 + ord(found[0])), text)
    # Markdown expands tabs, and empties a line of spaces.
    return re.sub(r"\t|(?<=\n) (?= *\n)", lambda found: f"&#{ord(found[0])};", text)


def unescape(source: str) -> str:
    """The plain text of one of our pages."""
    return html.unescape(re.sub(r"<[^>]*>", "", source)).strip()


def table(rows: Iterable[Iterable[object]], header: Iterable[str] = ()) -> str:
    """HTML, because Markdown leaves the inside of an HTML block alone."""
    # TensorBoard breaks a word anywhere, except in <pre>. So a column is as wide as its heading.
    head = "".join(f"<th><pre>{escape(name)}</pre></th>" for name in header)
    body = ""
    for name, *cells in rows:
        values = "".join(f"<td><code>{escape(str(cell))}</code></td>" for cell in cells)
        body += f"<tr><td>{escape(str(name))}</td>{values}</tr>"
    return f"<table>{head and f'<thead><tr>{head}</tr></thead>'}<tbody>{body}</tbody></table>\n\n"


def text_value(tag: str, source: str) -> Summary.Value:
    tensor = encoding.string_tensor(encoding.valid_text(source).encode())
    return encoding.plugin_value(tag, "text", tensor)
