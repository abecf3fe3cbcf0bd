"""From a file or standard input to text, whatever program saved it."""

import codecs
import gzip
import io
import os
import sys
import zlib
from pathlib import Path

from bursar._errors import BursarError

MIB = 1024 * 1024

# UTF-32's marks start with UTF-16's, so they go first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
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
    encoding = _wide_encoding(data)
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        if encoding:
            raise BursarError(f"{name} starts as {encoding.upper()} but is damaged at byte {error.start}") from error
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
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


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero half of each Latin letter.
    head = data[:256]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 > 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _gunzip(data: bytes, name: str, limit: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            unpacked = file.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise BursarError(f"{name} is a damaged gzip file: {error}") from error
    check_size(len(unpacked), f"{name}, unpacked,", limit)
    return unpacked
