"""JSON and YAML, as plain JSON values, within limits on nesting and aliases."""

import re
from collections.abc import Callable, Hashable
from typing import Any

import msgspec
import yaml

from bursar._errors import BursarError
from bursar._files.text import MIB, quoted

MAX_DEPTH = 100
MAX_ALIASED_VALUES = 100_000
MAX_YAML_SIZE = 32 * MIB
_HINTS = {
    r"^ *\t": "indent with spaces, not tabs",
    r"\xa0": "it has no-break spaces, as text copied from a web page does",
    r"\A\s*```": "remove the ``` lines around it",
}
_JSON = msgspec.json.Decoder()


def load_documents(text: str, name: str) -> list[Any]:
    """Each non-empty document of a YAML stream, or each of the JSON values that follow one another in the text."""
    if not re.match(r"\s*[\[{]", text):
        return _load_yaml(text, name)
    try:
        return load_json_values(text, name)
    except _MalformedJSON as not_json:
        # YAML's flow style starts as JSON does. A large file is surely damaged JSON, and slow to find so as YAML.
        if len(text) > MIB:
            raise
        try:
            return _load_yaml(text, name)
        except _MalformedYAML:
            raise not_json from None


def load_json_values(text: str, name: str) -> list[Any]:
    return _load_json(_JSON.decode_lines, text, name)


def load_json(data: str | bytes, name: str) -> Any:
    return _load_json(lambda data: [_JSON.decode(data)], data, name)[0]


def _load_json(decode: Callable[[str | bytes], list[Any]], data: str | bytes, name: str) -> list[Any]:
    try:
        values = decode(data)
    except RecursionError as error:
        raise _too_deep(name) from error
    except (msgspec.DecodeError, UnicodeError) as error:
        cause, _, offset = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
        raw = data.encode(errors="replace") if isinstance(data, str) else data
        line = raw.count(b"\n", 0, int(offset.rstrip(")") or len(raw))) + 1
        raise _MalformedJSON(f"{name}, line {line}: not valid JSON: {cause}") from error
    level = [value for value in values if isinstance(value, dict | list)]
    for _ in range(MAX_DEPTH):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) is dict or type(inner) is list
        ]
    if level:
        raise _too_deep(name)
    return values


class _MalformedJSON(BursarError):
    pass


class _MalformedYAML(BursarError):
    pass


class _Loader(yaml.CSafeLoader):
    """Builds only what JSON can hold, as Kubernetes does: dates stay text, and so do keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen: set[str] = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key must be text", problem_mark=key.start_mark)
            if key.value in seen and key.value != "<<":
                raise yaml.MarkedYAMLError(problem=f"{quoted(key.value)} is given twice", problem_mark=key.start_mark)
            seen.add(key.value)
        # Merged in here, so that the mapping that is merged from stays as it was written.
        mapping: dict[Hashable, Any] = {}
        for key, value in node.value:
            if key.tag != "tag:yaml.org,2002:merge":
                mapping[key.value] = self.construct_object(value, deep=True)
                continue
            merged = self.construct_object(value, deep=True)
            for other in merged if isinstance(merged, list) else [merged]:
                mapping = other | mapping
        return mapping

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return str(self.construct_scalar(node))

    def refuse(self, node: yaml.Node) -> None:
        raise yaml.MarkedYAMLError(problem=f"JSON cannot hold a {node.tag}", problem_mark=node.start_mark)

    def construct_integer(self, node: yaml.ScalarNode) -> int | str:
        # YAML 1.1 reads 1:30 as 90; Kubernetes does not.
        return str(node.value) if ":" in node.value else self.construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_integer)
for _tag in ("timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_text)
for _tag in ("set", "omap", "pairs"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.refuse)


def _load_yaml(text: str, name: str) -> list[Any]:
    if len(text) > MAX_YAML_SIZE:
        raise BursarError(f"{name} is larger than the limit of {MAX_YAML_SIZE // MIB} MiB for YAML; use JSON")
    try:
        _check_limits(text, name)
        return [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in (error.problem or ""):
            raise _too_deep(name) from error
        where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = next((f"; {hint}" for sign, hint in _HINTS.items() if re.search(sign, text, re.MULTILINE)), "")
        raise _MalformedYAML(f"{name}{where}: not valid YAML: {(error.problem or '')[:200]}{hint}") from error
    except (yaml.YAMLError, ValueError, LookupError, TypeError, OverflowError) as error:
        # PyYAML lets Python's own errors out when a value does not suit its tag, as in `!!int x`.
        raise _MalformedYAML(f"{name}: not valid YAML: {' '.join(str(error).split())[:200]}") from error


def _check_limits(text: str, name: str) -> None:
    """Measures the document as it would be with its aliases written out, before anything is built."""
    anchors: dict[str | None, tuple[int, int]] = {}  # values, and levels of nesting
    open_collections: list[tuple[str | None, int]] = []  # its anchor, and the count of values before it
    deepest = [0]  # the deepest level reached inside each open collection
    values = aliased = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.ScalarEvent):
            # A long string costs whoever writes it out as much as many short ones.
            size = 1 + len(event.value) // 100
            values += size
            anchors[event.anchor] = (size, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            open_collections.append((event.anchor, values))
            deepest.append(len(open_collections))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            reached = deepest.pop()
            anchors[anchor] = (values - before, reached - len(open_collections))
            deepest[-1] = max(deepest[-1], reached)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise BursarError(f"{name}: the alias {quoted(event.anchor)} is not defined, or contains itself")
            size, levels = anchors[event.anchor]
            values += size
            aliased += size
            deepest[-1] = max(deepest[-1], len(open_collections) + levels)
            if aliased > MAX_ALIASED_VALUES:
                raise BursarError(f"{name}: its aliases expand past the limit of {MAX_ALIASED_VALUES:,} values")
        if deepest[-1] > MAX_DEPTH:
            raise _too_deep(name)


def _too_deep(name: str) -> BursarError:
    return BursarError(f"{name} is nested deeper than the limit of {MAX_DEPTH} levels")
