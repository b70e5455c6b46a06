"""What a parser of arguments returned, with the settings files as they were at that moment.

A launcher may write the next trial's file while this trial loads its data. This imports no NumPy,
since a script may set its environment variables after parsing.
"""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any, Iterator, NamedTuple

#: A larger file holds data, such as annotations, and would take long to parse.
MAX_FILE_BYTES = 1_000_000
_SUFFIXES = (".json", ".yaml", ".yml")


class Parse(NamedTuple):
    #: The words that the parser was given. None stands for the command line.
    words: Any
    #: The parser's own dict, so what the script changes later shows.
    values: dict[str, Any]
    #: The words that it did not know.
    rest: list[str]
    #: The working directory.
    folder: Path
    files: dict[Path, bytes | OSError]

    @classmethod
    def of(cls, words: Any, values: dict[str, Any], rest: list[str]) -> Parse:
        parse = cls(words, values, list(rest), Path.cwd(), {})
        for value in list(values.values()):
            for path in parse.paths_in(value):
                parse.read(path)
        return parse

    def paths_in(self, value: object) -> Iterator[Path]:
        """An argument may be a path, a file that the parser has opened, or a list of those."""
        for item in value if isinstance(value, (list, tuple)) else [value]:
            path = getattr(item, "name", None) if isinstance(item, io.IOBase) else item
            if isinstance(path, (str, os.PathLike)) and str(path).lower().endswith(_SUFFIXES):
                yield self.folder / os.path.expanduser(path)

    def read(self, path: Path) -> bytes | OSError:
        """The file as it was first seen. One that is yet to be written is empty."""
        if path not in self.files:
            try:
                size = path.stat().st_size if "\0" not in str(path) and os.path.isfile(path) else 0
                if size > MAX_FILE_BYTES:
                    raise OSError(f"it has {size:,} bytes, and the limit is {MAX_FILE_BYTES:,}.")
                self.files[path] = path.read_bytes() if size else b""
            except OSError as error:
                self.files[path] = error.with_traceback(None)
        return self.files[path]
