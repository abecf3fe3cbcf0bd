"""The files that install bursar in a cluster."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from bursar._errors import BursarError

_IMAGE = re.compile(r"[A-Za-z0-9][\w.:/@+-]*", re.ASCII)
_ENVIRONMENT = "\n          env:\n"
_VARIABLE = re.compile(r"(?m)^ {12}- \{name: BURSAR_.*\n")


def shipped(folder: str) -> Path:
    """`crds` or `manifests`: inside the package once it is built, and at the top of a checkout."""
    package = Path(__file__).parent
    built = package / "_shipped"
    return (built if built.is_dir() else package.parents[1]) / folder


def optional_parts() -> list[str]:
    return sorted(path.stem for path in (shipped("manifests") / "optional").glob("*.yaml"))


def manifests(image: str | None = None, parts: Sequence[str] = ()) -> str:
    """The CRD, the manifests and these optional parts as one YAML stream, in the order they must be applied."""
    files = [path for folder in ("crds", "manifests") for path in sorted(shipped(folder).glob("*.yaml"))]
    text = "---\n".join(path.read_text(encoding="utf-8") for path in files)
    for part in dict.fromkeys(parts):
        patch = shipped("manifests") / "patches" / f"{part}.yaml"
        if patch.exists():  # A part's patch turns its listener on.
            variables = "".join(_VARIABLE.findall(patch.read_text(encoding="utf-8")))
            text = text.replace(_ENVIRONMENT, _ENVIRONMENT + variables, 1)
        text += "---\n" + (shipped("manifests") / "optional" / f"{part}.yaml").read_text(encoding="utf-8")
    if image is None:
        return text
    if not _IMAGE.fullmatch(image):
        raise BursarError(f"{image!r} is not an image reference, such as registry.example/bursar:0.2.0")
    return re.sub(r"(?m)^( +image:) kube-bursar:\S+$", rf"\1 {json.dumps(image)}", text)
