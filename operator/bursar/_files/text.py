"""From a file or standard input to text, whatever program saved it."""

import gzip
import io
import os
import sys
import zlib
from pathlib import Path

from bursar._errors import BursarError

MIB = 1024 * 1024

# A short file looks like many a legacy encoding, so only these are considered.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def display_name(path: str | os.PathLike[str]) -> str:
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)


def read_text(path: str | os.PathLike[str], *, limit: int) -> str:
    return decode(_read(path, limit), display_name(path), limit=limit)


def read_bytes(path: str | os.PathLike[str], *, limit: int) -> bytes:
    """Of a file, or of standard input for `-`. It may be gzipped; `limit` holds for both forms."""
    return _unpacked(_read(path, limit), display_name(path), limit)


def decode(data: bytes, name: str, *, limit: int) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252 as text, with no byte order mark and every line ending in `\\n`."""
    import chardet  # Slow to import.

    data = _unpacked(data, name, limit)
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    if encoding is None or "\0" in (text := io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace").read()):
        raise BursarError(f"{name} is not a text file: remove any control characters, or save the sheet as CSV")
    return text


def check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise BursarError(f"{name} is larger than the limit of {limit / MIB:g} MiB")


def quoted(value: object, width: int = 60) -> str:
    """Someone's text, made fit for a message: quoted, short, and with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= width else text[:width] + "...")


def _read(path: str | os.PathLike[str], limit: int) -> bytes:
    try:
        if os.fspath(path) == "-":
            return sys.stdin.buffer.read(limit + 1)
        with Path(path).open("rb") as file:
            check_size(os.fstat(file.fileno()).st_size, os.fspath(path), limit)
            return file.read(limit + 1)
    except OSError as error:
        raise BursarError(f"cannot read {display_name(path)}: {error.strerror or error}") from error


def _unpacked(data: bytes, name: str, limit: int) -> bytes:
    check_size(len(data), name, limit)
    if not data.startswith(b"\x1f\x8b"):
        return data
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            # Seeking keeps nothing, so a small file that unpacks past the limit is refused in little memory.
            check_size(size := file.seek(limit + 1), f"{name}, unpacked,", limit)
            file.rewind()
            return file.read(size)
    except (OSError, EOFError, zlib.error) as error:
        raise BursarError(f"{name} is a damaged gzip file: {error}") from error
