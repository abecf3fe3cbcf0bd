"""A price table in a file."""

import contextlib
import os
import re
from pathlib import Path

from bursar._errors import BursarError
from bursar._files.documents import load_documents
from bursar._files.text import MIB, display_name, read_text
from bursar._pricing.formats import aws_offers
from bursar._pricing.formats.config_map import read_config_map
from bursar._pricing.formats.detection import MAX_SIZE, checked, parse_table
from bursar._pricing.table import Table

_IS_CONFIG_MAP = re.compile(r"""^kind: *["']?ConfigMap\b|"kind": *"ConfigMap\"""", re.MULTILINE)
# `kubectl apply` keeps a copy of the object in an annotation, and annotations hold 256 KiB in all.
_MOST_APPLIED = 256 * 1024 - 1024


def read_table(path: str | os.PathLike[str]) -> Table:
    name = display_name(path)
    if _is_large_offer_file(Path(path)):
        stream = aws_offers.OfferStream(name)
        with Path(path).open("rb") as file:
            while chunk := file.read(MIB):
                stream.feed(chunk)
        return checked(stream.finish(), name)
    text = read_text(path, limit=MAX_SIZE)
    if _IS_CONFIG_MAP.search(text):
        return _read_manifest(text, name)
    table = parse_table(text, name)
    if len(text.encode()) + text.count("\n") + text.count('"') > _MOST_APPLIED:
        table.notes.append(
            "over 256 KiB is too large for plain `kubectl apply` of a ConfigMap: use `kubectl apply --server-side`, "
            "gzip a table over 1 MiB first, or give the source a `url`"
        )
    return table


def _is_large_offer_file(path: Path) -> bool:
    with contextlib.suppress(OSError):  # read_text has the message for it.
        if path.stat().st_size > MIB:
            with path.open("rb") as file:
                return aws_offers.START in file.read(32)
    return False


def _read_manifest(text: str, name: str) -> Table:
    tables: list[Table] = []
    for document in load_documents(text, name):
        match document:
            case {"kind": "ConfigMap", "metadata": {"name": str()}, "data": dict()}:
                tables += read_config_map(document | {"binaryData": None}).values()
    if len(tables) != 1:
        raise BursarError(f"{name} holds {len(tables)} price tables under the `data` of ConfigMaps; give one")
    return tables[0]
