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
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive; save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"%PDF-": "a PDF, not text",
}


def display_name(path: str | os.PathLike[str]) -> str:
    return "standard input" if os.fspath(path) == "-" else os.fspath(path)


def read_text(path: str | os.PathLike[str], *, limit: int) -> str:
    """The text of a file, or of standard input for `-`. It may be gzipped; `limit` bytes holds for both forms."""
    name = display_name(path)
    try:
        if os.fspath(path) == "-":
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with Path(path).open("rb") as file:
                check_size(os.fstat(file.fileno()).st_size, name, limit)
                data = file.read(limit + 1)
    except OSError as error:
        raise BursarError(f"cannot read {name}: {error.strerror or error}") from error
    return decode(data, name, limit=limit)


def decode(data: bytes, name: str, *, limit: int) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252 as text, with no byte order mark and every line ending in `\\n`."""
    check_size(len(data), name, limit)
    if data.startswith(b"\x1f\x8b"):
        data = _gunzip(data, name, limit)
    for magic, what in _NOT_TEXT.items():
        if data.startswith(magic):
            raise BursarError(f"{name} is {what}")
    import chardet

    content = data.rstrip(b"\x1a")  # Old programs end a file with Ctrl-Z.
    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)
    encoding = (found["encoding"] or "utf-8").upper()
    try:
        text = data.decode(encoding, "strict" if encoding.startswith(("UTF-16", "UTF-32")) else "replace")
    except UnicodeDecodeError as error:
        raise BursarError(f"{name} starts as {encoding} but is damaged at byte {error.start}") from error
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    if "\0" in text:
        raise BursarError(f"{name} is not a text file")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def check_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise BursarError(f"{name} is larger than the limit of {limit / MIB:g} MiB")


def quoted(value: object, width: int = 60) -> str:
    """Someone's text, made fit for a message: quoted, short, and with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= width else text[:width] + "...")


def _gunzip(data: bytes, name: str, limit: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            # Seeking keeps nothing, so a small file that unpacks past the limit is refused in little memory.
            check_size(size := file.seek(limit + 1), f"{name}, unpacked,", limit)
            file.rewind()
            return file.read(size)
    except (OSError, EOFError, zlib.error) as error:
        raise BursarError(f"{name} is a damaged gzip file: {error}") from error
