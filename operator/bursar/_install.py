"""The files that install bursar in a cluster."""

import json
import re
from pathlib import Path

from bursar._errors import BursarError

_IMAGE = re.compile(r"[A-Za-z0-9][\w.:/@+-]*", re.ASCII)


def shipped(folder: str) -> Path:
    """`crds` or `manifests`: inside the package once it is built, and at the top of a checkout."""
    package = Path(__file__).parent
    built = package / "_shipped"
    return (built if built.is_dir() else package.parents[1]) / folder


def manifests(image: str | None = None) -> str:
    """The CRD and the manifests as one YAML stream, in the order they must be applied."""
    files = [path for folder in ("crds", "manifests") for path in sorted(shipped(folder).glob("*.yaml"))]
    text = "---\n".join(path.read_text(encoding="utf-8") for path in files)
    if image is None:
        return text
    if not _IMAGE.fullmatch(image):
        raise BursarError(f"{image!r} is not an image reference, such as registry.example/bursar:0.1.0")
    return re.sub(r"(?m)^( +image:) kube-bursar:\S+$", rf"\1 {json.dumps(image)}", text)


def optional_manifest(name: str) -> str:
    return (shipped("manifests") / "optional" / f"{name}.yaml").read_text(encoding="utf-8")
